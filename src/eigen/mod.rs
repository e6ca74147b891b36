//! Eigenvalues and eigenvectors of real symmetric matrices.
//!
//! Eigenvalues are returned in descending order. In each vector the entry of largest magnitude is positive;
//! entries within a relative 1e-7 (1e-3 for `f32`) of it tie, and the first of them determines the sign.
//!
//! ```
//! use hotelling::{MatRef, eigen};
//!
//! let a = MatRef::from_row_major(&[2.0, 1.0, 1.0, 2.0], 2, 2)?;
//! let e = eigen::decompose(a)?;
//! assert!((e.values()[0] - 3.0_f64).abs() < 1e-15);
//! assert!((e.vectors()[(1, 0)] - 0.5_f64.sqrt()).abs() < 1e-15);
//! # Ok::<(), hotelling::Error>(())
//! ```
//!
//! A matrix is accepted as symmetric if each |aᵢⱼ − aⱼᵢ| is at most 3.7e-11 (2.4e-5 for `f32`) times max
//! |aᵢⱼ|.

mod dense;
mod driver;
mod lanczos;
mod operator;
mod options;
mod orthonormal;
mod random;
mod selection;
mod solve;
mod sparse;
mod validation;

pub use operator::Operator;
pub use options::{BorrowedOptions, Method, Options};
pub use selection::Selection;

// The interface for the rest of the crate.
pub(crate) use dense::estimate_dense_cost;
pub(crate) use driver::{
    EigenpairCounts, compute_all_eigenpairs, compute_largest_by_cheapest_solver,
    compute_largest_by_dense_solver, compute_tridiagonal_eigenvalues, estimate_largest_eigenpairs_cost,
};
pub(crate) use lanczos::{
    LanczosOutcome, LanczosSolver, MAX_DENSE_FALLBACK_ORDER, MIN_DOUBLE_EIGENVALUE_RATIO,
    MIN_SINGLE_EIGENVALUE_RATIO, limit_pair_count,
};
pub(crate) use orthonormal::{orthonormalize_rows, subtract_projection};
pub(crate) use random::RandomVectorGenerator;
pub(crate) use selection::{EigenpairCountFn, argsort_descending, normalize_sign};
pub(crate) use validation::validate_symmetric;

use crate::error::Result;
use crate::matrix::{Mat, MatRef};
use crate::real::Real;

/// The result of the crate-internal solvers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Eigenpairs<T> {
    /// The eigenvalues, in descending order.
    pub values: Vec<T>,
    /// The eigenvectors, one per row.
    pub vectors: Mat<T>,
}

/// Eigenvalues and their eigenvectors.
#[derive(Clone, Debug, PartialEq)]
pub struct Eigen<T> {
    pairs: Eigenpairs<T>,
    statistics: Statistics,
}

/// The operation counts and the accuracy of an iteration. The dense solver has no iterations and no residual
/// norms: its residuals are at the rounding level, and computing them would take as long as the solver.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// The number of iterations, each of which multiplies the current block of vectors by the matrix.
    pub iteration_count: usize,
    /// The number of products of the matrix with a single vector.
    pub product_count: usize,
    /// ‖Av − λv‖ of each pair, as the convergence test computed it. It omits rounding errors of a few ε‖A‖.
    pub residual_norms: Vec<f64>,
}

impl<T: Real> Eigen<T> {
    #[inline]
    fn from_dense_solver(pairs: Eigenpairs<T>) -> Self {
        Self { pairs, statistics: Statistics::default() }
    }

    /// The eigenvalues, in descending order.
    pub fn values(&self) -> &[T] {
        &self.pairs.values
    }

    /// The orthonormal eigenvectors, one per column.
    pub fn vectors(&self) -> MatRef<'_, T> {
        self.pairs.vectors.view().transpose()
    }

    /// The iteration count, product count and residual norms of the solver that produced this result.
    pub fn get_statistics(&self) -> &Statistics {
        &self.statistics
    }

    /// Returns the eigenvalues and the eigenvectors without a copy. Eigenvector i is *row* i of the
    /// matrix, which is the transpose of [`vectors`](Self::vectors).
    pub fn into_parts(self) -> (Vec<T>, Mat<T>) {
        (self.pairs.values, self.pairs.vectors)
    }
}

/// Computes all eigenvalues and eigenvectors.
///
/// # Errors
/// As [`Options::decompose`]: `NotSquare`, `NotFinite`, `NotSymmetric`, `Range`, `NoConvergence` or `Memory`.
pub fn decompose<T: Real>(a: MatRef<'_, T>) -> Result<Eigen<T>> {
    Options::new().decompose(a)
}

/// Computes all eigenvalues.
///
/// # Errors
/// As [`Options::decompose`]: `NotSquare`, `NotFinite`, `NotSymmetric`, `Range`, `NoConvergence` or `Memory`.
pub fn values<T: Real>(a: MatRef<'_, T>) -> Result<Vec<T>> {
    Options::new().values(a)
}

/// Computes the selected eigenvalues and their eigenvectors.
///
/// For a few pairs at an end of the spectrum it iterates, to [this tolerance](Options::with_tolerance),
/// and switches to the dense solver if convergence is slow.
///
/// ```
/// use hotelling::MatRef;
/// use hotelling::eigen::{self, Selection};
///
/// let a = MatRef::from_row_major(&[2.0, 1.0, 1.0, 2.0], 2, 2)?;
/// let e = eigen::compute_selected(a, Selection::Values(0.0..2.0))?;
/// assert!(e.values().len() == 1 && (e.values()[0] - 1.0_f64).abs() < 1e-15);
/// # Ok::<(), hotelling::Error>(())
/// ```
///
/// # Errors
/// As [`Options::compute_selected`]: `Components`, `Parameter`, `NotSquare`, `NotFinite`, `NotSymmetric`,
/// `Range`, `NoConvergence` or `Memory`.
pub fn compute_selected<T: Real>(a: MatRef<'_, T>, selection: Selection) -> Result<Eigen<T>> {
    Options::new().compute_selected(a, selection)
}

/// Computes the largest or smallest eigenpairs of an [`Operator`], such as a symmetric
/// [`SparseRef`](crate::SparseRef).
///
/// ```
/// use hotelling::SparseRef;
/// use hotelling::eigen::{self, Selection};
///
/// // The Laplacian of a path of three nodes has the eigenvalues 3, 1 and 0.
/// let (offsets, indices) = ([0_u32, 2, 5, 7], [0, 1, 0, 1, 2, 1, 2]);
/// let a = SparseRef::from_csr(3, 3, &offsets, &indices, &[1.0, -1.0, -1.0, 2.0, -1.0, -1.0, 1.0])?;
/// let e = eigen::compute_selected_of(&a, Selection::Smallest(2))?;
/// assert!((e.values()[0] - 1.0_f64).abs() < 1e-14 && e.values()[1].abs() < 1e-14);
/// # Ok::<(), hotelling::Error>(())
/// ```
///
/// # Errors
/// As [`Options::compute_selected_of`]: `Components`, `Parameter`, `Unsupported`, `Operator`, `NotSquare`,
/// `NotFinite`, `NotSymmetric`, `Range`, `NoConvergence` or `Memory`.
pub fn compute_selected_of<T: Real>(
    operator: &(impl Operator<T> + ?Sized),
    selection: Selection,
) -> Result<Eigen<T>> {
    Options::new().compute_selected_of(operator, selection)
}

/// [`compute_selected`] with [`Selection::Largest`].
///
/// # Errors
/// `Components`, `NotSquare`, `NotFinite`, `NotSymmetric`, `Range`, `NoConvergence` or `Memory`.
pub fn top<T: Real>(a: MatRef<'_, T>, k: usize) -> Result<Eigen<T>> {
    Options::new().top(a, k)
}

/// [`compute_selected_of`] with [`Selection::Largest`].
///
/// # Errors
/// `Components`, `Unsupported`, `Operator`, `NotSquare`, `NotFinite`, `NotSymmetric`, `Range`,
/// `NoConvergence` or `Memory`.
pub fn top_of<T: Real>(operator: &(impl Operator<T> + ?Sized), k: usize) -> Result<Eigen<T>> {
    Options::new().top_of(operator, k)
}

/// Computes all eigenvalues and eigenvectors of a symmetric tridiagonal matrix.
///
/// # Errors
/// As [`Options::tridiagonal`]: `Length`, `NotFinite`, `Range`, `NoConvergence` or `Memory`.
pub fn tridiagonal<T: Real>(diagonal: &[T], off_diagonal: &[T]) -> Result<Eigen<T>> {
    Options::new().tridiagonal(diagonal, off_diagonal)
}
