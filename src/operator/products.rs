//! Full matrix products with Z, on either side.

use super::{CenteredView, Projector};
use crate::blas::{PackedPanels, PrefetchCursor, UpdateMode, copy_matrix};
use crate::error::Result;
use crate::matrix::{Mat, MatMut, MatRef};
use crate::parallel::{self, chunk_range};
use crate::real::Real;

/// The column count per task, if at most `PACKING_COST_IN_VECTORS` vectors are
/// multiplied by column-major data without transposing it.
const TASK_COLUMN_COUNT: usize = 2048;

/// The column count of a packed block: a multiple of the panel width, and large enough for prefetching.
const BLOCK_COLUMN_COUNT: usize = 480;

/// The row count of a packed block for up to this many vectors: two blocks fit the L2 cache.
const SMALL_BLOCK_ROW_COUNT: usize = 64;

/// The row count of a packed block for more than `SMALL_BLOCK_ROW_COUNT` vectors, which amortizes the update
/// of the output.
const LARGE_BLOCK_ROW_COUNT: usize = 256;

/// Reading and packing an entry cost as much as multiplying it by this many vectors.
const PACKING_COST_IN_VECTORS: usize = 24;

/// A B, in `f64`.
pub fn matmul<'a>(a: impl Into<CenteredView<'a>>, b: MatRef<f64>) -> Result<Mat<f64>> {
    matmul_in_precision::<f64>(a.into(), b)
}

fn matmul_in_precision<U: Real>(a: CenteredView, b: MatRef<f64>) -> Result<Mat<f64>> {
    let (vectors, mut output) = (b.transpose(), Mat::create_zeros(a.rows(), b.cols())?);
    if a.cols() > 0 && b.cols() > 0 {
        Projector::<U>::new(a, vectors)?.project_rows(
            a,
            vectors,
            output.view_mut(),
            &|_, products, output| {
                copy_matrix(products.as_view(output.cols()), output);
                Ok(())
            },
        )?;
    }
    Ok(output)
}

/// Sets `output` to W Z, for a few rows W, with the products in `U`.
pub fn premultiply_data<U: Real>(output: MatMut<f64>, w: MatRef<f64>, z: CenteredView) -> Result<()> {
    let (n, p) = (z.rows(), z.cols());
    let is_parallel =
        parallel::should_parallelize(n as f64 * p as f64 * (PACKING_COST_IN_VECTORS + w.rows()) as f64);
    if z.matrix.as_sparse().is_some() || (!z.matrix.is_row_major() && w.rows() <= PACKING_COST_IN_VECTORS) {
        let task_column_count = if z.matrix.as_sparse().is_some() { p.max(1) } else { TASK_COLUMN_COUNT };
        return parallel::for_each(
            is_parallel,
            output.into_col_chunks(task_column_count),
            |(cols, strip)| {
                let transposed_product =
                    matmul_in_precision::<U>(z.get_block(0..n, cols).transpose(), w.transpose())?;
                copy_matrix(transposed_product.view().transpose(), strip);
                Ok(())
            },
        );
    }
    let converted_w = CenteredView::from(w).to_aligned_matrix::<U>()?;
    let w = converted_w.view();
    let block_row_count =
        n.min(if w.rows() > SMALL_BLOCK_ROW_COUNT { LARGE_BLOCK_ROW_COUNT } else { SMALL_BLOCK_ROW_COUNT });
    let block_column_count = p.min(BLOCK_COLUMN_COUNT);
    let allocate_buffer = || PackedPanels::<U>::new(block_row_count, block_column_count);
    parallel::for_each_with(
        is_parallel,
        output.into_col_chunks(block_column_count),
        allocate_buffer,
        |buffer, (cols, mut strip)| {
            for rows in chunk_range(0..n, block_row_count) {
                let next_block =
                    z.matrix.get_block(rows.end..n.min(rows.end + block_row_count), cols.clone());
                let mut cursor =
                    PrefetchCursor::new(next_block, rows.len() * cols.len() * w.rows().next_multiple_of(4));
                let mode = if rows.start == 0 { UpdateMode::Set } else { UpdateMode::Add };
                buffer.pack_source(z.get_block(rows.clone(), cols.clone()), None);
                buffer.multiply_panels(strip.reborrow(), mode, w.col_range(rows), 0, &mut cursor);
            }
            Ok(())
        },
    )
}
