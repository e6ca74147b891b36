//! The eigenproblem that a fit solves, scaled so that nothing overflows or underflows.
//!
//! The solvers work on Z, the data transformed so that ZᵀZ is the covariance to be decomposed,
//! divided by a power of two that brings its trace near 1.

use std::borrow::Cow;

use crate::blas::{compute_max_abs, scal};
use crate::covariance::{Moments, TOTAL_WEIGHT_ERROR, create_range_error};
use crate::error::{Error, Result};
use crate::matrix::{DynMatrixView, ElementType, allocate_zeros, try_collect, try_to_vec};
use crate::operator::{ColumnTransform, MAX_DEFERRED_MEAN_SQUARE_RATIO};
use crate::pca::{ComponentSelection, Pca};
use crate::real::{Precision, compute_power_of_two_scale};

/// The maximum fraction of a column's variance that is attributed to rounding. A component is noise only by
/// cancellation among columns, so one coarsely rounded column must not affect those that load on it.
const MAX_NOISE_FRACTION: f64 = 1e-3;

/// The number of values that packing sums in the data's own precision.
const PACKED_SUM_LENGTH: f64 = 64.0;

/// The options that define Z.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Preprocessing {
    pub center: bool,
    pub standardize: bool,
    pub ddof: usize,
    /// The type in which the data is stored, if the batches are imputed copies of a more precise type.
    pub min_element_type: ElementType,
}

/// The map from the stored data to Z: the only part of a problem that a pass over the data needs.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ColumnScaling {
    pub transform: ColumnTransform,
    /// The diagonal of ZᵀZ.
    pub variances: Vec<f64>,
    pub total_weight: f64,
    /// Converts an eigenvalue of ZᵀZ to a variance in the fitted units.
    pub variance_scale: f64,
}

impl ColumnScaling {
    /// Also returns the divisor that converts each column to the fitted units.
    pub fn new(
        moments: &Moments,
        Preprocessing { center, standardize, ddof, min_element_type }: Preprocessing,
    ) -> Result<(Self, Vec<f64>)> {
        let (p, divisor, epsilon) = (
            moments.get_column_count(),
            moments.compute_divisor(ddof)?,
            moments.element_type.max(min_element_type).storage_epsilon(),
        );
        let (bias_correction, means) = (moments.total_weight / divisor, &moments.transform.shift[..p]);
        // These loops have no early exit, so that they are vectorized: very wide data has few entries per column.
        let mut variances = try_collect(moments.variances.iter().zip(means).map(|(&variance, &mean)| {
            let mean = if center { 0.0 } else { mean };
            let second_moment = variance * bias_correction + bias_correction * mean * mean;
            let is_normal = |x: f64| (f64::MIN_POSITIVE..=f64::MAX).contains(&x);
            let is_zero = (variance == 0.0) & (mean == 0.0);
            let is_valid = is_zero | (((variance == 0.0) | is_normal(variance)) & is_normal(second_moment));
            if is_valid { second_moment } else { f64::NAN }
        }))?;
        if compute_max_abs(&variances).is_nan() {
            return Err(create_range_error(
                variances.iter().take_while(|variance| !variance.is_nan()).count(),
            ));
        }
        let mut column_scales = try_collect(std::iter::repeat_n(1.0, p))?;
        if standardize {
            let columns = column_scales.iter_mut().zip(&mut variances).zip(&moments.variances).zip(means);
            for (((column_scale, variance), centered_variance), mean) in columns {
                // Standardizing would magnify the rounding error of a constant column to variance 1.
                let is_constant =
                    (*variance == 0.0) | (center & (centered_variance.sqrt() <= epsilon * mean.abs()));
                (*column_scale, *variance) = if is_constant { (1.0, 0.0) } else { (variance.sqrt(), 1.0) };
            }
        }
        let total_variance: f64 = variances.iter().sum();
        if !total_variance.is_finite() {
            return Err(Error::Range { what: "the total variance", index: None });
        }
        let inverse_variance_scale =
            if total_variance > 0.0 { compute_power_of_two_scale::<f64>(total_variance) } else { 1.0 };
        let variance_scale = 1.0 / inverse_variance_scale;
        let common_scale = 1.0 / (divisor.sqrt() * variance_scale.sqrt());
        // A constant column is exactly zero in Z, regardless of its centering.
        let scale = try_collect(variances.iter().zip(&column_scales).map(|(&variance, column_scale)| {
            (if variance > 0.0 { common_scale } else { 0.0 }) / column_scale
        }))?;
        scal(inverse_variance_scale, &mut variances);
        let copy_if_centered = |values: &[f64]| if center { try_to_vec(values) } else { allocate_zeros(p) };
        let transform = ColumnTransform {
            shift: copy_if_centered(means)?,
            offset: copy_if_centered(&moments.transform.offset)?,
            scale,
        };
        Ok((Self { transform, variances, total_weight: moments.total_weight, variance_scale }, column_scales))
    }

    /// Whether `f32` has the range for every column, as stored and in Z.
    pub fn is_in_f32_range(&self, moments: &Moments) -> bool {
        let max_magnitude = Precision::Single.get_safe_maximum();
        let max_variance = max_magnitude * max_magnitude;
        let has_safe_variances = |variances: &[f64]| {
            let is_safe = |&x: &f64| (x == 0.0) | ((x <= max_variance) & (x >= 1.0 / max_variance));
            variances.iter().filter(|x| !is_safe(x)).count() == 0
        };
        Precision::Single.is_in_safe_range(moments.total_weight)
            && compute_max_abs(&moments.transform.shift) < max_magnitude
            && has_safe_variances(&moments.variances)
            && has_safe_variances(&self.variances)
    }

    /// The transform, with the mean split as `matrix` and `precision` need.
    pub fn get_matrix_transform(
        &self,
        matrix: DynMatrixView,
        precision: Precision,
    ) -> Result<Cow<'_, ColumnTransform>> {
        // Data of double precision is centered in `f64`, regardless of the precision of the product.
        let precision = precision.max(matrix.get_precision());
        self.transform.split_mean(matrix, precision, |j| self.variances[j] / self.total_weight)
    }
}

pub struct ScaledProblem<'a> {
    pub options: &'a Pca,
    pub moments: &'a Moments,
    /// The total weight minus `ddof`.
    pub divisor: f64,
    pub scaling: ColumnScaling,
    /// The divisor that converts each column to the fitted units.
    pub column_scales: Vec<f64>,
    /// The trace of ZᵀZ.
    pub trace: f64,
    pub max_component_count: usize,
    /// The maximum number of components that can have a nonzero variance.
    pub max_rank: usize,
}

impl<'a> ScaledProblem<'a> {
    pub fn new(options: &'a Pca, moments: &'a Moments) -> Result<Self> {
        let max_component_count =
            options.selection.validate_for_shape(moments.row_count, moments.get_column_count())?;
        let (scaling, column_scales) = ColumnScaling::new(moments, options.preprocessing)?;
        let (divisor, trace) =
            (moments.compute_divisor(options.preprocessing.ddof)?, scaling.variances.iter().sum());
        let varying_count = scaling.transform.scale.iter().filter(|&&scale| scale > 0.0).count();
        let max_rank =
            (moments.row_count - u64::from(options.preprocessing.center)).min(varying_count as u64) as usize;
        Ok(Self { options, moments, divisor, scaling, column_scales, trace, max_component_count, max_rank })
    }

    pub fn get_column_count(&self) -> usize {
        self.column_scales.len()
    }

    pub fn is_constant(&self, col: usize) -> bool {
        self.scaling.transform.scale[col] == 0.0
    }

    /// The relative error guaranteed for each variance.
    pub fn get_tolerance(&self) -> f64 {
        self.moments.get_precision().get_relative_tolerance()
    }

    /// The number of eigenpairs of ZᵀZ to compute, given its largest eigenvalues so far. If `values` has
    /// too few to determine it, the result is an estimate greater than `values.len()`.
    pub fn count_requested_pairs(&self, values: &[f64]) -> usize {
        let max_count = self.max_component_count.min(self.max_rank);
        let fraction = match self.options.selection {
            ComponentSelection::Fraction(fraction) if fraction < 1.0 && !values.is_empty() => fraction,
            selection => return selection.estimate_component_count(max_count),
        };
        // A sum that is below `fraction` only by rounding error counts as reaching it.
        let mut variance_deficit = (fraction - 8.0 * f64::EPSILON) * self.trace;
        let last_index = values.iter().position(|value| {
            variance_deficit -= value;
            variance_deficit <= 0.0
        });
        // The next eigenvalues are between the known ones and the mean of the unknown ones.
        let extrapolate_count = || {
            let unknown_count = self.max_rank.saturating_sub(values.len()).max(1) as f64;
            let mean_unknown_value = (variance_deficit + (1.0 - fraction) * self.trace) / unknown_count;
            let typical_value = (values[values.len() / 2].max(0.0) * mean_unknown_value).sqrt();
            values.len() as f64 + 1.0 + variance_deficit / typical_value
        };
        last_index.map_or_else(|| extrapolate_count() as usize, |index| index + 1).min(max_count)
    }

    /// The variance that rounding to the element type can have added to each column of Z: 4ε² (μ² + σ²), capped.
    pub fn compute_column_noise(&self) -> Result<Vec<f64>> {
        let ColumnScaling { transform, variances, .. } = &self.scaling;
        let (relative_error, divisor) = (2.0 * self.moments.element_type.storage_epsilon(), self.divisor);
        try_collect(variances.iter().zip(&transform.shift).zip(&transform.scale).map(
            |((variance, shift), scale)| {
                let mean_error = relative_error * shift * scale;
                (relative_error.powi(2) * variance + mean_error.powi(2) * divisor)
                    .min(MAX_NOISE_FRACTION * variance)
            },
        ))
    }

    /// A bound on the relative error of Z's squared column scales. By Ostrowski's theorem it is
    /// also the relative error that they cause in every eigenvalue.
    pub fn bound_scaling_error(&self) -> f64 {
        let moments = self.moments;
        let weight_error =
            if moments.total_weight == moments.row_count as f64 { 0.0 } else { TOTAL_WEIGHT_ERROR };
        let divisor_error = weight_error * moments.total_weight / self.divisor + 4.0 * f64::EPSILON;
        if !self.options.preprocessing.standardize {
            return divisor_error;
        }
        let varying_columns =
            (0..self.get_column_count()).filter(|&j| moments.variances[j] > 0.0 && !self.is_constant(j));
        let product_error =
            varying_columns.map(|j| moments.error_bounds[j] / moments.variances[j]).fold(0.0, f64::max);
        // The variances are summed while packing, more precisely than a reduced-precision product.
        let sum_error = PACKED_SUM_LENGTH * moments.get_precision().get_epsilon()
            + moments.row_count as f64 / PACKED_SUM_LENGTH * f64::EPSILON;
        let packing_error = moments
            .arithmetic
            .select_value((1.0 + MAX_DEFERRED_MEAN_SQUARE_RATIO) * sum_error, f64::INFINITY);
        divisor_error + product_error.min(packing_error)
    }
}
