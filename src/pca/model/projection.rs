//! The components of a model, packed for matrix products and cached between calls, and the choice of
//! the precision in which those products run.

use std::sync::{Arc, OnceLock};

use super::Model;
use crate::blas::{axpy, dot};
use crate::eigen::RandomVectorGenerator;
use crate::error::{Error, Result};
use crate::matrix::{DynMatrixView, ElementType, allocate_zeros, try_collect};
use crate::operator::{CenteredView, ColumnTransform, Projector};
use crate::real::{Precision, Real};

/// The largest mean, in standard deviations, that is subtracted after a product. The cancellation loses two
/// bits.
pub const MAX_DEFERRED_MEAN_DEVIATIONS: f64 = 4.0;

/// The smallest variance, as a fraction of the total, that `f32` products resolve: the relative error of
/// its scores is then about 1e3 ε, within the tolerance of 1e-3.
const MIN_F32_VARIANCE_FRACTION: f64 = 1e-6;

/// With fewer components, or fewer entries in them, the fixed cost of a single-row transform dominates.
const MIN_PREPACKED_COMPONENT_COUNT: usize = 8;
const MIN_PREPACKED_ENTRY_COUNT: usize = 4096;

/// The largest `f32` copy of the components that a model prepacks: 1 MiB if it was fitted to `f32`
/// data, and 256 KiB otherwise, since `f32` rows are then less likely.
const MAX_PREPACKED_ENTRY_COUNTS: [usize; 2] = [1 << 18, 1 << 16];

/// The packed components Γ.
pub struct Projectors<U> {
    /// For Z Γᵀ.
    pub forward: Projector<U>,
    /// For Y Γ.
    pub backward: Projector<U>,
}

/// The column transform with which data is read, and the components packed to match it.
pub struct Projection<U> {
    pub transform: ColumnTransform,
    pub projectors: Projectors<U>,
}

/// The projections for dense data and for sparse data, each computed on first use.
pub type ProjectionCells<U> = [OnceLock<Arc<Projection<U>>>; 2];

#[derive(Clone, Default)]
pub struct ProjectionCache {
    pub f32_cells: ProjectionCells<f32>,
    pub f64_cells: ProjectionCells<f64>,
    /// Whether the scales and the total variance are in the safe range of `f32`.
    is_in_f32_range: OnceLock<bool>,
}

impl Model {
    /// The cached projection for data that is dense or sparse like `matrix`, which has p columns.
    pub(super) fn get_projection<'a, U: Real>(
        &self,
        cells: &'a ProjectionCells<U>,
        matrix: DynMatrixView,
    ) -> Result<&'a Projection<U>> {
        let cell = &cells[usize::from(matrix.as_sparse().is_some())];
        if let Some(projection) = cell.get() {
            return Ok(projection);
        }
        let transform = match self.can_defer_centering()? {
            true => self.transform.with_deferred_centering()?,
            false => self.get_column_transform(matrix, U::PRECISION)?,
        };
        let projection = self.create_projection(matrix, transform)?;
        Ok(cell.get_or_init(|| Arc::new(projection)))
    }

    /// `matrix` has p columns. The result depends only on whether it is dense or sparse.
    pub(super) fn create_projection<U: Real>(
        &self,
        matrix: DynMatrixView,
        transform: ColumnTransform,
    ) -> Result<Projection<U>> {
        let forward = Projector::new(CenteredView::new(matrix.into(), &transform), self.components())?;
        Ok(Projection { transform, projectors: Projectors { forward, backward: Projector::default() } })
    }

    /// Whether the mean may be subtracted after the product, so that data is read in place. The rounding
    /// error of a score is then proportional to Σ |vⱼ μⱼ| in addition to Σ |vⱼ| σⱼ.
    fn can_defer_centering(&self) -> Result<bool> {
        let column_parameters = self.mean().iter().zip(&self.transform.scale).zip(&self.column_variances);
        let margins = try_collect(column_parameters.map(|((mean, scale), variance)| {
            MAX_DEFERRED_MEAN_DEVIATIONS * variance.sqrt() - (mean * scale).abs()
        }))?;
        let mut magnitudes = allocate_zeros::<f64>(margins.len())?;
        Ok((0..self.n_components()).all(|i| {
            magnitudes.iter_mut().zip(self.components.row(i)).for_each(|(magnitude, v)| *magnitude = v.abs());
            dot(&magnitudes, &margins) >= 0.0
        }))
    }

    /// A single-row transform must not allocate, so the `f32` components that double its speed are
    /// prepacked. If that allocation fails, such transforms use the `f64` components.
    pub(super) fn prepare_single_row_projection(&self) {
        if self.should_prepack_components()
            && let Ok(projection) =
                self.get_projection(&self.derived_state.projections.f32_cells, self.components().into())
        {
            let _ = projection.projectors.forward.get_rows(self.components());
        }
    }

    pub(super) fn should_prepack_components(&self) -> bool {
        let [f32_max_entry_count, f64_max_entry_count] = MAX_PREPACKED_ENTRY_COUNTS;
        let max_entry_count =
            if self.element_type == ElementType::F64 { f64_max_entry_count } else { f32_max_entry_count };
        (MIN_PREPACKED_ENTRY_COUNT..=max_entry_count).contains(&self.components.as_slice().len())
            && self.n_components() >= MIN_PREPACKED_COMPONENT_COUNT
            && self.is_f32_sufficient(self.get_min_signal_variance())
    }

    /// The variance of the last component that is not rounding noise, or 0.
    pub(super) fn get_min_signal_variance(&self) -> f64 {
        self.is_signal.iter().rposition(|&is_signal| is_signal).map_or(0.0, |i| self.variances[i])
    }

    /// An estimate of ‖ΓΓᵀ − I‖ from one product, in multiples of the model's relative tolerance. A formula
    /// that assumes orthonormal components tolerates cancellation to this fraction.
    pub(super) fn estimate_min_cancellation_ratio(&self) -> Result<f64> {
        let (mut probe_vector, mut image_vector) =
            (allocate_zeros(self.n_components())?, allocate_zeros(self.n_features())?);
        RandomVectorGenerator::new(0).fill_vector(&mut probe_vector);
        for (c, coefficient) in probe_vector.iter_mut().enumerate() {
            *coefficient += coefficient.signum();
            axpy(*coefficient, self.components.row(c), &mut image_vector);
        }
        let errors = probe_vector
            .iter()
            .enumerate()
            .map(|(c, coefficient)| dot(self.components.row(c), &image_vector) - coefficient);
        let ratio = errors.fold(0.0, f64::hypot) / self.element_type.get_precision().get_relative_tolerance();
        Ok(if ratio.is_nan() { f64::INFINITY } else { ratio })
    }

    /// The model's column transform, with the mean split for `matrix` and `compute_precision`.
    pub(super) fn get_column_transform(
        &self,
        matrix: DynMatrixView,
        compute_precision: Precision,
    ) -> Result<ColumnTransform> {
        self.transform.split_mean(matrix, compute_precision, |j| self.column_variances[j])?.try_clone()
    }

    /// Whether `f32` arithmetic has the range for this model, and resolves `min_variance`.
    fn is_f32_sufficient(&self, min_variance: f64) -> bool {
        let is_in_safe_range = || {
            let total_deviation = self.total_variance.sqrt();
            self.scale.iter().chain([&total_deviation]).all(|&x| Precision::Single.is_in_safe_range(x))
        };
        // Assigned components may have any magnitude, and variances in any order.
        !self.is_assigned
            && min_variance >= MIN_F32_VARIANCE_FRACTION * self.total_variance
            && *self.derived_state.projections.is_in_f32_range.get_or_init(is_in_safe_range)
    }

    /// Calls `compute_output` with `Single` if the accuracy of `matrix` or of the output type `O` is that of
    /// `f32`, and `f32` resolves `min_variance`. Calls it with `Double` otherwise, or after an overflow.
    ///
    /// A non-finite input makes the output non-finite, so `matrix` is scanned only after `Error::Range`.
    pub(super) fn run_with_f64_fallback<O: Real>(
        &self,
        matrix: DynMatrixView,
        min_variance: f64,
        mut compute_output: impl FnMut(Precision) -> Result<()>,
    ) -> Result<()> {
        let uses_f32 = matrix.as_sparse().is_none()
            && matrix.get_precision().min(O::PRECISION) == Precision::Single
            && self.is_f32_sufficient(min_variance);
        match compute_output(if uses_f32 { Precision::Single } else { Precision::Double }) {
            Err(Error::Range { .. }) if uses_f32 => {
                matrix.check_finite().and_then(|()| compute_output(Precision::Double))
            }
            Err(error @ Error::Range { .. }) => matrix.check_finite().and(Err(error)),
            result => result,
        }
    }
}
