//! The fitted model and its accessors.

mod complement;
mod conditional_mean;
mod construction;
mod control_limits;
mod display;
pub(super) mod imputation;
mod projection;
mod quantiles;
mod residual_norms;
mod rotation;
mod row_evaluation;
mod row_statistics;
mod selection_report;
#[cfg(feature = "serde")]
mod serialization;
mod sparse_residuals;
mod transform;
mod variable_statistics;
mod varimax;
mod verification;
mod verify;

use std::sync::Arc;

use construction::DerivedState;
pub(super) use construction::ModelParts;
use public::{MissingPolicy, SelectionReport};

use super::Solver;
use crate::matrix::{ElementType, Mat, MatRef};
use crate::operator::ColumnTransform;
use crate::progress::SharedCallback;

/// The items that the crate root exports.
pub mod public {
    pub use super::Model;
    pub use super::control_limits::ControlLimits;
    pub use super::imputation::MissingPolicy;
    pub use super::rotation::{RotatedLoadings, Rotation};
    pub use super::selection_report::{ComponentCriterion, SelectionReport};
    pub use super::verification::{Check, Verification};
}

/// A fitted PCA: k orthonormal components of p columns, and the variance along each.
///
/// Its values are `f64` for every element type, and are in *model units*: each column minus its
/// [`mean`](Self::mean), divided by its [`scale`](Self::scale). It prints as a table of the variances.
///
/// ```
/// use hotelling::{MatRef, Pca};
///
/// let x = MatRef::from_row_major(&[2.0, 0.0, -2.0, 0.0, 0.0, 1.0, 0.0, -1.0], 4, 2)?;
/// let model = Pca::new().ddof(0).fit(x)?;
/// assert!((model.explained_variance_ratio()[0] - 0.8).abs() < 1e-15);
/// assert_eq!(model.transform_row(&[3.0, 1.0])?, [3.0, 1.0]);
/// println!("{model}");
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    sample_count: u64,
    /// The total weight minus ddof.
    pub(super) divisor: f64,
    /// The mean as `shift`, its rounding error as `offset`, and the reciprocals of `scale`.
    transform: ColumnTransform,
    scale: Vec<f64>,
    pub(super) column_variances: Vec<f64>,
    total_variance: f64,
    /// The variance orthogonal to the components, or 0 if it is within rounding error.
    pub(super) residual_variance: f64,
    variances: Vec<f64>,
    error_bounds: Vec<f64>,
    /// False for a component that is rounding noise.
    is_signal: Vec<bool>,
    components: Mat<f64>,
    element_type: ElementType,
    is_centered: bool,
    is_whitened: bool,
    /// Whether the model is from `from_components`, so that its components need not be orthonormal.
    is_assigned: bool,
    missing_policy: MissingPolicy,
    /// The column means that `MissingPolicy::Mean` imputes, if they are not those of `transform`.
    imputation_means: Option<Arc<Vec<f64>>>,
    solver: Solver,
    column_names: Option<Arc<[String]>>,
    selection_report: Option<Arc<SelectionReport>>,
    pub(super) progress: SharedCallback,
    /// Empty until `compute_derived_state` has run.
    derived_state: DerivedState,
}

impl Model {
    /// The number of components, k.
    pub fn n_components(&self) -> usize {
        self.components.rows()
    }

    /// The number of columns, p.
    pub fn n_features(&self) -> usize {
        self.components.cols()
    }

    /// The number of fitted rows, independent of their weights.
    pub fn n_samples(&self) -> u64 {
        self.sample_count
    }

    /// The value subtracted from each column: its mean, or 0 if the fit did not center.
    pub fn mean(&self) -> &[f64] {
        &self.transform.shift
    }

    /// The divisor of each column: 1 unless the fit standardized.
    pub fn scale(&self) -> &[f64] {
        &self.scale
    }

    /// The components as the orthonormal rows of a k × p matrix. In each, the entry of largest
    /// magnitude is positive; of entries that tie to 1e-7 (1e-3 for `f32`, `f16` and `bf16` data), the first.
    /// [`align_signs`](Self::align_signs) selects other signs.
    pub fn components(&self) -> MatRef<'_, f64> {
        self.components.view()
    }

    /// The variance along each component: descending, and never negative.
    pub fn explained_variance(&self) -> &[f64] {
        &self.variances
    }

    /// Each variance as a fraction of [`total_variance`](Self::total_variance).
    pub fn explained_variance_ratio(&self) -> &[f64] {
        &self.derived_state.variance_ratios
    }

    /// The cumulative sums of [`explained_variance_ratio`](Self::explained_variance_ratio).
    pub fn cumulative_variance_ratio(&self) -> Vec<f64> {
        let add_ratio = |sum: &mut f64, ratio: &f64| {
            *sum += ratio;
            Some(sum.min(1.0))
        };
        self.derived_state.variance_ratios.iter().scan(0.0, add_ratio).collect()
    }

    /// A bound on the absolute error of each variance.
    pub fn variance_error_bounds(&self) -> &[f64] {
        &self.error_bounds
    }

    /// The sum of the variances of all columns.
    pub fn total_variance(&self) -> f64 {
        self.total_variance
    }

    /// The standard deviation along each component, √λ.
    pub fn standard_deviations(&self) -> Vec<f64> {
        self.variances.iter().map(|variance| variance.sqrt()).collect()
    }

    /// The singular values of the centered, scaled and weighted data, √(λ (n − ddof)).
    pub fn singular_values(&self) -> Vec<f64> {
        self.variances.iter().map(|variance| variance.sqrt() * self.divisor.sqrt()).collect()
    }

    /// The noise variance of probabilistic PCA (Tipping and Bishop, 1999): the mean variance in the
    /// p − k discarded directions, or 0 if there are none.
    pub fn noise_variance(&self) -> f64 {
        self.residual_variance / self.n_features().saturating_sub(self.n_components()).max(1) as f64
    }

    /// The number of components that are not rounding noise.
    pub fn rank(&self) -> usize {
        self.is_signal.iter().filter(|&&is_signal| is_signal).count()
    }

    /// For each component, false if it is rounding noise. Such a component need not be among the last.
    pub fn is_signal(&self) -> &[bool] {
        &self.is_signal
    }

    /// The divisor of the variances: the row count or total weight, minus `ddof`.
    pub fn get_divisor(&self) -> f64 {
        self.divisor
    }

    /// The solver that computed the components. It is never [`Solver::Auto`].
    pub fn solver(&self) -> Solver {
        self.solver
    }

    /// Whether scores are scaled to variance 1.
    pub fn is_whitened(&self) -> bool {
        self.is_whitened
    }

    /// The names of the columns, if they were given.
    pub fn names(&self) -> Option<&[String]> {
        self.column_names.as_deref()
    }

    /// Whether the fit subtracted the column means.
    pub fn is_centered(&self) -> bool {
        self.is_centered
    }

    /// The element type of the fitted data; the least precise one, if the batches had several.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The policy for NaN entries in `transform` and the row statistics.
    pub fn missing_policy(&self) -> MissingPolicy {
        self.missing_policy
    }

    /// The values from which a [`ComponentCriterion`](crate::ComponentCriterion) chose the component
    /// count, if the fit used one.
    pub fn selection_report(&self) -> Option<&SelectionReport> {
        self.selection_report.as_deref()
    }
}
