//! The weighted mean of the observed entries of each column.

use std::ops::Range;

use super::compute_total_weight;
use crate::error::{Error, Result, check_column_count, check_length};
use crate::matrix::{Batch, CompressedView, Data, Mat, try_collect};
use crate::operator::CenteredView;
use crate::parallel::{self, chunk_range};
use crate::progress::{ProgressCounter, ProgressReporter, Stage};
use crate::real::{add_with_error, compute_power_of_two_scale};
use crate::simd::dispatch_simd;

/// The maximum shape of a block that is converted to `f64` at once: 128 KiB, which stays in L2.
const BLOCK_ROW_COUNT: usize = 64;
const BLOCK_COLUMN_COUNT: usize = 256;

/// The minimum row count that amortizes a partition's own means.
const MIN_PARTITION_ROW_COUNT: usize = 256;

/// The mean of each column over its entries other than NaN, for rows that arrive in batches or shards.
///
/// [`Pca::fit_partitions`](crate::Pca::fit_partitions) takes complete data. These are the values that
/// [`MissingPolicy::Mean`](crate::MissingPolicy::Mean) would impute.
///
/// ```
/// use hotelling::{MatRef, ObservedMeans};
///
/// let mut total = ObservedMeans::new(2)?;
/// total.add_rows(MatRef::from_row_major(&[1.0, f64::NAN, 3.0, 5.0], 2, 2)?)?;
/// total.merge_means(&[8.0, 7.0], &[1.0, 1.0])?; // those of another shard
/// assert!(total.iter_means().eq([4.0, 6.0]));
/// assert!(total.iter_weights().eq([3.0, 2.0]));
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ObservedMeans {
    columns: Vec<RunningMean>,
}

/// A mean as the sum of `shift` and a small `offset`, so that a large mean stays accurate and that of a
/// constant column is exact.
#[derive(Clone, Copy, Debug, Default)]
struct RunningMean {
    shift: f64,
    offset: f64,
    weight: f64,
}

impl RunningMean {
    #[inline]
    fn merge_mean(&mut self, other: Self) {
        // Updating the mean of the larger weight minimizes the step and its rounding error.
        let (major, minor) = if other.weight > self.weight { (other, *self) } else { (*self, other) };
        *self = major;
        if minor.weight > 0.0 {
            self.weight += minor.weight;
            let difference = (minor.shift - major.shift) + (minor.offset - major.offset);
            (self.shift, self.offset) =
                add_with_error(major.shift, major.offset + minor.weight / self.weight * difference);
        }
    }

    /// Ignores a NaN `value`.
    #[inline]
    fn add_value(&mut self, value: f64, weight: f64) {
        self.merge_mean(Self {
            shift: value,
            offset: 0.0,
            weight: if value.is_nan() { 0.0 } else { weight },
        });
    }

    fn get_mean(&self) -> f64 {
        self.shift + self.offset
    }
}

impl ObservedMeans {
    /// The means of `cols` columns with no observed entry yet.
    ///
    /// # Errors
    /// [`Error::Memory`].
    pub fn new(cols: usize) -> Result<Self> {
        Ok(Self { columns: try_collect(std::iter::repeat_n(RunningMean::default(), cols))? })
    }

    /// Adds the rows of `x`, with their weights if they have any.
    ///
    /// # Errors
    /// [`Error::Columns`], [`Error::Weight`], [`Error::NotFinite`] for an infinite entry in a row of positive
    /// weight, [`Error::Range`] if a mean or a weight overflows, and [`Error::Memory`]. The means are then
    /// unchanged.
    pub fn add_rows(&mut self, x: impl Data) -> Result<()> {
        self.add_batch(x.as_batch()?, ProgressReporter::default())
    }

    /// Adds the `means` of other rows, with the total `weights` of their observed entries.
    ///
    /// # Errors
    /// [`Error::Length`] unless both have one value for each column, [`Error::Parameter`] for a mean that is
    /// not finite or a weight that is negative or not finite, [`Error::Range`] if a mean or a weight
    /// overflows, and [`Error::Memory`]. The means are then unchanged.
    pub fn merge_means(&mut self, means: &[f64], weights: &[f64]) -> Result<()> {
        for (name, values, min_value, expected) in
            [("means", means, f64::MIN, "finite"), ("weights", weights, 0.0, "finite and not negative")]
        {
            check_length(name, self.columns.len(), values.len())?;
            if let Some(&value) = values.iter().find(|&value| !(min_value..=f64::MAX).contains(value)) {
                return Err(Error::Parameter { name, value, expected });
            }
        }
        let columns = means.iter().zip(weights).map(|(&mean, &weight)| RunningMean {
            shift: if weight > 0.0 { mean } else { 0.0 },
            offset: 0.0,
            weight,
        });
        self.try_merge_means(Self { columns: try_collect(columns)? })
    }

    /// The mean of each column, or 0 if it has no observed entry.
    pub fn iter_means(&self) -> impl ExactSizeIterator<Item = f64> {
        self.columns.iter().map(RunningMean::get_mean)
    }

    /// The total weight of the observed entries of each column: their number, if no row was weighted.
    pub fn iter_weights(&self) -> impl ExactSizeIterator<Item = f64> {
        self.columns.iter().map(|column| column.weight)
    }

    pub(crate) fn add_batch(&mut self, batch: Batch, progress: ProgressReporter) -> Result<()> {
        let (n, p) = (batch.matrix.rows(), batch.matrix.cols());
        check_column_count(self.columns.len(), p)?;
        // With this scale, the weighted sums are as far from overflow as the entries.
        let weight_scale = compute_power_of_two_scale::<f64>(compute_total_weight(batch)?);
        let progress_counter = progress.create_counter(Stage::Accumulating, n);
        let cost = n as f64 * p as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT;
        let batch_means = match batch.matrix.as_sparse() {
            Some(matrix) => Self::from_sparse_rows(matrix, batch.weights)?,
            None => parallel::map_reduce(
                0..n,
                parallel::choose_partition_count(cost, n / MIN_PARTITION_ROW_COUNT),
                &|rows| Self::from_dense_rows(batch, rows, weight_scale, &progress_counter),
                &|left, right| left.merge_columns(&right),
            )?,
        };
        self.try_merge_means(batch_means).or_else(|error| batch.matrix.check_not_infinite().and(Err(error)))
    }

    /// An error leaves `self` unchanged.
    fn try_merge_means(&mut self, other: Self) -> Result<()> {
        let merged_means = other.merge_columns(self);
        let is_finite = |column: &RunningMean| column.get_mean().is_finite() && column.weight.is_finite();
        if let index @ Some(_) = merged_means.columns.iter().position(|column| !is_finite(column)) {
            return Err(Error::Range { what: "the mean or total weight of column", index });
        }
        *self = merged_means;
        Ok(())
    }

    fn merge_columns(mut self, other: &Self) -> Self {
        self.columns.iter_mut().zip(&other.columns).for_each(|(column, &other)| column.merge_mean(other));
        self
    }

    fn from_dense_rows(
        Batch { matrix, weights }: Batch,
        rows: Range<usize>,
        weight_scale: f64,
        progress_counter: &ProgressCounter,
    ) -> Result<Self> {
        let (mut observed_means, block_column_count) =
            (Self::new(matrix.cols())?, BLOCK_COLUMN_COUNT.min(matrix.cols()));
        let mut buffer = Mat::<f64>::create_zeros(BLOCK_ROW_COUNT.min(rows.len()), block_column_count)?;
        let [mut shifts, mut sums, mut weight_sums] = [[0.0; BLOCK_COLUMN_COUNT]; 3];
        for rows in chunk_range(rows, BLOCK_ROW_COUNT) {
            let get_weight = |i: usize| weights.map_or(1.0, |weights| weights[rows.start + i]) * weight_scale;
            // The observed value of the largest weight is within a few standard deviations of the block's
            // mean.
            let mut sorted_rows: Vec<_> = (0..rows.len()).filter(|&i| get_weight(i) > 0.0).collect();
            sorted_rows.sort_by(|&i, &j| get_weight(j).total_cmp(&get_weight(i)));
            for cols in chunk_range(0..matrix.cols(), BLOCK_COLUMN_COUNT) {
                let mut block = buffer.view_mut().row_range(0..rows.len()).col_range(0..cols.len());
                CenteredView::from_raw(matrix.get_block(rows.clone(), cols.clone()))
                    .copy_raw_entries(block.reborrow());
                let (block, columns) = (block.view(), &mut observed_means.columns[cols]);
                for j in 0..block.cols() {
                    let shift = sorted_rows.iter().map(|&i| block[(i, j)]).find(|value| !value.is_nan());
                    (shifts[j], sums[j], weight_sums[j]) = (shift.unwrap_or(0.0), 0.0, 0.0);
                }
                let (sorted_rows, block_shifts, block_sums, block_weights) =
                    (&sorted_rows, &shifts, &mut sums, &mut weight_sums);
                dispatch_simd!(|_s| for &i in sorted_rows {
                    let (row, weight) = (block.row(i), get_weight(i));
                    for j in 0..row.len().min(BLOCK_COLUMN_COUNT) {
                        block_sums[j] +=
                            if row[j].is_nan() { 0.0 } else { weight * (row[j] - block_shifts[j]) };
                        block_weights[j] += if row[j].is_nan() { 0.0 } else { weight };
                    }
                });
                for (j, column) in columns.iter_mut().enumerate() {
                    let (offset, weight) = (sums[j] / weight_sums[j], weight_sums[j] / weight_scale);
                    column.merge_mean(RunningMean { shift: shifts[j], offset, weight });
                }
            }
            progress_counter.add_progress(rows.len())?;
        }
        Ok(observed_means)
    }

    /// An entry that is not stored is an observed 0.
    fn from_sparse_rows(matrix: CompressedView, weights: Option<&[f64]>) -> Result<Self> {
        let get_weight = |i: usize| weights.map_or(1.0, |weights| weights[i]);
        let (n, p) = matrix.get_shape();
        // The weight of the zeros is a difference of two sums, which therefore keep their rounding errors.
        let add_weight = |(sum, error): (f64, f64), i: usize| {
            let (new_sum, new_error) = add_with_error(sum, get_weight(i));
            (new_sum, error + new_error)
        };
        let (mut observed_means, mut stored_weights) =
            (Self::new(p)?, try_collect(std::iter::repeat_n((0.0, 0.0), p))?);
        matrix.for_each_entry(|i, j, value| {
            observed_means.columns[j].add_value(value, get_weight(i));
            stored_weights[j] = add_weight(stored_weights[j], i);
        });
        // Both sums run over ascending rows, so they are equal for a column that stores every entry.
        let (total_weight, total_error) = (0..n).fold((0.0, 0.0), add_weight);
        for (column, (stored_weight, stored_error)) in observed_means.columns.iter_mut().zip(stored_weights) {
            column.add_value(0.0, (total_weight - stored_weight) + (total_error - stored_error));
        }
        Ok(observed_means)
    }
}
