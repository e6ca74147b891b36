//! NumPy's `.npy` format: a header, which `npyz` parses, followed by the elements of one array.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use half::f16;
use hotelling::{Element, MatRef};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use rayon::prelude::*;

use super::table::{Column, ColumnMapping, Rows, quote_excerpt};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's header size limit for an untrusted file.
pub const MAX_HEADER_BYTES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarType {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// Evaluates `$body` with `$T` as the Rust type, and the two conversions between it and f64.
macro_rules! with_scalar_type {
    ($scalar_type:expr, |$T:ident, $to_f64:pat_param, $from_f64:pat_param| $body:expr) => {
        with_scalar_type!(@match $scalar_type, $T, $to_f64, $from_f64, $body,
            F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@match $scalar_type:expr, $T:ident, $to_f64:pat, $from_f64:pat, $body:expr, $($variant:ident $type:ty),*) => {
        match $scalar_type {
            ScalarType::F16 => {
                type $T = f16;
                let ($to_f64, $from_f64) = (f16::to_f64, f16::from_f64);
                $body
            }
            $(ScalarType::$variant => {
                type $T = $type;
                let ($to_f64, $from_f64) = (|x: $T| x as f64, |x: f64| x as $T);
                $body
            })*
        }
    };
}

impl ScalarType {
    pub fn get_byte_size(self) -> usize {
        with_scalar_type!(self, |T, _, _| size_of::<T>())
    }

    /// Converts `values` to this type, in native byte order.
    pub fn encode_values(self, values: &[f64], bytes: &mut [u8]) {
        with_scalar_type!(self, |T, _, from_f64| {
            for (target, &value) in bytes.as_chunks_mut::<{ size_of::<T>() }>().0.iter_mut().zip(values) {
                *target = from_f64(value).to_ne_bytes();
            }
        })
    }

    /// Converts the element at `index` of `bytes`.
    fn decode_value(self, bytes: &[u8], index: usize, is_byte_swapped: bool) -> f64 {
        with_scalar_type!(self, |T, to_f64, _| {
            let mut element = bytes.as_chunks::<{ size_of::<T>() }>().0[index];
            if is_byte_swapped {
                element.reverse();
            }
            to_f64(T::from_ne_bytes(element))
        })
    }
}

/// The shape and the encoding of a dense array.
#[derive(Clone, Copy)]
pub struct Array {
    pub row_count: usize,
    pub column_count: usize,
    pub is_vector: bool,
    pub is_column_major: bool,
    pub scalar_type: ScalarType,
    pub is_byte_swapped: bool,
    /// The offset of the first element in the file.
    pub data_offset: usize,
}

impl Array {
    /// A row-major array in native byte order, without a header.
    pub fn new(row_count: usize, column_count: usize, scalar_type: ScalarType) -> Self {
        let (is_vector, is_column_major, is_byte_swapped) = (false, false, false);
        Self {
            row_count,
            column_count,
            is_vector,
            is_column_major,
            scalar_type,
            is_byte_swapped,
            data_offset: 0,
        }
    }

    /// Parses the header in `prefix`, the first bytes of a file of `file_byte_count` bytes.
    pub fn parse_header(prefix: &[u8], file_byte_count: u64) -> Result<Self> {
        let header_bytes = extract_header(prefix)?;
        let header = NpyHeader::from_reader(&header_bytes[..]).context("the .npy header is invalid")?;
        let DType::Plain(type_string) = header.dtype() else {
            bail!("the array has a structured dtype, expected a scalar dtype")
        };
        let scalar_type = match (type_string.type_char(), type_string.size_field()) {
            (TypeChar::Float, 2) => ScalarType::F16,
            (TypeChar::Float, 4) => ScalarType::F32,
            (TypeChar::Float, 8) => ScalarType::F64,
            (TypeChar::Int, 1) => ScalarType::I8,
            (TypeChar::Int, 2) => ScalarType::I16,
            (TypeChar::Int, 4) => ScalarType::I32,
            (TypeChar::Int, 8) => ScalarType::I64,
            (TypeChar::Uint | TypeChar::Bool, 1) => ScalarType::U8,
            (TypeChar::Uint, 2) => ScalarType::U16,
            (TypeChar::Uint, 4) => ScalarType::U32,
            (TypeChar::Uint, 8) => ScalarType::U64,
            _ => bail!("the element type is \"{type_string}\", expected a float, an integer or a boolean"),
        };
        let (row_count, column_count) = match *header.shape() {
            [row_count] => (row_count, 1),
            [row_count, column_count] => (row_count, column_count),
            ref shape => bail!("the array has {} dimensions, expected 1 or 2", shape.len()),
        };
        let data_byte_count = file_byte_count.saturating_sub(header_bytes.len() as u64);
        let expected_byte_count = header.len().saturating_mul(scalar_type.get_byte_size() as u64);
        ensure!(expected_byte_count > 0, "the {row_count} x {column_count} array is empty");
        ensure!(
            data_byte_count == expected_byte_count,
            "the {row_count} x {column_count} array has {data_byte_count} bytes of data, \
             expected {expected_byte_count}"
        );
        Ok(Self {
            is_vector: header.shape().len() == 1,
            is_column_major: header.order() == Order::Fortran,
            is_byte_swapped: scalar_type.get_byte_size() > 1
                && type_string.endianness() != Endianness::of_machine(),
            data_offset: header_bytes.len(),
            ..Self::new(row_count.try_into()?, column_count.try_into()?, scalar_type)
        })
    }

    pub fn transpose_axes(self) -> Self {
        let (row_count, column_count) = (self.column_count, self.row_count);
        Self { row_count, column_count, is_column_major: !self.is_column_major, ..self }
    }

    /// The byte ranges of the file that hold `row_range`. Concatenated, they are an array of the same order.
    pub fn locate_rows(self, row_range: Range<usize>) -> impl ExactSizeIterator<Item = Range<usize>> {
        let is_contiguous = !self.is_column_major || row_range.len() == self.row_count;
        let (range_count, row_stride) =
            if is_contiguous { (1, self.column_count) } else { (self.column_count, 1) };
        let get_offset = move |index| self.data_offset + index * self.scalar_type.get_byte_size();
        (0..range_count).map(move |j| {
            let column_start = j * self.row_count;
            get_offset(column_start + row_range.start * row_stride)
                ..get_offset(column_start + row_range.end * row_stride)
        })
    }

    /// A view of `bytes`, the concatenated ranges of some rows, if they are aligned for `T`.
    pub fn view_rows<T: Element + bytemuck::Pod>(self, bytes: &[u8]) -> Option<MatRef<'_, T>> {
        let elements = bytemuck::try_cast_slice(bytes).ok().filter(|_| !self.is_byte_swapped)?;
        let create_view = if self.is_column_major { MatRef::from_col_major } else { MatRef::from_row_major };
        create_view(elements, elements.len() / self.column_count, self.column_count).ok()
    }

    /// Converts `bytes`, the concatenated ranges of `row_range`, into `rows`. `get_row_name` gives
    /// the label of a column whose index is at least `column_count`.
    pub fn convert_rows<'a>(
        self,
        (bytes, row_range): (&[u8], Range<usize>),
        (columns, mapping): (&[Column], &ColumnMapping),
        get_row_name: impl Fn(usize) -> &'a [u8],
        rows: &mut Rows,
    ) -> Result<()> {
        let (row_stride, column_stride) =
            if self.is_column_major { (1, row_range.len()) } else { (self.column_count, 1) };
        let get_value = |i: usize, j: usize| {
            let index = (i - row_range.start) * row_stride + j * column_stride;
            self.scalar_type.decode_value(bytes, index, self.is_byte_swapped)
        };
        rows.clear_rows();
        rows.row_count = row_range.len();
        rows.values.resize(rows.row_count * mapping.count_values(), 0.0);
        let target_rows = rows.values.par_chunks_mut(mapping.count_values()).zip(row_range.clone());
        let first_error = target_rows.find_map_first(|(row, i)| {
            mapping.targets[..self.column_count].iter().enumerate().find_map(|(j, target)| {
                let value_index = target.value_index?;
                let validation_result = mapping.validate_value(value_index, get_value(i, j));
                let cause = validation_result.map(|value| row[value_index] = value).err()?;
                Some(anyhow!(
                    "row {}, column {} ({}): {cause}",
                    i + 1,
                    j + 1,
                    quote_excerpt(&columns[j].name)
                ))
            })
        });
        first_error.map_or(Ok(()), Err)?;

        let label_column_indices = mapping.find_label_columns();
        for i in row_range.clone() {
            for &column_index in &label_column_indices {
                match column_index {
                    Some(j) if j < self.column_count => {
                        rows.labels.push_label(get_value(i, j).to_string().as_bytes())
                    }
                    Some(_) => rows.labels.push_label(get_row_name(i)),
                    None => rows.labels.push_label(b""),
                }
            }
        }
        Ok(())
    }
}

/// Copies the header from `prefix` in a form that `npyz` parses in bounded time, without overflow.
fn extract_header(prefix: &[u8]) -> Result<Vec<u8>> {
    let describe_truncation = || format!("the .npy header is truncated after {} bytes", prefix.len());
    let (text_offset, text_byte_count) = match prefix.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => bail!(describe_truncation()),
    };
    ensure!(
        text_byte_count <= MAX_HEADER_BYTES,
        "the .npy header has {text_byte_count} bytes, expected at most {MAX_HEADER_BYTES}"
    );
    let mut header = prefix.get(..text_offset + text_byte_count).with_context(describe_truncation)?.to_vec();
    let text = &mut header[text_offset..];
    ensure!(
        text.iter().filter(|byte| b"{[(".contains(byte)).count() <= 2,
        "the array has a structured dtype, expected a scalar dtype"
    );
    // Python 2 wrote an L after each length.
    text.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let digit_runs = text.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut factors = digit_runs.map(|digits| String::from_utf8_lossy(digits).parse::<u64>().ok());
    let byte_count = factors.try_fold(1, |product: u64, factor| product.checked_mul(factor?.max(1)));
    let shape_text = text.split(|byte| b"()".contains(byte)).nth(1).unwrap_or_default();
    ensure!(
        byte_count.is_some(),
        "the byte size of an array of shape {} overflows 64 bits",
        quote_excerpt(shape_text)
    );
    Ok(header)
}

/// The header of a row-major array of f32 or f64. Its length is fixed, so that it can be rewritten
/// when the row count is known.
pub fn create_header(row_count: usize, column_count: usize, scalar_type: ScalarType) -> Vec<u8> {
    let type_string = format!("{}f{}", Endianness::of_machine(), scalar_type.get_byte_size());
    let dictionary_text = format!(
        "{{'descr': '{type_string}', 'fortran_order': False, 'shape': ({row_count}, {column_count}), }}"
    );
    [MAGIC, &[1, 0, 118, 0], format!("{dictionary_text:117}\n").as_bytes()].concat()
}
