//! Noise components are excluded from the rank and whiten to 0; signal components are retained.

use crate::support::*;
use hotelling::{Mat, Model, Pca, Real};

/// Asserts that the first `rank` whitened scores have variance 1, and that the others are exactly 0.
pub fn assert_whitened_scores<T: Real>(model: &Model, x: &Mat<T>, rank: usize) {
    assert_eq!(model.rank(), rank);
    let scores = widen_matrix(model.transform(x).unwrap().view());
    let (_, covariance) = compute_two_pass_moments(&scores);
    for j in 0..scores.cols() {
        if j < rank {
            assert_within(("whitened variance", j), covariance[(j, j)], 1.0, get_relative_tolerance::<T>());
        } else {
            assert!((0..x.rows()).all(|i| scores[(i, j)] == 0.0), "score {j} is nonzero at rank {rank}");
        }
    }
}

fn dependent_column_reduces_rank<T: Real>() {
    run_cases(
        [
            (1000, 10, 0.0),
            (1000, 10, 1000.0),
            (get_large_row_count::<T>(), 35, 0.0),
            (get_large_row_count::<T>(), 35, 1000.0),
        ],
        |(row_count, column_count, mean)| {
            let z = map_entries(&generate_well_conditioned(row_count, column_count, 1), |_, _, z| z + mean);
            let compute_row_mean =
                |i| z.row(i)[..column_count - 1].iter().sum::<f64>() / (column_count - 1) as f64;
            let x: Mat<T> =
                map_entries(&z, |i, j, z| if j == column_count - 1 { compute_row_mean(i) } else { z });
            run_cases([false, true], |standardize| {
                let pca = Pca::new().standardize(standardize).whiten(true);
                run_on_each_fit_path(&pca, &x, |model| assert_whitened_scores(&model, &x, column_count - 1));
                for accumulator in build_accumulators(&x) {
                    assert_whitened_scores(&pca.fit_covariance(&accumulator).unwrap(), &x, column_count - 1);
                }
            });
        },
    );
}

fn one_hot_columns_reduce_rank<T: Real>() {
    run_cases([(90, 6), (get_large_row_count::<T>(), 35)], |(row_count, column_count)| {
        let x: Mat<T> = build_matrix(row_count, column_count, |i, j| {
            f64::from(i % (column_count + 3) % column_count == j)
        });
        run_on_each_fit_path(&Pca::new().whiten(true), &x, |model| {
            assert_whitened_scores(&model, &x, column_count - 1)
        });
    });
}

fn centered_wide_data_has_rank_rows_minus_one<T: Real>() {
    run_cases([(5, 100), (2, 3), (12, 12), (35, get_large_row_count::<T>())], |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, 2);
        run_on_each_fit_path(&Pca::new().components(row_count).whiten(true), &x, |model| {
            assert_model_invariants::<T>(&model);
            assert_whitened_scores(&model, &x, row_count - 1);
        });
    });
}

fn rank_deficient_fit_has_orthonormal_axes<T: Real>() {
    run_cases(
        [(50, 12), (12, 50), (get_large_row_count::<T>(), 35), (35, get_large_row_count::<T>())],
        |(row_count, column_count)| {
            let distinct_rows = generate_well_conditioned::<f64>(4, column_count, 3);
            let x: Mat<T> = build_matrix(row_count, column_count, |i, j| distinct_rows[(i % 4, j)]);
            run_on_each_fit_path(&Pca::new().components(10).whiten(true), &x, |model| {
                assert_model_invariants::<T>(&model);
                assert_whitened_scores(&model, &x, 3);
            });
        },
    );
}

/// Exact linear dependence produces exact zeros where other data produces rounding errors.
fn is_accurate_with_duplicate_rows_and_columns<T: Real>() {
    run_cases(
        [(32, 59, 10, 5, 9), (24, 172, 4, 1, 6), (59, 32, 10, 5, 9)],
        |(row_count, column_count, row_period, column_period, modulus)| {
            let x: Mat<T> = build_matrix(row_count, column_count, |i, j| {
                (i % row_period * (j % column_period + 1) % modulus) as f64
            });
            run_cases([DEFAULT_PROBLEM, STANDARDIZED_PROBLEM], |problem| {
                assert_accuracy_on_each_fit_path(problem, &x, &[row_count.min(column_count)]);
            });
        },
    );
}

/// A column of very small scale has a variance far below ε·λ₁ but is not rounding noise.
fn small_column_scale_preserves_rank<T: Real>() {
    run_cases([(200, 4), (get_large_row_count::<T>(), 35)], |(row_count, column_count)| {
        let column_scale = select_by_type::<T, _>(1e-12, 1e-6);
        let x: Mat<T> = map_entries(&generate_well_conditioned(row_count, column_count, 4), |_, j, z| {
            if j == 1 { z * column_scale } else { z }
        });
        run_on_each_fit_path(&Pca::new().whiten(true), &x, |model| {
            assert_eq!(model.rank(), column_count);
            assert!(model.explained_variance()[column_count - 1] > 0.0);
        });
    });
}

/// A single pass cannot resolve the small variances: whitening must zero them, not amplify them.
fn accumulator_fit_zeroes_unresolved_whitened_scores<T: Real>() {
    run_cases([(400, 12), (get_large_row_count::<T>(), 35)], |(row_count, column_count)| {
        let x: Mat<T> = cast_matrix(&generate_with_spectrum(
            row_count,
            column_count,
            &build_geometric_sequence(column_count, 1e-24),
            5,
        ));
        for accumulator in build_accumulators(&x) {
            let model = Pca::new().whiten(true).fit_covariance(&accumulator).unwrap();
            assert!(
                (2..column_count).contains(&model.rank()),
                "rank is {}, expected 2..{column_count}",
                model.rank()
            );
            assert!(model.variance_error_bounds()[0] < get_relative_tolerance::<T>());
            let (_, covariance) =
                compute_two_pass_moments(&widen_matrix(model.transform(&x).unwrap().view()));
            for j in 0..column_count {
                let expected = f64::from(j < model.rank());
                assert_within(("whitened variance", j), covariance[(j, j)], expected, expected);
            }
        }
    });
}

test_both_types!(
    dependent_column_reduces_rank,
    one_hot_columns_reduce_rank,
    centered_wide_data_has_rank_rows_minus_one,
    rank_deficient_fit_has_orthonormal_axes,
    is_accurate_with_duplicate_rows_and_columns,
    small_column_scale_preserves_rank,
    accumulator_fit_zeroes_unresolved_whitened_scores,
);
