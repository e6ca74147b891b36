//! The back-transformation Z ← Q Z, from eigenvectors of T to eigenvectors of A (LAPACK's `ormtr`).
//!
//! The product of a block of reflectors, the rows of V, is I − Vᵀ S V with S upper triangular
//! (Schreiber and Van Loan's compact WY form), so applying it requires three matrix products.

use crate::blas::{UpdateMode, apply_householder_sequence, axpy, gemm, gemm_nt_skinny};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut, MatRef};
use crate::parallel::{self, chunk_range};
use crate::real::Real;

/// Up to this order, forming S costs more than it saves, so the reflectors are applied one by one.
const MAX_UNBLOCKED_ORDER: usize = 80;

/// Block sizes are multiples of this: the `f32` elements of one cache line. A block has about
/// n / 16 reflectors, which keeps the products with S at a few percent of the work.
const BLOCK_SIZE_STEP: usize = 16;

/// The block size from which `gemm` runs at its peak rate.
const MAX_BLOCK_SIZE: usize = 48;

/// The number of rows of V Vᵀ computed at once: the height of the register block of `gemm_nt_skinny`.
const GRAM_BLOCK_ROW_COUNT: usize = 4;

/// Q as a product of block reflectors.
pub struct BlockReflectors<T> {
    vectors: AlignedMatrix<T>,
    taus: Vec<T>,
    /// The S of each block, stacked vertically. `None` up to [`MAX_UNBLOCKED_ORDER`].
    triangular_factors: Option<AlignedMatrix<T>>,
}

impl<T: Real> BlockReflectors<T> {
    /// Takes the output of [`tridiagonalize_matrix`](super::householder::tridiagonalize_matrix).
    pub fn new(mut vectors: AlignedMatrix<T>, taus: Vec<T>) -> Result<Self> {
        let order = vectors.cols();
        if order <= MAX_UNBLOCKED_ORDER {
            return Ok(Self { vectors, taus, triangular_factors: None });
        }
        let block_size = (order / BLOCK_SIZE_STEP).next_multiple_of(BLOCK_SIZE_STEP).min(MAX_BLOCK_SIZE);
        let mut factors = AlignedMatrix::create_zeros(taus.len(), block_size)?;
        let blocks = factors
            .view_mut()
            .into_row_chunks(block_size)
            .zip(vectors.view_mut().into_row_chunks(block_size));
        let is_parallel = parallel::should_parallelize((order * order * block_size) as f64);
        parallel::for_each(is_parallel, blocks, |((block, factor), (_, mut v))| {
            let mut v = v.get_block(0..block.len(), block.start..order);
            (0..block.len()).for_each(|j| v.row(j)[..=j].fill(T::ZERO));
            form_triangular_factor(v.view(), &taus[block], factor)
        })?;
        Ok(Self { vectors, taus, triangular_factors: Some(factors) })
    }

    /// Multiplies the columns of `panel` by Q.
    pub fn apply_to_panel(&self, mut panel: MatMut<T>) -> Result<()> {
        let Some(factors) = &self.triangular_factors else {
            apply_householder_sequence(panel, self.vectors.view(), &self.taus);
            return Ok(());
        };
        let (order, column_count, block_size) = (panel.rows(), panel.cols(), factors.cols());
        let mut scratch = AlignedMatrix::create_zeros(2 * block_size, column_count)?;
        for block in chunk_range(0..self.taus.len(), block_size).rev() {
            let v = self.vectors.view().get_block(block.clone(), block.start..order);
            let s = factors.view().get_block(block.clone(), 0..block.len());
            let z = panel.get_block(block.start..order, 0..column_count);
            let (mut vz, mut svz) = scratch.view_mut().row_range(0..2 * block.len()).split_rows(block.len());
            gemm(vz.reborrow(), UpdateMode::Set, v, z.view());
            gemm(svz.reborrow(), UpdateMode::Set, s, vz.view());
            gemm(z, UpdateMode::Subtract, v.transpose(), svz.view());
        }
        Ok(())
    }
}

/// Computes S (LAPACK's `larft`), whose row j is τⱼ (eⱼ − Σ_{l>j} (vⱼ · vₗ) Sₗ).
fn form_triangular_factor<T: Real>(v: MatRef<T>, taus: &[T], mut s: MatMut<T>) -> Result<()> {
    let block_size = v.rows();
    let mut gram_matrix = AlignedMatrix::create_zeros(block_size, block_size)?;
    for rows in chunk_range(0..block_size, GRAM_BLOCK_ROW_COUNT) {
        let cols = rows.start..block_size;
        gemm_nt_skinny(
            gram_matrix.view_mut().get_block(rows.clone(), cols.clone()),
            v.row_range(rows),
            v.row_range(cols),
        );
    }
    for (j, &tau) in taus.iter().enumerate().rev() {
        s[(j, j)] = tau;
        for l in j + 1..block_size {
            let [row_j, row_l] = s.get_row_pair(j, l);
            axpy(-tau * gram_matrix.row(j)[l], row_l, row_j);
        }
    }
    Ok(())
}
