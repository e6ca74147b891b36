//! ZᵀZ and the statistics of each column, in one pass over Z.

use std::ops::Range;

use super::{CenteredView, sparse};
use crate::blas::{
    FloatKernel, IntegerKernel, STATISTIC_COUNT, SyrkKernel, SyrkSchedule, add_matrices,
    allocate_syrk_output, syrk,
};
use crate::error::Result;
use crate::matrix::AlignedMatrix;
use crate::parallel::{self, chunk_range};
use crate::progress::{ProgressReporter, Stage};
use crate::real::Precision;
use crate::simd::CACHE_LINE_BYTES;

/// The cost per entry and column: one triangle, at the fraction of the peak rate that the microkernel
/// reaches.
const SYRK_COST_PER_COLUMN: f64 = 0.56;

/// The cost of reading and packing one entry.
const PACKING_COST: f64 = 9.0;

/// Below this row or column count, the conversion to integers costs more than integer products save.
const MIN_INTEGER_ORDER: usize = 48;

/// The entry count of a block whose statistics are computed at once: 16 KiB, which fits the L1 cache.
const STATISTICS_BLOCK_ENTRY_COUNT: usize = 2048;

/// The column count of a statistics block, for row-major data.
const STATISTICS_BLOCK_COLUMN_COUNT: usize = 256;

/// The minimum column count of a statistics block, for column-major data: the columns share the cost of
/// setting up the block and its weights.
const MIN_STATISTICS_BLOCK_COLUMN_COUNT: usize = 4;

/// The `f64` entry count of a cache line, to which the rows of a block's buffer are padded.
const CACHE_LINE_ENTRY_COUNT: usize = CACHE_LINE_BYTES / size_of::<f64>();

/// Fewer row partitions than this may leave threads idle, so the columns are then split as well.
const MIN_BALANCED_PARTITION_COUNT: usize = 4;

/// The number of blocks along a row in one task: 32 KiB, which is enough for hardware prefetching.
const BLOCKS_PER_TASK: usize = 16;

/// The minimum row count that amortizes a partition's separate statistics.
const MIN_PARTITION_ROW_COUNT: usize = 256;

/// The number of roundings of a statistic within one block and in the reduction tree.
const BLOCK_ROUNDING_COUNT: usize = 48;

/// The lower triangle of ZᵀZ, if it was computed, above the rows of column statistics.
#[derive(Debug)]
pub struct CrossProductSums {
    pub matrix: AlignedMatrix<f64>,
    /// The error of entry (i, j) is at most this times the norms of columns i and j.
    pub relative_error: f64,
    /// `Double` if the products were in `f64` or exact.
    pub precision: Precision,
}

impl CrossProductSums {
    /// Σ √w z, Σ z², and a value that is zero only if every z is.
    pub fn get_statistics(&self) -> [&[f64]; STATISTIC_COUNT] {
        std::array::from_fn(|i| self.matrix.row(self.matrix.rows() - STATISTIC_COUNT + i))
    }
}

/// The number format in which a cross product is multiplied, in order of increasing precision. Data that
/// holds small integers is multiplied exactly, regardless of the requested format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Arithmetic {
    /// Each block is rounded to 16-bit integers.
    Quantized,
    Single,
    Double,
}

impl Arithmetic {
    pub fn from_precision(precision: Precision) -> Self {
        precision.select_value(Self::Single, Self::Double)
    }

    /// The floating-point type whose range this arithmetic requires.
    pub fn get_precision(self) -> Precision {
        if self == Self::Double { Precision::Double } else { Precision::Single }
    }

    /// The time of one multiply-add, relative to `f64`.
    pub fn get_relative_cost(self) -> f64 {
        match self {
            Self::Quantized => 0.35,
            Self::Single => 0.52,
            Self::Double => 1.0,
        }
    }
}

/// The cost of [`compute_cross_product`], in `f64` multiply-adds at the peak rate.
pub fn estimate_cross_product_cost(
    row_count: usize,
    order: usize,
    nnz: Option<usize>,
    arithmetic: Arithmetic,
) -> f64 {
    let cost_per_entry =
        (SYRK_COST_PER_COLUMN * order as f64 + PACKING_COST) * arithmetic.get_relative_cost();
    let dense_cost = row_count as f64 * order as f64 * cost_per_entry;
    nnz.map_or(dense_cost, |nnz| dense_cost.min(sparse::estimate_sparse_syrk_cost(row_count, order, nnz)))
}

/// ZᵀZ. The statistics are unspecified if `z` is transposed.
pub fn compute_cross_product(
    z: CenteredView,
    arithmetic: Arithmetic,
    progress: ProgressReporter,
) -> Result<CrossProductSums> {
    let (n, p, element_type) = (z.rows(), z.cols(), z.matrix.get_element_type());
    if let Some(matrix) = z.matrix.as_sparse()
        && sparse::estimate_sparse_syrk_cost(n, p, matrix.nnz())
            < estimate_cross_product_cost(n, p, None, arithmetic)
    {
        return sparse::compute_cross_product(z, progress);
    }
    let quantum =
        (p >= MIN_INTEGER_ORDER && n >= MIN_INTEGER_ORDER).then(|| z.find_integer_quantum()).flatten();
    // Rounding the difference of two floats to `f32` could convert a non-integer to an integer.
    let source_precision = if element_type.is_integer() { Precision::Single } else { Precision::Double };
    let exact_kernel = quantum.map(|quantum| IntegerKernel { quantum: Some(quantum), source_precision });
    let source_precision = element_type.get_precision();
    match arithmetic {
        Arithmetic::Quantized => sum_partitions(
            z,
            exact_kernel,
            IntegerKernel { quantum: None, source_precision },
            arithmetic,
            progress,
        ),
        Arithmetic::Single => {
            sum_partitions(z, exact_kernel, FloatKernel::<f32>::new(source_precision), arithmetic, progress)
        }
        Arithmetic::Double => {
            sum_partitions(z, exact_kernel, FloatKernel::<f64>::new(source_precision), arithmetic, progress)
        }
    }
}

/// Each partition of the rows runs `exact_kernel` if that can represent its entries, and otherwise `kernel`.
fn sum_partitions(
    z: CenteredView,
    exact_kernel: Option<IntegerKernel>,
    kernel: impl SyrkKernel,
    arithmetic: Arithmetic,
    progress: ProgressReporter,
) -> Result<CrossProductSums> {
    let (n, p) = (z.rows(), z.cols());
    let schedule = SyrkSchedule::new(n, p, arithmetic.get_relative_cost());
    let (progress_counter, summation_error) =
        (progress.create_counter(Stage::Accumulating, n), schedule.bound_summation_error(n));
    let sum_partition = |rows| {
        let (z, mut matrix) = (z.row_range(rows), allocate_syrk_output(p)?);
        if let Some(exact_kernel) = exact_kernel {
            if syrk(exact_kernel, z, &mut matrix, schedule, &progress_counter)? {
                // Packing may have summed the squares in `f32`, while the diagonal is exact.
                let (products, mut statistics) = matrix.view_mut().split_rows(p);
                statistics
                    .row(1)
                    .iter_mut()
                    .enumerate()
                    .for_each(|(j, square_sum)| *square_sum = products[(j, j)]);
                let relative_error = exact_kernel.bound_block_error(n) + summation_error;
                return Ok(CrossProductSums { matrix, relative_error, precision: Precision::Double });
            }
            matrix.view_mut().fill(0.0);
        }
        syrk(kernel, z, &mut matrix, schedule, &progress_counter)?;
        let relative_error = kernel.bound_block_error(n) + summation_error;
        Ok(CrossProductSums { matrix, relative_error, precision: arithmetic.get_precision() })
    };
    let add_sums = |a: CrossProductSums, b: CrossProductSums| CrossProductSums {
        matrix: add_matrices(a.matrix, b.matrix),
        relative_error: a.relative_error.max(b.relative_error),
        precision: a.precision.min(b.precision),
    };
    parallel::run_in_pool(schedule.shares_tiles, || {
        parallel::map_reduce(0..n, schedule.partition_count, &sum_partition, &add_sums)
    })
}

/// Only the column statistics, in `f64`. The offsets of sparse data must be zero.
pub fn compute_column_statistics(z: CenteredView, progress: ProgressReporter) -> Result<CrossProductSums> {
    let (n, p) = (z.rows(), z.cols());
    if z.matrix.as_sparse().is_some() {
        let matrix = sparse::compute_column_statistics(z)?;
        return Ok(CrossProductSums {
            matrix,
            relative_error: n as f64 * f64::EPSILON,
            precision: Precision::Double,
        });
    }
    let progress_counter = progress.create_counter(Stage::Accumulating, n * p);
    // Consecutive blocks are in memory order.
    let is_row_major = z.matrix.is_row_major();
    let block_column_count = p.min(if is_row_major {
        STATISTICS_BLOCK_COLUMN_COUNT
    } else {
        (STATISTICS_BLOCK_ENTRY_COUNT / n).max(MIN_STATISTICS_BLOCK_COLUMN_COUNT)
    });
    let block_row_count = (STATISTICS_BLOCK_ENTRY_COUNT
        / block_column_count.next_multiple_of(if is_row_major { CACHE_LINE_ENTRY_COUNT } else { 1 }))
    .min(n);
    let task_column_count =
        if is_row_major { BLOCKS_PER_TASK * block_column_count } else { block_column_count };
    let cost = n as f64 * p as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT;
    let partition_count = parallel::choose_partition_count(cost, n / MIN_PARTITION_ROW_COUNT);
    let splits_columns = partition_count < MIN_BALANCED_PARTITION_COUNT && parallel::should_parallelize(cost);
    let sum_partition = |rows: Range<usize>| {
        let mut statistics = AlignedMatrix::create_zeros(STATISTIC_COUNT, p)?;
        let tasks = statistics.view_mut().into_col_chunks(task_column_count);
        let allocate_buffer = || z.allocate_block_buffer::<f64>(block_row_count, block_column_count);
        parallel::for_each_with(
            splits_columns,
            tasks,
            allocate_buffer,
            |buffer, (task_cols, mut statistics)| {
                let z = z.get_block(rows.clone(), task_cols);
                for rows in chunk_range(0..z.rows(), block_row_count) {
                    for (cols, statistics) in statistics.reborrow().into_col_chunks(block_column_count) {
                        let block = z.get_block(rows.clone(), cols);
                        let block = if is_row_major { block } else { block.transpose() };
                        block.write_with_statistics(
                            buffer.as_padded_view_mut().row_range(0..block.rows()),
                            Some(statistics),
                        );
                    }
                }
                progress_counter.add_progress(z.rows() * z.cols())
            },
        )?;
        Ok(statistics)
    };
    let matrix = parallel::map_reduce(0..n, partition_count, &sum_partition, &add_matrices)?;
    let rounding_count =
        n / partition_count / block_row_count.min(STATISTICS_BLOCK_COLUMN_COUNT) + BLOCK_ROUNDING_COUNT;
    Ok(CrossProductSums {
        matrix,
        relative_error: rounding_count as f64 * f64::EPSILON / 2.0,
        precision: Precision::Double,
    })
}
