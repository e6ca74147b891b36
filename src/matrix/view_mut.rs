//! The exclusive view that kernels write through. Its rows are contiguous.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use super::{Element, MatRef};

/// A mutably borrowed row-major matrix. Its `row_stride` is in elements.
pub struct MatMut<'a, T> {
    // For i < `row_count`, the `column_count` elements from `origin + i * row_stride` are borrowed
    // exclusively for 'a.
    origin: *mut T,
    row_count: usize,
    column_count: usize,
    row_stride: usize,
    borrow: PhantomData<&'a mut T>,
}

// SAFETY: the view is a set of exclusive references to its elements.
unsafe impl<T: Send> Send for MatMut<'_, T> {}
// SAFETY: a shared reference to the view only reads.
unsafe impl<T: Sync> Sync for MatMut<'_, T> {}

impl<'a, T: Element> MatMut<'a, T> {
    #[inline(always)]
    pub fn new(elements: &'a mut [T], row_count: usize, column_count: usize, row_stride: usize) -> Self {
        assert!(
            column_count <= row_stride
                && row_count.checked_mul(row_stride).is_some_and(|len| len <= elements.len())
        );
        Self { origin: elements.as_mut_ptr(), row_count, column_count, row_stride, borrow: PhantomData }
    }

    /// A slice as one row.
    #[inline(always)]
    pub fn from_row(row: &'a mut [T]) -> Self {
        let column_count = row.len();
        Self::new(row, 1, column_count, column_count)
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.row_count
    }

    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.column_count
    }

    #[inline(always)]
    pub fn view(&self) -> MatRef<'_, T> {
        // SAFETY: nothing writes the elements while `self` is borrowed.
        unsafe {
            MatRef::from_raw(self.origin, self.row_count, self.column_count, self.row_stride as isize, 1)
        }
    }

    #[inline(always)]
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut { ..*self }
    }

    #[inline(always)]
    pub fn row(&mut self, i: usize) -> &mut [T] {
        self.reborrow().into_row(i)
    }

    #[inline(always)]
    pub fn into_row(self, i: usize) -> &'a mut [T] {
        assert!(i < self.row_count);
        // SAFETY: the view borrows the row exclusively, and the view is consumed.
        unsafe {
            std::slice::from_raw_parts_mut(self.origin.wrapping_add(i * self.row_stride), self.column_count)
        }
    }

    /// All rows, which must be adjacent.
    #[inline(always)]
    pub fn into_slice(self) -> &'a mut [T] {
        assert!(self.column_count == self.row_stride && self.row_count > 0);
        // SAFETY: with no padding, these are exactly the view's elements, and the view is consumed.
        unsafe { std::slice::from_raw_parts_mut(self.origin, self.row_count * self.column_count) }
    }

    /// The first four rows.
    #[inline(always)]
    pub fn into_four_rows(self) -> [&'a mut [T]; 4] {
        let (upper, lower) = self.split_rows(2);
        let ((row_0, row_1), (row_2, row_3)) = (upper.split_rows(1), lower.split_rows(1));
        [row_0.into_row(0), row_1.into_row(0), row_2.into_row(0), row_3.into_row(0)]
    }

    /// Two different rows.
    #[inline(always)]
    pub fn get_row_pair(&mut self, i: usize, j: usize) -> [&mut [T]; 2] {
        assert_ne!(i, j);
        [MatMut { ..*self }.into_row(i), MatMut { ..*self }.into_row(j)]
    }

    #[inline(always)]
    pub fn split_rows(self, row_index: usize) -> (Self, Self) {
        assert!(row_index <= self.row_count);
        let origin = self.origin.wrapping_add(row_index * self.row_stride);
        (
            Self { row_count: row_index, ..self },
            Self { origin, row_count: self.row_count - row_index, ..self },
        )
    }

    #[inline(always)]
    pub fn split_cols(self, col_index: usize) -> (Self, Self) {
        assert!(col_index <= self.column_count);
        let origin = self.origin.wrapping_add(col_index);
        (
            Self { column_count: col_index, ..self },
            Self { origin, column_count: self.column_count - col_index, ..self },
        )
    }

    #[inline(always)]
    pub fn row_range(self, range: Range<usize>) -> Self {
        self.split_rows(range.end).0.split_rows(range.start).1
    }

    #[inline(always)]
    pub fn col_range(self, range: Range<usize>) -> Self {
        self.split_cols(range.end).0.split_cols(range.start).1
    }

    #[inline(always)]
    pub fn get_block(&mut self, rows: Range<usize>, cols: Range<usize>) -> MatMut<'_, T> {
        self.reborrow().row_range(rows).col_range(cols)
    }

    /// Consecutive chunks of `chunk_row_count` rows, each with its row range.
    pub fn into_row_chunks(
        self,
        chunk_row_count: usize,
    ) -> impl ExactSizeIterator<Item = (Range<usize>, Self)> {
        // The ranges are disjoint, so no two chunks share an element.
        crate::parallel::chunk_range(0..self.row_count, chunk_row_count).map(move |range| {
            let parent = &self;
            (range.clone(), Self { ..*parent }.row_range(range))
        })
    }

    /// Consecutive chunks of `chunk_column_count` columns, each with its column range.
    pub fn into_col_chunks(
        self,
        chunk_column_count: usize,
    ) -> impl ExactSizeIterator<Item = (Range<usize>, Self)> {
        crate::parallel::chunk_range(0..self.column_count, chunk_column_count).map(move |range| {
            let parent = &self;
            (range.clone(), Self { ..*parent }.col_range(range))
        })
    }

    /// This view with element type `U`, if `U` is `T`.
    #[inline(always)]
    pub fn downcast<U: Element>(&mut self) -> Option<MatMut<'_, U>> {
        let Self { origin, row_count, column_count, row_stride, .. } = *self;
        self.view().downcast::<U>().map(|_| MatMut {
            origin: origin.cast(),
            row_count,
            column_count,
            row_stride,
            borrow: PhantomData,
        })
    }

    pub fn fill(&mut self, value: T) {
        (0..self.row_count).for_each(|i| self.row(i).fill(value));
    }
}

impl<T: Element> Index<(usize, usize)> for MatMut<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.view().row(i)[j]
    }
}

impl<T: Element> IndexMut<(usize, usize)> for MatMut<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.row(i)[j]
    }
}
