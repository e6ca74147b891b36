//! A cheap estimate of each column's location, to subtract before the mean is known.

use crate::error::Result;
use crate::matrix::{AlignedMatrix, Batch, MatMut, allocate_zeros};
use crate::operator::CenteredView;
use crate::real::Precision;

/// The sample size for three levels of medians of three.
const MAX_SAMPLE_COUNT: usize = 27;

/// With fewer rows, two levels are a large enough sample.
const MIN_FULL_SAMPLE_ROW_COUNT: usize = 256;

/// Up to this row count, no row is four standard deviations from the mean, so one sample suffices.
const MAX_SINGLE_SAMPLE_ROW_COUNT: usize = 16;

/// Up to this entry count, a repeated pass costs less than a larger sample.
const MAX_SINGLE_SAMPLE_ENTRY_COUNT: usize = 2048;

/// Below this row count, a column of a column-major matrix is sampled in three contiguous runs, since evenly
/// spaced samples would read nearly all its cache lines.
const MIN_SCATTERED_SAMPLE_ROW_COUNT: usize = 4096;

/// The number of columns sampled at once: 27 KiB, which fits the L1 cache.
const STRIP_COLUMN_COUNT: usize = 128;

/// For each column, an approximate median over evenly spaced rows. It is one of the column's
/// values, so a constant column is shifted to exact zeros. Sparse columns are not shifted, unless
/// their squares might overflow.
pub fn estimate_shifts(batch: Batch) -> Result<Vec<f64>> {
    let (n, p, is_sparse) = (batch.matrix.rows(), batch.matrix.cols(), batch.matrix.as_sparse().is_some());
    let sample_count = match n {
        _ if is_sparse
            || n <= MAX_SINGLE_SAMPLE_ROW_COUNT
            || n.saturating_mul(p) <= MAX_SINGLE_SAMPLE_ENTRY_COUNT =>
        {
            1
        }
        ..MIN_FULL_SAMPLE_ROW_COUNT => MAX_SAMPLE_COUNT / 3,
        _ => MAX_SAMPLE_COUNT,
    };
    let samples_contiguous_runs = n < MIN_SCATTERED_SAMPLE_ROW_COUNT && !batch.matrix.is_row_major();
    let run_length = if samples_contiguous_runs { sample_count.div_ceil(3) } else { 1 };
    let mut sample_rows = [0; MAX_SAMPLE_COUNT];
    for (index, row) in sample_rows[..sample_count].iter_mut().enumerate() {
        let run_center = ((index / run_length) as f64 + 0.5) * run_length as f64 / sample_count as f64;
        let start_row = (run_center * n as f64) as usize + index % run_length;
        let has_positive_weight = |&i: &usize| batch.weights.is_none_or(|w| w[i] > 0.0);
        *row = (start_row..n).chain((0..start_row).rev()).find(has_positive_weight).unwrap_or(0);
    }
    let copy_row = |i: usize, cols, target: MatMut<f64>| {
        CenteredView::from_raw(batch.matrix.get_block(i..i + 1, cols)).copy_raw_entries(target);
    };
    let mut shifts = allocate_zeros(p)?;
    if sample_count == 1 {
        copy_row(sample_rows[0], 0..p, MatMut::from_row(&mut shifts));
        let is_sparse_and_in_safe_range =
            |shift: &&mut f64| is_sparse && shift.abs() < Precision::Double.get_safe_maximum();
        shifts.iter_mut().filter(is_sparse_and_in_safe_range).for_each(|shift| *shift = 0.0);
        return Ok(shifts);
    }
    let mut buffer = AlignedMatrix::create_zeros(sample_count, p.min(STRIP_COLUMN_COUNT))?;
    for (cols, mut shifts) in MatMut::from_row(&mut shifts).into_col_chunks(STRIP_COLUMN_COUNT) {
        let mut sample = buffer.as_padded_view_mut();
        for (index, &row) in sample_rows[..sample_count].iter().enumerate() {
            copy_row(row, cols.clone(), sample.get_block(index..index + 1, 0..sample.cols()));
        }
        shifts.row(0).copy_from_slice(&reduce_to_medians(sample)[..cols.len()]);
    }
    Ok(shifts)
}

/// Replaces each three rows by their medians until one row is left.
fn reduce_to_medians(mut sample: MatMut<'_, f64>) -> &[f64] {
    // Unlike `f64::min` and `f64::max`, these compile to single instructions.
    let (select_min, select_max) =
        (|x: f64, y: f64| if x < y { x } else { y }, |x: f64, y: f64| if x < y { y } else { x });
    while sample.rows() > 1 {
        let median_count = sample.rows() / 3;
        let (mut medians, other_rows) = sample.split_rows(median_count);
        for i in 0..median_count {
            for ((a, &b), &c) in medians
                .row(i)
                .iter_mut()
                .zip(other_rows.view().row(i))
                .zip(other_rows.view().row(median_count + i))
            {
                *a = select_max(select_min(*a, b), select_min(select_max(*a, b), c));
            }
        }
        sample = medians;
    }
    sample.into_row(0)
}
