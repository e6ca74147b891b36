//! ‖Z − Z VᵀV‖², summed from the residuals themselves to avoid cancellation.

use std::ops::Range;

use super::CenteredView;
use crate::blas::{PackedPanels, PrefetchCursor, UpdateMode, dot};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatRef};
use crate::parallel::{self, chunk_range};
use crate::progress::{ProgressReporter, Stage};

/// The row count of a block: a multiple of MR on every back end.
const BLOCK_ROW_COUNT: usize = 24;

/// The squared Frobenius norm of the residual of Z after projection onto the orthonormal rows of `vectors`.
pub fn sum_squared_residuals(
    z: CenteredView,
    vectors: MatRef<f64>,
    progress: ProgressReporter,
) -> Result<f64> {
    let (n, p, k) = (z.rows(), z.cols(), vectors.rows());
    let transposed_panels = PackedPanels::<f64>::from_source(CenteredView::from(vectors.transpose()))?;
    let vector_panels = PackedPanels::<f64>::from_source(CenteredView::from(vectors))?;
    let progress_counter = progress.create_counter(Stage::Refining, n);
    let sum_partition = |rows: Range<usize>| {
        let max_row_count = BLOCK_ROW_COUNT.min(rows.len());
        let (mut block, mut scores, mut square_sum) = (
            AlignedMatrix::create_zeros(max_row_count, p)?,
            AlignedMatrix::create_zeros(max_row_count, k)?,
            0.0,
        );
        for rows in chunk_range(rows, BLOCK_ROW_COUNT) {
            let (row_count, cursor) = (rows.len(), &mut PrefetchCursor::default());
            let entries = z.row_range(rows).pack_row_major(&mut block);
            transposed_panels.multiply_panels(
                scores.view_mut().row_range(0..row_count),
                UpdateMode::Set,
                entries,
                0,
                cursor,
            );
            let scores = scores.view().row_range(0..row_count);
            vector_panels.multiply_panels(
                block.view_mut().row_range(0..row_count),
                UpdateMode::Subtract,
                scores,
                0,
                cursor,
            );
            square_sum += (0..row_count).map(|i| dot(block.row(i), block.row(i))).sum::<f64>();
            progress_counter.add_progress(row_count)?;
        }
        Ok(square_sum)
    };
    let cost = n as f64 * p as f64 * (parallel::MEMORY_BOUND_COST_PER_ELEMENT + 2.0 * k as f64);
    parallel::map_reduce(
        0..n,
        parallel::choose_partition_count(cost, n / BLOCK_ROW_COUNT),
        &sum_partition,
        &|a, b| a + b,
    )
}
