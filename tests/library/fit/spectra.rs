//! Every solver recovers a prescribed spectrum, including multiple and clustered eigenvalues.

use crate::support::*;
use hotelling::{Mat, Model, Pca, Real, Solver};

/// Asserts that the model has the prescribed `variances` and that its axes are eigenvectors of `covariance`.
fn assert_spectrum<T: Real>(model: &Model, variances: &[f64], covariance: &Mat<f64>) {
    assert_model_invariants::<T>(model);
    let axes = widen_matrix(model.components());
    let products = matmul(&axes, covariance);
    for (j, &actual) in model.explained_variance().iter().enumerate() {
        let bound =
            get_relative_tolerance::<T>() * variances[j] + get_min_resolvable_ratio::<T>() * variances[0];
        assert_within(("variance", j), actual, variances[j], bound);
        let residual = compute_distance_from_span(products.row(j), (0..=j).map(|i| axes.row(i)));
        assert_within(("residual", j), residual, 0.0, bound + 100.0 * get_epsilon::<T>() * variances[0]);
    }
}

fn recovers_clustered_and_multiple_spectra<T: Real>() {
    run_cases(SPECTRA, |spectrum| {
        run_cases([(300, 110), (90, 160)], |(row_count, column_count)| {
            let variances = evaluate_spectrum(spectrum, column_count.min(row_count - 1));
            let x: Mat<T> = cast_matrix(&generate_with_spectrum(row_count, column_count, &variances, 1));
            let (_, covariance) = compute_two_pass_moments(&widen_matrix(x.view()));
            run_cases([3, 22], |k| {
                run_cases(SOLVERS, |solver| {
                    let model = Pca::new().components(k).solver(solver).fit(&x).unwrap();
                    assert_spectrum::<T>(&model, &variances, &covariance);
                });
            });
        });
    });
}

/// At 900 × 700, `Auto` starts the iterative solver and must fall back to a direct solver.
fn recovers_leading_variances_of_large_matrix<T: Real>() {
    let (row_count, column_count) = (900, 700);
    run_cases([SPECTRA[0], SPECTRA[2], SPECTRA[5]], |spectrum| {
        let variances = evaluate_spectrum(spectrum, column_count);
        let x: Mat<T> =
            map_entries(&generate_with_spectrum(row_count, column_count, &variances, 2), |_, j, z| {
                z + j as f64 / 8.0
            });
        run_cases(SOLVERS, |solver| {
            let model = Pca::new().components(4).solver(solver).fit(&x).unwrap();
            assert_close_relative(model.explained_variance(), &variances[..4], get_relative_tolerance::<T>());
        });
    });
}

/// The Gram and matrix-free solvers, with dimensions below and above the kernels' block boundaries.
fn recovers_spectrum_at_block_boundaries<T: Real>() {
    run_cases(
        list_boundary_shapes().filter(|&(_, min_dimension)| min_dimension > 1),
        |(max_dimension, min_dimension)| {
            run_cases(
                [(max_dimension, min_dimension), (min_dimension, max_dimension)],
                |(row_count, column_count)| {
                    let variances = evaluate_spectrum(SPECTRA[0], min_dimension - 1);
                    let x: Mat<T> = map_entries(
                        &generate_with_spectrum(row_count, column_count, &variances, 3),
                        |_, j, z| z + (j % 9) as f64,
                    );
                    let solver = if row_count < column_count && min_dimension % 3 != 0 {
                        Solver::Gram
                    } else {
                        Solver::MatrixFree
                    };
                    let k = variances.len().min(5);
                    run_on_each_backend(|| {
                        run_cases([Layout::RowMajor, Layout::ColumnMajor], |layout| {
                            let model = FitPath::InMemory(solver, layout)
                                .fit_model(&Pca::new().components(k), &x, None)
                                .unwrap();
                            assert_close_relative(
                                model.explained_variance(),
                                &variances[..k],
                                get_relative_tolerance::<T>(),
                            );
                            assert_model_invariants::<T>(&model);
                        });
                    });
                },
            );
        },
    );
}

fn is_accurate_for_sparse_counts<T: Real>() {
    run_cases([(400, 30), (30, 400)], |(row_count, column_count)| {
        // Some rows and columns have no nonzero entries.
        let x: Mat<T> = map_entries(&generate_sparse_counts(row_count, column_count, 4), |i, j, count| {
            if i % 11 == 0 || j % 13 == 0 { 0.0 } else { count }
        });
        run_cases(
            [DEFAULT_PROBLEM, STANDARDIZED_PROBLEM, Problem { center: false, ..DEFAULT_PROBLEM }],
            |problem| {
                assert_accuracy_on_each_fit_path(problem, &x, &[4]);
            },
        );
    });
}

test_both_types!(
    recovers_clustered_and_multiple_spectra,
    recovers_leading_variances_of_large_matrix,
    recovers_spectrum_at_block_boundaries,
    is_accurate_for_sparse_counts
);
