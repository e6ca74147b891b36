//! Zero-copy conversions from and to `faer` matrices.

use super::data::Sealed;
use super::{Batch, Data, DynMatrixView, Element, MatRef};
use crate::error::Result;

/// An owned matrix, a view or a mutable view is data, with any strides.
///
/// ```
/// let x = faer::mat![[1.0, 2.0], [2.0, 1.0], [3.0, 6.0]];
/// let (model, scores) = hotelling::Pca::new().fit_transform(&x)?;
/// assert_eq!(model.mean(), [2.0, 3.0]);
/// assert_eq!(faer::MatRef::from(scores.view())[(2, 1)], scores[(2, 1)]);
/// assert_eq!(hotelling::MatRef::from(x.reverse_rows())[(0, 1)], 6.0);
/// # Ok::<(), hotelling::Error>(())
/// ```
impl<T: Element> Data for faer::Mat<T> {
    type Element = T::Score;
}

impl<T: Element> Data for faer::MatRef<'_, T> {
    type Element = T::Score;
}

impl<T: Element> Data for faer::MatMut<'_, T> {
    type Element = T::Score;
}

macro_rules! impl_sealed {
    ($($matrix:ty),*) => {$(
        impl<T: Element> Sealed for $matrix {
            fn as_batch(&self) -> Result<Batch<'_>> {
                Ok(DynMatrixView::from(MatRef::from(self.as_ref())).into())
            }
        }
    )*};
}

impl_sealed!(faer::Mat<T>, faer::MatRef<'_, T>, faer::MatMut<'_, T>);

impl<'a, T: Element> From<faer::MatRef<'a, T>> for MatRef<'a, T> {
    fn from(x: faer::MatRef<'a, T>) -> Self {
        // SAFETY: `x` borrows these elements for 'a. Both types point to element (0, 0) and have signed
        // strides in elements.
        unsafe { Self::from_raw(x.as_ptr(), x.nrows(), x.ncols(), x.row_stride(), x.col_stride()) }
    }
}

impl<'a, T: Element> From<MatRef<'a, T>> for faer::MatRef<'a, T> {
    fn from(x: MatRef<'a, T>) -> Self {
        let (row_stride, col_stride) = x.get_strides();
        // The pointer of an empty view is arbitrary, and faer requires one that is aligned and not null.
        let origin = if x.rows() == 0 || x.cols() == 0 { std::ptr::dangling() } else { x.get_address(0, 0) };
        // SAFETY: these are the elements of `x`, which lie in one allocation and are readable for 'a.
        unsafe { Self::from_raw_parts(origin, x.rows(), x.cols(), row_stride, col_stride) }
    }
}
