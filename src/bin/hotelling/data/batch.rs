//! Consecutive rows of the data set, in a form that the library accepts.

use std::ops::Range;

use half::f16;
use hotelling::{MatRef, SparseRef};

use crate::format::npy::{Array, ScalarType};
use crate::format::table::Labels;

#[derive(Clone, Copy)]
pub enum BatchValues<'a> {
    F32(MatRef<'a, f32>),
    F64(MatRef<'a, f64>),
    F16(MatRef<'a, f16>),
    U8(MatRef<'a, u8>),
    I8(MatRef<'a, i8>),
    U16(MatRef<'a, u16>),
    I16(MatRef<'a, i16>),
    Sparse(SparseRef<'a, f64>),
}

/// Evaluates `$body` with `$x` bound to the matrix of `$values`, for any element type.
macro_rules! with_matrix {
    ($values:expr, |$x:ident| $body:expr) => {
        match $values {
            $crate::data::BatchValues::F32($x) => $body,
            $crate::data::BatchValues::F64($x) => $body,
            $crate::data::BatchValues::F16($x) => $body,
            $crate::data::BatchValues::U8($x) => $body,
            $crate::data::BatchValues::I8($x) => $body,
            $crate::data::BatchValues::U16($x) => $body,
            $crate::data::BatchValues::I16($x) => $body,
            $crate::data::BatchValues::Sparse($x) => $body,
        }
    };
}
pub(crate) use with_matrix;

/// Evaluates `$body` with `$x` bound to the matrix of `$batch`, weighted by `$batch.weights` if present.
macro_rules! with_weighted_matrix {
    ($batch:expr, |$x:ident| $body:expr) => {
        $crate::data::with_matrix!($batch.values, |$x| match $batch.weights {
            Some(weights) => {
                let $x = hotelling::Weighted::new($x, weights);
                $body
            }
            None => $body,
        })
    };
}
pub(crate) use with_weighted_matrix;

impl<'a> BatchValues<'a> {
    pub fn count_rows(self) -> usize {
        with_matrix!(self, |x| x.rows())
    }

    /// A view of `column_range` in `bytes`, some rows of `array`, if the library can read their encoding.
    pub fn from_bytes(array: Array, bytes: &'a [u8], column_range: Range<usize>) -> Option<Self> {
        match array.scalar_type {
            ScalarType::F32 => array.view_rows(bytes).map(|x| Self::F32(x.col_range(column_range))),
            ScalarType::F64 => array.view_rows(bytes).map(|x| Self::F64(x.col_range(column_range))),
            ScalarType::F16 => array.view_rows(bytes).map(|x| Self::F16(x.col_range(column_range))),
            ScalarType::U8 => array.view_rows(bytes).map(|x| Self::U8(x.col_range(column_range))),
            ScalarType::I8 => array.view_rows(bytes).map(|x| Self::I8(x.col_range(column_range))),
            ScalarType::U16 => array.view_rows(bytes).map(|x| Self::U16(x.col_range(column_range))),
            ScalarType::I16 => array.view_rows(bytes).map(|x| Self::I16(x.col_range(column_range))),
            ScalarType::I32 | ScalarType::I64 | ScalarType::U32 | ScalarType::U64 => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub values: BatchValues<'a>,
    pub weights: Option<&'a [f64]>,
    /// The labels in row-major order, with one entry for each label column of the data set. Empty in a fit.
    pub labels: &'a Labels,
}
