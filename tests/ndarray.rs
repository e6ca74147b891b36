//! Zero-copy conversions between ndarray arrays of any layout and the library's matrices.
#![cfg(feature = "ndarray")]

use approx::assert_relative_eq;
use hotelling::{Covariance, Error, Mat, MatRef, Pca, Real, Solver, Weighted, eigen};
use ndarray::{Array2, ArrayRef2, ArrayView2, Axis, array, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn generate_uniform_matrix<T: Real>() -> Array2<T> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    Array2::from_shape_simple_fn((600, 37), || T::from_f64(rng.random_range(9.0..11.0)))
}

/// Calls `run_test` with contiguous, reversed, strided and broadcast views of `x`, and their transposes.
fn run_on_each_layout<T: Real>(x: &Array2<T>, mut run_test: impl FnMut(ArrayView2<T>)) {
    let (row, col) = (x.slice(s![..1, ..]), x.slice(s![.., ..1]));
    for view in [
        x.view(),
        x.slice(s![..;-1, ..]),
        x.slice(s![.., ..;-1]),
        x.slice(s![3..;2, 1..30]),
        x.slice(s![..;-3, 1..;-2]),
        row.broadcast((300, 37)).unwrap(),
        col.broadcast((600, 5)).unwrap(),
    ] {
        run_test(view);
        run_test(view.t());
    }
}

fn widen_entries<T: Real>(x: Mat<T>) -> Vec<f64> {
    x.as_slice().iter().map(|x| x.to_f64()).collect()
}

fn assert_views_match_copies<T: Real>(tolerance: f64) {
    run_on_each_layout(&generate_uniform_matrix::<T>(), |x| {
        let contiguous_copy = Mat::from_vec(x.iter().copied().collect(), x.nrows(), x.ncols()).unwrap();
        for solver in [Solver::Covariance, Solver::Gram, Solver::MatrixFree] {
            let pca = Pca::new().components(3).solver(solver);
            let (model, expected) = (pca.fit(x).unwrap(), pca.fit(&contiguous_copy).unwrap());
            assert_relative_eq!(
                model.explained_variance(),
                expected.explained_variance(),
                epsilon = tolerance
            );
            let (scores, expected) =
                (model.transform(x).unwrap(), model.transform(&contiguous_copy).unwrap());
            assert_relative_eq!(widen_entries(scores)[..], widen_entries(expected)[..], epsilon = tolerance);
        }
        let mut accumulator = Covariance::new(x.ncols()).unwrap();
        accumulator.update(x).unwrap();
        let x_f64 = x.mapv(T::to_f64);
        let centered = &x_f64 - x_f64.mean_axis(Axis(0)).unwrap();
        let expected: Vec<_> = (centered.t().dot(&centered) / x.nrows() as f64).into_iter().collect();
        assert_relative_eq!(
            accumulator.covariance(0).unwrap().as_slice(),
            &expected[..],
            epsilon = tolerance
        );
    });
}

#[test]
fn f64_views_match_contiguous_copies() {
    assert_views_match_copies::<f64>(1e-10);
}

#[test]
fn f32_views_match_contiguous_copies() {
    assert_views_match_copies::<f32>(1e-4);
}

#[test]
fn conversions_preserve_element_addresses() {
    run_on_each_layout(&generate_uniform_matrix::<f64>(), |x| {
        let view = MatRef::from(x);
        let round_trip = ArrayView2::from(view);
        assert_eq!(round_trip.dim(), x.dim());
        for (index, element) in x.indexed_iter() {
            assert!(std::ptr::eq(element, &view[index]) && std::ptr::eq(element, &round_trip[index]));
        }
    });
    let owned_matrix = Mat::from_vec(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3).unwrap();
    let (data_pointer, array) = (owned_matrix.as_slice().as_ptr(), Array2::from(owned_matrix));
    assert_eq!((array.as_ptr(), &array), (data_pointer, &array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
}

#[test]
fn unused_strides_and_empty_shapes_convert() {
    let row = MatRef::from_strided(&[1.0, 2.0], 1, 2, isize::MIN, -1).unwrap();
    assert_eq!(ArrayView2::from(row), array![[2.0, 1.0]]);
    for shape in [(0, 3), (3, 0), (0, 0)] {
        let empty_array = Array2::<f32>::zeros(shape);
        assert_eq!(ArrayView2::from(MatRef::from(empty_array.view())).dim(), shape);
        assert!(matches!(Pca::new().fit(&empty_array), Err(Error::NoRows | Error::NoColumns)));
    }
}

#[test]
fn fit_accepts_each_array_type() {
    let (mut x, pca) = (array![[2.0, 0.0], [-2.0, 0.0], [0.0, 1.0], [0.0, -1.0]], Pca::new().ddof(0));
    let array_reference: &ArrayRef2<f64> = &x;
    let models = [
        pca.fit(array_reference),
        pca.fit(&x),
        pca.fit(x.to_shared()),
        pca.fit(Weighted::new(&x, &[2.0; 4])),
    ];
    for model in models.into_iter().chain([pca.fit(x.view_mut())]) {
        assert_relative_eq!(model.unwrap().explained_variance(), &[2.0, 0.5][..], epsilon = 1e-15);
    }
}

#[test]
fn inverse_transform_and_eigen_accept_views() {
    let model = Pca::new().fit(array![[3.0, 1.0], [-1.0, 1.0], [1.0, 2.0], [1.0, 0.0]]).unwrap();
    let reconstruction = model.inverse_transform(array![[5.0, 7.0]].slice(s![.., ..;-1]).into()).unwrap();
    assert_relative_eq!(reconstruction.as_slice(), &[8.0, 6.0][..], epsilon = 1e-14);
    let eigenvalues = eigen::values(array![[1.0, 2.0], [2.0, 1.0]].slice(s![..;-1, ..]).into()).unwrap();
    assert_relative_eq!(eigenvalues[..], [3.0, 1.0][..], epsilon = 1e-14);
}

#[test]
fn nonfinite_error_index_is_relative_to_view() {
    let mut x = generate_uniform_matrix::<f64>();
    x[(599, 4)] = f64::NAN;
    assert!(matches!(Pca::new().fit(x.slice(s![..;-1, ..;2])), Err(Error::NotFinite { row: 0, col: 2 })));
}
