//! The moments of one batch, in one pass.
//!
//! With s a shift near the data and o = mean − s, C = Σ w (x − s)(x − s)ᵀ / Σ w − o oᵀ. The
//! subtraction magnifies rounding errors by 1 + o²/σ², which is negligible when s is within a few
//! standard deviations of the mean. A median of sampled rows nearly always is; otherwise the pass is
//! repeated with the computed mean as the shift.

use super::moments::{MIN_SQUARABLE_MEAN, Moments, UNDERFLOWED_VARIANCE, create_range_error};
use super::shift::estimate_shifts;
use super::weights::compute_total_weight;
use crate::blas::{STATISTIC_COUNT, compute_max_abs};
use crate::error::Result;
use crate::matrix::{Batch, allocate_zeros, probe_allocation, try_collect};
use crate::operator::{
    Arithmetic, CenteredView, ColumnTransform, CrossProductSums, MAX_DEFERRED_MEAN_SQUARE_RATIO,
    compute_column_statistics, compute_cross_product,
};
use crate::progress::ProgressReporter;
use crate::real::{Precision, add_with_error, compute_power_of_two_scale};

/// Each update reduces a shift's error by at least seven digits, so this limit spans the range of `f64`.
const MAX_SHIFT_UPDATE_COUNT: usize = 32;

/// The number of vectors of length p that a fit stores simultaneously.
const ROW_VECTOR_COUNT: usize = 20;

/// The packed blocks, the partial sums and the matrices of a fit have about this many entries for each entry
/// of small data, and otherwise up to twice `MAX_BLOCK_ENTRY_COUNT`, which is 4 MiB.
const BLOCK_ENTRIES_PER_ENTRY: usize = 4;
const MAX_BLOCK_ENTRY_COUNT: usize = 1 << 19;

impl Moments {
    /// The full moments, multiplied in `arithmetic` if its range allows; with `None`, no covariances.
    pub fn from_batch(
        batch: Batch,
        mut arithmetic: Option<Arithmetic>,
        progress: ProgressReporter,
    ) -> Result<Self> {
        let (matrix, p) = (batch.matrix, batch.matrix.cols());
        let block_entry_count = matrix
            .rows()
            .saturating_mul(p)
            .saturating_mul(BLOCK_ENTRIES_PER_ENTRY)
            .min(MAX_BLOCK_ENTRY_COUNT);
        let entry_count = p.saturating_mul(ROW_VECTOR_COUNT).saturating_add(block_entry_count);
        probe_allocation(entry_count.saturating_mul(size_of::<f64>()))?;
        let (row_count, total_weight) = (matrix.rows() as u64, compute_total_weight(batch)?);
        if total_weight == 0.0 {
            matrix.check_finite()?;
            return Ok(Self { row_count, ..Self::create_empty(p, arithmetic.is_some())? });
        }
        // This power of two keeps the sums as far from overflow as the variances are.
        let scale = compute_power_of_two_scale::<f64>(total_weight.sqrt());
        let mut transform = ColumnTransform {
            shift: estimate_shifts(batch)?,
            offset: allocate_zeros(p)?,
            scale: allocate_zeros(p)?,
        };
        transform.scale.fill(scale);
        let factors = MomentFactors {
            first_moment: 1.0 / (total_weight * scale),
            second_moment: 1.0 / (total_weight * scale * scale),
        };
        let mut shift_update_count = 0;
        let sums = loop {
            let z = CenteredView::new(batch, &transform);
            let sums = match arithmetic {
                None => compute_column_statistics(z, progress)?,
                Some(arithmetic) => compute_cross_product(z, arithmetic, progress)?,
            };
            let squares = sums.get_statistics()[1];
            let overflowed_column = compute_max_abs(squares)
                .is_nan()
                .then(|| squares.iter().position(|square| !square.is_finite()))
                .flatten();
            if overflowed_column.is_some() {
                matrix.check_finite()?;
            }
            if sums.precision == Precision::Single && !is_in_f32_range(&sums, total_weight) {
                arithmetic = Some(Arithmetic::Double);
                continue;
            }
            overflowed_column.map_or(Ok(()), |col| Err(create_range_error(col)))?;
            let shift_precision = sums.precision.max(matrix.get_precision());
            if shift_update_count == MAX_SHIFT_UPDATE_COUNT
                || !update_shifts(&mut transform.shift, &sums, factors, shift_precision)
            {
                break sums;
            }
            shift_update_count += 1;
        };

        let CrossProductSums { matrix: mut output_matrix, relative_error, precision } = sums;
        let product_row_count = output_matrix.rows() - STATISTIC_COUNT;
        let (mut products, statistics) = output_matrix.view_mut().split_rows(product_row_count);
        let [sums, squares, magnitudes] = [0, 1, 2].map(|row| statistics.view().row(row));
        transform.offset.iter_mut().zip(sums).for_each(|(offset, sum)| *offset = sum * factors.first_moment);
        for (j, offset) in transform.offset[..product_row_count].iter().enumerate() {
            let row = products.row(j)[..=j].iter_mut().zip(&transform.offset);
            row.for_each(|(c, other_offset)| *c = *c * factors.second_moment - offset * other_offset);
        }
        let columns = squares.iter().zip(magnitudes).zip(&transform.shift).zip(&transform.offset);
        let variances = try_collect(columns.map(|(((square, &magnitude), shift), offset)| {
            let variance = factors.second_moment * square - offset * offset;
            let may_underflow = (magnitude > 0.0) & (shift.abs() < MIN_SQUARABLE_MEAN);
            let subnormal_variance = if may_underflow { UNDERFLOWED_VARIANCE } else { 0.0 };
            if variance >= f64::MIN_POSITIVE { variance } else { subnormal_variance }
        }))?;
        let error_bounds =
            try_collect(squares.iter().map(|square| relative_error * (factors.second_moment * square)))?;
        for (shift, offset) in transform.shift.iter_mut().zip(&mut transform.offset) {
            (*shift, *offset) = add_with_error(*shift, *offset);
        }
        Ok(Self {
            row_count,
            total_weight,
            squared_weight_ratio: 1.0 / row_count as f64,
            transform,
            variances,
            lower_triangle: arithmetic.map(|_| output_matrix),
            error_bounds,
            element_type: matrix.get_element_type(),
            arithmetic: precision,
        })
    }
}

/// The factors that convert the column statistics to first and second moments about the shifts.
#[derive(Clone, Copy)]
struct MomentFactors {
    first_moment: f64,
    second_moment: f64,
}

fn is_in_f32_range(sums: &CrossProductSums, total_weight: f64) -> bool {
    let [_, squares, magnitudes] = sums.get_statistics();
    let is_safe_column = |(&square, &magnitude): (&f64, &f64)| {
        magnitude == 0.0 || (square > 0.0 && Precision::Single.is_in_safe_range(square.sqrt()))
    };
    Precision::Single.is_in_safe_range(total_weight) && squares.iter().zip(magnitudes).all(is_safe_column)
}

/// Updates each shift that is too far from its mean. Returns whether any changed.
fn update_shifts(
    shifts: &mut [f64],
    sums: &CrossProductSums,
    factors: MomentFactors,
    precision: Precision,
) -> bool {
    const MAX_OFFSET_FRACTION: f64 = MAX_DEFERRED_MEAN_SQUARE_RATIO / (MAX_DEFERRED_MEAN_SQUARE_RATIO + 1.0);
    let ([sums, squares, _], mut has_changed) = (sums.get_statistics(), false);
    for ((shift, sum), &square) in shifts.iter_mut().zip(sums).zip(squares) {
        let offset = sum * factors.first_moment;
        if square > 0.0 && offset * offset >= MAX_OFFSET_FRACTION * square * factors.second_moment {
            let mean = precision.select_value(f64::from((*shift + offset) as f32), *shift + offset);
            has_changed |= std::mem::replace(shift, mean) != mean;
        }
    }
    has_changed
}
