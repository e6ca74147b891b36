//! The product ZᵀZ x for some vectors x, without forming ZᵀZ.
//!
//! The products Z x and Zᵀ (Z x) are fused into one pass: a block of rows is multiplied by x, and while it
//! is still in cache, by the result.

use std::ops::Range;

use super::{CenteredView, sparse};
use crate::blas::{
    BLOCK_DEPTH, FUSED_VECTOR_COUNT, FusedDotAxpy, PackedPanels, PrefetchCursor, UpdateMode, add_matrices,
    axpy, copy_matrix, dot, gemm_with_prefetch,
};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef, allocate_zeros};
use crate::parallel::{self, chunk_range};
use crate::real::{Precision, Real};

/// The row count of one fused sweep: the maximum whose inner products fit in registers.
const SWEEP_ROW_COUNT: usize = 6;

/// The row count of a packed block: a multiple of MR on every back end, and large enough to amortize the
/// update of the output.
const BLOCK_ROW_COUNT: usize = 96;

/// The minimum row count that amortizes a partition's separate output.
const MIN_PARTITION_ROW_COUNT: usize = 256;

/// The maximum total count of output entries over all partitions: 16 MiB, unless that allows fewer than
/// two partitions.
const MAX_TOTAL_OUTPUT_ENTRY_COUNT: usize = 2 << 20;

/// Sets each row of `y` to ZᵀZ times that row of `x`, with dense products in `precision`. Returns an
/// estimate of the largest error, relative to the norm of the operator.
pub fn apply_normal_equations(
    z: CenteredView,
    precision: Precision,
    x: MatRef<f64>,
    y: MatMut<f64>,
) -> Result<f64> {
    if let Some(matrix) = z.matrix.as_sparse() {
        sparse::apply_normal_equations(z, x, y)?;
        // A sparse sum accumulates all entries of a column, whereas a dense sum is blocked.
        return Ok((BLOCK_DEPTH + matrix.nnz().min(z.rows())) as f64 * f64::EPSILON / 2.0);
    }
    match (x.rows() <= FUSED_VECTOR_COUNT && z.matrix.is_row_major(), precision) {
        (true, Precision::Single) => apply_fused_sweeps::<f32>(z, x, y)?,
        (true, Precision::Double) => apply_fused_sweeps::<f64>(z, x, y)?,
        (false, Precision::Single) => apply_blocked_gemm::<f32>(z, x, y)?,
        (false, Precision::Double) => apply_blocked_gemm::<f64>(z, x, y)?,
    }
    Ok(BLOCK_DEPTH as f64 * precision.get_epsilon() / 2.0)
}

fn choose_partition_count(z: CenteredView, vector_count: usize) -> usize {
    let (n, p) = (z.rows(), z.cols());
    let cost = n as f64 * p as f64 * parallel::MEMORY_BOUND_COST_PER_ELEMENT.max(2.0 * vector_count as f64);
    let max_partition_count =
        (n / MIN_PARTITION_ROW_COUNT).min(MAX_TOTAL_OUTPUT_ENTRY_COUNT / p / vector_count);
    parallel::choose_partition_count(cost, max_partition_count.max(2).min(n))
}

/// For many vectors: two matrix products on each packed block.
fn apply_blocked_gemm<U: Real>(z: CenteredView, x: MatRef<f64>, y: MatMut<f64>) -> Result<()> {
    let (p, vector_count) = (z.cols(), x.rows());
    let vector_panels = PackedPanels::<U>::from_source(CenteredView::from(x.transpose()))?;
    let sum_partition = |rows: Range<usize>| {
        let block_row_count = BLOCK_ROW_COUNT.min(rows.len());
        let (mut buffer, mut scores) = (
            z.allocate_block_buffer::<U>(block_row_count, p)?,
            AlignedMatrix::<U>::create_zeros(block_row_count, vector_count)?,
        );
        let mut sums = AlignedMatrix::<f64>::create_zeros(p, vector_count)?;
        for block_rows in chunk_range(rows.clone(), block_row_count) {
            let block = z.row_range(block_rows.clone()).pack_block(&mut buffer);
            let next_block =
                z.matrix.get_block(block_rows.end..rows.end.min(block_rows.end + block_row_count), 0..p);
            let cursor =
                &mut PrefetchCursor::new(next_block, 2 * block.rows() * p * scores.as_padded_view().cols());
            vector_panels.multiply_panels(
                scores.as_padded_view_mut().row_range(0..block.rows()),
                UpdateMode::Set,
                block,
                0,
                cursor,
            );
            let scores = scores.as_padded_view().row_range(0..block.rows());
            gemm_with_prefetch(sums.view_mut(), UpdateMode::Add, block.transpose(), scores, cursor);
        }
        Ok(sums)
    };
    let sums = parallel::map_reduce(
        0..z.rows(),
        choose_partition_count(z, vector_count),
        &sum_partition,
        &add_matrices,
    )?;
    copy_matrix(sums.view().transpose(), y);
    Ok(())
}

/// For a few vectors and row-major data, where the product is bound by memory bandwidth.
fn apply_fused_sweeps<U: Real>(z: CenteredView, x: MatRef<f64>, mut y: MatMut<f64>) -> Result<()> {
    let (p, vector_count) = (z.cols(), x.rows());
    // With no shifts the data is read in place, as M in Z = diag(a) (M − r cᵀ) diag(b).
    let in_place_matrix = z.matrix.as_dense::<U>().filter(|m| m.has_contiguous_rows() && z.is_unshifted());
    let get_factors =
        |z: &CenteredView, i| if in_place_matrix.is_some() { z.get_row_factors(i) } else { (1.0, 0.0) };
    let (mut b, mut c, mut rounded_vector, z_transposed) =
        (allocate_zeros(p)?, allocate_zeros(p)?, allocate_zeros(p)?, z.transpose());
    (0..p).for_each(|j| (b[j], c[j]) = get_factors(&z_transposed, j));
    let (mut prescaled_vectors, mut corrections) =
        (AlignedMatrix::<U>::create_zeros(FUSED_VECTOR_COUNT, p)?, [0.0; FUSED_VECTOR_COUNT]);
    for (v, correction) in corrections[..vector_count].iter_mut().enumerate() {
        for (((target, rounded), x), b) in
            prescaled_vectors.row_mut(v).iter_mut().zip(&mut rounded_vector).zip(x.row(v)).zip(&b)
        {
            *target = U::from_f64(x * b);
            *rounded = target.to_f64();
        }
        *correction = dot(&rounded_vector, &c);
    }

    // One sweep computes the scores t of the next rows, from memory, and accumulates Mᵀt for the
    // previous rows, from cache.
    let sum_partition = |partition: Range<usize>| {
        let (mut kernel, mut score_sums) =
            (FusedDotAxpy::new(&prescaled_vectors)?, [0.0; FUSED_VECTOR_COUNT]);
        let mut scores = [[U::ZERO; FUSED_VECTOR_COUNT]; SWEEP_ROW_COUNT];
        let mut ring_buffer = AlignedMatrix::<U>::create_zeros(
            if in_place_matrix.is_some() { 0 } else { 2 * SWEEP_ROW_COUNT },
            p,
        )?;
        let get_buffer_rows = |rows: &Range<usize>| {
            let start = (rows.start - partition.start) % (2 * SWEEP_ROW_COUNT);
            start..start + rows.len()
        };
        let mut previous_rows = None;
        for next_rows in chunk_range(partition.clone(), SWEEP_ROW_COUNT).map(Some).chain([None]) {
            if let Some(rows) = next_rows.as_ref().filter(|_| in_place_matrix.is_none()) {
                z.row_range(rows.clone())
                    .write_entries(ring_buffer.as_padded_view_mut().row_range(get_buffer_rows(rows)));
            }
            let get_block = |rows: &Range<usize>| match in_place_matrix {
                Some(matrix) => matrix.row_range(rows.clone()),
                None => ring_buffer.view().row_range(get_buffer_rows(rows)),
            };
            let blocks = [
                next_rows.as_ref().or(previous_rows.as_ref()),
                previous_rows.as_ref().or(next_rows.as_ref()),
            ];
            let products = kernel.run_dot_axpy(
                blocks.map(|rows| get_block(rows.expect("`partition` is empty, expected a row"))),
                &scores,
            )?;
            scores = [[U::ZERO; FUSED_VECTOR_COUNT]; SWEEP_ROW_COUNT];
            for (local_row_index, i) in next_rows.clone().into_iter().flatten().enumerate() {
                let (a, r) = get_factors(&z, i);
                for v in 0..if a == 0.0 { 0 } else { FUSED_VECTOR_COUNT } {
                    scores[local_row_index][v] =
                        U::from_f64((products[local_row_index][v] - r * corrections[v]) * a * a);
                    score_sums[v] += r * scores[local_row_index][v].to_f64();
                }
            }
            previous_rows = next_rows;
        }
        let mut sums = kernel.take_total_sum()?;
        (0..FUSED_VECTOR_COUNT).for_each(|v| axpy(-score_sums[v], &c, sums.row_mut(v)));
        Ok(sums)
    };
    let partition_count = choose_partition_count(z, FUSED_VECTOR_COUNT);
    let sums = parallel::map_reduce(0..z.rows(), partition_count, &sum_partition, &add_matrices)?;
    for v in 0..vector_count {
        y.row(v).iter_mut().zip(sums.row(v)).zip(&b).for_each(|((y, sum), b)| *y = b * sum);
    }
    Ok(())
}
