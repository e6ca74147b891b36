//! The six identities of the scores and Rayleigh's principle, on each back end and around each
//! boundary of a lane, tile or block.

use crate::support::*;
use approx::assert_relative_eq;
use hotelling::{Covariance, Mat, Pca, Real};

/// ln det C of a positive definite matrix, by Gaussian elimination.
fn compute_log_determinant(c: &Mat<f64>) -> f64 {
    let mut remaining_rows: Vec<Vec<f64>> = (0..c.rows()).map(|i| c.row(i).to_vec()).collect();
    let mut log_determinant = 0.0;
    while let Some(pivot_row) = remaining_rows.pop() {
        let pivot_index = remaining_rows.len();
        log_determinant += pivot_row[pivot_index].ln();
        for row in &mut remaining_rows {
            let factor = row[pivot_index] / pivot_row[pivot_index];
            row.iter_mut().zip(&pivot_row).for_each(|(entry, pivot_entry)| *entry -= factor * pivot_entry);
        }
    }
    log_determinant
}

fn scores_satisfy_six_identities_at_block_boundaries<T: Real>() {
    let tolerance = select_by_type::<T, _>(1e-11, 1e-4);
    run_cases(list_boundary_shapes(), |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, column_count as u64);
        let (_, c) = compute_two_pass_moments(&widen_matrix(x.view()));
        run_on_each_backend(|| {
            let (model, scores) = Pca::new().fit_transform(&x).unwrap();
            let variances = model.explained_variance();
            let (mean, covariance) = compute_two_pass_moments(&widen_matrix(scores.view()));
            for (i, variance) in variances.iter().enumerate() {
                assert_within(("mean", i), mean[i], 0.0, tolerance * variance.sqrt());
                for (j, other_variance) in variances.iter().enumerate() {
                    let correlation = covariance[(i, j)] / (variance * other_variance).sqrt();
                    assert_within(("covariance", i, j), correlation, f64::from(i == j), tolerance);
                }
            }
            assert_model_invariants::<T>(&model);
            let trace: f64 = (0..column_count).map(|j| c[(j, j)]).sum();
            assert_relative_eq!(variances.iter().sum::<f64>(), trace, max_relative = tolerance);
            let log_variance_product = variances.iter().map(|variance| variance.ln()).sum();
            assert_within(
                "ln det",
                log_variance_product,
                compute_log_determinant(&c),
                tolerance * column_count as f64,
            );
        });
    });
}

/// Each component maximizes the variance among unit vectors orthogonal to the preceding components.
/// The trial vectors are random perturbations of the component, of several magnitudes.
fn components_maximize_rayleigh_quotient_at_block_boundaries<T: Real>() {
    let tolerance = select_by_type::<T, _>(1e-11, 1e-5);
    run_cases(list_boundary_shapes(), |(row_count, column_count)| {
        let (x, k) = (
            generate_well_conditioned::<T>(row_count, column_count, !(column_count as u64)),
            column_count.min(6),
        );
        let (_, c) = compute_two_pass_moments(&widen_matrix(x.view()));
        let compute_rayleigh_quotient = |v: &[f64]| {
            (0..column_count).map(|i| v[i] * compute_dot_product(c.row(i), v)).sum::<f64>()
                / compute_dot_product(v, v)
        };
        run_on_each_backend(|| {
            let mut accumulator = Covariance::new(column_count).unwrap();
            accumulator.update(&x).unwrap();
            let model = Pca::new().components(k).fit(&x).unwrap();
            let (axes, mut rng) = (widen_matrix(model.components()), SeededRng::new(1));
            for (j, &variance) in model.explained_variance().iter().enumerate() {
                assert_relative_eq!(
                    compute_rayleigh_quotient(axes.row(j)),
                    variance,
                    max_relative = tolerance
                );
                for perturbation_scale in [1e-4, 1e-2, 1.0, 100.0] {
                    let mut v: Vec<f64> =
                        axes.row(j).iter().map(|a| a + perturbation_scale * rng.sample_normal()).collect();
                    for i in 0..j {
                        let projection = compute_dot_product(&v, axes.row(i));
                        v.iter_mut().zip(axes.row(i)).for_each(|(v, a)| *v -= projection * a);
                    }
                    let trial_variance = compute_rayleigh_quotient(&v);
                    assert!(
                        trial_variance <= variance * (1.0 + tolerance),
                        "component {j}: trial_variance is {trial_variance}, expected at most {variance}"
                    );
                    let actual = accumulator.variance_along(&v, 1).unwrap();
                    assert_relative_eq!(actual, trial_variance, max_relative = tolerance);
                }
            }
        });
    });
}

test_both_types!(
    scores_satisfy_six_identities_at_block_boundaries,
    components_maximize_rayleigh_quotient_at_block_boundaries
);
