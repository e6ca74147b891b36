//! Adversarial inputs, on which other libraries are inaccurate, checked against the oracle.

use crate::support::*;
use hotelling::{Mat, Pca, Real, Solver};

/// A small and a large tall shape, and a small and a large wide shape.
fn list_shapes<T: Real>() -> [(usize, usize); 4] {
    [(60, 8), (get_large_row_count::<T>(), 35), (9, 40), (35, get_large_row_count::<T>())]
}

/// Checks the accuracy guarantees of `fit` on every fit path, with and without weights, then `transform`,
/// `verify`, and the error bounds of `fit_covariance`.
fn assert_all_guarantees<T: Real>(problem: Problem, x: &Mat<T>) {
    let max_component_count = x.rows().min(x.cols());
    let exact =
        assert_accuracy_on_each_fit_path(problem, x, &[max_component_count.min(2), max_component_count]);
    // `weights.rs` covers the largest shapes with weights.
    if x.as_slice().len() < 100_000 {
        let weights = build_nonuniform_weights(x.rows());
        assert_accuracy_on_each_fit_path(
            Problem { weights: Some(&weights), ..problem },
            x,
            &[max_component_count.min(6)],
        );
    }

    let model = problem.build_pca().whiten(true).fit(x).unwrap();
    exact.assert_error_bounds(&model);
    run_cases([Layout::RowMajor, Layout::ColumnMajor, Layout::Csr], |layout| {
        let storage = MatrixStorage::new(x.view(), layout);
        assert_scores(&model, x, &with_view!(storage, |data| model.transform(data)).unwrap());
    });
    let verification = model.verify(x).unwrap();
    assert!(verification.holds(), "{verification}");

    if x.cols() < 100 {
        let accumulators = build_accumulators(x);
        run_cases(0..accumulators.len(), |i| {
            let model = problem.build_pca().fit_covariance(&accumulators[i]).unwrap();
            assert_model_invariants::<T>(&model);
            exact.assert_error_bounds(&model);
        });
    }
}

/// Checks all guarantees at every shape, on well-conditioned data mapped by `map_entry(row, column, value)`.
fn assert_guarantees_at_each_shape<T: Real>(problem: Problem, map_entry: impl Fn(usize, usize, f64) -> f64) {
    run_cases(list_shapes::<T>(), |(row_count, column_count)| {
        assert_all_guarantees::<T>(
            problem,
            &map_entries(&generate_well_conditioned(row_count, column_count, 1), &map_entry),
        )
    });
}

fn get_large_mean<T: Real>() -> f64 {
    select_by_type::<T, _>(1e8, 1e4)
}

fn is_accurate_with_large_mean<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |_, _, x| x + get_large_mean::<T>());
}

fn is_accurate_when_standardizing_columns_with_large_means<T: Real>() {
    assert_guarantees_at_each_shape::<T>(STANDARDIZED_PROBLEM, |_, j, x| {
        x + get_large_mean::<T>() * [1.0, 0.0, -1.0][j % 3]
    });
}

fn is_accurate_with_large_mean_without_centering<T: Real>() {
    assert_guarantees_at_each_shape::<T>(Problem { center: false, ..DEFAULT_PROBLEM }, |_, _, x| {
        x + get_large_mean::<T>() / 100.0
    });
}

fn is_accurate_with_large_mean_in_any_row_order<T: Real>() {
    let z = generate_normal_matrix(20_000, 8, 2);
    let mut sorted_indices: Vec<usize> = (0..z.rows()).collect();
    sorted_indices.sort_by(|&a, &b| z[(a, 7)].total_cmp(&z[(b, 7)]));
    run_cases(["unsorted", "sorted", "outlier first row"], |row_order| {
        let x: Mat<T> = map_entries(&z, |i, j, value| match row_order {
            "outlier first row" if i == 0 => 0.0,
            "sorted" => z[(sorted_indices[i], j)] * (j + 1) as f64 + get_large_mean::<T>(),
            _ => value * (j + 1) as f64 + get_large_mean::<T>(),
        });
        assert_accuracy_on_each_fit_path(DEFAULT_PROBLEM, &x, &[8]);
    });
}

fn is_accurate_with_outlier_first_row<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |i, _, x| {
        if i == 0 { 0.0 } else { x + get_large_mean::<T>() / 10.0 }
    });
}

fn is_accurate_with_drifting_mean<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |i, j, x| {
        x + get_large_mean::<T>() * (1.0 + 1e-5 * (i * (j % 3)) as f64)
    });
}

fn is_accurate_for_two_rows_with_large_mean<T: Real>() {
    let x: Mat<T> = build_matrix(2, 2, |i, j| 1e5 + f64::from(i == j));
    run_on_each_fit_path(&Pca::new(), &x, |model| {
        let sqrt_half = 0.5f64.sqrt();
        assert_close_absolute(model.explained_variance(), &[1.0, 0.0], 4.0 * get_epsilon::<T>());
        assert_close_absolute(
            widen_matrix(model.components()).row(0),
            &[sqrt_half, -sqrt_half],
            4.0 * get_epsilon::<T>(),
        );
        assert_eq!(model.rank(), 1);
    });
}

fn is_accurate_when_standardizing_constant_columns<T: Real>() {
    assert_guarantees_at_each_shape::<T>(STANDARDIZED_PROBLEM, |_, j, x| match j % 7 {
        0 => 0.1,
        3 => 0.0,
        5 => -1e9 / 3.0,
        _ => x,
    });
}

fn is_accurate_for_constant_data<T: Real>() {
    run_cases([(60, 8), (9, 40), (1100, 35)], |(row_count, column_count)| {
        run_cases([DEFAULT_PROBLEM, STANDARDIZED_PROBLEM], |problem| {
            assert_all_guarantees::<T>(problem, &build_matrix(row_count, column_count, |_, j| 0.1 * j as f64))
        });
    });
}

fn is_accurate_when_standardizing_extreme_column_scales<T: Real>() {
    assert_guarantees_at_each_shape::<T>(STANDARDIZED_PROBLEM, |_, j, x| {
        x * [1.0, 1e-30, 1.0, 1.0, 1e30][j % 5]
    });
}

fn get_column_scales<T: Real>() -> [f64; 3] {
    select_by_type::<T, _>([1e5, 1.0, 1e-2], [1e2, 1.0, 1e-1])
}

fn is_accurate_with_mixed_column_scales<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |_, j, x| {
        x * get_column_scales::<T>()[(j + 1) % 3]
    });
}

fn is_accurate_with_mixed_scales_in_any_column_order<T: Real>() {
    let (independent_columns, common_factor) =
        (generate_normal_matrix(500, 3, 3), generate_normal_matrix(500, 1, 4));
    run_cases([[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]], |column_permutation| {
        assert_all_guarantees::<T>(
            DEFAULT_PROBLEM,
            &map_entries(&independent_columns, |i, j, z| {
                (z + common_factor[(i, 0)]) * get_column_scales::<T>()[column_permutation[j]]
            }),
        );
    });
}

fn is_accurate_for_ill_conditioned_data<T: Real>() {
    run_cases(list_shapes::<T>(), |(row_count, column_count)| {
        let variances =
            build_geometric_sequence(column_count.min(row_count - 1), get_min_resolvable_ratio::<T>());
        assert_all_guarantees::<T>(
            DEFAULT_PROBLEM,
            &cast_matrix(&generate_with_spectrum(row_count, column_count, &variances, 5)),
        );
    });
}

fn resolves_variances_down_to_min_resolvable_ratio<T: Real>() {
    let x: Mat<T> = cast_matrix(&generate_with_spectrum(
        5000,
        40,
        &build_geometric_sequence(40, get_min_resolvable_ratio::<T>()),
        6,
    ));
    let exact_variances = DEFAULT_PROBLEM.solve_exactly(&x).variances;
    run_cases([25, 40], |k| {
        run_on_each_fit_path(&Pca::new().components(k), &x, |model| {
            assert_close_relative(
                model.explained_variance(),
                &exact_variances[..k],
                get_relative_tolerance::<T>(),
            );
            assert_eq!(model.rank(), k);
        });
    });
}

/// Equal terms round in the same direction, so summation errors accumulate instead of canceling.
fn is_accurate_with_two_valued_columns<T: Real>() {
    let refinement_threshold = select_by_type::<T, f64>(1e-5, 1e-2);
    run_cases(
        [(20_000, 2, 1.02), (20_000, 2, 3.0), (get_large_row_count::<T>(), 35, 1.02)],
        |(row_count, column_count, threshold_multiple)| {
            // Two columns that differ in a fraction q of the rows have variances in the ratio q : 1 − q.
            let differing_row_count = (row_count as f64 * refinement_threshold * threshold_multiple
                / (1.0 - refinement_threshold))
                .ceil() as usize;
            let x: Mat<T> =
                map_entries(&generate_normal_matrix(row_count, column_count, 7), |i, j, z| match j {
                    0 | 1 => [0.1, 0.7][(i + usize::from(j == 1 && i < differing_row_count)) % 2],
                    _ => [0.3, 0.5][usize::from(z > 0.0)],
                });
            assert_accuracy_on_each_fit_path(DEFAULT_PROBLEM, &x, &[column_count]);
            let scale_ratio = (refinement_threshold * threshold_multiple).sqrt();
            let x: Mat<T> = map_entries(&generate_normal_matrix(row_count, column_count, 8), |_, j, z| {
                [0.1, 0.7][usize::from(z > 0.0)] * scale_ratio.powi(j as i32 % 2)
            });
            assert_accuracy_on_each_fit_path(DEFAULT_PROBLEM, &x, &[column_count]);
        },
    );
}

fn breaks_sign_ties_by_first_index<T: Real>() {
    run_cases(0..6, |seed| {
        let z = generate_normal_matrix([7, 40, 3000][seed % 3], 2, seed as u64);
        let complementary_data: Mat<T> =
            map_entries(&z, |i, j, _| if j == 0 { z[(i, 0)] } else { 1.0 - z[(i, 0)] });
        let anticorrelated_data: Mat<T> =
            map_entries(&z, |i, j, value| if j == 0 { value } else { 30.0 * (value - z[(i, 0)]) });
        let sqrt_half = 0.5f64.sqrt();
        run_cases([false, true], |standardize| {
            let x = if standardize { &anticorrelated_data } else { &complementary_data };
            run_on_each_fit_path(&Pca::new().standardize(standardize), x, |model| {
                let axes = widen_matrix(model.components());
                assert_close_absolute(
                    axes.as_slice(),
                    &[sqrt_half, -sqrt_half, sqrt_half, sqrt_half],
                    get_relative_tolerance::<T>(),
                );
            });
        });
    });
}

fn is_accurate_for_sparse_data_with_timestamp_column<T: Real>() {
    run_cases(list_shapes::<T>(), |(row_count, column_count)| {
        let (start_timestamp, timestamp_step) = select_by_type::<T, _>((1.7e9, 0.37), (1.7e9, 4096.0));
        let counts = generate_sparse_counts(row_count, column_count, 9);
        let x = map_entries(&counts, |i, j, count| {
            if j == 3 { start_timestamp + timestamp_step * (i * 37 % 101) as f64 } else { count }
        });
        assert_all_guarantees::<T>(select_by_type::<T, _>(DEFAULT_PROBLEM, STANDARDIZED_PROBLEM), &x);
    });
}

fn is_accurate_near_overflow<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |_, _, x| x * select_by_type::<T, _>(1e140, 1e25));
}

fn is_accurate_near_underflow<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |_, _, x| {
        x * select_by_type::<T, _>(1e-140, 1e-25)
    });
}

fn is_accurate_with_graded_columns<T: Real>() {
    assert_guarantees_at_each_shape::<T>(DEFAULT_PROBLEM, |_, j, x| x * 0.1f64.powi(j as i32 % 20));
}

/// The variances are in range, though the squares of the values are not.
fn is_accurate_when_squared_mean_overflows<T: Real>() {
    run_cases([(60, 8), (9, 40)], |(row_count, column_count)| {
        let z = generate_well_conditioned(row_count, column_count, 1);
        assert_all_guarantees::<T>(
            DEFAULT_PROBLEM,
            &map_entries(&z, |_, _, z| (z + get_large_mean::<T>()) * select_by_type::<T, _>(1e148, 1e30)),
        );
        assert_all_guarantees::<T>(
            DEFAULT_PROBLEM,
            &map_entries(&z, |_, j, z| if j == 1 { select_by_type::<T, _>(1e300, 1e38) } else { z }),
        );
    });
}

/// The requested small component is resolved accurately, but the rounding error of a difference of large
/// columns, which is not requested, rotates its axis or precedes it in the order.
#[test]
fn unrequested_component_does_not_perturb_requested_axis() {
    run_cases(0..40, |seed| {
        let (z, scale) = (generate_normal_matrix(12, 3, seed), 10.0_f64.powf(-6.0 - seed as f64 / 20.0));
        let x: Mat<f64> = map_entries(&z, |i, j, value| match j {
            0 => value,
            1 => 0.7 * z[(i, 0)] + scale * value * [0.5, 2.0][seed as usize % 2],
            _ => scale * value,
        });
        assert_accuracy_on_each_fit_path(DEFAULT_PROBLEM, &x, &[2]);
    });
}

/// The exact zero eigenvalue of a row of weight 0 can precede a small eigenvalue rounded below zero.
#[test]
fn zero_weight_row_preserves_small_variance() {
    run_cases(0..20, |seed| {
        let x = map_entries::<f64>(
            &generate_normal_matrix(3, 4, seed),
            |_, j, z| if j == 0 { z } else { 3e-9 * z },
        );
        let problem = Problem { center: false, weights: Some(&[1.0, 1.0, 0.0]), ..DEFAULT_PROBLEM };
        assert_accuracy_on_each_fit_path(problem, &x, &[2]);
    });
}

#[test]
fn error_bounds_hold_for_standardized_heavy_tails_in_f32() {
    let (row_count, column_count, pca) = (3000, 200, Pca::new().standardize(true));
    let log_row_scales = generate_normal_matrix(row_count, 1, 12);
    let x: Mat<f32> = map_entries(&generate_normal_matrix(row_count, column_count, 13), |i, _, z| {
        (3.0 * log_row_scales[(i, 0)] + z).exp()
    });
    // At this order a fit of the same values in `f64` replaces the oracle.
    let reference_model = pca.fit(widen_matrix(x.view())).unwrap();
    run_cases([2, 20, column_count], |k| {
        run_on_each_fit_path(&pca.clone().components(k), &x, |model| {
            for (i, &actual) in model.explained_variance().iter().enumerate() {
                let expected = reference_model.explained_variance()[i];
                let bound = model.variance_error_bounds()[i] + reference_model.variance_error_bounds()[i];
                assert_within(("variance", i), actual, expected, bound.min(1e-3 * expected));
            }
        });
    });
}

fn is_accurate_for_flat_spectrum<T: Real>() {
    let x: Mat<T> = cast_matrix(&generate_normal_matrix(100_000, 20, 10));
    let exact = DEFAULT_PROBLEM.solve_exactly(&x);
    run_cases([Solver::Auto, Solver::Covariance, Solver::MatrixFree], |solver| {
        exact.assert_accuracy_guarantee::<T>(&Pca::new().components(1).solver(solver).fit(&x).unwrap());
    });
    assert_accuracy_on_each_fit_path::<T>(
        DEFAULT_PROBLEM,
        &cast_matrix(&generate_normal_matrix(300, 20, 11)),
        &[1],
    );
}

test_both_types!(
    is_accurate_with_large_mean,
    is_accurate_when_standardizing_columns_with_large_means,
    is_accurate_with_large_mean_without_centering,
    is_accurate_with_large_mean_in_any_row_order,
    is_accurate_with_outlier_first_row,
    is_accurate_with_drifting_mean,
    is_accurate_for_two_rows_with_large_mean,
    is_accurate_when_standardizing_constant_columns,
    is_accurate_for_constant_data,
    is_accurate_when_standardizing_extreme_column_scales,
    is_accurate_with_mixed_column_scales,
    is_accurate_with_mixed_scales_in_any_column_order,
    is_accurate_for_ill_conditioned_data,
    resolves_variances_down_to_min_resolvable_ratio,
    is_accurate_with_two_valued_columns,
    breaks_sign_ties_by_first_index,
    is_accurate_for_sparse_data_with_timestamp_column,
    is_accurate_near_overflow,
    is_accurate_near_underflow,
    is_accurate_with_graded_columns,
    is_accurate_when_squared_mean_overflows,
    is_accurate_for_flat_spectrum,
);
