//! Cuppen's divide and conquer for a tridiagonal matrix (LAPACK's `stedc`).
//!
//! Removing one off-diagonal entry β leaves two tridiagonal halves and a term of rank one. In the
//! basis of the halves' eigenvectors the matrix is D + |β| z zᵀ, where z holds their entries adjacent
//! to the split. [`rank_one_update`](super::rank_one_update) solves that problem.
//!
//! Eigenvectors are stored as rows. The eigenvalues depend only on the first and last entry of each.

use super::MIN_PARALLEL_ORDER;
use super::givens::GivensSequence;
use super::rank_one_update::{RankOneUpdate, Support, UpdateTerm};
use crate::blas::copy_matrix;
use crate::eigen::selection::ComputeEigenvectors;
use crate::error::Result;
use crate::matrix::{AlignedMatrix, MatMut};
use crate::progress::ProgressCounter;
use crate::real::Real;

/// The settings of the recursion.
#[derive(Clone, Copy)]
pub struct DivideAndConquer<'a> {
    /// The largest order that QL solves.
    pub leaf_order: usize,
    /// Whether a row holds only the first and the last entry of its eigenvector.
    pub is_eigenvalues_only: bool,
    /// The counter is not advanced, only polled for cancellation.
    pub progress: &'a ProgressCounter<'a>,
}

impl DivideAndConquer<'_> {
    /// Overwrites `d` by the unsorted eigenvalues, and row i of `q`, which must be zero, by the
    /// eigenvector of `d[i]` if `vector_selection` selects it. The entries of `d` and `e` must be at most
    /// about 1.
    pub fn solve_subproblem<T: Real>(
        self,
        d: &mut [f64],
        e: &mut [f64],
        mut q: MatMut<T>,
        vector_selection: ComputeEigenvectors,
    ) -> Result<()> {
        if d.len() <= self.leaf_order {
            return self.solve_leaf(d, e, q);
        }
        let split_row = d.len() / 2;
        let beta = e[split_row - 1];
        d[split_row - 1] -= beta.abs();
        d[split_row] -= beta.abs();
        self.solve_halves(d, e, q.reborrow(), split_row)?;

        let split_col = if self.is_eigenvalues_only { 1 } else { split_row };
        let (upper_col, lower_col) =
            if self.is_eigenvalues_only { (1, 0) } else { (split_row - 1, split_row) };
        let mut terms = Vec::with_capacity(d.len());
        for (row, &pole) in d.iter().enumerate() {
            let (col, sign, support) = if row < split_row {
                (upper_col, 1.0, Support::Left)
            } else {
                (lower_col, beta.signum(), Support::Right)
            };
            terms.push(UpdateTerm { pole, z: sign * q[(row, col)].to_f64(), row, support });
            if self.is_eigenvalues_only {
                q[(row, col)] = T::ZERO;
            }
        }
        let update = RankOneUpdate { rho: beta.abs(), eigenvalues: d, eigenvectors: q, split_col };
        update.update_eigenpairs(terms, vector_selection, self.progress)
    }

    /// Solves the diagonal blocks before and after row `split_row`.
    fn solve_halves<T: Real>(
        self,
        d: &mut [f64],
        e: &mut [f64],
        q: MatMut<T>,
        split_row: usize,
    ) -> Result<()> {
        let is_parallel = d.len() >= MIN_PARALLEL_ORDER;
        let ((upper_d, lower_d), (upper_e, lower_e)) = (d.split_at_mut(split_row), e.split_at_mut(split_row));
        let (mut upper_q, mut lower_q) = q.split_rows(split_row);
        if !self.is_eigenvalues_only {
            (upper_q, lower_q) = (upper_q.split_cols(split_row).0, lower_q.split_cols(split_row).1);
        }
        let solve_upper_half = || {
            self.solve_subproblem(upper_d, &mut upper_e[..split_row - 1], upper_q, ComputeEigenvectors::All)
        };
        let solve_lower_half = || self.solve_subproblem(lower_d, lower_e, lower_q, ComputeEigenvectors::All);
        let (upper_result, lower_result) = if is_parallel {
            rayon::join(solve_upper_half, solve_lower_half)
        } else {
            (solve_upper_half(), solve_lower_half())
        };
        upper_result.and(lower_result)
    }

    fn solve_leaf<T: Real>(self, d: &mut [f64], e: &mut [f64], mut q: MatMut<T>) -> Result<()> {
        let order = d.len();
        let rotations = GivensSequence::from_ql(d, e)?;
        let mut columns = AlignedMatrix::create_zeros(order, order)?;
        (0..order).for_each(|i| columns.row_mut(i)[i] = T::ONE);
        rotations.apply_rotations(columns.as_padded_view_mut());
        if self.is_eigenvalues_only {
            (0..order)
                .for_each(|i| q.row(i).copy_from_slice(&[columns.row(0)[i], columns.row(order - 1)[i]]));
        } else {
            copy_matrix(columns.view().transpose(), q);
        }
        Ok(())
    }
}
