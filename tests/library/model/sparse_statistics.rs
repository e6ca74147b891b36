//! The row statistics of sparse data equal the dense results, at a cost independent of the zero count.

use crate::support::*;
use hotelling::{Mat, MatRef, Model, Pca, SparseRef};

/// A residual r has an absolute error of a few ε‖z‖ in either format.
fn assert_matches_dense(model: &Model, x: &Mat<f64>) {
    let expected = model.reconstruction_error(x).unwrap();
    run_cases([Layout::Csr, Layout::Csc], |layout| {
        with_view!(MatrixStorage::new(x.view(), layout), |data| {
            for (i, (actual, expected)) in
                model.reconstruction_error(data).unwrap().iter().zip(&expected).enumerate()
            {
                let bound = 1e-10 * expected.sqrt() + 1e-14 * model.total_variance().sqrt();
                assert_within(i, actual.sqrt(), expected.sqrt(), bound);
            }
            assert_close_absolute(
                model.row_cos2(data).unwrap().as_slice(),
                model.row_cos2(x).unwrap().as_slice(),
                1e-10,
            );
            match (model.log_likelihood(data), model.log_likelihood(x)) {
                (Ok(actual), Ok(expected)) => assert_close_relative(&actual, &expected, 1e-7),
                (actual, expected) => assert_eq!(format!("{actual:?}"), format!("{expected:?}")),
            }
        })
    });
}

#[test]
fn statistics_match_dense_for_counts_with_large_mean_columns() {
    let counts = generate_sparse_counts::<f64>(1200, 40, 1);
    let x: Mat<f64> = map_entries(&counts, |i, j, count| match j {
        3 => 1.7e9 + 60.0 * i as f64,
        8 => 1e20,
        _ => count,
    });
    run_on_each_backend(|| {
        run_cases([(1, false), (6, false), (6, true), (40, true)], |(k, standardize)| {
            let pca = Pca::new().components(k).standardize(standardize);
            assert_matches_dense(&pca.fit(&counts).unwrap(), &counts);
            assert_matches_dense(&pca.fit(&x).unwrap(), &x);
        })
    });
}

#[test]
fn small_residuals_are_accurate_for_each_row_count() {
    let (sparsity_patterns, normal_samples) =
        (generate_sparse_counts::<f64>(3, 120, 2), generate_normal_matrix(200, 120, 3));
    run_cases([1e-1, 1e-3, 1e-6, 0.0], |noise_deviation| {
        let x: Mat<f64> = map_entries(&normal_samples, |i, j, g| {
            sparsity_patterns[(i % 3, j)] * (normal_samples[(i, 0)] + noise_deviation * g)
        });
        let model = Pca::new().components(3).fit(&x).unwrap();
        assert_matches_dense(&model, &x);
        assert_matches_dense(&model, &x.view().row_range(0..5).to_mat());
        assert_matches_dense(&model, &x.view().row_range(0..0).to_mat());
    });
}

/// Dense residuals of this matrix would require 4·10¹⁰ operations.
#[test]
fn cost_is_independent_of_zero_entries() {
    const MATRIX_ORDER: usize = 200_000;
    let component: Vec<_> = (0..MATRIX_ORDER).map(|j| f64::from(j == 0)).collect();
    let components = MatRef::from_row_major(&component, 1, MATRIX_ORDER).unwrap();
    let model = Model::from_components(
        components,
        &vec![0.0; MATRIX_ORDER],
        &vec![1.0; MATRIX_ORDER],
        &[1.0],
        1e-6,
        10,
    )
    .unwrap();
    let offsets: Vec<_> = (0..=MATRIX_ORDER).map(|i| 2 * i).collect();
    let indices: Vec<_> = (0..MATRIX_ORDER).flat_map(|i| [0, i.max(1)]).collect();
    run_cases([3.0, 1e-9], |residual: f64| {
        let values = [1.0, residual].repeat(MATRIX_ORDER);
        let x = SparseRef::from_csr(MATRIX_ORDER, MATRIX_ORDER, &offsets, &indices, &values).unwrap();
        assert_close_relative(
            &model.reconstruction_error(x).unwrap(),
            &vec![residual * residual; MATRIX_ORDER],
            1e-12,
        );
        assert_close_relative(&model.t_squared(x).unwrap(), &vec![1.0; MATRIX_ORDER], 1e-12);
    });
}
