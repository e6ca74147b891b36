//! Translates the model options of `fit` and `monitor` into calls to the library.

use anyhow::{Result, ensure};
use hotelling::{ComponentCriterion, MissingPolicy, Model, Pca};

use crate::args::{ModelArgs, SelectionMethod};
use crate::data::{Dataset, FitRequirements, InputRequest};
use crate::figure::Spectrum;
use crate::saved_model::SavedModel;
use crate::terminal;

impl ModelArgs {
    pub fn create_request<'a>(&'a self, request: InputRequest<'a>) -> InputRequest<'a> {
        InputRequest { column_specs: &self.columns, weight_column: self.weights.as_deref(), ..request }
    }

    /// A `Pca` with all options except the component count and the missing policy.
    fn create_pca(&self) -> Pca {
        let pca = Pca::new().center(!self.no_center).standardize(self.standardize).whiten(self.whiten);
        pca.ddof(self.ddof).progress(terminal::report_stage)
    }

    pub fn fit_dataset(&self, dataset: &Dataset) -> Result<SavedModel> {
        let missing_policy = dataset.selection.mapping.missing_action.to_policy();
        let is_iterative = missing_policy == MissingPolicy::Iterative;
        ensure!(
            !is_iterative || self.components.is_some() || self.select.is_some(),
            "--missing iterative requires -k or --select"
        );
        let pca = self.create_pca().with_missing_policy(missing_policy);
        let pca = match (self.components, self.variance, self.select) {
            (Some(component_count), ..) => pca.components(component_count),
            (_, Some(fraction), _) => pca.variance_fraction(fraction),
            (.., Some(SelectionMethod::Minka)) => pca.select_components(ComponentCriterion::Minka),
            (.., Some(SelectionMethod::Parallel)) => {
                pca.select_components(ComponentCriterion::ParallelAnalysis)
            }
            _ => pca,
        };
        let needs_full_spectrum = self.components.is_none() && self.variance.is_none();
        let mut model = dataset.fit_model(&pca, FitRequirements { needs_full_spectrum, is_iterative })?;
        if dataset.selection.needs_names {
            model = model.with_names(dataset.selection.collect_feature_names())?;
        }
        let label_columns = dataset.selection.labels.iter().map(|column| column.name.clone()).collect();
        Ok(SavedModel { model, label_columns })
    }

    /// The variances for a scree plot: the spectrum that a selection criterion examined, or the model's.
    /// Additional variances require a second fit, so that drawing a figure does not change the model.
    pub fn compute_spectrum(&self, dataset: &Dataset, model: &Model) -> Result<Spectrum> {
        let max_component_count = model.n_features().min(model.n_samples().try_into()?);
        let bar_count = Spectrum::choose_bar_count(model.n_components(), max_component_count);
        if let Some(report) = model.selection_report() {
            let total_variance = report.spectrum.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            let convert_to_ratios = |variances: &[f64]| {
                variances.iter().take(bar_count).map(|variance| variance / total_variance).collect()
            };
            return Ok(Spectrum {
                variance_ratios: convert_to_ratios(&report.spectrum),
                thresholds: convert_to_ratios(&report.thresholds),
                max_component_count,
            });
        }
        let pca = self.create_pca().components(bar_count);
        let extended_model = match model.missing_policy() {
            _ if bar_count <= model.n_components() => model,
            // With another component count, the iteration would impute different values.
            MissingPolicy::Iterative => &dataset.fit_imputed_rows(&pca, model)?,
            missing_policy => {
                &dataset.fit_model(&pca.with_missing_policy(missing_policy), FitRequirements::default())?
            }
        };
        Ok(Spectrum {
            variance_ratios: extended_model.explained_variance_ratio()[..bar_count].into(),
            thresholds: Vec::new(),
            max_component_count,
        })
    }
}
