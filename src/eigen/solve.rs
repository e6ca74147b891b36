//! The entry points, which validate their arguments and call the driver.

use super::selection::ComputeEigenvectors;
use super::sparse::SymmetricSparseMatrix;
use super::validation::validate_square;
use super::{BorrowedOptions, Eigen, Operator, Options, Selection, validate_symmetric};
use crate::blas::copy_matrix;
use crate::error::{Error, Result, check_length};
use crate::matrix::{Mat, MatRef};
use crate::parallel;
use crate::real::Real;

/// The cost of gathering one strided element, in multiply-adds at the processor's peak.
const GATHER_COST_PER_ELEMENT: f64 = 64.0;

/// The number of rows per task of a parallel copy.
const ROWS_PER_COPY_TASK: usize = 64;

impl Options<BorrowedOptions<'_>> {
    /// Computes all eigenvalues and eigenvectors.
    ///
    /// # Errors
    /// [`Error::NotSquare`], [`Error::NotFinite`] or [`Error::NotSymmetric`] if `a` is invalid,
    /// [`Error::Range`] if an eigenvalue overflows `T`, [`Error::NoConvergence`] at the iteration limit,
    /// [`Error::Cancelled`] and [`Error::Memory`].
    pub fn decompose<T: Real>(&self, a: MatRef<'_, T>) -> Result<Eigen<T>> {
        let pairs =
            self.create_dense_solver().solve_matrix(a, validate_symmetric(a)?, ComputeEigenvectors::All)?;
        Ok(Eigen::from_dense_solver(pairs))
    }

    /// Computes all eigenvalues.
    ///
    /// # Errors
    /// As [`decompose`](Self::decompose): `NotSquare`, `NotFinite`, `NotSymmetric`, `Range`,
    /// `NoConvergence`, `Cancelled` or `Memory`.
    pub fn values<T: Real>(&self, a: MatRef<'_, T>) -> Result<Vec<T>> {
        let max_abs = validate_symmetric(a)?;
        Ok(self.create_dense_solver().solve_matrix(a, max_abs, ComputeEigenvectors::No)?.values)
    }

    /// Computes all eigenvalues and eigenvectors of a symmetric tridiagonal matrix.
    ///
    /// # Errors
    /// [`Error::Length`] unless `off_diagonal` is one element shorter than `diagonal`,
    /// [`Error::NotFinite`], [`Error::Range`] if an eigenvalue overflows `T`, [`Error::NoConvergence`] at
    /// the iteration limit, [`Error::Cancelled`] and [`Error::Memory`].
    pub fn tridiagonal<T: Real>(&self, diagonal: &[T], off_diagonal: &[T]) -> Result<Eigen<T>> {
        check_length("off_diagonal", diagonal.len().saturating_sub(1), off_diagonal.len())?;
        for (col_offset, entries) in [diagonal, off_diagonal].into_iter().enumerate() {
            if let Some(row) = entries.iter().position(|x| !x.to_f64().is_finite()) {
                return Err(Error::NotFinite { row, col: row + col_offset });
            }
        }
        let pairs =
            self.create_dense_solver().solve_tridiagonal(diagonal, off_diagonal, ComputeEigenvectors::All)?;
        Ok(Eigen::from_dense_solver(pairs))
    }

    /// Computes the selected eigenpairs. See [`compute_selected`](super::compute_selected).
    ///
    /// # Errors
    /// [`Error::Components`] if a pair count is 0 or exceeds the order; [`Error::Parameter`] if a range, the
    /// tolerance or the iteration limit is invalid; [`Error::Length`] or [`Error::NotFinite`] if the initial
    /// vectors are invalid; and as [`decompose`](Self::decompose): `NotSquare`, `NotFinite`, `NotSymmetric`,
    /// `Range`, `NoConvergence`, `Cancelled` or `Memory`.
    pub fn compute_selected<T: Real>(&self, a: MatRef<'_, T>, selection: Selection) -> Result<Eigen<T>> {
        let selection = selection.normalize_for_order(validate_square(a)?)?;
        match self.try_iterative_solver(a, &selection)? {
            IterationResult::Converged(eigen) => Ok(eigen),
            IterationResult::NeedsDenseSolver { max_abs } => {
                self.create_dense_solver().solve_selected_pairs(a, max_abs, &selection)
            }
        }
    }

    /// Computes the selected eigenvalues.
    ///
    /// # Errors
    /// As [`compute_selected`](Self::compute_selected): `Components`, `Parameter`, `Length`, `NotSquare`,
    /// `NotFinite`, `NotSymmetric`, `Range`, `NoConvergence`, `Cancelled` or `Memory`.
    pub fn compute_selected_values<T: Real>(&self, a: MatRef<'_, T>, selection: Selection) -> Result<Vec<T>> {
        let selection = selection.normalize_for_order(validate_square(a)?)?;
        match self.try_iterative_solver(a, &selection)? {
            IterationResult::Converged(eigen) => Ok(eigen.pairs.values),
            IterationResult::NeedsDenseSolver { max_abs } => {
                let mut values =
                    self.create_dense_solver().solve_matrix(a, max_abs, ComputeEigenvectors::No)?.values;
                let indices = selection.select_indices::<T>(&values);
                values.truncate(indices.end);
                values.drain(..indices.start);
                Ok(values)
            }
        }
    }

    /// Computes the largest or smallest eigenpairs of an operator. See
    /// [`compute_selected_of`](super::compute_selected_of).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if `selection` is not at an end of the spectrum or the products are not those
    /// of a symmetric matrix; [`Error::Operator`] if a product fails; [`Error::NotFinite`] if it is not
    /// finite; [`Error::NoConvergence`] at the caller's iteration limit, or at the default one if the order
    /// exceeds 8192; and as [`compute_selected`](Self::compute_selected): `Components`, `Parameter`,
    /// `Length`, `NotSquare`, `NotSymmetric`, `Range`, `Cancelled` or `Memory`.
    pub fn compute_selected_of<T: Real>(
        &self,
        operator: &(impl Operator<T> + ?Sized),
        selection: Selection,
    ) -> Result<Eigen<T>> {
        let order = operator.order();
        let selection = selection.normalize_for_order(order)?;
        let reason =
            "selection is an interval, but must be Selection::Largest or Selection::Smallest for an operator";
        let pair_count = selection.get_extreme_count().ok_or(Error::Unsupported { reason })?;
        let initial_vectors = self.copy_initial_vectors(order)?;
        let driver =
            self.create_driver(initial_vectors.as_ref(), matches!(selection, Selection::Smallest(_)))?;
        match operator.as_sparse_matrix() {
            Some(matrix) => {
                driver.solve_sparse_matrix(SymmetricSparseMatrix::new(matrix, T::PRECISION)?, pair_count)
            }
            None => driver.solve_operator(order, &|x, y| operator.try_apply(x, y), pair_count),
        }
    }

    /// [`compute_selected`](Self::compute_selected) with [`Selection::Largest`].
    ///
    /// # Errors
    /// `Components`, `Parameter`, `Length`, `NotSquare`, `NotFinite`, `NotSymmetric`, `Range`,
    /// `NoConvergence`, `Cancelled` or `Memory`.
    pub fn top<T: Real>(&self, a: MatRef<'_, T>, k: usize) -> Result<Eigen<T>> {
        self.compute_selected(a, Selection::Largest(k))
    }

    /// [`compute_selected_of`](Self::compute_selected_of) with [`Selection::Largest`].
    ///
    /// # Errors
    /// `Components`, `Parameter`, `Length`, `Unsupported`, `Operator`, `NotSquare`, `NotFinite`,
    /// `NotSymmetric`, `Range`, `NoConvergence`, `Cancelled` or `Memory`.
    pub fn top_of<T: Real>(&self, operator: &(impl Operator<T> + ?Sized), k: usize) -> Result<Eigen<T>> {
        self.compute_selected_of(operator, Selection::Largest(k))
    }

    /// Validates the options and the square matrix `a`, and iterates if `selection` and the method allow it.
    fn try_iterative_solver<T: Real>(
        &self,
        a: MatRef<T>,
        selection: &Selection,
    ) -> Result<IterationResult<T>> {
        let initial_vectors = self.copy_initial_vectors(a.rows())?;
        let driver =
            self.create_driver(initial_vectors.as_ref(), matches!(selection, Selection::Smallest(_)))?;
        let Some(pair_count) = selection.get_extreme_count() else {
            return Ok(IterationResult::NeedsDenseSolver { max_abs: validate_symmetric(a)? });
        };
        let is_contiguous = a.has_contiguous_rows() || a.transpose().has_contiguous_rows();
        let contiguous_copy = (!is_contiguous).then(|| copy_to_contiguous(a)).transpose()?;
        let a = contiguous_copy.as_ref().map_or(a, Mat::view);
        let max_abs = validate_symmetric(a)?;
        let eigen = driver.iterate_on_matrix(a, max_abs, &|_| pair_count)?;
        Ok(eigen.map_or(IterationResult::NeedsDenseSolver { max_abs }, IterationResult::Converged))
    }
}

enum IterationResult<T> {
    Converged(Eigen<T>),
    NeedsDenseSolver { max_abs: f64 },
}

/// A row-major copy of a strided matrix, for the repeated passes of the iteration.
fn copy_to_contiguous<T: Real>(a: MatRef<T>) -> Result<Mat<T>> {
    let mut contiguous_copy = Mat::create_zeros(a.rows(), a.cols())?;
    let is_parallel =
        parallel::should_parallelize(GATHER_COST_PER_ELEMENT * contiguous_copy.as_slice().len() as f64);
    let row_blocks = contiguous_copy.view_mut().into_row_chunks(ROWS_PER_COPY_TASK);
    parallel::for_each(is_parallel, row_blocks, |(rows, target)| {
        copy_matrix(a.row_range(rows), target);
        Ok(())
    })?;
    Ok(contiguous_copy)
}
