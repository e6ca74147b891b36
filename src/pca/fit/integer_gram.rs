//! The exact Gram matrix of integer-valued data.
//!
//! Centered integers are no longer integers. So M, the data minus its rounded means, is multiplied
//! instead, and ZZᵀ is proportional to J M Mᵀ J, where J centers a vector.

use super::operation::{OperationSums, form_cross_product};
use super::problem::ColumnScaling;
use crate::blas::{compute_max_abs, copy_lower_to_upper};
use crate::error::Result;
use crate::matrix::{Batch, allocate_zeros, try_collect};
use crate::operator::{Arithmetic, CenteredView, ColumnTransform};
use crate::progress::ProgressReporter;
use crate::real::Precision;

/// The number of entries of a row that are tested before data is assumed to be integer-valued.
const INTEGER_SAMPLE_SIZE: usize = 64;

/// Whether the data appears to be integer-valued, and Z has one scale for all rows and columns.
pub fn has_integer_gram_matrix(Batch { matrix, weights }: Batch, scaling: &ColumnScaling) -> bool {
    if weights.is_some() || matrix.as_sparse().is_some() {
        return false;
    }
    let (transform, sample) =
        (&scaling.transform, matrix.get_block(0..1, 0..matrix.cols().min(INTEGER_SAMPLE_SIZE)));
    let common_scale = compute_max_abs(&transform.scale);
    // A column that is zero in Z is zero in M only if all its entries are one integer, and not if its
    // variation was attributed to rounding.
    let is_constant = |j: usize| {
        transform.scale[j] == 0.0
            && transform.offset[j] == 0.0
            && transform.shift[j].abs() * matrix.get_element_type().storage_epsilon() * (matrix.rows() as f64)
                < 0.5
    };
    // The mean of integers is within their deviation of the nearest integer.
    let is_integer_column = |j: usize| {
        let offset = (transform.shift[j] - transform.shift[j].round()) * common_scale;
        (transform.scale[j] == common_scale || is_constant(j))
            && offset * offset * scaling.total_weight <= 2.0 * scaling.variances[j]
    };
    sample.find_entry(|value| value.fract() != 0.0).is_none()
        && Precision::Single.is_in_safe_range(common_scale)
        && (0..matrix.cols()).all(is_integer_column)
}

/// ZZᵀ. If an entry is not an integer, M is multiplied in `arithmetic`.
pub fn form_integer_gram_matrix(
    batch: Batch,
    transform: &ColumnTransform,
    arithmetic: Arithmetic,
    progress: ProgressReporter,
) -> Result<OperationSums> {
    let (n, p) = (batch.matrix.rows(), batch.matrix.cols());
    let shift = try_collect(transform.shift.iter().map(|mean| mean.round()))?;
    let squared_offset_norm: f64 =
        (0..p).map(|j| ((transform.shift[j] - shift[j]) + transform.offset[j]).powi(2)).sum();
    let integer_transform =
        ColumnTransform { shift, offset: allocate_zeros(p)?, scale: try_collect((0..p).map(|_| 1.0))? };
    let mut sums =
        form_cross_product(CenteredView::new(batch, &integer_transform).transpose(), arithmetic, progress)?;
    if squared_offset_norm > 0.0 {
        let gram = &mut sums.lower_triangle;
        copy_lower_to_upper(gram.view_mut());
        let mut row_means = try_collect((0..n).map(|i| gram.row(i).iter().sum::<f64>() / n as f64))?;
        let half_grand_mean = row_means.iter().sum::<f64>() / n as f64 / 2.0;
        row_means.iter_mut().for_each(|mean| *mean -= half_grand_mean);
        // J adds the mean error of all rows to the error of each row.
        let mean_norm = (0..n).map(|i| gram[(i, i)].sqrt()).sum::<f64>() / n as f64;
        sums.squared_offset_norms.fill((mean_norm + squared_offset_norm.sqrt()).powi(2));
        sums.relative_error += (4.0 + (n as f64).sqrt()) * f64::EPSILON;
        for i in 0..n {
            gram.row_mut(i)[..=i]
                .iter_mut()
                .zip(&row_means)
                .for_each(|(entry, mean)| *entry -= mean + row_means[i]);
        }
    }
    sums.scale_cross_product(compute_max_abs(&transform.scale).powi(2));
    Ok(sums)
}
