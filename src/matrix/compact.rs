//! Views of the 8-bit and 16-bit element types, with the type as a run-time tag. Each is one variant
//! of the dense or sparse input, so only the code that converts elements is compiled for each type.

use std::ops::Range;

use super::element::Sealed as _;
use super::{Element, ElementType, MatRef};

/// A dense matrix of an 8-bit or 16-bit element type.
#[derive(Clone, Copy, Debug)]
pub enum CompactView<'a> {
    U8(MatRef<'a, u8>),
    I8(MatRef<'a, i8>),
    U16(MatRef<'a, u16>),
    I16(MatRef<'a, i16>),
    #[cfg(feature = "half")]
    F16(MatRef<'a, half::f16>),
    #[cfg(feature = "half")]
    Bf16(MatRef<'a, half::bf16>),
}

/// `with_compact_view!(view, |x| body)` compiles `body` for each element type, with `x` the typed view.
macro_rules! with_compact_view {
    ($view:expr, |$typed_view:ident| $body:expr) => {
        match $view {
            $crate::matrix::CompactView::U8($typed_view) => $body,
            $crate::matrix::CompactView::I8($typed_view) => $body,
            $crate::matrix::CompactView::U16($typed_view) => $body,
            $crate::matrix::CompactView::I16($typed_view) => $body,
            #[cfg(feature = "half")]
            $crate::matrix::CompactView::F16($typed_view) => $body,
            #[cfg(feature = "half")]
            $crate::matrix::CompactView::Bf16($typed_view) => $body,
        }
    };
}
pub(crate) use with_compact_view;

impl<'a> CompactView<'a> {
    /// # Panics
    /// If `T` is `f32` or `f64`.
    #[inline]
    pub(super) fn new<T: Element>(x: MatRef<'a, T>) -> Self {
        let view = match T::TYPE {
            ElementType::U8 => x.downcast().map(Self::U8),
            ElementType::I8 => x.downcast().map(Self::I8),
            ElementType::U16 => x.downcast().map(Self::U16),
            ElementType::I16 => x.downcast().map(Self::I16),
            #[cfg(feature = "half")]
            ElementType::F16 => x.downcast().map(Self::F16),
            #[cfg(feature = "half")]
            ElementType::Bf16 => x.downcast().map(Self::Bf16),
            _ => None,
        };
        view.expect("`T` is `f32` or `f64`, expected an 8-bit or 16-bit element type")
    }
}

/// A slice of an 8-bit or 16-bit element type: the values of a sparse matrix.
#[derive(Clone, Copy, Debug)]
pub struct CompactSlice<'a>(CompactView<'a>);

impl<'a> CompactSlice<'a> {
    /// # Panics
    /// If `T` is `f32` or `f64`.
    pub(super) fn new<T: Element>(values: &'a [T]) -> Self {
        Self(CompactView::new(MatRef::from_row(values)))
    }

    pub fn get_element_type(&self) -> ElementType {
        with_compact_view!(self.0, |row| row.get_element_type())
    }

    /// Decodes the value at `index`. The branch on the element type is loop-invariant, so it is predicted.
    #[inline(always)]
    pub fn get_value(&self, index: usize) -> f64 {
        with_compact_view!(&self.0, |row| row[(0, index)].decode_element())
    }

    #[inline]
    pub fn get_range(&self, range: Range<usize>) -> Self {
        Self(with_compact_view!(self.0, |row| CompactView::new(row.col_range(range))))
    }
}
