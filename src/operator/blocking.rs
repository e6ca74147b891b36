//! The vectorization and cache blocking of the dense product Z Vᵀ.

use super::CenteredView;
use crate::blas::{BLOCK_DEPTH, MAX_MICROKERNEL_HEIGHT, MAX_SHORT_STRIDE, PackedPanels};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, DynMatrixView};
use crate::parallel;
use crate::real::Real;
use crate::simd::{CACHE_LINE_BYTES, get_lane_count};

/// The size of a block of rows that stays in the L1 cache together with the vectors.
const L1_BLOCK_BYTES: usize = 48 << 10;

/// The size of a block of rows that is transposed into the L1 cache in short strips.
const TRANSPOSED_BLOCK_BYTES: usize = 64 << 10;

/// The size of a block of rows in the L2 cache, which amortizes loading the vectors.
const L2_BLOCK_BYTES: usize = 192 << 10;

/// The maximum number of entries of V that stay in the L1 or L2 cache together with a small block.
const MAX_RESIDENT_VECTOR_ENTRY_COUNT: usize = 8192;

/// Above this entry count V is read from the L3 cache, and a block requires `MIN_STREAMING_BLOCK_ROW_COUNT`
/// rows.
const MAX_L2_VECTOR_ENTRY_COUNT: usize = 1 << 16;
const MIN_STREAMING_BLOCK_ROW_COUNT: usize = 144;

/// The maximum number of products in a thread's buffer.
const MAX_PRODUCT_ENTRY_COUNT: usize = 1 << 20;

/// The number of columns multiplied at once for [`VectorizationAxis::Rows`]: the number of streams that
/// hardware prefetchers track.
const COLUMN_STREAM_COUNT: usize = 32;

/// Columns up to this size are too short to be separate prefetch streams, so a block may have more than
/// `COLUMN_STREAM_COUNT` of them.
const MAX_SHORT_COLUMN_BYTES: usize = 256;

/// Up to this many vectors are multiplied one at a time for [`VectorizationAxis::Rows`], without padding.
pub const MAX_GEMV_VECTOR_COUNT: usize = 2;

/// The calling thread runs tasks immediately, so this fraction of `MIN_PARALLEL_COST` amortizes a second
/// thread.
const PARALLEL_COST_FRACTION: f64 = 0.5;

/// The microkernel reads any strides, but one cache line for each step is efficient only up to this many
/// columns.
const MAX_STRIDED_COLUMN_COUNT: usize = 32;

/// The overhead per row as (`extra_column_count`, `extra_vector_count`): the costs of its epilogue and of
/// reading it. The first constant is for [`VectorizationAxis::Vectors`], the second for the other axes.
const VECTOR_AXIS_ROW_OVERHEAD: (usize, usize) = (16, 24);
const DEFAULT_ROW_OVERHEAD: (usize, usize) = (4, 12);

/// The maximum number of blocks per task, and the minimum number of tasks per thread if there are enough
/// rows.
const MAX_BLOCKS_PER_TASK: usize = 64;
const MIN_TASKS_PER_THREAD: usize = 8;

/// The maximum column count of a block for [`VectorizationAxis::Columns`]. Each inner product requires a
/// horizontal sum of the lanes, which only a long block amortizes.
const MAX_INNER_PRODUCT_LENGTH: usize = 16 * BLOCK_DEPTH;

/// The minimum column count per vector for [`VectorizationAxis::Columns`], to amortize the lane sums.
const MIN_COLUMNS_PER_VECTOR: usize = 8;

/// The number of entries by which a row of a block and its products are padded to cache lines, on average.
const ROW_PADDING_ENTRY_COUNT: usize = 16;

/// For [`VectorizationAxis::Rows`] the vector count is padded to a multiple of this, the height of the edge
/// microkernel. It only sets the prefetch rate.
const ROW_AXIS_VECTOR_ALIGNMENT: usize = 4;

/// The axis of the product that is mapped to the lanes of a register. Its dimension must be large.
#[derive(Clone, Copy, PartialEq)]
pub enum VectorizationAxis {
    /// Z Vᵀ on the microkernel.
    Vectors,
    /// V Zᵀ on the microkernel.
    Rows,
    /// Inner products.
    Columns,
}

impl VectorizationAxis {
    fn select_axis<U>(matrix: DynMatrixView, k: usize) -> Self {
        let (n, p, lane_count) = (matrix.rows(), matrix.cols(), get_lane_count::<U>());
        if matrix.is_row_major() && p >= 2 * lane_count {
            let has_few_vectors = 2 * k <= lane_count && k <= p / MIN_COLUMNS_PER_VECTOR;
            return if n <= 2 || has_few_vectors { Self::Columns } else { Self::Vectors };
        }
        // Row-major data has to be transposed first, which is efficient only for very few vectors.
        let max_vector_count =
            if matrix.is_row_major() { lane_count / 2 } else { lane_count.max(MAX_MICROKERNEL_HEIGHT) };
        if n >= lane_count && k <= max_vector_count { Self::Rows } else { Self::Vectors }
    }
}

pub struct ProjectionBlocking {
    pub axis: VectorizationAxis,
    pub reads_in_place: bool,
    /// The row count and the column count of a block.
    pub block_row_count: usize,
    pub block_column_count: usize,
    pub task_row_count: usize,
    pub padded_vector_count: usize,
    pub is_parallel: bool,
}

impl ProjectionBlocking {
    /// The blocking for `k` vectors, with products in `U`.
    pub fn new<U: Real>(z: CenteredView, k: usize) -> Self {
        use VectorizationAxis::{Columns, Rows, Vectors};
        let (n, p, axis) = (z.rows(), z.cols(), VectorizationAxis::select_axis::<U>(z.matrix, k));
        let reads_in_place = z.is_raw()
            && z.matrix.as_dense::<U>().is_some_and(|matrix| match axis {
                Vectors => {
                    matrix.get_strides().1.unsigned_abs() <= MAX_SHORT_STRIDE || p <= MAX_STRIDED_COLUMN_COUNT
                }
                Rows => matrix.transpose().has_contiguous_rows(),
                Columns => matrix.has_contiguous_rows(),
            });
        let fits_l1 = k * p <= MAX_RESIDENT_VECTOR_ENTRY_COUNT && z.matrix.is_row_major();
        let row_block_bytes = if fits_l1 { L1_BLOCK_BYTES } else { L2_BLOCK_BYTES };
        let (max_block_column_count, block_bytes) = match axis {
            Vectors => (BLOCK_DEPTH, row_block_bytes),
            Rows if n <= MAX_SHORT_COLUMN_BYTES / size_of::<U>() => (BLOCK_DEPTH, L2_BLOCK_BYTES),
            Rows => {
                (COLUMN_STREAM_COUNT, if reads_in_place { L2_BLOCK_BYTES } else { TRANSPOSED_BLOCK_BYTES })
            }
            Columns => (MAX_INNER_PRODUCT_LENGTH, row_block_bytes),
        };
        let block_column_count = max_block_column_count.min(p);
        let vector_alignment = match axis {
            Vectors => CACHE_LINE_BYTES / size_of::<U>(),
            Rows if k > MAX_GEMV_VECTOR_COUNT => ROW_AXIS_VECTOR_ALIGNMENT,
            Rows | Columns => 1,
        };
        let (extra_column_count, extra_vector_count) =
            if axis == Vectors { VECTOR_AXIS_ROW_OVERHEAD } else { DEFAULT_ROW_OVERHEAD };
        let cost_per_row = (p + extra_column_count) * (k + extra_vector_count);
        let cost = n as f64 * cost_per_row as f64 * size_of::<U>() as f64 / size_of::<f64>() as f64;
        let is_parallel = parallel::should_parallelize(cost / PARALLEL_COST_FRACTION);
        // Rows are independent, so the blocks may depend on the thread count.
        let is_streaming = k * p > MAX_L2_VECTOR_ENTRY_COUNT;
        let min_block_count =
            parallel::get_thread_count(is_parallel) * if is_parallel && !is_streaming { 2 } else { 1 };
        let max_block_row_count = n.div_ceil(min_block_count);
        let min_block_row_count = if is_streaming {
            (MAX_PRODUCT_ENTRY_COUNT / k).clamp(1, MIN_STREAMING_BLOCK_ROW_COUNT)
        } else {
            1
        };
        let block_row_count =
            (block_bytes / size_of::<U>() / (block_column_count + k + ROW_PADDING_ENTRY_COUNT))
                .max(min_block_row_count);
        // Every thread is assigned the same number of blocks, with equal row counts.
        let block_row_count = max_block_row_count.div_ceil(max_block_row_count.div_ceil(block_row_count));
        let block_row_count = block_row_count.next_multiple_of(if axis == Rows {
            PackedPanels::<U>::PANEL_WIDTH
        } else {
            MAX_MICROKERNEL_HEIGHT
        });
        let task_row_count = block_row_count
            * (max_block_row_count / block_row_count / MIN_TASKS_PER_THREAD).clamp(1, MAX_BLOCKS_PER_TASK);
        let padded_vector_count = k.next_multiple_of(vector_alignment);
        Self {
            axis,
            reads_in_place,
            block_row_count,
            block_column_count,
            task_row_count,
            padded_vector_count,
            is_parallel,
        }
    }

    /// A thread's buffers for a packed block of `z` and for its products with `k` vectors.
    pub fn allocate_buffers<U: Real>(&self, z: CenteredView, k: usize) -> Result<[AlignedMatrix<U>; 2]> {
        let row_count = self.block_row_count.min(z.rows());
        let packed_row_count = if self.reads_in_place { 0 } else { row_count };
        let packing_buffer = match self.axis {
            VectorizationAxis::Rows => {
                AlignedMatrix::create_zeros(self.block_column_count, packed_row_count)?
            }
            _ => z.allocate_block_buffer(packed_row_count, self.block_column_count)?,
        };
        let product_buffer = match self.axis {
            VectorizationAxis::Vectors => AlignedMatrix::create_zeros(row_count, k)?,
            _ => AlignedMatrix::create_zeros(k, row_count)?,
        };
        Ok([packing_buffer, product_buffer])
    }
}
