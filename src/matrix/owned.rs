//! The owned, row-major matrix in which results are returned.

use std::ops::{Index, IndexMut};

use super::allocation::{allocate_zeros_in_parallel, create_memory_error};
use super::{Element, MatMut, MatRef, allocate_zeros, try_to_vec};
use crate::error::{Result, check_length};

/// An owned matrix, stored in row-major order.
///
/// ```
/// # use hotelling::Mat;
/// let mut matrix = Mat::from_fn(2, 2, |i, j| (2 * i + j) as f64)?;
/// matrix[(1, 0)] = 7.0;
/// assert_eq!(matrix.row(1), [7.0, 3.0]);
/// assert_eq!(matrix, Mat::from_vec(vec![0.0, 1.0, 7.0, 3.0], 2, 2)?);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Mat<T> {
    row_count: usize,
    column_count: usize,
    elements: Vec<T>,
}

impl<T: Element> Mat<T> {
    /// Takes ownership of `data` as a `rows` × `cols` matrix in row-major order.
    ///
    /// # Errors
    /// [`Error::Length`](crate::Error::Length) if `data.len()` is not `rows * cols`.
    pub fn from_vec(data: Vec<T>, rows: usize, cols: usize) -> Result<Self> {
        check_length("data", rows.saturating_mul(cols), data.len())?;
        Ok(Self { row_count: rows, column_count: cols, elements: data })
    }

    pub(crate) fn create_zeros(row_count: usize, column_count: usize) -> Result<Self> {
        Ok(Self {
            row_count,
            column_count,
            elements: allocate_zeros(row_count.saturating_mul(column_count))?,
        })
    }

    /// A matrix of zeros, cleared in parallel, for a result that all threads then write.
    pub(crate) fn create_zeros_in_parallel(row_count: usize, column_count: usize) -> Result<Self> {
        Ok(Self {
            row_count,
            column_count,
            elements: allocate_zeros_in_parallel(row_count.saturating_mul(column_count))?,
        })
    }

    /// The matrix whose element (i, j) is `compute_entry(i, j)`, evaluated in row-major order.
    ///
    /// # Errors
    /// [`Error::Memory`](crate::Error::Memory) if the allocation fails.
    pub fn from_fn(
        rows: usize,
        cols: usize,
        mut compute_entry: impl FnMut(usize, usize) -> T,
    ) -> Result<Self> {
        let mut matrix = Self::create_zeros(rows, cols)?;
        for (i, row) in matrix.elements.chunks_exact_mut(cols.max(1)).enumerate() {
            row.iter_mut().enumerate().for_each(|(j, entry)| *entry = compute_entry(i, j));
        }
        Ok(matrix)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.row_count
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.column_count
    }

    /// A view of the whole matrix.
    #[inline]
    pub fn view(&self) -> MatRef<'_, T> {
        // SAFETY: `elements` has length `row_count * column_count`, and is borrowed as long as the view.
        unsafe {
            MatRef::from_raw(
                self.elements.as_ptr(),
                self.row_count,
                self.column_count,
                self.column_count as isize,
                1,
            )
        }
    }

    /// Row `i`.
    ///
    /// # Panics
    /// If `i` is not less than the row count.
    #[inline]
    pub fn row(&self, i: usize) -> &[T] {
        self.view().row(i)
    }

    /// All elements, in row-major order.
    pub fn as_slice(&self) -> &[T] {
        &self.elements
    }

    /// All elements, in row-major order.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }

    /// All elements, in row-major order, for modification.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.elements
    }

    #[inline]
    pub(crate) fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::new(&mut self.elements, self.row_count, self.column_count, self.column_count)
    }

    /// Row `i`, for modification.
    ///
    /// # Panics
    /// If `i` is not less than the row count.
    #[inline]
    pub fn row_mut(&mut self, i: usize) -> &mut [T] {
        self.view_mut().into_row(i)
    }

    /// The matrix truncated to `row_count` rows, or extended with rows of zeros.
    pub(crate) fn resize_rows(mut self, row_count: usize) -> Result<Self> {
        if row_count > self.row_count {
            let additional_count = (row_count - self.row_count).saturating_mul(self.column_count);
            self.elements
                .try_reserve_exact(additional_count)
                .map_err(|_| create_memory_error::<T>(additional_count))?;
        }
        self.elements.resize(row_count * self.column_count, T::ZERO_ELEMENT);
        self.elements.shrink_to_fit();
        Ok(Self { row_count, ..self })
    }
}

impl<T: Element> MatRef<'_, T> {
    /// A row-major copy. Like `slice::to_vec`, it aborts if the allocation fails.
    pub fn to_mat(self) -> Mat<T> {
        let mut elements = Vec::with_capacity(self.rows().saturating_mul(self.cols()));
        elements.extend(self.iter());
        Mat { row_count: self.rows(), column_count: self.cols(), elements }
    }

    /// A row-major copy.
    ///
    /// # Errors
    /// [`Error::Memory`](crate::Error::Memory) if the allocation fails.
    pub fn try_to_mat(self) -> Result<Mat<T>> {
        match self.as_slice() {
            Some(elements) => Mat::from_vec(try_to_vec(elements)?, self.rows(), self.cols()),
            None => Mat::from_fn(self.rows(), self.cols(), |i, j| self[(i, j)]),
        }
    }
}

impl<T: Element> Index<(usize, usize)> for Mat<T> {
    type Output = T;

    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.row(i)[j]
    }
}

impl<T: Element> IndexMut<(usize, usize)> for Mat<T> {
    #[inline]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.row_mut(i)[j]
    }
}
