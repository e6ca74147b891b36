//! The borrowed, strided view.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, Range};

use super::{Element, ElementType};
use crate::error::{Error, Result, check_length};

/// A borrowed matrix of any [`Element`] type, with signed strides. In a data matrix, a row is an observation.
///
/// ```
/// # use hotelling::MatRef;
/// let x = MatRef::from_row_major(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3)?;
/// assert_eq!(x[(1, 0)], 4.0);
/// assert_eq!(x.transpose()[(2, 0)], 3.0);
/// assert_eq!(x.iter_col(1).collect::<Vec<_>>(), [2.0, 5.0]);
/// assert_eq!(x.row_as_slice(1), Some(&[4.0, 5.0, 6.0][..]));
/// assert_eq!(x.transpose().as_slice(), None);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct MatRef<'a, T> {
    // For i < row_count and j < column_count, `origin + i * row_stride + j * col_stride` may be read for 'a.
    // Memory between the elements may be uninitialized or mutably borrowed, so this is not a slice.
    origin: *const T,
    row_count: usize,
    column_count: usize,
    row_stride: isize,
    col_stride: isize,
    borrow: PhantomData<&'a T>,
}

// SAFETY: a view is a set of shared references to its elements.
unsafe impl<T: Sync> Send for MatRef<'_, T> {}
// SAFETY: a shared reference to the view only reads its elements.
unsafe impl<T: Sync> Sync for MatRef<'_, T> {}

impl<'a, T: Element> MatRef<'a, T> {
    /// Views `data` as a `rows` × `cols` matrix in row-major order.
    ///
    /// # Errors
    /// [`Error::Length`] if `data.len()` is not `rows * cols`.
    pub fn from_row_major(data: &'a [T], rows: usize, cols: usize) -> Result<Self> {
        check_length("data", rows.saturating_mul(cols), data.len())?;
        Self::from_strided(data, rows, cols, cols as isize, 1)
    }

    /// Views `data` as a `rows` × `cols` matrix in column-major order.
    ///
    /// # Errors
    /// [`Error::Length`] if `data.len()` is not `rows * cols`.
    pub fn from_col_major(data: &'a [T], rows: usize, cols: usize) -> Result<Self> {
        Ok(Self::from_row_major(data, cols, rows)?.transpose())
    }

    /// Views `data` with the given row and column strides, in elements.
    ///
    /// The view's lowest address is `data[0]`: with a negative row stride, that is in the last row.
    ///
    /// # Errors
    /// [`Error::Strides`] if the view extends past the end of `data`, and [`Error::Memory`] if
    /// `rows * cols` elements exceed `isize::MAX` bytes.
    pub fn from_strided(
        data: &'a [T],
        rows: usize,
        cols: usize,
        row_stride: isize,
        col_stride: isize,
    ) -> Result<Self> {
        let mut origin_index = 0;
        if rows > 0 && cols > 0 {
            let row_extent = (rows - 1).saturating_mul(row_stride.unsigned_abs());
            let col_extent = (cols - 1).saturating_mul(col_stride.unsigned_abs());
            let span = row_extent.saturating_add(col_extent).saturating_add(1);
            if span > data.len() {
                return Err(Error::Strides { span, len: data.len() });
            }
            if rows
                .checked_mul(cols)
                .is_none_or(|element_count| element_count > isize::MAX as usize / size_of::<T>())
            {
                return Err(Error::Memory { bytes: usize::MAX });
            }
            origin_index =
                if row_stride < 0 { row_extent } else { 0 } + if col_stride < 0 { col_extent } else { 0 };
        }
        // SAFETY: every element lies within `..span` of `data`, which is borrowed for 'a.
        Ok(unsafe { Self::from_raw(data.as_ptr().add(origin_index), rows, cols, row_stride, col_stride) })
    }

    /// # Safety
    /// Every element of the view must be readable, and must not be written, for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(
        origin: *const T,
        row_count: usize,
        column_count: usize,
        row_stride: isize,
        col_stride: isize,
    ) -> Self {
        Self { origin, row_count, column_count, row_stride, col_stride, borrow: PhantomData }
    }

    /// A slice as one row.
    #[inline]
    pub(crate) fn from_row(row: &'a [T]) -> Self {
        // SAFETY: the elements are those of `row`.
        unsafe { Self::from_raw(row.as_ptr(), 1, row.len(), row.len() as isize, 1) }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.row_count
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.column_count
    }

    /// A view with rows and columns exchanged.
    #[inline(always)]
    #[must_use]
    pub fn transpose(self) -> Self {
        let Self { row_count, column_count, row_stride, col_stride, .. } = self;
        Self {
            row_count: column_count,
            column_count: row_count,
            row_stride: col_stride,
            col_stride: row_stride,
            ..self
        }
    }

    /// The given rows.
    ///
    /// # Panics
    /// If `range` is not within the rows.
    #[inline(always)]
    #[must_use]
    pub fn row_range(self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.row_count,
            "`range` is out of bounds, expected start <= end <= the dimension of the matrix"
        );
        Self { origin: self.get_address(range.start, 0), row_count: range.end - range.start, ..self }
    }

    /// The given columns.
    ///
    /// # Panics
    /// If `range` is not within the columns.
    #[inline(always)]
    #[must_use]
    pub fn col_range(self, range: Range<usize>) -> Self {
        self.transpose().row_range(range).transpose()
    }

    /// The elements of row `i`.
    ///
    /// # Panics
    /// If `i` is not less than the row count.
    #[inline]
    pub fn iter_row(self, i: usize) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {
        let row = self.row_range(i..i.saturating_add(1));
        (0..row.column_count).map(move |j| row[(0, j)])
    }

    /// The elements of column `j`.
    ///
    /// # Panics
    /// If `j` is not less than the column count.
    #[inline]
    pub fn iter_col(self, j: usize) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {
        self.transpose().iter_row(j)
    }

    /// Each row, as a 1 × `cols` view.
    pub fn iter_rows(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..self.row_count).map(move |i| self.row_range(i..i + 1))
    }

    /// All elements, in row-major order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = T> + Clone {
        let nonempty_row_count = if self.column_count == 0 { 0 } else { self.row_count };
        (0..nonempty_row_count).flat_map(move |i| self.iter_row(i))
    }

    /// All elements as one slice, if they are contiguous and in row-major order.
    pub fn as_slice(self) -> Option<&'a [T]> {
        if self.row_count == 0 || self.column_count == 0 {
            return Some(&[]);
        }
        let is_contiguous = self.has_contiguous_rows()
            && (self.row_count == 1 || self.row_stride == self.column_count as isize);
        // SAFETY: the `row_count * column_count` consecutive addresses from `origin` are the view's elements.
        is_contiguous
            .then(|| unsafe { std::slice::from_raw_parts(self.origin, self.row_count * self.column_count) })
    }

    /// Row `i` as a slice, if its elements are contiguous.
    ///
    /// # Panics
    /// If `i` is not less than the row count.
    pub fn row_as_slice(self, i: usize) -> Option<&'a [T]> {
        self.row_range(i..i.saturating_add(1)).as_slice()
    }

    #[inline(always)]
    pub(crate) fn get_element_type(self) -> ElementType {
        T::TYPE
    }

    #[inline(always)]
    pub(crate) fn get_block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.row_range(rows).col_range(cols)
    }

    /// The address of element (i, j), with no bounds check.
    #[inline(always)]
    pub(crate) fn get_address(self, i: usize, j: usize) -> *const T {
        let row = self.origin.wrapping_offset((i as isize).wrapping_mul(self.row_stride));
        row.wrapping_offset((j as isize).wrapping_mul(self.col_stride))
    }

    #[inline(always)]
    pub(crate) fn get_strides(self) -> (isize, isize) {
        (self.row_stride, self.col_stride)
    }

    /// Whether the stride within a row is at most the stride within a column, in magnitude.
    #[inline(always)]
    pub(crate) fn is_row_major(self) -> bool {
        self.col_stride.unsigned_abs() <= self.row_stride.unsigned_abs()
    }

    /// Whether the elements of each row are adjacent in memory.
    #[inline(always)]
    pub(crate) fn has_contiguous_rows(self) -> bool {
        self.col_stride == 1 || self.column_count <= 1
    }

    #[inline(always)]
    pub(crate) fn row(self, i: usize) -> &'a [T] {
        assert!(i < self.row_count && self.has_contiguous_rows());
        if self.column_count == 0 {
            return &[];
        }
        // SAFETY: the row's elements are adjacent, and readable for 'a.
        unsafe { std::slice::from_raw_parts(self.get_address(i, 0), self.column_count) }
    }

    /// This view with element type `U`, if `U` is `T`.
    #[inline(always)]
    pub(crate) fn downcast<U: Element>(self) -> Option<MatRef<'a, U>> {
        let Self { origin, row_count, column_count, row_stride, col_stride, .. } = self;
        // SAFETY: `T` and `U` are the same type.
        let cast_view =
            || unsafe { MatRef::from_raw(origin.cast(), row_count, column_count, row_stride, col_stride) };
        (TypeId::of::<T>() == TypeId::of::<U>()).then(cast_view)
    }
}

impl<T: Element> Index<(usize, usize)> for MatRef<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        assert!(
            i < self.row_count && j < self.column_count,
            "index (i, j) is out of bounds, expected i < rows and j < cols"
        );
        // SAFETY: (i, j) is an element of the view.
        unsafe { &*self.get_address(i, j) }
    }
}

impl<T: Element> fmt::Debug for MatRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_row = |i| fmt::from_fn(move |f| f.debug_list().entries(self.iter_row(i)).finish());
        f.debug_list().entries((0..self.row_count).map(format_row)).finish()
    }
}
