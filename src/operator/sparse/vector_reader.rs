//! The sparse vectors of the shifted matrix M: rows of CSR, or columns of CSC.

use crate::error::Result;
use crate::matrix::{CompressedView, IndexSlice, SparseVectorView, ValueSlice, allocate_zeros, try_collect};
use crate::operator::CenteredView;

pub struct SparseVectorReader<'a> {
    pub matrix: CompressedView<'a>,
    shifts: &'a [f64],
    /// The indices that have a shift, if each vector is an observation.
    shifted_indices: Option<Vec<usize>>,
    /// The last vector that was densified.
    indices: Vec<u64>,
    values: Vec<f64>,
}

impl<'a> SparseVectorReader<'a> {
    pub fn new(z: CenteredView<'a>) -> Result<Self> {
        let (matrix, shifts) =
            (z.matrix.as_sparse().expect("`z.matrix` is dense, expected sparse"), z.get_shifts());
        let list_shifted_indices = || (0..shifts.len()).filter(|&j| shifts[j] != 0.0);
        let (shifted_count, mut index_iterator) = (list_shifted_indices().count(), list_shifted_indices());
        let shifted_indices = (matrix.is_csr != z.is_transposed)
            .then(|| try_collect((0..shifted_count).map(|_| index_iterator.next().unwrap_or(0))))
            .transpose()?;
        // With this capacity, densifying never allocates.
        let inner_length = if matrix.is_csr { z.cols() } else { z.rows() };
        let capacity = if shifted_count > 0 { inner_length } else { 0 };
        let (indices, values) = (try_collect((0..capacity).map(|_| 0))?, allocate_zeros(capacity)?);
        Ok(Self { matrix, shifts, shifted_indices, indices, values })
    }

    #[inline(always)]
    pub fn read_vector(&mut self, outer_index: usize) -> SparseVectorView<'_> {
        let has_shifts = match &self.shifted_indices {
            Some(indices) => !indices.is_empty(),
            None => self.shifts.get(outer_index).is_some_and(|&shift| shift != 0.0),
        };
        if has_shifts { self.densify_shifted_entries(outer_index) } else { self.matrix.get_line(outer_index) }
    }

    /// The stored entries, merged in order with the negated shifts.
    #[inline(never)]
    fn densify_shifted_entries(&mut self, outer_index: usize) -> SparseVectorView<'_> {
        let Self { matrix, shifts, shifted_indices, indices, values } = self;
        let (row_count, column_count) = matrix.get_shape();
        let shift_count =
            shifted_indices.as_ref().map_or(if matrix.is_csr { column_count } else { row_count }, Vec::len);
        let get_shift = |position: usize| match &shifted_indices {
            Some(shifted_indices) => (shifted_indices[position], shifts[shifted_indices[position]]),
            None => (position, shifts[outer_index]),
        };
        let mut pending_shifts = (0..shift_count).map(get_shift).peekable();
        indices.clear();
        values.clear();
        let mut push_entry = |index: usize, value: f64| {
            indices.push(index as u64);
            values.push(value);
        };
        matrix.get_line(outer_index).for_each_entry(|index, value| {
            while let Some((shifted_index, shift)) =
                pending_shifts.next_if(|&(shifted_index, _)| shifted_index < index)
            {
                push_entry(shifted_index, -shift);
            }
            let matching_shift = pending_shifts.next_if(|&(shifted_index, _)| shifted_index == index);
            push_entry(index, value - matching_shift.map_or(0.0, |(_, shift)| shift));
        });
        pending_shifts.for_each(|(index, shift)| push_entry(index, -shift));
        SparseVectorView {
            indices: IndexSlice::U64(indices),
            values: ValueSlice::Double(values),
            index_offset: 0,
        }
    }
}
