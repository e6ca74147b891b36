//! Indexing and validation of dense and sparse views.

use crate::support::*;
use hotelling::{Error, Mat, MatRef, Pca, SparseRef};

#[test]
fn each_layout_supports_indexing_slicing_and_transposition() {
    let x: Mat<f64> = build_matrix(5, 4, |i, j| (10 * i + j) as f64);
    run_cases(LAYOUTS, |layout| {
        if let StorageView::Dense(view) = MatrixStorage::new(x.view(), layout).get_view() {
            assert_eq!(view.to_mat(), x);
            let submatrix = view.row_range(1..4).transpose().row_range(2..4).col_range(1..3);
            assert_eq!(submatrix.to_mat().as_slice(), [22.0, 32.0, 23.0, 33.0]);
            assert_eq!((view.row_range(5..5).to_mat().rows(), view.col_range(4..4).to_mat().cols()), (0, 0));
        }
    });
}

#[test]
fn each_layout_supports_iteration_and_returns_slices_if_contiguous() {
    let x: Mat<f64> = build_matrix(3, 2, |i, j| (10 * i + j) as f64);
    run_cases(LAYOUTS, |layout| {
        if let StorageView::Dense(view) = MatrixStorage::new(x.view(), layout).get_view() {
            assert_eq!(view.iter().collect::<Vec<_>>(), [0.0, 1.0, 10.0, 11.0, 20.0, 21.0]);
            assert_eq!(view.iter_row(2).collect::<Vec<_>>(), [20.0, 21.0]);
            assert_eq!(view.iter_col(1).rev().collect::<Vec<_>>(), [21.0, 11.0, 1.0]);
            assert_eq!(view.iter_rows().map(|row| row[(0, 1)]).collect::<Vec<_>>(), [1.0, 11.0, 21.0]);
            assert_eq!(view.as_slice(), (layout == Layout::RowMajor).then_some(x.as_slice()));
            assert_eq!(
                view.row_as_slice(1),
                matches!(layout, Layout::RowMajor | Layout::Padded).then_some(x.row(1))
            );
            assert_eq!(view.try_to_mat().unwrap(), x);
        }
    });
}

#[test]
fn failed_copy_returns_memory_error() {
    let broadcast_view = MatRef::from_strided(&[1.0], 1 << 29, 1 << 29, 0, 0).unwrap();
    assert_error!(broadcast_view.try_to_mat(), Error::Memory { .. });
    assert_error!(Mat::from_fn(usize::MAX, 2, |_, _| 0_u8), Error::Memory { .. });
}

#[test]
fn source_error_is_returned_but_not_printed() {
    let error = Pca::new().fit_batches(|_| Err("connection reset".into())).unwrap_err();
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "connection reset");
    assert!(!error.to_string().contains("connection reset"));
}

#[test]
fn strides_may_overlap_or_be_zero() {
    let series = [1.0, 2.0, 4.0, 8.0];
    let collect_entries = |row_stride, col_stride| {
        MatRef::from_strided(&series, 3, 2, row_stride, col_stride).unwrap().to_mat().into_vec()
    };
    assert_eq!(collect_entries(1, 1), [1.0, 2.0, 2.0, 4.0, 4.0, 8.0]);
    assert_eq!(collect_entries(0, -3), [8.0, 1.0, 8.0, 1.0, 8.0, 1.0]);
    assert_eq!(collect_entries(-1, 0), [4.0, 4.0, 2.0, 2.0, 1.0, 1.0]);
}

#[test]
fn rejects_shapes_that_mismatch_slice_length() {
    let entries = [0.0f32; 6];
    assert_error!(MatRef::from_row_major(&entries, 2, 4), Error::Length { expected: 8, found: 6, .. });
    assert_error!(MatRef::from_col_major(&entries, 2, 2), Error::Length { expected: 4, found: 6, .. });
    assert_error!(Mat::from_vec(entries.to_vec(), 7, 1), Error::Length { expected: 7, found: 6, .. });
    // The product of the row count and the column count wraps around to 6.
    assert!(MatRef::from_row_major(&entries, usize::MAX / 2 + 4, 2).is_err());
    assert!(Mat::from_vec(entries.to_vec(), usize::MAX / 2 + 4, 2).is_err());
    run_cases(
        [(4, 1), (-4, 1), (3, -2), (isize::MAX, 1), (isize::MIN, 1), (1, isize::MIN)],
        |(row_stride, col_stride)| {
            assert_error!(
                MatRef::from_strided(&entries, 2, 3, row_stride, col_stride),
                Error::Strides { .. }
            );
        },
    );
}

#[test]
#[should_panic(expected = "index (i, j) is out of bounds")]
fn out_of_bounds_column_index_panics() {
    let _ = MatRef::from_row_major(&[0.0; 6], 2, 3).unwrap()[(0, 3)];
}

#[test]
fn accepts_each_index_type_and_explicit_zeros() {
    let dense =
        Mat::from_vec(vec![1.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 5.0, 3.0, 4.0, 0.0, 0.0], 4, 3).unwrap();
    let (exact_solution, values) = (DEFAULT_PROBLEM.solve_exactly(&dense), [1.0, 2.0, 0.0, 5.0, 3.0, 4.0]);
    macro_rules! assert_index_types {
        ($($index:ty),*) => {$(
            let sparse = SparseRef::<f64, $index>::from_csr(4, 3, &[0, 2, 2, 5, 6], &[0, 2, 0, 1, 2, 0], &values).unwrap();
            assert_eq!((sparse.rows(), sparse.cols()), (4, 3));
            exact_solution.assert_accuracy_guarantee::<f64>(&Pca::new().fit(sparse).unwrap());
        )*};
    }
    assert_index_types!(u32, usize, i32, i64);
}

#[test]
fn rejects_malformed_sparse_structure() {
    let cases: [(&str, &[i32], &[i32]); 10] = [
        ("no offsets", &[], &[0, 1, 0]),
        ("too few offsets", &[0, 3], &[0, 1, 0]),
        ("decreasing offsets", &[0, 4, 3], &[0, 1, 0]),
        ("negative offset", &[0, -1, 3], &[0, 1, 0]),
        ("offsets out of bounds", &[0, 2, 4], &[0, 1, 0]),
        ("fewer indices than values", &[0, 1, 2], &[0, 1]),
        ("index out of bounds", &[0, 2, 3], &[0, 2, 0]),
        ("negative index", &[0, 2, 3], &[-1, 1, 0]),
        ("duplicate index", &[0, 2, 3], &[1, 1, 0]),
        ("decreasing indices", &[0, 2, 3], &[1, 0, 0]),
    ];
    run_cases(cases, |(_, offsets, indices)| {
        assert_error!(
            SparseRef::from_csr(2, 2, offsets, indices, &[1.0; 3]),
            Error::Sparse { .. } | Error::Length { .. }
        );
        assert_error!(
            SparseRef::from_csc(2, 2, offsets, indices, &[1.0; 3]),
            Error::Sparse { .. } | Error::Length { .. }
        );
    });
    assert!(SparseRef::<f64>::from_csr(usize::MAX, 2, &[], &[], &[]).is_err());
}
