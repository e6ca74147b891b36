//! Borrowed compressed sparse matrices, validated on construction.

use std::marker::PhantomData;

use super::{CompressedView, Element};
use crate::error::{Error, Result, check_length};

/// A borrowed sparse matrix in CSR or CSC form, as SciPy, `sprs` and `nalgebra-sparse` store them.
///
/// ```
/// # use hotelling::{Pca, SparseRef};
/// // 1 0 2
/// // 0 0 3
/// // 4 5 0
/// let x = SparseRef::from_csr(3, 3, &[0u32, 2, 3, 5], &[0, 2, 2, 0, 1], &[1.0, 2.0, 3.0, 4.0, 5.0])?;
/// let model = Pca::new().components(1).fit(x)?;
/// assert_eq!(model.transform(x)?.rows(), 3);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SparseRef<'a, T, I = usize> {
    pub(super) compressed_view: CompressedView<'a>,
    type_marker: PhantomData<(T, I)>,
}

impl<'a, T: Element, I: SparseIndex> SparseRef<'a, T, I> {
    /// Views compressed rows: row `i` has `values[offsets[i]..offsets[i + 1]]`, with the column
    /// indices in the same range of `indices`.
    ///
    /// # Errors
    /// [`Error::Length`] if `offsets.len()` is not `rows + 1` or `indices.len()` is not `values.len()`.
    /// [`Error::Sparse`] if `offsets` does not ascend from 0 to `values.len()`, or the indices of a row
    /// are out of range or not strictly increasing.
    pub fn from_csr(
        rows: usize,
        cols: usize,
        offsets: &'a [I],
        indices: &'a [I],
        values: &'a [T],
    ) -> Result<Self> {
        check_length("offsets", rows.saturating_add(1), offsets.len())?;
        check_length("indices", values.len(), indices.len())?;
        let create_error = |line, problem| Err(Error::Sparse { line, problem });
        let to_usize = |index: I| index.try_into().unwrap_or(usize::MAX);
        if to_usize(offsets[0]) != 0 {
            return create_error(0, "`offsets[0]` must be 0");
        }
        for (line_index, &[start, end]) in offsets.array_windows().enumerate() {
            let Some(row_indices) = indices.get(to_usize(start)..to_usize(end)) else {
                return create_error(line_index, "`offsets` must not decrease or exceed `values.len()`");
            };
            if row_indices.iter().any(|&index| to_usize(index) >= cols) {
                return create_error(
                    line_index,
                    "`indices` must be at least 0, and less than `cols` for CSR or `rows` for CSC",
                );
            }
            if !row_indices.is_sorted_by(|&a, &b| to_usize(a) < to_usize(b)) {
                return create_error(
                    line_index,
                    "`indices` is not strictly increasing; sort the entries and sum duplicates",
                );
            }
        }
        if to_usize(offsets[rows]) != values.len() {
            return create_error(
                rows.saturating_sub(1),
                "the last element of `offsets` must equal `values.len()`",
            );
        }
        Ok(Self {
            compressed_view: CompressedView::from_csr(cols, offsets, indices, values),
            type_marker: PhantomData,
        })
    }

    /// Views compressed columns: column `j` has `values[offsets[j]..offsets[j + 1]]`, with the
    /// row indices in the same range of `indices`.
    ///
    /// # Errors
    /// [`Error::Length`] if `offsets.len()` is not `cols + 1` or `indices.len()` is not `values.len()`.
    /// [`Error::Sparse`] if `offsets` does not ascend from 0 to `values.len()`, or the indices of a column
    /// are out of range or not strictly increasing.
    pub fn from_csc(
        rows: usize,
        cols: usize,
        offsets: &'a [I],
        indices: &'a [I],
        values: &'a [T],
    ) -> Result<Self> {
        let transposed = Self::from_csr(cols, rows, offsets, indices, values)?;
        Ok(Self { compressed_view: transposed.compressed_view.transpose(), ..transposed })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.compressed_view.get_shape().0
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.compressed_view.get_shape().1
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.compressed_view.nnz()
    }
}

/// An index type of a sparse matrix: `u32`, `i32`, `u64`, `i64` or `usize`. The trait is sealed.
pub trait SparseIndex: Sealed + Copy + TryInto<usize> {}

pub trait Sealed {}

macro_rules! impl_sparse_index {
    ($($integer:ty),*) => {$(
        impl Sealed for $integer {}
        impl SparseIndex for $integer {}
    )*};
}

impl_sparse_index!(u32, i32, u64, i64, usize);
