//! SYRK: the lower triangle of AᵀA, in one pass over A.
//!
//! Each block of rows is packed once and serves as both operands. The kernel multiplies a block,
//! and the blocks are summed in `f64`. In the lower triangle only the last rows are multiplied by the columns
//! that do not fill a vector.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::gemm::gemm_with_kernel;
use super::microkernel::{KernelPanels, SyrkKernel};
use super::{BLOCK_DEPTH, BlockSizes, PackSource, PrefetchCursor, STATISTIC_COUNT, UpdateMode};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut};
use crate::parallel::{self, chunk_range};
use crate::progress::ProgressCounter;
use crate::simd::Backend;

/// Up to this many columns, a full packed block and the output stay in the L2 cache.
const MAX_NARROW_COLUMN_COUNT: usize = 320;

/// A wider output is divided into square tiles of this size, which threads may share.
const OUTPUT_TILE_SIZE: usize = 96;

/// Reading and packing an entry cost as much as multiplying it by this many columns, both triangles counted.
const PACKING_COST_IN_COLUMNS: usize = 80;

/// The nominal column count of a register tile on the diagonal. Such tiles are computed in full, which adds
/// half this many products per row to the triangle. It only sets the prefetch rate.
const DIAGONAL_TILE_COLUMN_COUNT: usize = 8;

/// The minimum row count that amortizes a partition's separate output matrix.
const MIN_PARTITION_ROW_COUNT: usize = 2048;

/// Tiles of a narrow output are not shared, so up to this many partitions may consist of a single block.
const MAX_SINGLE_BLOCK_PARTITION_COUNT: usize = 4;

/// The maximum total count of output entries over all wide partitions: 32 MiB, unless that allows fewer than
/// two partitions.
const MAX_TOTAL_OUTPUT_ENTRY_COUNT: usize = 4 << 20;

/// The number of `f64` roundings of an entry outside its partition: the reduction tree and scaling.
const REDUCTION_ROUNDING_COUNT: usize = 10;

/// The division of the rows of one SYRK among tasks. It depends only on the shape.
#[derive(Clone, Copy)]
pub struct SyrkSchedule {
    /// The number of row ranges, each summed into a separate matrix.
    pub partition_count: usize,
    is_narrow: bool,
    /// Whether idle threads may compute tiles of a partition's output.
    pub shares_tiles: bool,
}

impl SyrkSchedule {
    /// `relative_cost` is the time of the kernel's multiply-add relative to `f64`.
    pub fn new(row_count: usize, order: usize, relative_cost: f64) -> Self {
        let entry_count = row_count as f64 * order as f64;
        let cost = entry_count * (order + PACKING_COST_IN_COLUMNS) as f64 / 2.0 * relative_cost;
        let is_narrow =
            order <= OUTPUT_TILE_SIZE || (order <= MAX_NARROW_COLUMN_COUNT && row_count >= 2 * BLOCK_DEPTH);
        let max_partition_count = if is_narrow {
            (row_count / BLOCK_DEPTH)
                .min(MAX_SINGLE_BLOCK_PARTITION_COUNT)
                .max(row_count / MIN_PARTITION_ROW_COUNT)
        } else {
            (row_count / MIN_PARTITION_ROW_COUNT).min((MAX_TOTAL_OUTPUT_ENTRY_COUNT / order / order).max(2))
        };
        let partition_count = parallel::choose_partition_count(cost, max_partition_count);
        Self { partition_count, is_narrow, shares_tiles: !is_narrow && parallel::should_parallelize(cost) }
    }

    /// A bound on the relative error of summing the blocks of `row_count` rows.
    pub fn bound_summation_error(self, row_count: usize) -> f64 {
        let kc = BlockSizes::from_backend(Backend::current()).kc;
        (row_count / self.partition_count / kc + REDUCTION_ROUNDING_COUNT) as f64 * f64::EPSILON / 2.0
    }
}

/// Adds the lower triangle of AᵀA to the first rows of `output`, and the column statistics to the
/// rows below. Returns false, with `output` unspecified, if `kernel` cannot represent an entry.
pub fn syrk<K: SyrkKernel>(
    kernel: K,
    a: impl PackSource,
    output: &mut AlignedMatrix<f64>,
    schedule: SyrkSchedule,
    progress_counter: &ProgressCounter,
) -> Result<bool> {
    if schedule.is_narrow {
        syrk_narrow(kernel, a, output, progress_counter)
    } else {
        syrk_tiled(kernel, a, output, schedule.shares_tiles, progress_counter)
    }
}

fn syrk_narrow<K: SyrkKernel>(
    kernel: K,
    a: impl PackSource,
    output: &mut AlignedMatrix<f64>,
    progress_counter: &ProgressCounter,
) -> Result<bool> {
    let storage = a.get_storage();
    let (n, p) = (storage.rows(), storage.cols());
    let mut panels = KernelPanels::<K>::new(n.min(K::BLOCK_ROW_COUNT) + 1, p)?;
    for rows in chunk_range(0..n, K::BLOCK_ROW_COUNT) {
        let (products, statistics) = output.as_padded_view_mut().split_rows(p);
        if !kernel.pack_block(&mut panels, a.get_block(rows.clone(), 0..p), statistics) {
            return Ok(false);
        }
        let next_block = storage.get_block(rows.end..n.min(rows.end + K::BLOCK_ROW_COUNT), 0..p);
        let multiply_add_count =
            K::count_steps(K::BLOCK_ROW_COUNT) * p * (p + DIAGONAL_TILE_COLUMN_COUNT) / 2;
        let mut cursor = PrefetchCursor::new(next_block, multiply_add_count);
        add_panel_products::<K>(products, &panels, &panels, rows.len(), &mut cursor);
        progress_counter.add_progress(rows.len())?;
    }
    Ok(true)
}

/// C += AᵀB over the first `row_count` packed rows; only the lower triangle if `a` and `b` alias.
fn add_panel_products<K: SyrkKernel>(
    mut c: MatMut<f64>,
    a: &KernelPanels<K>,
    b: &KernelPanels<K>,
    row_count: usize,
    cursor: &mut PrefetchCursor,
) {
    let (panel_width, is_diagonal, steps) =
        (KernelPanels::<K>::PANEL_WIDTH, std::ptr::eq(a, b), 0..K::count_steps(row_count));
    for rows in chunk_range(0..c.rows(), panel_width) {
        let a = a.get_panel(steps.clone(), rows.start).col_range(0..rows.len()).transpose();
        let column_count = if is_diagonal { c.cols().min(rows.start + panel_width) } else { c.cols() };
        for cols in chunk_range(0..column_count, panel_width) {
            let mode =
                if is_diagonal && cols.start == rows.start { UpdateMode::AddLower } else { UpdateMode::Add };
            let b = b.get_panel(steps.clone(), cols.start);
            gemm_with_kernel::<K::Microkernel, f64>(c.get_block(rows.clone(), cols), mode, a, b, cursor);
        }
    }
}

/// Double buffering: each task multiplies one output tile of the current block while it prefetches
/// one strip of columns of the next block, and then packs that strip.
fn syrk_tiled<K: SyrkKernel>(
    kernel: K,
    a: impl PackSource,
    output: &mut AlignedMatrix<f64>,
    is_parallel: bool,
    progress_counter: &ProgressCounter,
) -> Result<bool> {
    let (n, p) = (a.get_storage().rows(), a.get_storage().cols());
    let block_row_count = K::BLOCK_ROW_COUNT.min(n);
    let allocate_strips = || -> Result<Vec<_>> {
        chunk_range(0..p, OUTPUT_TILE_SIZE)
            .map(|cols| KernelPanels::<K>::new(block_row_count + 1, cols.len()))
            .collect()
    };
    let mut next_strips = allocate_strips()?;
    let mut current_strips = if n > block_row_count { allocate_strips()? } else { Vec::new() };
    let (mut current_row_count, is_representable) = (0, AtomicBool::new(true));
    for next_rows in chunk_range(0..n, block_row_count).chain(std::iter::once(n..n)) {
        let (products, statistics) = output.view_mut().split_rows(p);
        let strips = &current_strips;
        let tile_rows = products.into_row_chunks(OUTPUT_TILE_SIZE).filter(|_| current_row_count > 0);
        let mut multiplications = tile_rows.enumerate().flat_map(|(i, (_, tile_row))| {
            let tiles = tile_row.into_col_chunks(OUTPUT_TILE_SIZE).zip(strips).take(i + 1);
            tiles.map(move |((_, tile), right_panels)| (tile, &strips[i], right_panels))
        });
        let packing_targets = statistics.into_col_chunks(OUTPUT_TILE_SIZE).zip(&mut next_strips);
        let mut packings = packing_targets
            .filter(|_| !next_rows.is_empty())
            .map(|((cols, statistics), panels)| (a.get_block(next_rows.clone(), cols), panels, statistics));
        let tasks = std::iter::from_fn(|| {
            Some((multiplications.next(), packings.next())).filter(|task| !matches!(task, (None, None)))
        });
        parallel::for_each(is_parallel, tasks, |(multiplication, packing)| {
            if let Some((c, left_panels, right_panels)) = multiplication {
                let multiply_add_count = K::count_steps(current_row_count) * c.rows() * c.cols() / 2;
                let mut cursor = packing.as_ref().map_or_else(PrefetchCursor::default, |(block, ..)| {
                    PrefetchCursor::new(block.get_storage(), multiply_add_count)
                });
                add_panel_products::<K>(c, left_panels, right_panels, current_row_count, &mut cursor);
            }
            if let Some((block, panels, statistics)) = packing
                && !kernel.pack_block(panels, block, statistics)
            {
                is_representable.store(false, Relaxed);
            }
            Ok(())
        })?;
        if !is_representable.load(Relaxed) {
            return Ok(false);
        }
        progress_counter.add_progress(current_row_count)?;
        std::mem::swap(&mut next_strips, &mut current_strips);
        current_row_count = next_rows.len();
    }
    Ok(true)
}

/// A zero output for [`syrk`] of a matrix with `order` columns.
pub fn allocate_syrk_output(order: usize) -> Result<AlignedMatrix<f64>> {
    AlignedMatrix::create_zeros(order.saturating_add(STATISTIC_COUNT), order)
}
