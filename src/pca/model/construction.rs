//! Models built from given components or from another model, and the state derived from a model's fields.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::projection::ProjectionCache;
use super::{MissingPolicy, Model, SelectionReport};
use crate::blas::{dot, scal};
use crate::error::{Error, Result, check_column_count, check_component_count, check_length};
use crate::matrix::{DynMatrixView, ElementType, Mat, MatRef, allocate_zeros, try_collect, try_to_vec};
use crate::operator::ColumnTransform;
use crate::pca::Solver;
use crate::progress::{Progress, SharedCallback};

/// The part of a model that is computed from its other fields, and is neither stored nor compared.
#[derive(Clone, Default)]
pub struct DerivedState {
    pub(super) variance_ratios: Vec<f64>,
    /// 1/√λ for each component, or 0 for rounding noise.
    pub(super) inverse_deviations: Vec<f64>,
    pub(super) projections: ProjectionCache,
}

impl PartialEq for DerivedState {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for DerivedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The result of a fit. The fields have the same meanings as in [`Model`].
pub struct ModelParts {
    pub sample_count: u64,
    pub divisor: f64,
    pub mean: Vec<f64>,
    /// The rounding error of `mean`.
    pub mean_correction: Vec<f64>,
    pub scale: Vec<f64>,
    pub column_variances: Vec<f64>,
    pub total_variance: f64,
    pub residual_variance: f64,
    pub variances: Vec<f64>,
    pub error_bounds: Vec<f64>,
    pub is_signal: Vec<bool>,
    pub components: Mat<f64>,
    pub element_type: ElementType,
    pub is_centered: bool,
    pub is_whitened: bool,
    pub solver: Solver,
}

impl Model {
    pub(in crate::pca) fn from_parts(parts: ModelParts) -> Result<Self> {
        Self::assemble_parts(parts, false)
    }

    pub(super) fn assemble_parts(parts: ModelParts, is_assigned: bool) -> Result<Self> {
        let inverse_scale = try_collect(parts.scale.iter().map(|scale| 1.0 / scale))?;
        let model = Self {
            sample_count: parts.sample_count,
            divisor: parts.divisor,
            transform: ColumnTransform {
                shift: parts.mean,
                offset: parts.mean_correction,
                scale: inverse_scale,
            },
            scale: parts.scale,
            column_variances: parts.column_variances,
            total_variance: parts.total_variance,
            residual_variance: parts.residual_variance,
            variances: parts.variances,
            error_bounds: parts.error_bounds,
            is_signal: parts.is_signal,
            components: parts.components,
            element_type: parts.element_type,
            is_centered: parts.is_centered,
            is_whitened: parts.is_whitened,
            is_assigned,
            missing_policy: MissingPolicy::Error,
            imputation_means: None,
            solver: parts.solver,
            column_names: None,
            selection_report: None,
            progress: SharedCallback::default(),
            derived_state: DerivedState::default(),
        };
        model.compute_derived_state()
    }

    /// Fills `derived_state` from the other fields. Every constructor calls it last.
    pub(super) fn compute_derived_state(mut self) -> Result<Self> {
        let total_variance = self.total_variance;
        let compute_ratio =
            |variance: &f64| if total_variance > 0.0 { (variance / total_variance).min(1.0) } else { 0.0 };
        let invert_deviation = |(&variance, &is_signal): (&f64, &bool)| {
            if is_signal && variance > 0.0 { 1.0 / variance.sqrt() } else { 0.0 }
        };
        self.derived_state.variance_ratios = try_collect(self.variances.iter().map(compute_ratio))?;
        self.derived_state.inverse_deviations =
            try_collect(self.variances.iter().zip(&self.is_signal).map(invert_deviation))?;
        self.derived_state.projections = ProjectionCache::default();
        self.prepare_single_row_projection();
        Ok(self)
    }

    /// A model with the given k × p `components`, for example from another library.
    ///
    /// `mean` and `scale` have one value per column, and `variances` one per component. The rows of
    /// `components` need not be orthonormal, nor `variances` descending: [`transform`](Self::transform) and
    /// [`inverse_transform`](Self::inverse_transform) multiply by the matrix as given. The likelihood,
    /// the imputation and the T² limit assume orthonormal components. The model is not whitened, has ddof 1,
    /// and treats a component of variance 0 as rounding noise.
    ///
    /// ```
    /// # use hotelling::{MatRef, Model};
    /// let components = MatRef::from_row_major(&[0.6, 0.8], 1, 2)?;
    /// let model = Model::from_components(components, &[1.0, 1.0], &[1.0, 1.0], &[4.0], 0.5, 100)?;
    /// assert_eq!(model.with_whitening(true).transform_row(&[4.0, 5.0])?, [2.5]);
    /// # Ok::<(), hotelling::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NoColumns`] or [`Error::Components`] if `components` is empty, [`Error::NotFinite`] for one
    /// of its entries, [`Error::Length`] for a slice whose length is not p or k, [`Error::Parameter`] for a
    /// value that is not finite, a scale that is not positive or a negative variance, [`Error::Range`] if
    /// the total variance overflows, and [`Error::Memory`].
    pub fn from_components(
        components: MatRef<'_, f64>,
        mean: &[f64],
        scale: &[f64],
        variances: &[f64],
        noise_variance: f64,
        sample_count: u64,
    ) -> Result<Self> {
        let (k, p) = (components.rows(), components.cols());
        if p == 0 {
            return Err(Error::NoColumns);
        }
        check_component_count(k, k.max(p))?;
        check_length("mean", p, mean.len())?;
        check_length("scale", p, scale.len())?;
        check_length("variances", k, variances.len())?;
        DynMatrixView::from(components).check_finite()?;
        for (name, values, min_value, expected) in [
            ("an element of mean", mean, f64::MIN, "finite"),
            ("an element of scale", scale, f64::MIN_POSITIVE, "finite and positive"),
            ("an element of variances", variances, 0.0, "finite and not negative"),
            ("noise_variance", &[noise_variance], 0.0, "finite and not negative"),
        ] {
            if let Some(&value) = values.iter().find(|&value| !(min_value..=f64::MAX).contains(value)) {
                return Err(Error::Parameter { name, value, expected });
            }
        }

        // The diagonal of the covariance of probabilistic PCA.
        let column_variances = try_collect((0..p).map(|j| {
            let terms = components.iter_col(j).zip(variances);
            let excess_variance: f64 =
                terms.map(|(entry, variance)| (variance - noise_variance) * entry * entry).sum();
            (noise_variance + excess_variance).clamp(0.0, f64::MAX)
        }))?;
        let residual_variance = noise_variance * p.saturating_sub(k) as f64;
        let total_variance = variances.iter().sum::<f64>() + residual_variance;
        if !total_variance.is_finite() || column_variances.iter().any(|variance| variance.is_nan()) {
            return Err(Error::Range { what: "the total variance", index: None });
        }
        let parts = ModelParts {
            sample_count,
            divisor: (sample_count.max(2) - 1) as f64,
            mean: try_to_vec(mean)?,
            mean_correction: allocate_zeros(p)?,
            scale: try_to_vec(scale)?,
            column_variances,
            total_variance,
            residual_variance,
            variances: try_to_vec(variances)?,
            error_bounds: allocate_zeros(k)?,
            is_signal: try_collect(variances.iter().map(|&variance| variance > 0.0))?,
            components: components.try_to_mat()?,
            element_type: ElementType::F64,
            is_centered: mean.iter().any(|&mean| mean != 0.0),
            is_whitened: false,
            solver: Solver::Covariance,
        };
        Self::assemble_parts(parts, true)
    }

    /// Returns this model with a name for each column.
    ///
    /// # Errors
    /// [`Error::Length`] if the number of names is not the column count.
    pub fn with_names(self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let names: Arc<[String]> = names.into_iter().map(Into::into).collect();
        check_length("names", self.n_features(), names.len())?;
        Ok(Self { column_names: Some(names), ..self })
    }

    /// Returns this model with scores that are scaled to variance 1 if `whiten` is true, and unscaled if not.
    #[must_use]
    pub fn with_whitening(self, whiten: bool) -> Self {
        Self { is_whitened: whiten, ..self }
    }

    /// Returns this model with `policy` for the NaN entries of the rows that it transforms or evaluates.
    #[must_use]
    pub fn with_missing_policy(self, policy: MissingPolicy) -> Self {
        Self { missing_policy: policy, ..self }
    }

    /// Makes the long operations of this model call `callback`, as [`Pca::progress`](crate::Pca::progress)
    /// describes. If it returns `Break`, the operation returns [`Error::Cancelled`]. The callback is neither
    /// serialized nor compared.
    #[must_use]
    pub fn with_progress(
        mut self,
        callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.progress = SharedCallback(Some(Arc::new(callback)));
        self
    }

    pub(in crate::pca) fn with_selection_report(self, report: SelectionReport) -> Self {
        Self { selection_report: Some(Arc::new(report)), ..self }
    }

    /// Records the column means of an uncentered fit, whose `mean` is 0.
    pub(in crate::pca) fn with_imputation_means(self, means: Vec<f64>) -> Self {
        Self { imputation_means: Some(Arc::new(means)), ..self }
    }

    /// Accounts for errors in the entries, in multiples of their column's standard deviation. The bound of a
    /// variance includes `rounding_error`, or `max_error` if it is too small for the accuracy guarantee. A
    /// component whose variance `max_error` explains is noise.
    pub(in crate::pca) fn with_entry_error(mut self, rounding_error: f64, max_error: f64) -> Result<Self> {
        let min_guaranteed_variance =
            self.element_type.get_precision().get_min_guaranteed_ratio() * self.variances[0];
        for c in 0..self.n_components() {
            let terms = self.components.row(c).iter().zip(&self.column_variances);
            let error_scale = terms.map(|(v, variance)| v * v * variance).sum::<f64>().sqrt();
            let deviation = self.variances[c].sqrt();
            self.is_signal[c] &= deviation > max_error * error_scale;
            self.error_bounds[c] += match self.is_signal[c] {
                true if self.variances[c] >= min_guaranteed_variance => {
                    2.0 * rounding_error * error_scale * deviation
                }
                true => 2.0 * max_error * error_scale * deviation,
                // The axis of a noise component is arbitrary, so every column's error can contribute.
                false => max_error.powi(2) * self.total_variance,
            };
        }
        self.compute_derived_state()
    }

    /// A copy that imputes conditional means and reports to `progress`.
    pub(in crate::pca) fn copy_for_verification(&self, progress: SharedCallback) -> Result<Self> {
        let copy = self.copy_leading_components(self.n_components())?;
        Self { missing_policy: MissingPolicy::Iterative, progress, ..copy }.compute_derived_state()
    }

    /// The model of the first `k` components. It equals a fit of `k` components, unless missing entries were
    /// imputed by [`MissingPolicy::Iterative`], whose imputations depend on the component count.
    ///
    /// # Errors
    /// [`Error::Components`] if `k` is 0 or exceeds the component count, and [`Error::Memory`].
    pub fn truncate(&self, k: usize) -> Result<Self> {
        check_component_count(k, self.n_components())?;
        let discarded_indices = (k..self.n_components()).filter(|&i| self.is_signal[i]);
        let mut model = self.copy_leading_components(k)?;
        model.residual_variance += discarded_indices.map(|i| self.variances[i]).sum::<f64>();
        model.selection_report = None;
        model.compute_derived_state()
    }

    /// A copy in which each component has a nonnegative inner product with the same component of
    /// `previous`, so that scores keep their signs from one refit to the next. A component that `previous`
    /// does not have keeps its sign.
    ///
    /// # Errors
    /// [`Error::Columns`] if the column counts differ, and [`Error::Memory`].
    pub fn align_signs(&self, previous: &Self) -> Result<Self> {
        check_column_count(self.n_features(), previous.n_features())?;
        let mut model = self.copy_leading_components(self.n_components())?;
        for i in 0..self.n_components().min(previous.n_components()) {
            if dot(self.components.row(i), previous.components.row(i)) < 0.0 {
                scal(-1.0, model.components.row_mut(i));
            }
        }
        model.compute_derived_state()
    }

    /// A fallible copy with `k` components, on which `compute_derived_state` has not run.
    pub(super) fn copy_leading_components(&self, k: usize) -> Result<Self> {
        Ok(Self {
            transform: self.transform.try_clone()?,
            scale: try_to_vec(&self.scale)?,
            column_variances: try_to_vec(&self.column_variances)?,
            variances: try_to_vec(&self.variances[..k])?,
            error_bounds: try_to_vec(&self.error_bounds[..k])?,
            is_signal: try_to_vec(&self.is_signal[..k])?,
            components: self.components().row_range(0..k).try_to_mat()?,
            imputation_means: self.imputation_means.clone(),
            column_names: self.column_names.clone(),
            selection_report: self.selection_report.clone(),
            progress: self.progress.clone(),
            derived_state: DerivedState::default(),
            ..*self
        })
    }
}
