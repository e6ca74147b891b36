//! The type-erased form of an input matrix, with which the numerics are compiled once, in this crate.

use std::ops::Range;

use super::element::Sealed as _;
use super::{CompactView, CompressedView, Element, ElementType, MatRef, with_compact_view};
use crate::error::{Error, Result};
use crate::real::Precision;

/// A dense or sparse matrix of any element type.
#[derive(Clone, Copy)]
pub enum DynMatrixView<'a> {
    Single(MatRef<'a, f32>),
    Double(MatRef<'a, f64>),
    Compact(CompactView<'a>),
    Sparse(CompressedView<'a>),
}

/// Evaluates the first expression on the typed view of a dense matrix, or the second on a sparse one.
macro_rules! match_storage {
    ($matrix:expr, |$dense:ident| $if_dense:expr, |$sparse:pat_param| $if_sparse:expr) => {
        match *$matrix {
            DynMatrixView::Single($dense) => $if_dense,
            DynMatrixView::Double($dense) => $if_dense,
            DynMatrixView::Compact(view) => with_compact_view!(view, |$dense| $if_dense),
            DynMatrixView::Sparse($sparse) => $if_sparse,
        }
    };
}

impl<'a, T: Element> From<MatRef<'a, T>> for DynMatrixView<'a> {
    #[inline]
    fn from(x: MatRef<'a, T>) -> Self {
        match (x.downcast(), x.downcast()) {
            (Some(single), _) => Self::Single(single),
            (_, Some(double)) => Self::Double(double),
            _ => Self::Compact(CompactView::new(x)),
        }
    }
}

impl<'a> DynMatrixView<'a> {
    #[inline]
    pub fn rows(&self) -> usize {
        match_storage!(self, |x| x.rows(), |x| x.get_shape().0)
    }

    #[inline]
    pub fn cols(&self) -> usize {
        match_storage!(self, |x| x.cols(), |x| x.get_shape().1)
    }

    #[inline]
    pub fn get_element_type(&self) -> ElementType {
        match_storage!(self, |x| x.get_element_type(), |x| x.get_element_type())
    }

    /// The precision whose accuracy guarantee applies: `Double` for `f64` and for integers.
    #[inline]
    pub fn get_precision(&self) -> Precision {
        self.get_element_type().get_precision()
    }

    /// Whether the stride within a row is at most the stride within a column, or the matrix is CSR.
    pub fn is_row_major(&self) -> bool {
        match_storage!(self, |x| x.is_row_major(), |x| x.is_csr)
    }

    /// Whether the matrix is dense, with contiguous rows or contiguous columns.
    pub fn has_unit_stride(&self) -> bool {
        match_storage!(self, |x| x.has_contiguous_rows() || x.transpose().has_contiguous_rows(), |_| false)
    }

    #[inline]
    pub fn transpose(&self) -> Self {
        match_storage!(self, |x| x.transpose().into(), |x| Self::Sparse(x.transpose()))
    }

    #[inline]
    pub fn get_block(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        match_storage!(self, |x| x.get_block(rows, cols).into(), |x| Self::Sparse(x.get_block(rows, cols)))
    }

    /// The typed view, if the matrix is dense and its elements have type `T`.
    #[inline]
    pub fn as_dense<T: Element>(&self) -> Option<MatRef<'a, T>> {
        match_storage!(self, |x| x.downcast(), |_| None)
    }

    pub fn as_sparse(&self) -> Option<CompressedView<'a>> {
        if let Self::Sparse(view) = self { Some(*view) } else { None }
    }

    /// The (row, column) of the first stored entry, in row-major order, that satisfies `predicate`.
    /// The scan is scalar, so it is meant for error paths.
    pub fn find_entry(&self, predicate: fn(f64) -> bool) -> Option<(usize, usize)> {
        let find_sparse_entry = |x: CompressedView| {
            let mut first_match = None;
            x.for_each_entry(|i, j, value| {
                if predicate(value) && first_match.is_none_or(|first| (i, j) < first) {
                    first_match = Some((i, j));
                }
            });
            first_match
        };
        match_storage!(
            self,
            |x| (0..x.rows())
                .find_map(|i| Some((i, x.iter_row(i).position(|value| predicate(value.decode_element()))?))),
            |x| find_sparse_entry(x)
        )
    }

    /// # Errors
    /// `NotFinite` for the first entry, in row-major order, that is NaN or infinite.
    pub fn check_finite(&self) -> Result<()> {
        self.reject_entries(|value| !value.is_finite())
    }

    /// # Errors
    /// `NotFinite` for the first infinite entry, in row-major order.
    pub fn check_not_infinite(&self) -> Result<()> {
        self.reject_entries(f64::is_infinite)
    }

    fn reject_entries(&self, predicate: fn(f64) -> bool) -> Result<()> {
        self.find_entry(predicate).map_or(Ok(()), |(row, col)| Err(Error::NotFinite { row, col }))
    }
}
