//! The smallest cases that execute the library's `unsafe` blocks. `.ci/miri` runs them under Miri, which
//! interprets code thousands of times slower than it runs natively.

use hotelling::{Backend, Covariance, Data, Mat, MatRef, Pca, SparseRef};

/// Neither count is a multiple of MR or of the SIMD lane count, so loads and stores are masked.
const ROW_COUNT: usize = 7;
const COLUMN_COUNT: usize = 9;

/// Entry (i, j) is i (j + 1).
fn generate_entries<T: From<u8>>() -> Vec<T> {
    (0..ROW_COUNT * COLUMN_COUNT)
        .map(|index| T::from((index / COLUMN_COUNT * (index % COLUMN_COUNT + 1)) as u8))
        .collect()
}

/// The variance of 0, …, n − 1 is n (n + 1) / 12.
fn compute_expected_covariance(i: usize, j: usize) -> f64 {
    (ROW_COUNT * (ROW_COUNT + 1) * (i + 1) * (j + 1)) as f64 / 12.0
}

fn assert_column_variances(x: impl Data) {
    for (j, actual) in hotelling::compute_column_variances(x, 1).unwrap().into_iter().enumerate() {
        let expected = compute_expected_covariance(j, j);
        assert!((actual / expected - 1.0).abs() < 1e-12, "variance {j} is {actual}, expected {expected}");
    }
}

/// Covers the zeroed allocation, the mutable views, the microkernel and the intrinsics.
#[test]
fn fits_and_transforms_on_each_backend() {
    let entries = generate_entries::<f32>();
    let x = MatRef::from_row_major(&entries, ROW_COUNT, COLUMN_COUNT).unwrap();
    let expected: f64 = (0..COLUMN_COUNT).map(|j| compute_expected_covariance(j, j)).sum();
    for backend in Backend::available() {
        let run_fit = || {
            let model = Pca::new().components(1).fit(x).unwrap();
            assert!((model.explained_variance()[0] / expected - 1.0).abs() < 1e-6);
            // The T² values of the fitted rows sum to (n − 1) k.
            let t_squared_sum: f64 = model.t_squared(x).unwrap().iter().sum();
            assert!((t_squared_sum / (ROW_COUNT - 1) as f64 - 1.0).abs() < 1e-4);
        };
        backend.install(1, run_fit).unwrap();
    }
}

#[test]
fn accumulates_view_with_negative_strides() {
    let entries = generate_entries::<u8>();
    let reversed_view =
        MatRef::from_strided(&entries, ROW_COUNT, COLUMN_COUNT, -(COLUMN_COUNT as isize), -1).unwrap();
    let mut accumulator = Covariance::new(COLUMN_COUNT).unwrap();
    accumulator.update(reversed_view).unwrap();
    let actual = accumulator.covariance(1).unwrap()[(0, COLUMN_COUNT - 1)];
    assert!((actual / compute_expected_covariance(COLUMN_COUNT - 1, 0) - 1.0).abs() < 1e-12);
}

#[test]
fn reads_signed_sparse_indices_of_both_widths() {
    fn assert_index_type<I: hotelling::SparseIndex + From<u8>>() {
        let offsets: Vec<I> = (0..=ROW_COUNT).map(|row| I::from((row * COLUMN_COUNT) as u8)).collect();
        let indices: Vec<I> =
            (0..ROW_COUNT * COLUMN_COUNT).map(|index| I::from((index % COLUMN_COUNT) as u8)).collect();
        let values = generate_entries::<i16>();
        assert_column_variances(
            SparseRef::from_csr(ROW_COUNT, COLUMN_COUNT, &offsets, &indices, &values).unwrap(),
        );
    }
    assert_index_type::<i32>();
    assert_index_type::<i64>();
}

#[test]
fn returns_slices_of_contiguous_views() {
    let x = Mat::from_vec(generate_entries::<u8>(), ROW_COUNT, COLUMN_COUNT).unwrap();
    assert_eq!(x.view().row_range(2..ROW_COUNT).as_slice(), Some(&x.as_slice()[2 * COLUMN_COUNT..]));
    assert_eq!(x.view().col_range(7..COLUMN_COUNT).row_as_slice(ROW_COUNT - 1), Some(&[48, 54][..]));
    assert_eq!(x.view().row_range(ROW_COUNT..ROW_COUNT).as_slice(), Some(&[][..]));
}

/// The odd columns are modified while a view of the even columns is in use.
#[cfg(feature = "ndarray")]
#[test]
fn converts_interleaved_ndarray_views() {
    let mut x = ndarray::array![[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]];
    let (even_columns, mut odd_columns) =
        x.multi_slice_mut((ndarray::s![..;-1, ..;2], ndarray::s![.., 1..;2]));
    let view = MatRef::from(even_columns.view());
    odd_columns.fill(0.0);
    assert_eq!(ndarray::ArrayView2::from(view), ndarray::array![[5.0, 7.0], [1.0, 3.0]]);
}

#[cfg(feature = "nalgebra")]
#[test]
fn converts_strided_nalgebra_view() {
    let x = nalgebra::DMatrix::from_row_slice(2, 3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(MatRef::from(&x.columns_with_step(0, 2, 1)).to_mat().as_slice(), [1.0, 3.0, 4.0, 6.0]);
}

/// faer pads each column with uninitialized memory.
#[cfg(feature = "faer")]
#[test]
fn converts_padded_faer_matrix() {
    let x = faer::Mat::from_fn(ROW_COUNT, COLUMN_COUNT, |i, j| (i * (j + 1)) as f64);
    assert_column_variances(&x);
    let view = MatRef::from(x.reverse_rows());
    assert_eq!(faer::MatRef::from(view)[(0, COLUMN_COUNT - 1)], ((ROW_COUNT - 1) * COLUMN_COUNT) as f64);
    assert_eq!(faer::MatRef::from(view.row_range(0..0)).shape(), (0, COLUMN_COUNT));
}
