//! The type-erased form of a sparse matrix, as the kernels read it.
//!
//! CSR and CSC are one format: a list of *lines*, which are the rows of CSR and the columns of CSC. The
//! outer index selects a line, and each line stores its inner indices in increasing order.

use std::ops::Range;

use super::{CompactSlice, Element, ElementType, MatRef, SparseIndex};

/// The approximate number of entries sampled to balance partitions, for an error of a few percent.
const PARTITION_SAMPLE_SIZE: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub enum IndexSlice<'a> {
    U32(&'a [u32]),
    U64(&'a [u64]),
}

impl<'a> IndexSlice<'a> {
    fn new<I: SparseIndex>(indices: &'a [I]) -> Self {
        let (pointer, len) = (indices.as_ptr(), indices.len());
        // SAFETY: `I` is an integer of 4 or 8 bytes, laid out as the unsigned one of that size.
        unsafe {
            match size_of::<I>() {
                4 => Self::U32(std::slice::from_raw_parts(pointer.cast(), len)),
                _ => Self::U64(std::slice::from_raw_parts(pointer.cast(), len)),
            }
        }
    }

    #[inline]
    fn get_index(self, position: usize) -> usize {
        match self {
            Self::U32(indices) => indices[position] as usize,
            Self::U64(indices) => indices[position] as usize,
        }
    }

    /// The position of the first index that is at least `min_index`, within the sorted `range`.
    #[inline(never)]
    fn find_lower_bound(self, range: Range<usize>, min_index: usize) -> usize {
        range.start
            + match self {
                Self::U32(indices) => indices[range].partition_point(|&index| (index as usize) < min_index),
                Self::U64(indices) => indices[range].partition_point(|&index| (index as usize) < min_index),
            }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ValueSlice<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
    Compact(CompactSlice<'a>),
}

/// The stored entries of one row or column.
#[derive(Clone, Copy)]
pub struct SparseVectorView<'a> {
    pub indices: IndexSlice<'a>,
    pub values: ValueSlice<'a>,
    /// The stored index that corresponds to index 0 of the view.
    pub index_offset: usize,
}

/// `with_entries!(line, |entries| body)` compiles `body` for each type of index and value. In it, `entries`
/// is an iterator over the inner indices and their values as `f64`.
macro_rules! with_entries {
    ($line:expr, |$entries:ident| $body:expr) => {{
        use $crate::matrix::{IndexSlice, SparseVectorView, ValueSlice};
        let SparseVectorView { indices, values, index_offset } = $line;
        macro_rules! with_values {
            ($indices:ident) => {{
                let indices = $indices.iter().map(move |&index| index as usize - index_offset);
                match values {
                    ValueSlice::Single(values) => {
                        let $entries = indices.zip(values.iter().map(|&value| f64::from(value)));
                        $body
                    }
                    ValueSlice::Double(values) => {
                        let $entries = indices.zip(values.iter().copied());
                        $body
                    }
                    ValueSlice::Compact(values) => {
                        let $entries = indices.enumerate().map(|(i, index)| (index, values.get_value(i)));
                        $body
                    }
                }
            }};
        }
        match indices {
            IndexSlice::U32(indices) => with_values!(indices),
            IndexSlice::U64(indices) => with_values!(indices),
        }
    }};
}
pub(crate) use with_entries;

impl SparseVectorView<'_> {
    /// Visits each entry as (inner index, value), in order.
    #[inline(always)]
    pub fn for_each_entry(self, mut visit_entry: impl FnMut(usize, f64)) {
        with_entries!(self, |entries| entries.for_each(|(index, value)| visit_entry(index, value)));
    }
}

/// A block of a validated sparse matrix of any index and element type.
#[derive(Clone, Copy, Debug)]
pub struct CompressedView<'a> {
    offsets: IndexSlice<'a>,
    indices: IndexSlice<'a>,
    values: ValueSlice<'a>,
    /// The start and end of the block's outer indices.
    outer_range: (usize, usize),
    /// The start and end of its inner indices, which for the full matrix are `0..inner_dimension`.
    inner_range: (usize, usize),
    inner_dimension: usize,
    pub is_csr: bool,
}

impl<'a> CompressedView<'a> {
    /// A view of a validated CSR matrix.
    pub fn from_csr<T: Element, I: SparseIndex>(
        column_count: usize,
        offsets: &'a [I],
        indices: &'a [I],
        values: &'a [T],
    ) -> Self {
        let value_row = MatRef::from_row(values);
        let values = match (value_row.downcast(), value_row.downcast()) {
            (Some(single), _) => ValueSlice::Single(single.row(0)),
            (_, Some(double)) => ValueSlice::Double(double.row(0)),
            _ => ValueSlice::Compact(CompactSlice::new(values)),
        };
        Self {
            offsets: IndexSlice::new(offsets),
            indices: IndexSlice::new(indices),
            values,
            outer_range: (0, offsets.len() - 1),
            inner_range: (0, column_count),
            inner_dimension: column_count,
            is_csr: true,
        }
    }

    /// The number of lines.
    pub fn count_lines(&self) -> usize {
        self.outer_range.1 - self.outer_range.0
    }

    pub fn get_shape(&self) -> (usize, usize) {
        let inner_count = self.inner_range.1 - self.inner_range.0;
        if self.is_csr { (self.count_lines(), inner_count) } else { (inner_count, self.count_lines()) }
    }

    pub fn get_element_type(&self) -> ElementType {
        match self.values {
            ValueSlice::Single(_) => ElementType::F32,
            ValueSlice::Double(_) => ElementType::F64,
            ValueSlice::Compact(values) => values.get_element_type(),
        }
    }

    /// The number of entries stored in the block's lines, including those outside its inner range.
    pub fn nnz(&self) -> usize {
        self.offsets.get_index(self.outer_range.1) - self.offsets.get_index(self.outer_range.0)
    }

    pub fn transpose(self) -> Self {
        Self { is_csr: !self.is_csr, ..self }
    }

    pub fn get_block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (outer_indices, inner_indices) = if self.is_csr { (rows, cols) } else { (cols, rows) };
        let offset_range = |start: usize, range: Range<usize>| (start + range.start, start + range.end);
        Self {
            outer_range: offset_range(self.outer_range.0, outer_indices),
            inner_range: offset_range(self.inner_range.0, inner_indices),
            ..self
        }
    }

    /// The boundaries that divide the inner indices into `partition_count` ranges of about equal nnz.
    pub fn partition_by_nnz(&self, partition_count: usize) -> Vec<usize> {
        let (first_position, nnz, (inner_start, inner_end)) =
            (self.offsets.get_index(self.outer_range.0), self.nnz(), self.inner_range);
        let positions = (first_position..first_position + nnz).step_by((nnz / PARTITION_SAMPLE_SIZE) | 1);
        let mut sampled_indices: Vec<_> = positions
            .map(|position| self.indices.get_index(position).clamp(inner_start, inner_end) - inner_start)
            .collect();
        sampled_indices.sort_unstable();
        let boundaries = (1..partition_count)
            .filter_map(|i| sampled_indices.get(i * sampled_indices.len() / partition_count).copied());
        std::iter::once(0).chain(boundaries).chain([inner_end - inner_start]).collect()
    }

    #[inline(always)]
    pub fn get_line(&self, line_index: usize) -> SparseVectorView<'a> {
        let (outer_index, (inner_start, inner_end)) = (self.outer_range.0 + line_index, self.inner_range);
        let mut positions = self.offsets.get_index(outer_index)..self.offsets.get_index(outer_index + 1);
        if inner_start > 0 {
            positions.start = self.indices.find_lower_bound(positions.clone(), inner_start);
        }
        if inner_end < self.inner_dimension {
            positions.end = self.indices.find_lower_bound(positions.clone(), inner_end);
        }
        let indices = match self.indices {
            IndexSlice::U32(indices) => IndexSlice::U32(&indices[positions.clone()]),
            IndexSlice::U64(indices) => IndexSlice::U64(&indices[positions.clone()]),
        };
        let values = match self.values {
            ValueSlice::Single(values) => ValueSlice::Single(&values[positions]),
            ValueSlice::Double(values) => ValueSlice::Double(&values[positions]),
            ValueSlice::Compact(values) => ValueSlice::Compact(values.get_range(positions)),
        };
        SparseVectorView { indices, values, index_offset: inner_start }
    }

    /// Visits each stored entry as (row, column, value).
    pub fn for_each_entry(&self, mut visit_entry: impl FnMut(usize, usize, f64)) {
        for line_index in 0..self.count_lines() {
            self.get_line(line_index).for_each_entry(|inner_index, value| {
                let (i, j) = if self.is_csr { (line_index, inner_index) } else { (inner_index, line_index) };
                visit_entry(i, j, value);
            });
        }
    }
}
