//! The options of the solvers.

use std::fmt;
use std::ops::ControlFlow;

use super::dense::DenseSolver;
use super::driver::EigenDriver;
use crate::blas::copy_matrix;
use crate::error::{Error, Result, check_length};
use crate::matrix::{DynMatrixView, Mat, MatRef};
use crate::progress::{Progress, ProgressReporter};
use crate::real::Real;

/// An algorithm for the symmetric eigenproblem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// The fastest method for the order and the number of pairs.
    #[default]
    Auto,
    /// Householder tridiagonalization and implicit QL, at any order.
    Ql,
    /// Householder tridiagonalization, then divide and conquer with QL at the leaves. See
    /// [`Options::leaf_order`].
    DivideAndConquer,
    /// Lanczos with deflation for the largest or smallest pairs, even where it is slower. The dense solver
    /// is still used at the default iteration limit, for entries near overflow or underflow, and for other
    /// selections.
    Lanczos,
}

/// The module's functions, with a choice of method, tolerance, iteration limit and initial vectors.
///
/// The type parameter only encodes the lifetime of the initial vectors and of the progress callback.
/// `Options` with the default parameter borrows nothing.
///
/// ```
/// use hotelling::eigen::{Method, Options};
///
/// let e = Options::new().method(Method::Ql).tridiagonal(&[2.0, 2.0, 2.0], &[-1.0, -1.0])?;
/// assert!((e.values()[0] - (2.0 + 2.0_f64.sqrt())).abs() < 1e-14);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Options<B = BorrowedOptions<'static>> {
    method: Method,
    seed: u64,
    leaf_order: Option<usize>,
    tolerance: Option<f64>,
    max_iterations: Option<usize>,
    borrowed_options: B,
}

/// The part of [`Options`] that refers to the caller's data: `Options<BorrowedOptions<'a>>` is valid for
/// `'a`.
#[derive(Clone, Copy, Default)]
pub struct BorrowedOptions<'a> {
    /// One vector per column.
    initial_vectors: Option<DynMatrixView<'a>>,
    progress: ProgressReporter<'a>,
}

impl fmt::Debug for BorrowedOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BorrowedOptions")
            .field("initial_vector_count", &self.initial_vectors.map_or(0, |vectors| vectors.cols()))
            .field("has_progress_callback", &self.progress.0.is_some())
            .finish()
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Options<BorrowedOptions<'a>> {
    /// [`Method::Auto`] and seed 0.
    pub fn new() -> Self {
        let borrowed_options = BorrowedOptions::default();
        Self {
            method: Method::Auto,
            seed: 0,
            leaf_order: None,
            tolerance: None,
            max_iterations: None,
            borrowed_options,
        }
    }

    /// Sets the algorithm.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets the seed of the random start vectors. The same seed gives bit-identical results.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the largest order that divide and conquer solves by QL. The default is the fastest.
    pub fn leaf_order(self, order: usize) -> Self {
        Self { leaf_order: Some(order.max(1)), ..self }
    }

    /// Sets the relative `tolerance` of an iteration, from 0 to below 1. The default is 1e-10, or 1e-4 for
    /// `f32`.
    ///
    /// A pair has converged if ‖Av − λv‖ ≤ `tolerance` · |λ|, or if that residual is at the rounding level
    /// of A, as it must be for λ = 0. A `tolerance` above the default raises that level in proportion.
    /// The dense solver always reaches the rounding level.
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Sets the iteration limit, at least 1. An iteration multiplies the current block of vectors by A once.
    ///
    /// At this limit the result is [`Error::NoConvergence`], except that [`Method::Auto`] on a dense matrix
    /// switches to the dense solver. The default is 20 n + 10,000 for order n.
    pub fn with_max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations: Some(max_iterations), ..self }
    }

    /// Starts an iteration from the columns of `vectors`, such as [`Eigen::vectors`](super::Eigen::vectors)
    /// of a similar matrix. They need not be orthonormal, and inaccurate ones only increase the run time.
    pub fn with_initial_vectors<T: Real>(mut self, vectors: MatRef<'a, T>) -> Self {
        self.borrowed_options.initial_vectors = Some(vectors.into());
        self
    }

    /// Calls `callback` periodically, from any thread. If it returns `Break`, the solver stops with
    /// [`Error::Cancelled`]. Dense problems that take only microseconds may not call it.
    pub fn with_progress(
        mut self,
        callback: &'a (impl Fn(Progress) -> ControlFlow<()> + Send + Sync),
    ) -> Self {
        self.borrowed_options.progress = ProgressReporter(Some(callback));
        self
    }

    #[inline]
    pub(super) fn create_dense_solver(&self) -> DenseSolver<'a> {
        let leaf_order = if self.method == Method::Ql { Some(usize::MAX) } else { self.leaf_order };
        DenseSolver { leaf_order, progress: self.borrowed_options.progress }
    }

    /// Validates the options of the iteration. `initial_vectors` are those of [`Self::copy_initial_vectors`].
    pub(super) fn create_driver(
        &self,
        initial_vectors: Option<&'a Mat<f64>>,
        selects_smallest: bool,
    ) -> Result<EigenDriver<'a>> {
        let Self { method, seed, tolerance, max_iterations, .. } = *self;
        if let Some(value) = tolerance.filter(|tolerance| !(0.0..1.0).contains(tolerance)) {
            return Err(Error::Parameter {
                name: "tolerance",
                value,
                expected: "at least 0 and less than 1",
            });
        }
        if max_iterations == Some(0) {
            return Err(Error::Parameter { name: "max_iterations", value: 0.0, expected: "at least 1" });
        }
        let (dense_solver, initial_vectors) = (self.create_dense_solver(), initial_vectors.map(Mat::view));
        Ok(EigenDriver {
            method,
            seed,
            dense_solver,
            tolerance,
            max_iterations,
            initial_vectors,
            selects_smallest,
        })
    }

    /// Validates the initial vectors, and returns up to `order` of them as rows.
    pub(super) fn copy_initial_vectors(&self, order: usize) -> Result<Option<Mat<f64>>> {
        let Some(vectors) = self.borrowed_options.initial_vectors else { return Ok(None) };
        check_length("each vector in `with_initial_vectors`", order, vectors.rows())?;
        let mut rows = Mat::create_zeros(vectors.cols().min(order), order)?;
        let vectors = vectors.get_block(0..order, 0..rows.rows());
        vectors.check_finite()?;
        if let Some(columns) = vectors.as_dense::<f32>() {
            copy_matrix(columns.transpose(), rows.view_mut());
        } else if let Some(columns) = vectors.as_dense::<f64>() {
            copy_matrix(columns.transpose(), rows.view_mut());
        }
        Ok((rows.rows() > 0).then_some(rows))
    }
}
