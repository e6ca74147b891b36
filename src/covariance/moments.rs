//! The weight, mean and covariance of some rows, and the merge of two such summaries.

use crate::blas::copy_lower_to_upper;
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, ElementType, Mat, allocate_zeros, try_collect, try_to_vec};
use crate::operator::ColumnTransform;
use crate::real::{Precision, add_with_error};
use crate::simd::dispatch_simd;

/// The sentinel for a nonzero variance that underflows `f64`.
pub const UNDERFLOWED_VARIANCE: f64 = 5e-324;

/// Distinct values above this magnitude differ by a number whose square is normal. A variance that
/// underflows around such a mean results from weights that decay to zero, and the column is constant.
pub const MIN_SQUARABLE_MEAN: f64 = 1e-130;

/// Twice the rounding error of a weight that was written with six decimals.
const WEIGHT_ROUNDING_ERROR: f64 = 1e-6;

/// The range of the relative distance from `ddof` within which a total weight counts as equal to it.
const DDOF_TOLERANCE_RANGE: [f64; 2] = [5e-4, 0.06];

/// The first two moments of the empirical measure, whose divisor is the total weight.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Moments {
    pub row_count: u64,
    #[cfg_attr(feature = "serde", serde(rename = "weight"))]
    pub total_weight: f64,
    /// Σ w² / (Σ w)², the reciprocal of the effective sample size. Only the accumulator computes
    /// it for unequal weights.
    pub squared_weight_ratio: f64,
    /// The mean is `shift + offset`, to twice the precision of either. The scales are unspecified.
    pub transform: ColumnTransform,
    /// Zero only for a constant column.
    pub variances: Vec<f64>,
    /// The covariances below the diagonal, if they were computed.
    #[cfg_attr(feature = "serde", serde(with = "crate::messages::lower_triangle"))]
    pub lower_triangle: Option<AlignedMatrix<f64>>,
    /// The bounds r: the error of covariance (i, j) is at most √(rᵢ rⱼ).
    pub error_bounds: Vec<f64>,
    /// The least precise element type among the rows, and the least precise arithmetic.
    pub element_type: ElementType,
    pub arithmetic: Precision,
}

impl Moments {
    pub fn create_empty(column_count: usize, has_matrix: bool) -> Result<Self> {
        let lower_triangle =
            has_matrix.then(|| AlignedMatrix::create_zeros(column_count, column_count)).transpose()?;
        Ok(Self {
            row_count: 0,
            total_weight: 0.0,
            squared_weight_ratio: 0.0,
            transform: ColumnTransform {
                shift: allocate_zeros(column_count)?,
                offset: allocate_zeros(column_count)?,
                scale: allocate_zeros(column_count)?,
            },
            variances: allocate_zeros(column_count)?,
            lower_triangle,
            error_bounds: allocate_zeros(column_count)?,
            element_type: ElementType::U8,
            arithmetic: Precision::Double,
        })
    }

    /// A copy, with the covariances only if `has_matrix`.
    pub fn try_clone(&self, has_matrix: bool) -> Result<Self> {
        let lower_triangle = self
            .lower_triangle
            .as_ref()
            .filter(|_| has_matrix)
            .map(|lower_triangle| lower_triangle.resize_rows(self.get_column_count()))
            .transpose()?;
        let (variances, error_bounds) = (try_to_vec(&self.variances)?, try_to_vec(&self.error_bounds)?);
        Ok(Self { lower_triangle, transform: self.transform.try_clone()?, variances, error_bounds, ..*self })
    }

    pub fn get_column_count(&self) -> usize {
        self.variances.len()
    }

    /// The precision of the data, which determines the tolerances.
    pub fn get_precision(&self) -> Precision {
        self.element_type.get_precision()
    }

    /// The total weight minus `ddof`, if that difference exceeds the rounding error of the weights.
    pub fn compute_divisor(&self, ddof: usize) -> Result<f64> {
        let [min_tolerance, max_tolerance] = DDOF_TOLERANCE_RANGE;
        let tolerance = (self.row_count as f64 * WEIGHT_ROUNDING_ERROR).clamp(min_tolerance, max_tolerance);
        match self.total_weight - ddof as f64 {
            _ if self.row_count == 0 => Err(Error::NoRows),
            divisor if divisor > tolerance * ddof.min(1) as f64 => Ok(divisor),
            _ => Err(Error::TooFewRows { weight: self.total_weight, ddof }),
        }
    }

    /// The variance of column `col` times `factor`, if it neither overflows nor underflows.
    pub fn get_variance(&self, col: usize, factor: f64) -> Result<f64> {
        let variance = self.variances[col];
        if variance == 0.0 || (variance.is_normal() && (variance * factor).is_finite()) {
            return Ok(variance * factor);
        }
        Err(create_range_error(col))
    }

    /// The variance of each column, with the divisor `total_weight - ddof`.
    pub fn compute_variances(&self, ddof: usize) -> Result<Vec<f64>> {
        let factor = self.total_weight / self.compute_divisor(ddof)?;
        (0..self.get_column_count()).try_for_each(|j| self.get_variance(j, factor).map(drop))?;
        try_collect(self.variances.iter().map(|variance| variance * factor))
    }

    pub fn get_lower_triangle(&self) -> &AlignedMatrix<f64> {
        self.lower_triangle.as_ref().expect("`lower_triangle` is None, expected moments with covariances")
    }

    /// D C D in full, for the diagonal matrix D of `factors`, given C below its diagonal.
    pub fn compute_scaled_matrix(
        &self,
        lower_triangle: &AlignedMatrix<f64>,
        factors: &[f64],
    ) -> Result<Mat<f64>> {
        let mut c = Mat::create_zeros(self.get_column_count(), self.get_column_count())?;
        for (i, &factor) in factors.iter().enumerate() {
            let row = c.row_mut(i);
            for ((c, covariance), other_factor) in row[..i].iter_mut().zip(lower_triangle.row(i)).zip(factors)
            {
                *c = covariance * factor * other_factor;
            }
            row[i] = self.variances[i] * factor * factor;
        }
        copy_lower_to_upper(c.view_mut());
        Ok(c)
    }

    /// The mean of column j minus the mean that `origin` subtracts, accurate even if both are large.
    pub fn center_mean(&self, origin: &ColumnTransform, j: usize) -> f64 {
        (self.transform.shift[j] - origin.shift[j]) + (self.transform.offset[j] - origin.offset[j])
    }

    /// The mean of column j in `other` minus that in `self`.
    pub fn compute_mean_difference(&self, other: &Self, j: usize) -> f64 {
        other.center_mean(&self.transform, j)
    }

    /// Merges `other` by Chan, Golub and LeVeque's formula. With a and b the two fractions of the
    /// weight, and δ the difference of the means, C = a C₁ + b C₂ + a b δ δᵀ.
    ///
    /// An error leaves `self` unchanged.
    pub fn merge_moments(&mut self, other: &Self) -> Result<()> {
        let (row_count, weight) =
            (self.row_count.checked_add(other.row_count), self.total_weight + other.total_weight);
        let row_count = row_count
            .filter(|_| weight.is_finite())
            .ok_or(Error::Range { what: "the row count or total weight", index: None })?;
        if other.total_weight == 0.0 {
            self.row_count = row_count;
            return Ok(());
        }
        let (a, b, p) = (self.total_weight / weight, other.total_weight / weight, self.get_column_count());
        let mean_differences =
            try_collect((0..p).map(|j| if a == 0.0 { 0.0 } else { self.compute_mean_difference(other, j) }))?;
        let difference_scale = (a * b).sqrt();
        let scaled_differences = try_collect(mean_differences.iter().map(|delta| delta * difference_scale))?;
        let merge_variance = |j: usize| {
            a * self.variances[j] + b * other.variances[j] + scaled_differences[j] * scaled_differences[j]
        };
        let mut variances = try_collect((0..p).map(merge_variance))?;
        if let Some(col) = variances.iter().position(|variance| !variance.is_finite()) {
            return Err(create_range_error(col));
        }
        let (transform, other_transform) = (&mut self.transform, &other.transform);
        for (j, variance) in variances.iter_mut().enumerate() {
            if *variance < f64::MIN_POSITIVE {
                // Data whose squares underflow is assigned the sentinel, but a column whose variance has
                // decayed to zero is constant.
                let is_nonzero_below = |x: f64, limit: f64| x != 0.0 && x.abs() < limit;
                let had_underflowed = (a > 0.0 && is_nonzero_below(self.variances[j], f64::MIN_POSITIVE))
                    || is_nonzero_below(other.variances[j], f64::MIN_POSITIVE);
                let has_unsquarable_means = mean_differences[j] != 0.0
                    && is_nonzero_below(other_transform.shift[j], MIN_SQUARABLE_MEAN);
                *variance = if had_underflowed || has_unsquarable_means { UNDERFLOWED_VARIANCE } else { 0.0 };
            }
            self.error_bounds[j] =
                a * self.error_bounds[j] + b * other.error_bounds[j] + 3.0 * f64::EPSILON * *variance;
            // Updating the mean of the larger weight minimizes the step and its rounding error.
            let (shift, offset) = match a >= b {
                true => (transform.shift[j], transform.offset[j] + b * mean_differences[j]),
                false => (other_transform.shift[j], other_transform.offset[j] - a * mean_differences[j]),
            };
            (transform.shift[j], transform.offset[j]) = add_with_error(shift, offset);
        }
        if let (Some(lower_triangle), Some(other_triangle)) =
            (&mut self.lower_triangle, &other.lower_triangle)
        {
            let deltas = &scaled_differences[..];
            dispatch_simd!(|_s| for (i, &row_delta) in deltas.iter().enumerate() {
                for ((c, other_c), delta) in
                    lower_triangle.row_mut(i)[..=i].iter_mut().zip(other_triangle.row(i)).zip(deltas)
                {
                    *c = a * *c + (b * other_c + row_delta * delta);
                }
            });
        }
        self.squared_weight_ratio = a * a * self.squared_weight_ratio + b * b * other.squared_weight_ratio;
        self.element_type = self.element_type.max(other.element_type);
        self.arithmetic = self.arithmetic.min(other.arithmetic);
        (self.row_count, self.total_weight, self.variances) = (row_count, weight, variances);
        Ok(())
    }
}

pub fn create_range_error(col: usize) -> Error {
    Error::Range { what: "the variance of column", index: Some(col) }
}
