//! Minka's criterion and parallel analysis.

use super::*;
use hotelling::ComponentCriterion::{self, Minka, ParallelAnalysis};
use hotelling::{Backend, Covariance, Error, Model, SelectionReport, Stage, Weighted};
use std::ops::ControlFlow;

const CRITERIA: [ComponentCriterion; 2] = [Minka, ParallelAnalysis];

fn get_report(model: &Model) -> &SelectionReport {
    model.selection_report().unwrap()
}

/// Calls `run_test` for each reference case of `name`, with the first three entries of its matrix `key` and a
/// function that reads its other matrices.
fn run_on_reference_cases(name: &str, key: &str, run_test: impl Fn([usize; 3], &dyn Fn(&str) -> Mat<f64>)) {
    let reference_results = ReferenceResults::read_file("inference");
    let case_count = reference_results.list_names().filter(|name| name.ends_with(key)).count();
    assert!(case_count > 0);
    run_cases(0..case_count, |index| {
        let get_matrix = |key: &str| reference_results.get_matrix(&format!("{name} {index} {key}"));
        run_test([0, 1, 2].map(|i| get_matrix(key).as_slice()[i] as usize), &get_matrix);
    });
}

#[test]
fn minka_matches_scikit_learn() {
    run_on_reference_cases(
        "minka",
        "size and count",
        |[row_count, column_count, component_count], get_matrix| {
            let (spectrum, evidence) = (get_matrix("spectrum").into_vec(), get_matrix("evidence").into_vec());
            let x = generate_with_spectrum(row_count, column_count, &spectrum, 1);
            let model = Pca::new().select_components(Minka).fit(&x).unwrap();
            assert_eq!(model.n_components(), component_count);
            // At the rank of singular data, scikit-learn has an absolute lower limit on the noise variance.
            let (log_evidence, nonsingular_count) = (&get_report(&model).log_evidence, spectrum.len() - 1);
            assert_close_relative(&log_evidence[..nonsingular_count], &evidence[..nonsingular_count], 1e-8);
            assert_eq!(log_evidence.len(), column_count - 1);
            assert!(log_evidence[evidence.len()..].iter().all(|&value| value == f64::MIN));
        },
    );
}

#[test]
fn minka_accepts_tied_variances() {
    let variances = [9.0, 9.0, 4.0, 1.0, 1.0, 1.0, 1.0];
    let model =
        Pca::new().select_components(Minka).fit(generate_with_spectrum(500, 7, &variances, 1)).unwrap();
    assert_eq!(model.n_components(), 3);
}

/// The rounding error of the sum in column 2 has a larger variance than the independent column 3.
#[test]
fn minka_retains_signal_component_after_rounding_noise() {
    let z = generate_normal_matrix(200, 4, 1);
    let x: Mat<f32> = map_entries(&z, |i, j, value| [value, value, z[(i, 0)] + z[(i, 1)], 1e-12 * value][j]);
    let model = Pca::new().select_components(Minka).fit(&x).unwrap();
    assert_eq!(model.is_signal(), [true, true, false, true]);
}

#[test]
fn thresholds_match_simulated_matrices() {
    run_on_reference_cases(
        "parallel",
        "size and ratio",
        |[row_count, column_count, variance_ratio], get_matrix| {
            let get_variance = |j: usize| 1.0 + ((variance_ratio - 1) * j) as f64 / (column_count - 1) as f64;
            let covariance: Mat<f64> =
                build_matrix(column_count, column_count, |i, j| if i == j { get_variance(j) } else { 0.0 });
            let pca = Pca::new().select_components(ParallelAnalysis);
            let model = pca.fit_covariance_matrix(covariance.view(), None, row_count as u64).unwrap();
            let interval = get_matrix("interval");
            for (i, threshold) in get_report(&model).thresholds[..interval.cols()].iter().enumerate() {
                let expected = interval[(0, i)]..interval[(1, i)];
                assert!(expected.contains(threshold), "threshold {i} is {threshold}, expected {expected:?}");
            }
        },
    );
}

fn criteria_select_factor_count_on_each_fit_path<T: Real>() {
    let cases =
        [(Minka, 150, 20, false), (ParallelAnalysis, 150, 30, true), (ParallelAnalysis, 30, 90, false)];
    run_cases(cases, |(criterion, row_count, column_count, standardize)| {
        let (x, pca) = (
            cast_matrix::<T>(&generate_factor_data(row_count, column_count, 3, 0.3)),
            Pca::new().standardize(standardize),
        );
        let (expected, tolerance) =
            (pca.clone().components(3).fit(&x).unwrap(), get_relative_tolerance::<T>());
        let fit_paths = FitPath::list_for_shape(row_count, column_count).into_iter().step_by(3);
        run_cases(fit_paths, |fit_path| {
            let model = fit_path.fit_model(&pca.clone().select_components(criterion), &x, None).unwrap();
            assert_close_relative(model.explained_variance(), expected.explained_variance(), tolerance);
            assert_close_relative(&[model.noise_variance()], &[expected.noise_variance()], tolerance);
            let report = get_report(&model);
            assert_eq!((report.criterion, report.spectrum.len()), (criterion, row_count.min(column_count)));
            assert_eq!(&report.spectrum[..3], model.explained_variance());
        });
    });
}

#[test]
fn weights_and_accumulators_equal_repeated_rows() {
    let x = generate_factor_data(60, 10, 2, 0.3);
    let repeated_rows: Mat<f64> = build_matrix(180, 10, |i, j| x[(i / 3, j)]);
    let mut accumulator = Covariance::new(10).unwrap();
    accumulator.update(&repeated_rows).unwrap();
    run_cases(CRITERIA, |criterion| {
        let pca = Pca::new().select_components(criterion);
        let expected = pca.fit(&repeated_rows).unwrap();
        for model in
            [pca.fit(Weighted::new(&x, &[3.0; 60])).unwrap(), pca.fit_covariance(&accumulator).unwrap()]
        {
            assert_eq!(model.n_components(), expected.n_components());
            assert_close_relative(&get_report(&model).thresholds, &get_report(&expected).thresholds, 1e-10);
            assert_close_relative(
                &get_report(&model).log_evidence,
                &get_report(&expected).log_evidence,
                1e-10,
            );
        }
    });
}

#[test]
fn component_count_is_scale_invariant() {
    let x = generate_factor_data(150, 20, 3, 0.3);
    run_cases(
        CRITERIA.into_iter().flat_map(|criterion| [(criterion, 1e-140), (criterion, 1e140)]),
        |(criterion, data_scale)| {
            let (pca, scaled_data) = (
                Pca::new().select_components(criterion),
                map_entries::<f64>(&x, |_, _, value| value * data_scale),
            );
            assert_eq!(pca.fit(&scaled_data).unwrap().n_components(), pca.fit(&x).unwrap().n_components());
        },
    );
}

#[test]
fn selects_one_component_for_degenerate_data() {
    let inputs = [
        generate_normal_matrix(20, 1, 1),
        build_matrix(20, 4, |_, j| j as f64),
        generate_normal_matrix(2, 2, 1),
    ];
    run_cases(CRITERIA, |criterion| {
        for x in inputs.iter().chain([&generate_with_spectrum(200, 6, &[1.0; 6], 1)]) {
            let model = Pca::new().select_components(criterion).fit(x).unwrap();
            let SelectionReport { thresholds, log_evidence, .. } = get_report(&model);
            assert_eq!(model.n_components(), 1);
            assert!(thresholds.iter().chain(log_evidence).all(|value| value.is_finite()));
        }
    });
}

#[test]
fn rejects_insufficient_sample_size() {
    let x = generate_normal_matrix(5, 8, 1);
    run_cases(FitPath::list_for_shape(5, 8), |fit_path| {
        let result = fit_path.fit_model(&Pca::new().select_components(Minka), &x, None);
        assert_error!(result, Error::Parameter { value: 5.0, .. });
    });
    let result = Pca::new().ddof(0).select_components(ParallelAnalysis).fit(Weighted::new(&x, &[0.25; 5]));
    assert_error!(result, Error::Parameter { value: 1.25, .. });
}

#[test]
fn thresholds_depend_on_the_seed_and_not_on_the_thread_count() {
    let (x, pca) = (generate_factor_data(100, 20, 2, 0.3), Pca::new().select_components(ParallelAnalysis));
    let [serial_model, parallel_model] =
        [1, 3].map(|thread_count| Backend::current().install(thread_count, || pca.fit(&x).unwrap()).unwrap());
    assert!(serial_model == parallel_model);
    assert_ne!(get_report(&pca.seed(1).fit(&x).unwrap()).thresholds, get_report(&serial_model).thresholds);
}

#[test]
fn callback_cancels_the_simulation() {
    let pca = Pca::new().select_components(ParallelAnalysis).progress(|progress| {
        let is_simulating =
            progress.stage == Stage::Decomposing && (0.001..0.01).contains(&progress.fraction);
        if is_simulating { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    assert_error!(pca.fit(generate_normal_matrix(20, 3, 1)), Error::Cancelled);
}

#[test]
fn criterion_selects_component_count_for_iterative_imputation() {
    let x = remove_entries::<f64>(&generate_factor_data(150, 30, 3, 0.3), 0.1);
    let pca = build_iterative_pca(3).standardize(true);
    let model = pca.clone().select_components(ParallelAnalysis).fit(&x).unwrap();
    assert_close_relative(model.explained_variance(), pca.fit(&x).unwrap().explained_variance(), 1e-8);
    let mean_model = pca.select_components(ParallelAnalysis).with_missing_policy(MissingPolicy::Mean).fit(&x);
    assert_eq!(get_report(&model), get_report(&mean_model.unwrap()));
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn counts_match_psych_and_scikit_learn_on_bfi_data() {
    let (x, pca) = (load_incomplete_table("bfi", 1), Pca::new().standardize(true));
    let complete_rows: Vec<_> =
        (0..x.rows()).filter(|&i| !x.row(i).iter().any(|value| value.is_nan())).collect();
    let complete_data: Mat<f64> = build_matrix(complete_rows.len(), 25, |i, j| x[(complete_rows[i], j)]);
    assert_eq!(pca.clone().select_components(Minka).fit(&complete_data).unwrap().n_components(), 24);
    run_cases(0..5, |seed| {
        let pca = pca.clone().seed(seed).select_components(ParallelAnalysis);
        assert_eq!(pca.fit(&complete_data).unwrap().n_components(), 5);
        let model = pca.with_missing_policy(MissingPolicy::Iterative).fit(&x).unwrap();
        // With all rows, the sixth variance computed by numpy exceeds its threshold.
        assert_eq!((model.n_components(), model.n_samples()), (6, 2800));
    });
}

test_both_types!(criteria_select_factor_count_on_each_fit_path);
