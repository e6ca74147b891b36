//! Working matrices, aligned and padded for the SIMD kernels.

use super::{Element, MatMut, MatRef, allocate_zeros};
use crate::error::Result;
use crate::simd::CACHE_LINE_BYTES;

/// Rows of up to this many cache lines are stored with no extra line, which would add at least 50% to their
/// size.
const MAX_UNSKEWED_LINE_COUNT: usize = 2;

/// A working matrix whose rows start on cache lines and are padded to a multiple of the SIMD width.
#[derive(Debug)]
pub struct AlignedMatrix<T> {
    elements: Vec<T>,
    origin_index: usize,
    row_count: usize,
    column_count: usize,
    row_stride: usize,
}

impl<T: Element> AlignedMatrix<T> {
    #[inline]
    pub fn create_zeros(row_count: usize, column_count: usize) -> Result<Self> {
        let elements_per_line = CACHE_LINE_BYTES / size_of::<T>();
        // With an odd stride in cache lines, the elements of a column map to all cache sets.
        let line_count = column_count.div_ceil(elements_per_line);
        let row_stride = (if line_count > MAX_UNSKEWED_LINE_COUNT { line_count | 1 } else { line_count })
            .saturating_mul(elements_per_line);
        let elements =
            allocate_zeros::<T>(row_count.saturating_mul(row_stride).saturating_add(elements_per_line))?;
        let origin_index = elements.as_ptr().align_offset(CACHE_LINE_BYTES).min(elements_per_line);
        Ok(Self { elements, origin_index, row_count, column_count, row_stride })
    }

    /// A copy with `row_count` rows; any additional rows are zero.
    pub fn resize_rows(&self, row_count: usize) -> Result<Self> {
        let mut copy = Self::create_zeros(row_count, self.column_count)?;
        let copied_count = row_count.min(self.row_count) * self.row_stride;
        copy.elements[copy.origin_index..][..copied_count]
            .copy_from_slice(&self.elements[self.origin_index..][..copied_count]);
        Ok(copy)
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.row_count
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.column_count
    }

    #[inline]
    pub fn view(&self) -> MatRef<'_, T> {
        self.as_padded_view().col_range(0..self.column_count)
    }

    #[inline]
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::new(
            &mut self.elements[self.origin_index..],
            self.row_count,
            self.column_count,
            self.row_stride,
        )
    }

    /// The rows with their padding, up to the end of their last cache line.
    #[inline]
    pub fn as_padded_view(&self) -> MatRef<'_, T> {
        let origin = self.elements[self.origin_index..].as_ptr();
        // SAFETY: `row_count * row_stride` elements follow `origin_index`, and a padded row is within
        // a stride.
        unsafe {
            MatRef::from_raw(
                origin,
                self.row_count,
                compute_padded_length::<T>(self.column_count),
                self.row_stride as isize,
                1,
            )
        }
    }

    #[inline]
    pub fn as_padded_view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::new(
            &mut self.elements[self.origin_index..],
            self.row_count,
            compute_padded_length::<T>(self.column_count),
            self.row_stride,
        )
    }

    /// The storage of `rows`, including their padding.
    #[inline]
    pub fn get_padded_rows(&self, rows: std::ops::Range<usize>) -> &[T] {
        &self.elements[self.origin_index..][rows.start * self.row_stride..rows.end * self.row_stride]
    }

    #[inline]
    pub fn row(&self, i: usize) -> &[T] {
        self.view().row(i)
    }

    #[inline]
    pub fn row_mut(&mut self, i: usize) -> &mut [T] {
        self.view_mut().into_row(i)
    }
}

impl<T: Element> Clone for AlignedMatrix<T> {
    fn clone(&self) -> Self {
        self.resize_rows(self.row_count).expect("cannot allocate a clone of the `AlignedMatrix`")
    }
}

#[inline]
fn compute_padded_length<T>(column_count: usize) -> usize {
    column_count.next_multiple_of(CACHE_LINE_BYTES / size_of::<T>())
}
