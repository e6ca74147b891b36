//! The errors, progress and cancellation of fits with missing entries.

use super::*;
use hotelling::{Error, Solver, Stage};

const FIT_PATHS: [FitPath; 5] = [
    FitPath::InMemory(Solver::Auto, Layout::RowMajor),
    FitPath::InMemory(Solver::Gram, Layout::ColumnMajor),
    FitPath::InMemory(Solver::Auto, Layout::Csc),
    FitPath::Batches(7),
    FitPath::ColumnBatches(Solver::Auto, Layout::RowMajor),
];

fn generate_incomplete_data() -> Mat<f64> {
    remove_entries(&generate_factor_data(40, 8, 2, 0.3), 0.1)
}

fn run_on_each_policy_and_fit_path(run_test: impl Fn(&Pca, FitPath)) {
    run_cases(IMPUTING_POLICIES, |policy| {
        let path_count = FIT_PATHS.len() - usize::from(policy == MissingPolicy::Iterative);
        let pca = Pca::new().components(2).with_missing_policy(policy);
        run_cases(FIT_PATHS.into_iter().take(path_count), |fit_path| run_test(&pca, fit_path));
    });
}

#[test]
fn rejects_column_without_observed_values() {
    let x: Mat<f64> =
        map_entries(
            &generate_incomplete_data(),
            |i, j, value| if j == 5 && i != 2 { f64::NAN } else { value },
        );
    run_on_each_policy_and_fit_path(|pca, fit_path| {
        let weights = build_nonuniform_weights(40);
        assert_eq!(weights[2], 0.0);
        assert_error!(fit_path.fit_model(pca, &x, Some(&weights)), Error::NoObservedValues { col: 5 });
    });
}

#[test]
fn rejects_infinity_and_invalid_weights_with_index() {
    let mut weights = build_nonuniform_weights(40);
    // Row 32 has weight 0.
    run_cases([31, 32], |row| {
        let mut x = generate_incomplete_data();
        x[(row, 6)] = f64::NEG_INFINITY;
        run_on_each_policy_and_fit_path(|pca, fit_path| {
            assert_error!(fit_path.fit_model(pca, &x, Some(&weights)), Error::NotFinite { row: actual, col: 6 } if actual == row);
        });
    });
    weights[33] = -1.0;
    run_on_each_policy_and_fit_path(|pca, fit_path| {
        assert_error!(
            fit_path.fit_model(pca, &generate_incomplete_data(), Some(&weights)),
            Error::Weight { row: 33, .. }
        );
    });
}

#[test]
fn unsupported_combinations_report_reason() {
    let (x, pca) = (generate_incomplete_data(), Pca::new().with_missing_policy(MissingPolicy::Iterative));
    for (result, expected_reason) in [
        (pca.fit(&x), "component count"),
        (pca.clone().variance_fraction(0.9).fit(&x), "component count"),
        (FIT_PATHS[4].fit_model(&build_iterative_pca(2), &x, None), "batches are columns"),
        (FitPath::Partitions(Solver::Auto).fit_model(&build_iterative_pca(2), &x, None), "partition"),
    ] {
        assert_error!(result, Error::Unsupported { reason } if reason.contains(expected_reason));
    }
    assert_error!(build_iterative_pca(9).fit(&x), Error::Components { requested: 9, limit: 8 });
}

#[test]
fn source_errors_are_returned_from_any_pass() {
    let x = generate_incomplete_data();
    run_cases(1..6, |failing_pass_index| {
        let fit_with_fault = |row_range: std::ops::Range<usize>, message: Option<&str>| {
            let mut pass_indices = 0..;
            build_iterative_pca(2).fit_batches(|sink| {
                match (pass_indices.next() == Some(failing_pass_index), message) {
                    (true, Some(message)) => Err(message.into()),
                    (true, None) => Ok(sink.push(x.view().row_range(row_range.clone()))?),
                    (false, _) => Ok(sink.push(&x)?),
                }
            })
        };
        assert_error!(fit_with_fault(0..39, None), Error::SourceChanged);
        assert_error!(fit_with_fault(0..0, Some("read failed")), Error::Source(cause) if cause.to_string() == "read failed");
    });
}

#[test]
fn nonconvergence_returns_iteration_limit_error() {
    // The values differ in each pass, so the iteration has no fixed point.
    let (x, mut rng) = (generate_incomplete_data(), SeededRng::new(1));
    let result = build_iterative_pca(2).fit_batches(|sink| {
        Ok(sink.push(map_entries::<f64>(&x, |_, _, value| value + 0.01 * rng.sample_normal()))?)
    });
    assert_error!(result, Error::IterationLimit { iteration_count: 1000, change, .. } if change > 1e-6);
}

#[test]
fn callback_receives_ascending_fractions_and_cancels_at_any_report() {
    let x = generate_incomplete_data();
    run_on_each_policy_and_fit_path(|pca, fit_path| {
        let fit_with_log = |cancel_at_report: usize| {
            let (pca, progress_log) = attach_progress_log(pca.clone(), cancel_at_report);
            (fit_path.fit_model(&pca, &x, None), progress_log.lock().unwrap().clone())
        };
        let (model, progress_log) = fit_with_log(0);
        assert!(model.unwrap() == fit_path.fit_model(pca, &x, None).unwrap());
        let iteration_reports = progress_log.iter().filter(|progress| progress.stage == Stage::Iterating);
        assert!(iteration_reports.map(|progress| progress.fraction).is_sorted());
        run_cases((1..=progress_log.len()).step_by(1 + progress_log.len() / 40), |cancel_at_report| {
            assert_error!(fit_with_log(cancel_at_report).0, Error::Cancelled);
        });
    });
}
