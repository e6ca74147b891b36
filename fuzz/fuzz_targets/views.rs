//! A view is accepted exactly when it is valid, and then the kernels read the same entries as indexing.
#![no_main]

use hotelling::{Covariance, Data, Mat, MatRef, Real, SparseRef};
use hotelling_fuzz::{FuzzInput, run_fuzz_case, support::*};

fn assert_view_moments<T: Real>(view: impl Data, expected: &Mat<T>) {
    if expected.rows() > 1 && expected.cols() > 0 {
        let mut accumulator = Covariance::new(expected.cols()).unwrap();
        accumulator.update(view).unwrap();
        assert_moments::<T>(
            &accumulator,
            1,
            &DEFAULT_PROBLEM.solve_exactly(expected).mean,
            &DEFAULT_PROBLEM.compute_covariance(expected),
        );
    }
}

fn check_strided_view<T: Real>(input: &mut FuzzInput) {
    let (row_count, column_count) = (input.read_index(40), input.read_index(20));
    let mut read_stride =
        || (input.read_integer() as isize).saturating_mul(input.choose_option(&[1, 1, 1, 1 << 57]));
    let (row_stride, col_stride) = (read_stride(), read_stride());
    let elements: Vec<T> = (0..input.read_index(256) * 8 + input.read_index(8))
        .map(|i| T::from_f64((i * i % 251) as f64))
        .collect();

    let get_offset = |i: usize, j: usize| i as i128 * row_stride as i128 + j as i128 * col_stride as i128;
    let list_offsets = || {
        (0..row_count * column_count)
            .map(|position| get_offset(position / column_count, position % column_count))
    };
    let min_offset = list_offsets().min().unwrap_or(0);
    let is_valid = list_offsets().all(|offset| offset - min_offset < elements.len() as i128);
    let view = MatRef::from_strided(&elements, row_count, column_count, row_stride, col_stride);
    assert_eq!(view.is_ok(), is_valid);
    if let Ok(view) = view {
        let (first_row, first_col) = (input.read_index(row_count + 1), input.read_index(column_count + 1));
        let submatrix =
            view.row_range(first_row..row_count).transpose().row_range(first_col..column_count).transpose();
        let get_entry =
            |i, j| elements[(get_offset(first_row + i, first_col + j) - min_offset) as usize].to_f64();
        let expected: Mat<T> = build_matrix(row_count - first_row, column_count - first_col, get_entry);
        assert_eq!(submatrix.to_mat(), expected);
        assert_view_moments(submatrix, &expected);
    }
}

fn check_sparse_view<T: Real>(input: &mut FuzzInput) {
    let (outer_size, inner_size, nnz) = (input.read_index(6), input.read_index(6), input.read_index(12));
    let offsets: Vec<i32> = (0..=outer_size).map(|_| input.read_integer() as i32).collect();
    let indices: Vec<i32> = (0..nnz).map(|_| input.read_integer() as i32).collect();
    let values: Vec<T> = (0..nnz).map(|_| T::from_f64(input.read_integer())).collect();

    let get_entry_range =
        |outer_index: usize| offsets[outer_index] as usize..offsets[outer_index + 1] as usize;
    let is_valid = offsets.is_sorted()
        && (offsets[0], offsets[outer_size]) == (0, nnz as i32)
        && indices.iter().all(|index| (0..inner_size as i32).contains(index))
        && (0..outer_size)
            .all(|outer_index| indices[get_entry_range(outer_index)].is_sorted_by(|a, b| a < b));
    let csr = SparseRef::from_csr(outer_size, inner_size, &offsets, &indices, &values);
    let csc = SparseRef::from_csc(inner_size, outer_size, &offsets, &indices, &values);
    assert_eq!((csr.is_ok(), csc.is_ok()), (is_valid, is_valid));
    if let (Ok(csr), Ok(csc)) = (csr, csc) {
        let get_entry = |i, j| {
            get_entry_range(i)
                .find(|&position| indices[position] == j as i32)
                .map_or(0.0, |position| values[position].to_f64())
        };
        let expected: Mat<T> = build_matrix(outer_size, inner_size, get_entry);
        assert_view_moments(csr, &expected);
        assert_view_moments(csc, &expected.view().transpose().to_mat());
    }
}

fn check_input<T: Real>(input: &mut FuzzInput) {
    if input.read_bool() { check_sparse_view::<T>(input) } else { check_strided_view::<T>(input) }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run_fuzz_case(bytes, [check_input::<f32>, check_input::<f64>]));
