//! Z X and ZᵀZ X for sparse data and dense vectors.

use std::ops::Range;

use super::MIN_PARTITION_ENTRIES_PER_COLUMN;
use super::vector_reader::SparseVectorReader;
use crate::blas::{SPMM_TASKS_PER_THREAD, STRIP_WIDTH, StripRow, add_matrices, copy_matrix};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef};
use crate::operator::{CenteredView, ProductBlock};
use crate::parallel::{self, chunk_range};
use crate::simd::dispatch_simd;

/// The cost of one stored entry times one strip of vectors, in multiply-adds at the vector peak.
const STRIP_COST_PER_ENTRY: usize = 64;

/// Sets each row of `y` to ZᵀZ times that row of `x`.
pub fn apply_normal_equations(z: CenteredView, x: MatRef<f64>, y: MatMut<f64>) -> Result<()> {
    let is_csr = z.matrix.is_row_major();
    let mut strip = AlignedMatrix::create_zeros(z.cols(), STRIP_WIDTH)?;
    let mut scores = AlignedMatrix::create_zeros(if is_csr { 0 } else { z.rows() }, STRIP_WIDTH)?;
    for (vector_indices, y) in y.into_row_chunks(STRIP_WIDTH) {
        strip.view_mut().fill(0.0);
        copy_matrix(x.row_range(vector_indices.clone()).transpose(), strip.view_mut());
        let correction = prescale_operand(z, strip.view_mut());
        if is_csr {
            let sums = apply_fused_products(z, strip.view(), &correction)?;
            copy_matrix(sums.view().row_range(0..z.cols()), strip.view_mut());
        } else {
            multiply_centered(scores.view_mut(), z, strip.view(), &correction)?;
            let correction = prescale_operand(z.transpose(), scores.view_mut());
            multiply_centered(strip.view_mut(), z.transpose(), scores.view(), &correction)?;
        }
        copy_matrix(strip.view().get_block(0..z.cols(), 0..vector_indices.len()).transpose(), y);
    }
    Ok(())
}

/// Multiplies the rows of the strip X by b, and returns cᵀX.
fn prescale_operand(z: CenteredView, mut x: MatMut<f64>) -> [f64; STRIP_WIDTH] {
    let mut correction = [0.0; STRIP_WIDTH];
    for j in 0..x.rows() {
        let (b, c) = z.transpose().get_row_factors(j);
        for (x, sum) in x.row(j)[..STRIP_WIDTH].iter_mut().zip(&mut correction) {
            *x *= b;
            *sum += c * *x;
        }
    }
    correction
}

/// ZᵀZ X in one pass over CSR rows: each row's scores are scattered while the row is in cache.
fn apply_fused_products(
    z: CenteredView,
    x: MatRef<f64>,
    correction: &[f64; STRIP_WIDTH],
) -> Result<AlignedMatrix<f64>> {
    let (n, p, nnz) = (z.rows(), z.cols(), z.matrix.as_sparse().map_or(0, |matrix| matrix.nnz()));
    // The extra last row sums rᵢ times the scores.
    let sum_partition = |rows: Range<usize>| {
        let (mut sums, mut reader) =
            (AlignedMatrix::create_zeros(p + 1, STRIP_WIDTH)?, SparseVectorReader::new(z)?);
        let (mut y, reader) = (sums.view_mut(), &mut reader);
        dispatch_simd!(|s| {
            let (zero, correction) = (StripRow::create_zeros(s), StripRow::load_row(s, correction));
            let mut score_sums = zero;
            for i in rows {
                let ((a, r), sparse_vector) = (z.get_row_factors(i), reader.read_vector(i));
                if a != 0.0 {
                    let centered_products =
                        StripRow::gather_rows(s, sparse_vector, x).add_scaled_row(-r, correction);
                    let scores = zero.add_scaled_row(a, zero.add_scaled_row(a, centered_products));
                    score_sums = score_sums.add_scaled_row(r, scores);
                    scores.scatter_rows(sparse_vector, y.reborrow());
                }
            }
            score_sums.store_row(y.row(p));
        });
        Ok(sums)
    };
    let max_partition_count = (nnz / p / MIN_PARTITION_ENTRIES_PER_COLUMN).max(2).min(n);
    let partition_count =
        parallel::choose_partition_count((nnz * STRIP_COST_PER_ENTRY) as f64, max_partition_count);
    let mut sums = parallel::map_reduce(0..n, partition_count, &sum_partition, &add_matrices)?;
    let (mut products, mut score_sums) = sums.view_mut().split_rows(p);
    ProductBlock::ByRow(products.reborrow()).apply_rank_one_correction(z.transpose(), score_sums.row(0));
    Ok(sums)
}

/// Sets `output` to Z X, given `x` = diag(b) X and `correction` = cᵀ diag(b) X. The column counts of `output`
/// and `x` are multiples of `STRIP_WIDTH`.
pub fn multiply_centered(
    mut output: MatMut<f64>,
    z: CenteredView,
    x: MatRef<f64>,
    correction: &[f64],
) -> Result<()> {
    let (matrix, n) = (z.matrix.as_sparse().expect("`z.matrix` is dense, expected sparse"), z.rows());
    // Each entry of the output is summed by one task in one order, for any partition of the rows.
    let is_parallel = parallel::should_parallelize(
        (matrix.nnz() * output.cols() / STRIP_WIDTH * STRIP_COST_PER_ENTRY) as f64,
    );
    let thread_count = parallel::get_thread_count(is_parallel);
    let task_count = SPMM_TASKS_PER_THREAD * thread_count;
    let task_boundaries = match matrix.is_csr {
        _ if thread_count == 1 => vec![0, n],
        true => (0..=task_count).map(|task_index| n * task_index / task_count).collect(),
        false => matrix.partition_by_nnz(thread_count),
    };
    let mut tasks = Vec::new();
    for &[start, end] in task_boundaries.array_windows().filter(|[start, end]| start < end) {
        let (task_output, remaining_output) = output.split_rows(end - start);
        tasks.push((z.row_range(start..end), task_output));
        output = remaining_output;
    }
    parallel::for_each(is_parallel, tasks.into_iter(), |(z, mut output)| {
        let mut reader = SparseVectorReader::new(z)?;
        if !matrix.is_csr {
            output.fill(0.0);
        }
        let (reader, mut target) = (&mut reader, output.reborrow());
        dispatch_simd!(|s| for outer_index in 0..reader.matrix.count_lines() {
            let sparse_vector = reader.read_vector(outer_index);
            for cols in chunk_range(0..x.cols(), STRIP_WIDTH) {
                let strip = x.col_range(cols.clone());
                if matrix.is_csr {
                    StripRow::gather_rows(s, sparse_vector, strip)
                        .store_row(&mut target.row(outer_index)[cols]);
                } else {
                    StripRow::load_row(s, strip.row(outer_index))
                        .scatter_rows(sparse_vector, target.reborrow().col_range(cols));
                }
            }
        });
        ProductBlock::ByRow(output).apply_rank_one_correction(z, correction);
        Ok(())
    })
}
