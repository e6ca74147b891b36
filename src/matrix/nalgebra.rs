//! Zero-copy views of `nalgebra` matrices.

use nalgebra::{Dim, Matrix, RawStorage};

use super::data::Sealed;
use super::{Batch, Data, DynMatrixView, Element, MatRef};
use crate::error::Result;

/// Any matrix or view is data, with any strides.
///
/// ```
/// let x = nalgebra::DMatrix::from_row_slice(3, 2, &[1.0, 2.0, 2.0, 1.0, 3.0, 6.0]);
/// let model = hotelling::Pca::new().fit(&x)?;
/// assert_eq!(model.mean(), [2.0, 3.0]);
/// assert_eq!(hotelling::MatRef::from(&x.view((1, 0), (2, 2)))[(1, 1)], 6.0);
/// # Ok::<(), hotelling::Error>(())
/// ```
impl<T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>> Data for Matrix<T, R, C, S> {
    type Element = T::Score;
}

impl<T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>> Sealed for Matrix<T, R, C, S> {
    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(DynMatrixView::from(MatRef::from(self)).into())
    }
}

impl<'a, T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>> From<&'a Matrix<T, R, C, S>> for MatRef<'a, T> {
    fn from(x: &'a Matrix<T, R, C, S>) -> Self {
        let (row_stride, col_stride) = x.strides();
        // SAFETY: `x` is borrowed for 'a. Its pointer is to element (0, 0), and its strides are in elements.
        unsafe { Self::from_raw(x.as_ptr(), x.nrows(), x.ncols(), row_stride as isize, col_stride as isize) }
    }
}
