//! The Krylov decomposition Q A = H Q + Cᵀ R, where the rows of Q and of the residual block R are
//! orthonormal, and its two updates: the Lanczos step and the thick restart.

use std::sync::OnceLock;

use super::scaled_operator::compute_finite_max_abs;
use crate::blas::{UpdateMode, copy_matrix, gemm};
use crate::eigen::dense::DenseSolver;
use crate::eigen::orthonormal::{compute_inner_products, run_gram_schmidt, subtract_projection};
use crate::eigen::selection::ComputeEigenvectors;
use crate::eigen::{EigenpairCountFn, RandomVectorGenerator, orthonormalize_rows};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Mat, MatMut, MatRef};
use crate::parallel;

/// The number of columns per task of a change of basis: a multiple of every microkernel width, with the
/// basis in the L2 cache.
const COLS_PER_TRANSFORM_TASK: usize = 192;

pub struct KrylovBasis {
    /// The deflated and locked vectors, the rows of Q, then R.
    pub vectors: AlignedMatrix<f64>,
    /// H, bordered by C.
    projection: AlignedMatrix<f64>,
    deflated_count: usize,
    /// The index in `vectors` of the first row of Q.
    pub first_active_row: usize,
    /// The row count of Q.
    pub active_row_count: usize,
    pub block_size: usize,
    /// The row count of R: `block_size`, or fewer when the whole space is spanned.
    pub residual_block_size: usize,
    pub restart_count: usize,
    /// The first row of Q whose column of C is nonzero.
    first_coupled_row: usize,
    pub generator: RandomVectorGenerator,
}

/// The Ritz pairs of a [`KrylovBasis`].
pub struct RitzPairs {
    /// All Ritz values, descending.
    pub values: Vec<f64>,
    /// The leading Ritz vectors, in the coordinates of Q.
    pub vectors: Mat<f64>,
    /// The residuals of `vectors`, in the coordinates of R.
    pub couplings: Mat<f64>,
    pub residual_norms: Vec<f64>,
}

impl KrylovBasis {
    pub fn new(order: usize, deflated_vectors: Option<MatRef<f64>>, seed: u64) -> Result<Self> {
        let deflated_count = deflated_vectors.map_or(0, |rows| rows.rows());
        let mut vectors = AlignedMatrix::create_zeros(deflated_count, order)?;
        if let Some(rows) = deflated_vectors {
            copy_matrix(rows, vectors.view_mut());
        }
        Ok(Self {
            vectors,
            projection: AlignedMatrix::create_zeros(0, 0)?,
            deflated_count,
            first_active_row: deflated_count,
            active_row_count: 0,
            block_size: 0,
            residual_block_size: 0,
            restart_count: 0,
            first_coupled_row: 0,
            generator: RandomVectorGenerator::new(seed),
        })
    }

    /// Grows the storage to at least `row_count` vectors.
    pub fn reserve_rows(&mut self, row_count: usize) -> Result<()> {
        if row_count > self.vectors.rows() {
            self.vectors = self.vectors.resize_rows(row_count)?;
            let order = row_count - self.deflated_count;
            let mut projection = AlignedMatrix::create_zeros(order, order)?;
            copy_matrix(self.projection.view(), projection.view_mut().row_range(0..self.projection.rows()));
            self.projection = projection;
        }
        Ok(())
    }

    /// Whether another step would exceed the storage.
    pub fn is_full(&self) -> bool {
        let row_capacity = self.vectors.rows();
        row_capacity < self.vectors.cols()
            && self.first_active_row + self.active_row_count + self.residual_block_size + self.block_size
                > row_capacity
    }

    /// Whether the vectors span the whole space, so that the Ritz pairs are exact.
    pub fn is_complete(&self) -> bool {
        self.residual_block_size == 0
    }

    /// Clears Q, and sets R to `initial_vectors` followed by random vectors.
    pub fn start_from_block(
        &mut self,
        block_size: usize,
        initial_vectors: Option<MatRef<f64>>,
    ) -> Result<()> {
        (self.active_row_count, self.first_coupled_row, self.block_size, self.restart_count) =
            (0, 0, block_size, 0);
        self.residual_block_size = block_size.min(self.vectors.cols() - self.first_active_row);
        let end_row = self.first_active_row + self.residual_block_size;
        let mut block = self.vectors.view_mut().row_range(self.first_active_row..end_row);
        block.fill(0.0);
        if let Some(initial_vectors) = initial_vectors {
            let rows = 0..initial_vectors.rows().min(block.rows());
            copy_matrix(initial_vectors.row_range(rows.clone()), block.row_range(rows));
        }
        orthonormalize_rows(
            self.vectors.view_mut().row_range(0..end_row),
            self.first_active_row,
            &mut self.generator,
        )
    }

    pub fn get_residual_block(&self) -> MatRef<'_, f64> {
        let start_row = self.first_active_row + self.active_row_count;
        self.vectors.view().row_range(start_row..start_row + self.residual_block_size)
    }

    /// One Lanczos step: appends R to Q, and orthonormalizes `products` = R A to give the next R.
    /// Returns the largest relative difference of uᵀAv and vᵀAu, for u in R.
    pub fn append_block(&mut self, mut products: MatMut<f64>) -> Result<f64> {
        let (order, old_row_count, block_size) =
            (self.vectors.cols(), self.active_row_count, self.residual_block_size);
        let (new_row_count, end_row) =
            (old_row_count + block_size, self.first_active_row + old_row_count + block_size);
        let coupled_vectors =
            self.vectors.view().row_range(self.first_active_row + self.first_coupled_row..end_row);
        let coefficients = subtract_projection(products.reborrow(), coupled_vectors)?;
        let diagonal_block =
            coefficients.view().col_range(old_row_count - self.first_coupled_row..coefficients.cols());

        let asymmetry = self.measure_asymmetry(coefficients.view())?;

        let next_block_size = block_size.min(order - end_row);
        let mut vectors = self.vectors.view_mut().row_range(0..end_row + next_block_size);
        let mut next_block = vectors.get_block(end_row..end_row + next_block_size, 0..order);
        copy_matrix(products.view().row_range(0..next_block_size), next_block.reborrow());
        run_gram_schmidt(next_block, &mut vec![0.0; next_block_size])?;
        orthonormalize_rows(vectors.reborrow(), end_row, &mut self.generator)?;
        let coupling = compute_inner_products(
            vectors.view().row_range(end_row..end_row + next_block_size),
            products.view(),
        )?;

        let mut h = self.projection.view_mut();
        let mut set_entry = |i, j, entry| (h[(i, j)], h[(j, i)]) = (entry, entry);
        for i in 0..block_size {
            for j in 0..=i {
                set_entry(
                    old_row_count + i,
                    old_row_count + j,
                    (diagonal_block[(i, j)] + diagonal_block[(j, i)]) / 2.0,
                );
            }
        }
        for i in 0..next_block_size {
            (0..old_row_count).for_each(|j| set_entry(new_row_count + i, j, 0.0));
            (0..block_size).for_each(|j| set_entry(new_row_count + i, old_row_count + j, coupling.row(i)[j]));
        }
        (self.active_row_count, self.residual_block_size, self.first_coupled_row) =
            (new_row_count, next_block_size, old_row_count);
        Ok(asymmetry)
    }

    /// Compares the `coefficients` of R A in the coupled rows of Q and in R with their transposes.
    fn measure_asymmetry(&self, coefficients: MatRef<f64>) -> Result<f64> {
        let coupled_count = self.active_row_count - self.first_coupled_row;
        let mut asymmetry = 0.0_f64;
        for i in 0..coefficients.rows() {
            for j in 0..coefficients.cols() {
                let transposed_entry = match j.checked_sub(coupled_count) {
                    Some(row) => coefficients[(row, coupled_count + i)],
                    None => self.projection.row(self.active_row_count + i)[self.first_coupled_row + j],
                };
                asymmetry = asymmetry.max((coefficients[(i, j)] - transposed_entry).abs());
            }
        }
        Ok(asymmetry / compute_finite_max_abs(coefficients)?.max(1.0))
    }

    /// Solves the eigenproblem of H, with as many vectors as `count_vectors` returns for its eigenvalues.
    pub fn compute_ritz_pairs(&self, count_vectors: EigenpairCountFn) -> Result<RitzPairs> {
        let order = self.active_row_count;
        let (h, values) = (self.projection.view().get_block(0..order, 0..order), OnceLock::new());
        let store_values_and_count_vectors =
            |all_values: &[f64]| count_vectors(values.get_or_init(|| all_values.to_vec()));
        let (solver, vector_selection) =
            (DenseSolver::default(), ComputeEigenvectors::Largest(&store_values_and_count_vectors));
        let vectors = if self.block_size == 1 && self.restart_count == 0 {
            let get_diagonal =
                |offset: usize| (offset..order).map(|i| h[(i, i - offset)]).collect::<Vec<_>>();
            solver.solve_tridiagonal(&get_diagonal(0), &get_diagonal(1), vector_selection)?.vectors
        } else {
            solver.solve_matrix(h, compute_finite_max_abs(h)?, vector_selection)?.vectors
        };
        let values = values.into_inner().unwrap_or_default();
        let border = self.projection.view().get_block(0..order, order..order + self.residual_block_size);
        let mut couplings = Mat::create_zeros(vectors.rows(), self.residual_block_size)?;
        gemm(couplings.view_mut(), UpdateMode::Set, vectors.view(), border);
        let compute_norm = |i| couplings.row(i).iter().map(|x| x * x).sum::<f64>().sqrt();
        let residual_norms = (0..vectors.rows()).map(compute_norm).collect();
        Ok(RitzPairs { values, vectors, couplings, residual_norms })
    }

    /// Replaces Q by its first `kept_count` Ritz vectors, and removes the first `locked_count` of those
    /// from H. The caller then advances `first_active_row` past them.
    pub fn restart_from_ritz_pairs(
        &mut self,
        ritz_pairs: &RitzPairs,
        locked_count: usize,
        kept_count: usize,
    ) -> Result<()> {
        let mut vectors = self.vectors.view_mut().split_rows(self.first_active_row).1;
        transform_rows(ritz_pairs.vectors.view().row_range(0..kept_count), vectors.reborrow())?;
        for i in (0..self.residual_block_size).filter(|_| kept_count < self.active_row_count) {
            let [target, source] = vectors.get_row_pair(kept_count + i, self.active_row_count + i);
            target.copy_from_slice(source);
        }
        self.restart_count += 1;
        (self.active_row_count, self.first_coupled_row) = (kept_count - locked_count, 0);
        let mut h = self.projection.view_mut();
        h.fill(0.0);
        for (i, pair_index) in (locked_count..kept_count).enumerate() {
            h[(i, i)] = ritz_pairs.values[pair_index];
            for (j, &coupling) in (self.active_row_count..).zip(ritz_pairs.couplings.row(pair_index)) {
                (h[(i, j)], h[(j, i)]) = (coupling, coupling);
            }
        }
        Ok(())
    }
}

/// Overwrites the first rows of `vectors` by Y times its first `y.cols()` rows.
pub fn transform_rows(y: MatRef<f64>, vectors: MatMut<f64>) -> Result<()> {
    let is_parallel = parallel::should_parallelize((y.rows() * y.cols() * vectors.cols()) as f64);
    parallel::for_each_with(
        is_parallel,
        vectors.into_col_chunks(COLS_PER_TRANSFORM_TASK),
        || AlignedMatrix::create_zeros(y.rows(), COLS_PER_TRANSFORM_TASK),
        |buffer, (cols, vectors)| {
            let mut transformed = buffer.view_mut().col_range(0..cols.len());
            gemm(transformed.reborrow(), UpdateMode::Set, y, vectors.view().row_range(0..y.cols()));
            copy_matrix::<f64, f64>(transformed.view(), vectors.row_range(0..y.rows()));
            Ok(())
        },
    )
}
