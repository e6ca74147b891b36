//! The stored form of a [`Model`]. The names, order and meaning of its fields are fixed.

use std::borrow::Cow;
use std::sync::Arc;

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::selection_report::{ComponentCriterion, SelectionReport};
use super::{MissingPolicy, Model, ModelParts};
use crate::blas::dot;
use crate::error::{BoxError, Result, check_length};
use crate::matrix::{Mat, try_collect};
use crate::pca::Solver;
use crate::serialization::{
    AddedField, Checksum, Fnv1a, Payload, SignConstraint, StoredElementType, check_number, check_numbers,
    define_stored_enum, deserialize_payload, serialize_payload,
};

/// The tolerance on the squared norm of a component: ten times the error that a fit of `f32` data may have.
/// The checksum detects smaller changes.
const UNIT_NORM_TOLERANCE: f64 = 1e-4;

define_stored_enum!(StoredSolver for Solver { Covariance, Gram, MatrixFree } else Auto => Covariance);
define_stored_enum!(StoredMissingPolicy for MissingPolicy { Error, Mean, Iterative });
define_stored_enum!(StoredCriterion for ComponentCriterion { Minka, ParallelAnalysis });

/// The serialized fields. They borrow from a model for serialization, and are owned after deserialization.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredModel<'a> {
    names: Option<Cow<'a, [String]>>,
    samples: u64,
    divisor: f64,
    data_precision: StoredElementType,
    solver: StoredSolver,
    whiten: bool,
    mean: Cow<'a, [f64]>,
    mean_correction: Cow<'a, [f64]>,
    scale: Cow<'a, [f64]>,
    column_variances: Cow<'a, [f64]>,
    total_variance: f64,
    residual_variance: f64,
    explained_variance: Cow<'a, [f64]>,
    variance_error_bounds: Cow<'a, [f64]>,
    is_signal: Cow<'a, [bool]>,
    components: Cow<'a, [Cow<'a, [f64]>]>,
    #[serde(default)]
    centered: AddedField<bool>,
    #[serde(default)]
    assigned: AddedField<bool>,
    #[serde(default)]
    missing_policy: AddedField<StoredMissingPolicy>,
    #[serde(default)]
    imputation_means: AddedField<Option<Cow<'a, [f64]>>>,
    #[serde(default)]
    selection: AddedField<Option<StoredSelection<'a>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredSelection<'a> {
    criterion: StoredCriterion,
    spectrum: Cow<'a, [f64]>,
    thresholds: Cow<'a, [f64]>,
    log_evidence: Cow<'a, [f64]>,
}

impl Checksum for StoredSelection<'_> {
    fn update_hash(&self, hash: &mut Fnv1a) {
        self.criterion.update_hash(hash);
        [&self.spectrum, &self.thresholds, &self.log_evidence]
            .iter()
            .for_each(|values| values.update_hash(hash));
    }
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let components = try_collect((0..self.n_components()).map(|i| Cow::from(self.components.row(i))));
        let selection = self.selection_report().map(|report| StoredSelection {
            criterion: report.criterion.into(),
            spectrum: Cow::from(&report.spectrum),
            thresholds: Cow::from(&report.thresholds),
            log_evidence: Cow::from(&report.log_evidence),
        });
        let stored_model = StoredModel {
            names: self.names().map(Cow::from),
            samples: self.sample_count,
            divisor: self.divisor,
            data_precision: self.element_type.into(),
            solver: self.solver.into(),
            whiten: self.is_whitened,
            mean: Cow::from(&self.transform.shift),
            mean_correction: Cow::from(&self.transform.offset),
            scale: Cow::from(&self.scale),
            column_variances: Cow::from(&self.column_variances),
            total_variance: self.total_variance,
            residual_variance: self.residual_variance,
            explained_variance: Cow::from(&self.variances),
            variance_error_bounds: Cow::from(&self.error_bounds),
            is_signal: Cow::from(&self.is_signal),
            components: components.map_err(S::Error::custom)?.into(),
            centered: AddedField(Some(self.is_centered)),
            assigned: AddedField(Some(self.is_assigned)),
            missing_policy: AddedField(Some(self.missing_policy.into())),
            imputation_means: AddedField(Some(self.imputation_means.as_deref().map(Cow::from))),
            selection: AddedField(Some(selection)),
        };
        serialize_payload(stored_model, serializer)
    }
}

/// A corrupted file, or one of a newer format version, is an error.
///
/// ```
/// use hotelling::{MatRef, Model, Pca};
///
/// let model = Pca::new().fit(MatRef::from_row_major(&[1.0, 2.0, 2.0, 1.0, 3.0, 5.0], 3, 2)?)?;
/// let json = serde_json::to_string(&model)?;
/// assert_eq!(serde_json::from_str::<Model>(&json)?, model);
/// # Ok::<(), hotelling::BoxError>(())
/// ```
impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_payload::<StoredModel, D>(deserializer)
    }
}

impl Payload for StoredModel<'_> {
    const FORMAT: &'static str = "hotelling.model";
    const VERSION_1_FIELD_COUNT: usize = 16;
    type Value = Model;

    fn list_fields(&self) -> Vec<&dyn Checksum> {
        vec![
            &self.names,
            &self.samples,
            &self.divisor,
            &self.data_precision,
            &self.solver,
            &self.whiten,
            &self.mean,
            &self.mean_correction,
            &self.scale,
            &self.column_variances,
            &self.total_variance,
            &self.residual_variance,
            &self.explained_variance,
            &self.variance_error_bounds,
            &self.is_signal,
            &self.components,
            &self.centered,
            &self.assigned,
            &self.missing_policy,
            &self.imputation_means,
            &self.selection,
        ]
    }

    fn list_added_fields(&self) -> Vec<(&'static str, bool)> {
        vec![
            ("centered", self.centered.0.is_some()),
            ("assigned", self.assigned.0.is_some()),
            ("missing_policy", self.missing_policy.0.is_some()),
            ("imputation_means", self.imputation_means.0.is_some()),
            ("selection", self.selection.0.is_some()),
        ]
    }

    fn validate_fields(&self) -> Result<(), BoxError> {
        let (k, p, n) = (self.components.len(), self.mean.len(), self.samples);
        let is_fitted = self.assigned.0 != Some(true);
        if k == 0 || p == 0 || (is_fitted && (k > p || k as u64 > n)) {
            return Err(format!(
                "the model has {k} components for {n} samples of {p} columns, expected at least 1 component \
                 and 1 column, and in a fitted model at most min(samples, columns) components"
            )
            .into());
        }
        check_length("names", p, self.names.as_ref().map_or(p, |names| names.len()))?;
        check_number("divisor", self.divisor, SignConstraint::Positive)?;
        check_numbers("mean", &self.mean, p, SignConstraint::Any)?;
        check_numbers("mean_correction", &self.mean_correction, p, SignConstraint::Any)?;
        check_numbers("scale", &self.scale, p, SignConstraint::Positive)?;
        check_numbers("column_variances", &self.column_variances, p, SignConstraint::NotNegative)?;
        check_number("total_variance", self.total_variance, SignConstraint::NotNegative)?;
        check_number("residual_variance", self.residual_variance, SignConstraint::NotNegative)?;
        check_numbers("explained_variance", &self.explained_variance, k, SignConstraint::NotNegative)?;
        check_numbers("variance_error_bounds", &self.variance_error_bounds, k, SignConstraint::NotNegative)?;
        check_length("is_signal", k, self.is_signal.len())?;
        if is_fitted && let Some(i) = self.explained_variance.array_windows().position(|[a, b]| a < b) {
            let (variance, next_variance) = (self.explained_variance[i], self.explained_variance[i + 1]);
            return Err(format!(
                "explained_variance[{i}] is less than the next element ({variance:?} < {next_variance:?}), \
                 expected descending order"
            )
            .into());
        }
        for (i, component) in self.components.iter().enumerate() {
            check_numbers("row", component, p, SignConstraint::Any)
                .map_err(|error| format!("in components[{i}], {error}"))?;
            let squared_norm = dot(component, component);
            if is_fitted && (squared_norm - 1.0).abs() > UNIT_NORM_TOLERANCE {
                return Err(format!(
                    "components[{i}] is not a unit vector: its squared norm is {squared_norm:?}, expected 1"
                )
                .into());
            }
        }
        if let Some(Some(means)) = &self.imputation_means.0 {
            check_numbers("imputation_means", means, p, SignConstraint::Any)?;
        }
        if let Some(Some(StoredSelection { spectrum, thresholds, log_evidence, .. })) = &self.selection.0 {
            for (field_name, values) in
                [("spectrum", spectrum), ("thresholds", thresholds), ("log_evidence", log_evidence)]
            {
                check_numbers(field_name, values, values.len(), SignConstraint::Any)?;
            }
        }
        Ok(())
    }

    fn into_value(self) -> Result<Model> {
        let components = Mat::from_fn(self.components.len(), self.mean.len(), |i, j| self.components[i][j])?;
        // Version 1 stores an uncentered model with means of 0. Centered data has the same model either way.
        let is_centered = self.centered.0.unwrap_or_else(|| self.mean.iter().any(|&mean| mean != 0.0));
        let selection_report = self.selection.0.flatten().map(|stored| SelectionReport {
            criterion: stored.criterion.into(),
            spectrum: stored.spectrum.into_owned(),
            thresholds: stored.thresholds.into_owned(),
            log_evidence: stored.log_evidence.into_owned(),
        });
        let parts = ModelParts {
            sample_count: self.samples,
            divisor: self.divisor,
            mean: self.mean.into_owned(),
            mean_correction: self.mean_correction.into_owned(),
            scale: self.scale.into_owned(),
            column_variances: self.column_variances.into_owned(),
            total_variance: self.total_variance,
            residual_variance: self.residual_variance,
            variances: self.explained_variance.into_owned(),
            error_bounds: self.variance_error_bounds.into_owned(),
            is_signal: self.is_signal.into_owned(),
            components,
            element_type: self.data_precision.into(),
            is_centered,
            is_whitened: self.whiten,
            solver: self.solver.into(),
        };
        let mut model = Model::assemble_parts(parts, self.assigned.0.unwrap_or(false))?;
        model.missing_policy = self.missing_policy.0.map(Into::into).unwrap_or_default();
        model.imputation_means = self.imputation_means.0.flatten().map(|means| Arc::new(means.into_owned()));
        model.column_names = self.names.map(|names| names.into_owned().into());
        model.selection_report = selection_report.map(Arc::new);
        Ok(model)
    }
}
