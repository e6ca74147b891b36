//! Block Gram–Schmidt on the rows of a matrix.
//!
//! One projection makes a vector orthogonal to working precision unless it reduces the norm by a large
//! factor, in which case a second one does (Kahan and Parlett).

use std::ops::Range;

use super::RandomVectorGenerator;
use crate::blas::{PrefetchCursor, UpdateMode, add_matrices, axpy, dot, gemm, gemm_nt_skinny, gemv, scal};
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, MatMut, MatRef};
use crate::parallel::{self, chunk_range};

/// The pass limit. Two passes suffice unless a row is replaced, which restarts the count.
const MAX_PASS_COUNT: usize = 16;

/// A unit vector whose norm stays above this in a projection needs no second one.
const MIN_ACCEPTED_NORM: f64 = 0.5;

/// A unit vector whose norm falls below this, a few tens of ε, in a projection is linearly dependent.
const MAX_DEPENDENT_NORM: f64 = 1e-14;

/// A smaller norm has a square near underflow, and is treated as zero.
const MIN_SAFE_NORM: f64 = 1e-150;

/// The maximum number of rows orthogonalized by level-1 operations: the height of the register block of
/// `gemm_nt_skinny`.
const MAX_UNBLOCKED_ROWS: usize = 4;

/// The minimum column count of one partition of X Bᵀ, and the maximum partition count. Each
/// partition allocates and adds a partial result.
const MIN_PARTITION_COLS: usize = 512;
const MAX_PARTITION_COUNT: usize = 16;

/// The number of columns per task of the update: a multiple of every microkernel width, with X in the L1
/// cache.
const COLS_PER_UPDATE_TASK: usize = 480;

/// Up to this many rows of X, the update is bound by memory bandwidth.
const MAX_SKINNY_ROWS: usize = 8;

/// The number of basis rows per `gemm` of the update: the streams that the hardware prefetcher tracks if X is
/// skinny, and otherwise the rows that fit in the L2 cache.
const SKINNY_UPDATE_DEPTH: usize = 24;
const UPDATE_DEPTH: usize = 128;

/// The number of basis rows per `gemv`, which amortizes loading and storing a single row of X.
const GEMV_UPDATE_DEPTH: usize = 8;

/// The cost of loading one element of the basis, in multiply-adds at the processor's peak.
const LOAD_COST_PER_ELEMENT: usize = 16;

/// Orthonormalizes the rows from index `first_row` on, in order, against all earlier rows, which must be
/// orthonormal. A row that is zero or linearly dependent is replaced by a random direction.
pub fn orthonormalize_rows(
    rows: MatMut<f64>,
    first_row: usize,
    generator: &mut RandomVectorGenerator,
) -> Result<()> {
    let (basis, mut new_rows) = rows.split_rows(first_row);
    if new_rows.rows() == 0 {
        return Ok(());
    }
    // The basis may contain vectors that an earlier call generated from the same seed.
    generator.select_stream(first_row as u64);
    let mut norms: Vec<_> = (0..new_rows.rows()).map(|i| normalize_vector(new_rows.row(i))).collect();
    for pass_index in 0..MAX_PASS_COUNT {
        let replacement_threshold = match pass_index {
            0 => 0.0,
            // A row whose norm is at most `MIN_ACCEPTED_NORM` after two consecutive passes is rounding error.
            _ if pass_index % 3 == 2 => MIN_ACCEPTED_NORM,
            _ => MAX_DEPENDENT_NORM,
        };
        for i in (0..new_rows.rows()).filter(|&i| norms[i] <= replacement_threshold) {
            generator.fill_vector(new_rows.row(i));
            normalize_vector(new_rows.row(i));
        }
        subtract_projection(new_rows.reborrow(), basis.view())?;
        run_gram_schmidt(new_rows.reborrow(), &mut norms)?;
        if norms.iter().all(|&norm| norm > MIN_ACCEPTED_NORM) {
            return Ok(());
        }
    }
    Err(Error::NoConvergence { residuals: norms.iter().map(|norm| 1.0 - norm).collect() })
}

/// One Gram–Schmidt pass, recursive so that it runs on matrix products. Writes each row's norm after
/// its projection to `norms`.
pub fn run_gram_schmidt(mut rows: MatMut<f64>, norms: &mut [f64]) -> Result<()> {
    if rows.rows() <= MAX_UNBLOCKED_ROWS {
        for (i, norm) in norms.iter_mut().enumerate() {
            for j in 0..i {
                let [basis_row, row] = rows.get_row_pair(j, i);
                axpy(-dot(basis_row, row), basis_row, row);
            }
            *norm = normalize_vector(rows.row(i));
        }
        return Ok(());
    }
    let split_row = (rows.rows() / 2).next_multiple_of(MAX_UNBLOCKED_ROWS);
    let ((mut upper_rows, mut lower_rows), (upper_norms, lower_norms)) =
        (rows.split_rows(split_row), norms.split_at_mut(split_row));
    run_gram_schmidt(upper_rows.reborrow(), upper_norms)?;
    subtract_projection(lower_rows.reborrow(), upper_rows.view())?;
    run_gram_schmidt(lower_rows, lower_norms)
}

/// Scales `x` to unit norm, or to zero below [`MIN_SAFE_NORM`]. Returns its previous norm, or zero.
pub fn normalize_vector(x: &mut [f64]) -> f64 {
    let norm = dot(x, x).sqrt();
    let (norm, scale) = if norm > MIN_SAFE_NORM { (norm, 1.0 / norm) } else { (0.0, 0.0) };
    scal(scale, x);
    norm
}

/// Returns X Bᵀ.
pub fn compute_inner_products(x: MatRef<f64>, basis: MatRef<f64>) -> Result<AlignedMatrix<f64>> {
    let multiply_partition = |cols: Range<usize>| {
        let mut products = AlignedMatrix::create_zeros(x.rows(), basis.rows())?;
        gemm_nt_skinny(products.view_mut(), x.col_range(cols.clone()), basis.col_range(cols));
        Ok(products)
    };
    let max_partition_count = (x.cols() / MIN_PARTITION_COLS).min(MAX_PARTITION_COUNT);
    let partition_count =
        parallel::choose_partition_count(estimate_product_cost(x, basis), max_partition_count);
    parallel::map_reduce(0..x.cols(), partition_count, &multiply_partition, &add_matrices)
}

/// X −= (X Bᵀ) B. Returns the coefficients X Bᵀ.
pub fn subtract_projection(x: MatMut<f64>, basis: MatRef<f64>) -> Result<AlignedMatrix<f64>> {
    let coefficients = compute_inner_products(x.view(), basis)?;
    subtract_combination(x, coefficients.view(), basis)?;
    Ok(coefficients)
}

/// X −= C B.
pub fn subtract_combination(x: MatMut<f64>, coefficients: MatRef<f64>, basis: MatRef<f64>) -> Result<()> {
    let is_parallel = parallel::should_parallelize(estimate_product_cost(x.view(), basis));
    let block_row_count = match x.rows() {
        1 => GEMV_UPDATE_DEPTH,
        ..=MAX_SKINNY_ROWS => SKINNY_UPDATE_DEPTH,
        _ => UPDATE_DEPTH,
    };
    parallel::for_each(is_parallel, x.into_col_chunks(COLS_PER_UPDATE_TASK), |(cols, mut x)| {
        for rows in chunk_range(0..basis.rows(), block_row_count) {
            let (coefficients, basis) =
                (coefficients.col_range(rows.clone()), basis.get_block(rows, cols.clone()));
            match x.rows() {
                1 => gemv(
                    x.row(0),
                    UpdateMode::Subtract,
                    coefficients.row(0),
                    basis,
                    &mut PrefetchCursor::default(),
                ),
                _ => gemm(x.reborrow(), UpdateMode::Subtract, coefficients, basis),
            }
        }
        Ok(())
    })
}

fn estimate_product_cost(x: MatRef<f64>, basis: MatRef<f64>) -> f64 {
    (x.rows() + LOAD_COST_PER_ELEMENT) as f64 * (basis.rows() * basis.cols()) as f64
}
