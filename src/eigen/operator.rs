//! Symmetric matrices that are defined by their products with vectors.

use std::sync::Arc;

use crate::blas::{compute_max_abs, copy_matrix};
use crate::error::{BoxError, Error, Result};
use crate::matrix::{CompressedView, DynMatrixView, Mat, MatMut, MatRef};
use crate::real::Real;

/// A symmetric matrix that is defined by its products with vectors.
///
/// ```
/// use hotelling::eigen::{self, Operator};
///
/// /// diag(1, 1/2, 1/3, …)
/// struct Harmonic(usize);
///
/// impl Operator<f64> for Harmonic {
///     fn order(&self) -> usize {
///         self.0
///     }
///     fn apply(&self, x: &[f64], y: &mut [f64]) {
///         for (index, (x, y)) in x.iter().zip(y).enumerate() {
///             *y = x / (1 + index % self.0) as f64;
///         }
///     }
/// }
///
/// let e = eigen::top_of(&Harmonic(10_000), 2)?;
/// assert!((e.values()[1] - 0.5).abs() < 1e-12);
/// # Ok::<(), hotelling::Error>(())
/// ```
pub trait Operator<T> {
    /// The number of rows, and of columns.
    fn order(&self) -> usize;

    /// Sets `y`, which is zero, to A `x`. Both hold one or more vectors, stored consecutively.
    fn apply(&self, x: &[T], y: &mut [T]);

    /// The fallible form of [`apply`](Self::apply), which it calls by default. The solvers call only this
    /// method, on the caller's thread.
    ///
    /// # Errors
    /// Any error of the implementation. The solver stops, and returns it as [`Error::Operator`].
    fn try_apply(&self, x: &[T], y: &mut [T]) -> Result<(), BoxError> {
        self.apply(x, y);
        Ok(())
    }

    /// The entries of a [`SparseRef`](crate::SparseRef), which has dedicated kernels.
    #[doc(hidden)]
    fn as_sparse_matrix(&self) -> Option<CompressedView<'_>> {
        None
    }
}

/// [`Operator::try_apply`] of any implementation.
pub type TryApplyFn<'a, T> = &'a dyn Fn(&[T], &mut [T]) -> Result<(), BoxError>;

/// Applies a caller's operator to `f64` rows, through contiguous buffers of its own element type.
pub struct BufferedOperator<'a, T> {
    try_apply_operator: TryApplyFn<'a, T>,
    vectors: Mat<T>,
    products: Mat<T>,
}

impl<'a, T: Real> BufferedOperator<'a, T> {
    pub fn new(try_apply_operator: TryApplyFn<'a, T>, block_size: usize, order: usize) -> Result<Self> {
        Ok(Self {
            try_apply_operator,
            vectors: Mat::create_zeros(block_size, order)?,
            products: Mat::create_zeros(block_size, order)?,
        })
    }

    /// Y = X A, for up to `block_size` rows. Rejects a product that is not finite.
    pub fn multiply_block(&mut self, x: MatRef<f64>, y: MatMut<f64>) -> Result<()> {
        let (rows, element_count) = (0..x.rows(), x.rows() * x.cols());
        copy_matrix(x, self.vectors.view_mut().row_range(rows.clone()));
        let products = &mut self.products.as_mut_slice()[..element_count];
        products.fill(T::ZERO);
        (self.try_apply_operator)(&self.vectors.as_slice()[..element_count], products)
            .map_err(|error| Error::Operator(Arc::from(error)))?;
        let is_finite = !compute_max_abs(products).is_nan();
        let products = self.products.view().row_range(rows);
        if !is_finite {
            DynMatrixView::from(products.transpose()).check_finite()?;
        }
        copy_matrix(products, y);
        Ok(())
    }
}
