//! Zero-copy conversions from and to `ndarray`.

use ndarray::{Array2, ArrayBase, ArrayRef2, ArrayView2, Axis, Ix2, ShapeBuilder};

use super::data::Sealed;
use super::{Batch, Data, DynMatrixView, Element, Mat, MatRef};
use crate::error::Result;

/// Any 2-D array or view is data, with any strides.
///
/// ```
/// use hotelling::Pca;
/// use ndarray::{Array2, array, s};
///
/// let x = array![[1.0, 9.0, 2.0], [2.0, 9.0, 1.0], [3.0, 9.0, 5.0]];
/// let outer_columns = x.slice(s![.., ..;2]);
/// let model = Pca::new().fit(outer_columns)?;
/// let scores = Array2::from(model.transform(outer_columns)?);
/// let reconstructed = Array2::from(model.inverse_transform(scores.view().into())?);
/// assert!((reconstructed - outer_columns).iter().all(|error: &f64| error.abs() < 1e-12));
/// # Ok::<(), hotelling::Error>(())
/// ```
impl<T: Element, S: ndarray::Data<Elem = T>> Data for ArrayBase<S, Ix2> {
    type Element = T::Score;
}

impl<T: Element, S: ndarray::Data<Elem = T>> Sealed for ArrayBase<S, Ix2> {
    fn as_batch(&self) -> Result<Batch<'_>> {
        (**self).as_batch()
    }
}

impl<T: Element> Data for ArrayRef2<T> {
    type Element = T::Score;
}

impl<T: Element> Sealed for ArrayRef2<T> {
    fn as_batch(&self) -> Result<Batch<'_>> {
        Ok(DynMatrixView::from(MatRef::from(self.view())).into())
    }
}

impl<'a, T: Element> From<ArrayView2<'a, T>> for MatRef<'a, T> {
    fn from(x: ArrayView2<'a, T>) -> Self {
        // SAFETY: `x` borrows these elements for 'a. Both types point to element (0, 0) and
        // have signed strides in elements.
        unsafe { Self::from_raw(x.as_ptr(), x.nrows(), x.ncols(), x.strides()[0], x.strides()[1]) }
    }
}

/// # Panics
/// If the product of the nonzero dimensions exceeds `isize::MAX`, which `ndarray` forbids.
impl<'a, T: Element> From<MatRef<'a, T>> for ArrayView2<'a, T> {
    fn from(x: MatRef<'a, T>) -> Self {
        let ((row_count, column_count), (row_stride, col_stride)) = ((x.rows(), x.cols()), x.get_strides());
        if row_count == 0 || column_count == 0 {
            return Self::from_shape((row_count, column_count), &[])
                .expect("`row_count` and `column_count` must be at most `isize::MAX`");
        }
        assert!(
            row_count
                .checked_mul(column_count)
                .is_some_and(|element_count| isize::try_from(element_count).is_ok()),
            "the matrix has {row_count} × {column_count} elements, expected at most `isize::MAX`"
        );
        // `from_shape_ptr` forbids negative strides: start at the lowest address, then invert the axes.
        // The stride of a single row or column is never used, so it is arbitrary; set it to 0.
        let (row_stride, col_stride) =
            (if row_count > 1 { row_stride } else { 0 }, if column_count > 1 { col_stride } else { 0 });
        let lowest_address = x.get_address(
            if row_stride < 0 { row_count - 1 } else { 0 },
            if col_stride < 0 { column_count - 1 } else { 0 },
        );
        let shape = (row_count, column_count).strides((row_stride.unsigned_abs(), col_stride.unsigned_abs()));
        // SAFETY: these are the elements of `x`, which lie in one allocation and are readable for
        // 'a. Their count is at most `isize::MAX`.
        let mut view = unsafe { Self::from_shape_ptr(shape, lowest_address) };
        for (axis, stride) in [row_stride, col_stride].into_iter().enumerate() {
            if stride < 0 {
                view.invert_axis(Axis(axis));
            }
        }
        view
    }
}

/// # Panics
/// If the matrix is empty and its other dimension exceeds `isize::MAX`, which `ndarray` forbids.
impl<T: Element> From<Mat<T>> for Array2<T> {
    fn from(x: Mat<T>) -> Self {
        Self::from_shape_vec((x.rows(), x.cols()), x.into_vec())
            .expect("`x.rows()` and `x.cols()` must be at most `isize::MAX`")
    }
}
