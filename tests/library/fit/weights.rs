//! Row weights are frequencies.

use crate::support::*;
use hotelling::{Error, Mat, Pca, Real};

fn integer_weight_equals_row_repetition<T: Real>() {
    run_cases([(40, 6), (12, 30), (1500, 35)], |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, 1);
        let weights: Vec<f64> = (0..row_count).map(|i| (i % 4) as f64).collect();
        let repeated_entries: Vec<T> = (0..row_count).flat_map(|i| x.row(i).repeat(i % 4)).collect();
        let repeated_rows = Mat::from_vec(repeated_entries, row_count / 4 * 6, column_count).unwrap();
        run_cases([DEFAULT_PROBLEM, STANDARDIZED_PROBLEM], |problem| {
            let (exact, pca) = (problem.solve_exactly(&repeated_rows), problem.build_pca().components(5));
            let singular_values = pca.fit(&repeated_rows).unwrap().singular_values();
            run_cases(FitPath::list_for_shape(row_count, column_count), |fit_path| {
                let model = fit_path.fit_model(&pca, &x, Some(&weights)).unwrap();
                exact.assert_accuracy_guarantee::<T>(&model);
                assert_close_relative(
                    &model.singular_values(),
                    &singular_values,
                    get_relative_tolerance::<T>(),
                );
            });
        });
    });
}

/// Rows of weight zero are ignored, even with extreme values and when they fill entire blocks.
fn ignores_zero_weight_rows<T: Real>() {
    run_cases([(40, 6), (12, 30), (get_large_row_count::<T>(), 35)], |(row_count, column_count)| {
        let weights: Vec<f64> = (0..row_count).map(|i| f64::from(i > row_count / 2 && i % 5 != 0)).collect();
        let compute_entry = |i: usize, j, z| {
            if weights[i] == 0.0 {
                1e25 * z
            } else if j == 2 {
                0.1
            } else {
                z + 1000.0
            }
        };
        let x: Mat<T> = map_entries(&generate_well_conditioned(row_count, column_count, 2), compute_entry);
        assert_accuracy_on_each_fit_path(
            Problem { weights: Some(&weights), ..STANDARDIZED_PROBLEM },
            &x,
            &[3],
        );
    });
}

fn is_accurate_with_extreme_weights<T: Real>() {
    run_cases([(40, 6), (12, 30), (get_large_row_count::<T>(), 35)], |(row_count, column_count)| {
        let x: Mat<T> =
            map_entries(&generate_well_conditioned(row_count, column_count, 3), |_, _, z| z + 1000.0);
        run_cases([(1e-60, 1.0), (1e60, 1.0), (1.0, 1e12)], |(weight_scale, outlier_factor)| {
            let mut weights: Vec<f64> =
                build_nonuniform_weights(row_count).iter().map(|weight| weight * weight_scale).collect();
            weights[row_count / 2 + 2] = weight_scale * outlier_factor;
            assert_accuracy_on_each_fit_path(
                Problem { weights: Some(&weights), ddof: 0, ..DEFAULT_PROBLEM },
                &x,
                &[3],
            );
        });
    });
}

#[test]
fn rejects_normalized_weights_with_ddof_one() {
    run_cases([3, 7, 30, 300, 7000], |row_count| {
        let x = generate_well_conditioned::<f64>(row_count, 2, 1);
        run_cases([f64::round, f64::ceil, f64::floor], |round_value| {
            let weights = vec![round_value(1e6 / row_count as f64) / 1e6; row_count];
            run_cases(FitPath::list_for_shape(row_count, 2), |fit_path| {
                let result = fit_path.fit_model(&Pca::new(), &x, Some(&weights));
                assert_error!(result, error @ Error::TooFewRows { .. } if error.to_string().contains("ddof(0)"));
            });
            let problem = Problem { ddof: 0, weights: Some(&weights), ..DEFAULT_PROBLEM };
            assert_accuracy_on_each_fit_path(problem, &x, &[2]);
        });
    });
}

#[test]
fn rejects_invalid_weights() {
    let x = generate_well_conditioned::<f64>(20, 4, 4);
    run_cases(FitPath::list_for_shape(20, 4), |fit_path| {
        let fit_with_weights = |weights: &[f64]| fit_path.fit_model(&Pca::new(), &x, Some(weights));
        run_cases([-1.0, f64::NAN, f64::INFINITY], |invalid_weight| {
            let mut weights = [1.0; 20];
            weights[13] = invalid_weight;
            assert_error!(fit_with_weights(&weights), Error::Weight { row: 13, .. });
        });
        assert_error!(fit_with_weights(&[0.0; 20]), Error::TooFewRows { .. });
        assert_error!(fit_with_weights(&[0.03125; 20]), ref error @ Error::TooFewRows { .. } if error.to_string().contains("ddof(0)"));
        assert_error!(fit_with_weights(&[f64::MAX; 20]), Error::Range { .. } | Error::Weight { .. });
        if !matches!(fit_path, FitPath::Batches(_) | FitPath::Partitions(_)) {
            assert_error!(fit_with_weights(&[1.0; 19]), Error::Length { expected: 20, found: 19, .. });
        }
    });
}

test_both_types!(
    integer_weight_equals_row_repetition,
    ignores_zero_weight_rows,
    is_accurate_with_extreme_weights
);

/// The second variance is 4e-17 of the first, so the first solve mixes its axis with the null space.
#[test]
fn error_bounds_include_rounding_error_of_projected_matrix() {
    let weights = [1.0, 1.0, 0.0, 0.0, 0.0, 1e6, 0.1, 1.0, 1.0, 1e6, 1.0];
    let row = [-20.535250264571463, 0.0, 5000238.563136827, 0.29427271762092816, -10.0, 0.0];
    let x: Mat<f64> = build_matrix(11, 6, |i, j| match (i, j) {
        (0, 1) => 44.0,
        (0, 2) => 5000244.460706599,
        _ => row[j],
    });
    let problem = Problem { center: false, standardize: false, ddof: 0, weights: Some(&weights) };
    run_on_each_backend(|| {
        let fit_path = FitPath::InMemory(hotelling::Solver::Auto, Layout::ColumnMajor);
        let model = fit_path.fit_model(&problem.build_pca().components(2), &x, problem.weights).unwrap();
        problem.solve_exactly(&x).assert_accuracy_guarantee::<f64>(&model);
    });
}
