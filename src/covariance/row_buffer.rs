//! The rows of small batches, buffered so that many batches share one update of the matrix.

use super::moments::Moments;
use super::weights::compute_total_weight;
use crate::blas::compute_max_abs;
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Batch, DynMatrixView};
use crate::operator::CenteredView;
use crate::real::Precision;

/// The largest row count that is buffered. A larger batch amortizes the cost of its merge.
pub const MAX_BUFFERED_BATCH_ROW_COUNT: usize = 256;

/// The entry count of the buffer, 8 MiB, unless that gives a row count outside `ROW_CAPACITY_RANGE`.
const MAX_BUFFER_ENTRY_COUNT: usize = 1 << 20;
const ROW_CAPACITY_RANGE: [usize; 2] = [2 * MAX_BUFFERED_BATCH_ROW_COUNT, 16 * MAX_BUFFERED_BATCH_ROW_COUNT];

/// With fewer columns a merge is cheap, and the smallest buffer has the advantage of staying in cache.
const MIN_LARGE_BUFFER_COLUMN_COUNT: usize = 32;

/// The ratio of the allocated row count to the required row count, which amortizes reallocation.
const GROWTH_FACTOR: usize = 4;

/// Rows that are not merged yet. Their values and weights are in the safe range, so a merge cannot overflow.
#[derive(Clone, Debug)]
pub struct RowBuffer {
    rows: AlignedMatrix<f64>,
    pub weights: Vec<f64>,
}

impl RowBuffer {
    /// Allocates its rows as they are needed.
    pub fn new(column_count: usize) -> Result<Self> {
        Ok(Self { rows: AlignedMatrix::create_zeros(0, column_count)?, weights: Vec::new() })
    }

    pub fn get_row_capacity(&self) -> usize {
        let ([min_row_count, max_row_count], column_count) = (ROW_CAPACITY_RANGE, self.rows.cols());
        if column_count < MIN_LARGE_BUFFER_COLUMN_COUNT {
            min_row_count
        } else {
            (MAX_BUFFER_ENTRY_COUNT / column_count).clamp(min_row_count, max_row_count)
        }
    }

    /// Appends `batch`, whose row count must not exceed the remaining row capacity.
    /// Returns false, and appends nothing, if merging `batch` into `moments` could fail.
    pub fn try_append_batch(&mut self, batch: Batch, moments: &Moments) -> Result<bool> {
        let safe_maximum = Precision::Double.get_safe_maximum();
        let are_moments_safe = || {
            compute_max_abs(&moments.transform.shift) < safe_maximum
                && moments.row_count < u64::MAX / 2
                && moments.total_weight < safe_maximum.powi(3)
        };
        if compute_total_weight(batch)? > safe_maximum || (self.weights.is_empty() && !are_moments_safe()) {
            return Ok(false);
        }
        let rows = self.weights.len()..self.weights.len() + batch.matrix.rows();
        if rows.end > self.rows.rows() {
            self.rows = self.rows.resize_rows((GROWTH_FACTOR * rows.end).min(self.get_row_capacity()))?;
        }
        CenteredView::from_raw(batch.matrix)
            .copy_raw_entries(self.rows.as_padded_view_mut().row_range(rows.clone()));
        let max_abs = compute_max_abs(self.rows.get_padded_rows(rows.clone()));
        if max_abs.is_nan() || max_abs >= safe_maximum {
            return Ok(false);
        }
        match batch.weights {
            Some(weights) => self.weights.extend(weights),
            None => self.weights.resize(rows.end, 1.0),
        }
        Ok(true)
    }

    pub fn as_batch(&self) -> Batch<'_> {
        let matrix = DynMatrixView::from(self.rows.view().row_range(0..self.weights.len()));
        Batch { matrix, weights: self.weights.iter().any(|&w| w != 1.0).then_some(&self.weights[..]) }
    }

    /// The column means over these rows and those of `moments`.
    pub fn compute_means(&self, moments: &Moments, total_weight: f64) -> Vec<f64> {
        let max_weight_row_index =
            (0..self.weights.len()).max_by(|&i, &j| self.weights[i].total_cmp(&self.weights[j]));
        let compute_mean = |(j, &mean): (usize, &f64)| {
            let Some(row) = max_weight_row_index.filter(|_| total_weight > 0.0) else { return mean };
            // Differences from the term of largest weight keep a large mean accurate.
            let origin = if moments.total_weight > self.weights[row] { mean } else { self.rows.row(row)[j] };
            let terms = self
                .weights
                .iter()
                .enumerate()
                .map(|(i, w)| w / total_weight * (self.rows.row(i)[j] - origin));
            let merged_term =
                moments.total_weight / total_weight * ((mean - origin) + moments.transform.offset[j]);
            origin + (merged_term + terms.sum::<f64>())
        };
        moments.transform.shift.iter().enumerate().map(compute_mean).collect()
    }
}
