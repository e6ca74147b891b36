//! The types that are accepted as data, and their conversion to a [`Batch`].

use super::{DynMatrixView, Element, Mat, MatRef, SparseIndex, SparseRef};
use crate::error::{Error, Result, check_length};
use crate::real::Real;

/// Rows of observations: a [`MatRef`], a [`Mat`], a [`SparseRef`], one of them [`Weighted`], or a
/// reference to any of these. With the `ndarray`, `nalgebra` and `faer` features, the matrices and
/// views of those crates also implement `Data`.
///
/// The trait is sealed.
pub trait Data: Sealed {
    /// The type of the scores: `f64` for `f64` data, and `f32` for every other [`Element`] type.
    type Element: Real;
}

pub trait Sealed {
    fn as_batch(&self) -> Result<Batch<'_>>;
}

/// Data with a weight for each row. An integer weight counts as that many copies of the row.
///
/// Weights must be finite and not negative. A fit uses them; a transform ignores them. The maximum
/// component count is min(rows, cols), independent of the weights.
///
/// ```
/// # use hotelling::{MatRef, Pca, Weighted};
/// let x = MatRef::from_row_major(&[0.0, 5.0], 2, 1)?;
/// let model = Pca::new().fit(Weighted::new(x, &[4.0, 1.0]))?;
/// assert!((model.mean()[0] - 1.0).abs() < 1e-15);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Weighted<'a, D> {
    observations: D,
    weights: &'a [f64],
}

impl<'a, D: Data> Weighted<'a, D> {
    /// Pairs `data` with one weight per row. The weights are validated when they are used.
    pub fn new(data: D, weights: &'a [f64]) -> Self {
        Self { observations: data, weights }
    }
}

impl<T: Element> Data for MatRef<'_, T> {
    type Element = T::Score;
}

impl<T: Element> Sealed for MatRef<'_, T> {
    #[inline]
    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(DynMatrixView::from(*self).into())
    }
}

impl<T: Element> Data for Mat<T> {
    type Element = T::Score;
}

impl<T: Element> Sealed for Mat<T> {
    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(DynMatrixView::from(self.view()).into())
    }
}

impl<T: Element, I: SparseIndex> Data for SparseRef<'_, T, I> {
    type Element = T::Score;
}

impl<T: Element, I: SparseIndex> Sealed for SparseRef<'_, T, I> {
    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(DynMatrixView::Sparse(self.compressed_view).into())
    }
}

impl<D: Data> Data for Weighted<'_, D> {
    type Element = D::Element;
}

impl<D: Data> Sealed for Weighted<'_, D> {
    fn as_batch(&self) -> Result<Batch<'_>> {
        let Batch { matrix, weights: None } = self.observations.as_batch()? else {
            return Err(Error::Unsupported {
                reason: "`data` is already `Weighted`; pass the product of both weights instead",
            });
        };
        check_length("weights", matrix.rows(), self.weights.len())?;
        Ok(Batch { matrix, weights: Some(self.weights) })
    }
}

impl<D: Data + ?Sized> Data for &D {
    type Element = D::Element;
}

impl<D: Data + ?Sized> Sealed for &D {
    fn as_batch(&self) -> Result<Batch<'_>> {
        (**self).as_batch()
    }
}

/// A matrix of observations, with optional row weights.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub matrix: DynMatrixView<'a>,
    pub weights: Option<&'a [f64]>,
}

impl<'a> From<DynMatrixView<'a>> for Batch<'a> {
    #[inline]
    fn from(matrix: DynMatrixView<'a>) -> Self {
        Self { matrix, weights: None }
    }
}
