//! Agreement with mpmath, scikit-learn and R, through the scripts in `tests/reference`.

use crate::support::*;
use hotelling::{Covariance, Mat, Pca, Real, Weighted};

/// The comparison also validates the oracle that the other tests depend on.
fn adversarial_inputs_match_mpmath<T: Real>() {
    let reference_results = ReferenceResults::read_file("extended");
    let case_names = reference_results.list_names().filter_map(|name| name.strip_suffix(" data"));
    let case_names: Vec<&str> =
        case_names.filter(|case_name| case_name.starts_with(select_by_type::<T, _>("f64", "f32"))).collect();
    assert_eq!(case_names.len(), 9);
    run_cases(case_names, |case_name| {
        let [x, variances, axes] = ["data", "variances", "axes"]
            .map(|key_suffix| reference_results.get_matrix(&format!("{case_name} {key_suffix}")));
        let (x, k) = (cast_matrix::<T>(&x), axes.rows());
        let problem =
            if case_name.ends_with("standardized") { STANDARDIZED_PROBLEM } else { DEFAULT_PROBLEM };
        let exact = assert_accuracy_on_each_fit_path(problem, &x, &[k]);
        assert_close_relative(&exact.variances[..k], variances.as_slice(), 1e-15);
        for (j, axis) in exact.axes[..k].iter().enumerate() {
            assert_within(
                ("axis", j),
                compute_distance_from_span(axis, [axes.row(j)].into_iter()),
                0.0,
                1e-14,
            );
        }
    });
}

/// Returns an assertion that values match the named output of `script_name`,
/// relative to its largest magnitude.
fn build_reference_assertion(script_name: &str, relative_tolerance: f64) -> impl Fn(&str, &[f64]) {
    let reference_results = ReferenceResults::read_file(script_name);
    move |name, actual| {
        let expected = reference_results.get_matrix(name).into_vec();
        run_cases([name], |_| {
            assert_close_absolute(actual, &expected, relative_tolerance * compute_max_abs(&expected))
        });
    }
}

fn flatten_result<T: Real>(result: hotelling::Result<Mat<T>>) -> Vec<f64> {
    widen_matrix(result.unwrap().view()).into_vec()
}

fn usarrests_matches_scikit_learn<T: Real>() {
    let (x, assert_reference) = (
        cast_matrix::<T>(&load_dataset("usarrests")),
        build_reference_assertion("scikit", select_by_type::<T, _>(1e-11, 1e-4)),
    );
    let (first_rows, pca) = (x.view().row_range(0..5), Pca::new().components(2));
    run_cases([(false, "scores"), (true, "whitened scores")], |(whiten, scores_key)| {
        run_on_each_fit_path(&pca.clone().whiten(whiten), &x, |model| {
            assert_reference("mean", model.mean());
            assert_reference("components", widen_matrix(model.components()).as_slice());
            assert_reference("explained variance", model.explained_variance());
            assert_reference("explained variance ratio", model.explained_variance_ratio());
            assert_reference("singular values", &model.singular_values());
            assert_reference("noise variance", &[model.noise_variance()]);
            assert_reference(scores_key, &flatten_result(model.transform(first_rows)));
            assert_reference(
                "reconstruction",
                &flatten_result(model.inverse_transform(model.transform(first_rows).unwrap().view())),
            );
            assert_reference("log-likelihood", &model.log_likelihood(first_rows).unwrap());
        });
    });
    assert_reference(
        "log-likelihood of all components",
        &Pca::new().fit(&x).unwrap().log_likelihood(first_rows).unwrap(),
    );
    run_on_each_fit_path(&pca.center(false), &x, |model| {
        assert_reference("truncated singular values", &model.singular_values());
        assert_reference("truncated components", widen_matrix(model.components()).as_slice());
        assert_reference("truncated scores", &flatten_result(model.transform(first_rows)));
    });
}

fn usarrests_matches_prcomp<T: Real>() {
    let (x, assert_reference) = (
        cast_matrix::<T>(&load_dataset("usarrests")),
        build_reference_assertion("prcomp", select_by_type::<T, _>(1e-11, 1e-4)),
    );
    let pca = Pca::new().components(2);
    run_cases([false, true], |whiten| {
        let model = pca.clone().standardize(true).whiten(whiten).fit(&x).unwrap();
        assert_reference("scale", model.scale());
        assert_reference("standard deviations", &model.standard_deviations());
        assert_reference("cumulative ratio", &model.cumulative_variance_ratio());
        assert_reference("loadings", transpose_matrix(&model.loadings()).as_slice());
        assert_reference("correlations", transpose_matrix(&model.correlations()).as_slice());
        assert_reference("variable cos2", transpose_matrix(&model.variable_cos2()).as_slice());
        assert_reference(
            "variable contributions",
            transpose_matrix(&model.variable_contributions()).as_slice(),
        );
        run_cases(LAYOUTS, |layout| {
            with_view!(MatrixStorage::new(x.view().row_range(0..5), layout), |first_rows| {
                if !whiten {
                    assert_reference("scores", &flatten_result(model.transform(first_rows)));
                }
                assert_reference("row cos2", &flatten_result(model.row_cos2(first_rows)));
                assert_reference("row contributions", &flatten_result(model.row_contributions(first_rows)));
                assert_reference("t squared", &model.t_squared(first_rows).unwrap());
                assert_reference("residuals", &flatten_result(model.residuals(first_rows)));
                assert_reference("reconstruction error", &model.reconstruction_error(first_rows).unwrap());
            });
        });
    });
    let unscaled_correlations = transpose_matrix(&pca.fit(&x).unwrap().correlations());
    assert_reference(
        "unscaled correlations",
        map_entries(&unscaled_correlations, |_, _, r| r.abs()).as_slice(),
    );
    assert_reference(
        "uncentered deviations",
        &Pca::new().center(false).fit(&x).unwrap().standard_deviations(),
    );
}

#[test]
fn covariance_matrix_fit_matches_princomp() {
    let (x, reference_results, assert_reference) = (
        load_dataset("usarrests"),
        ReferenceResults::read_file("prcomp"),
        build_reference_assertion("prcomp", 1e-12),
    );
    let [accumulator, ..] = build_accumulators(&x);
    assert_reference("covariance", &flatten_result(accumulator.covariance(1)));
    assert_reference("correlation", &flatten_result(accumulator.correlation()));
    let fit_matrix = |pca: Pca, name| {
        pca.fit_covariance_matrix(reference_results.get_matrix(name).view(), Some(&accumulator.mean()), 50)
            .unwrap()
    };
    assert_reference(
        "deviations from covariance",
        &fit_matrix(Pca::new(), "covariance").standard_deviations(),
    );
    assert_reference(
        "deviations from correlation",
        &fit_matrix(Pca::new(), "correlation").standard_deviations(),
    );
    let standardized_model = fit_matrix(Pca::new().standardize(true).components(2), "covariance");
    assert_reference("scores", &flatten_result(standardized_model.transform(x.view().row_range(0..5))));
}

#[test]
fn weighted_fit_matches_cov_wt() {
    let (x, assert_reference) = (load_dataset("usarrests"), build_reference_assertion("prcomp", 1e-12));
    let weights: Vec<f64> = (1..=50).map(|i| f64::from(i).sqrt()).collect();
    let mut accumulator = Covariance::new(4).unwrap();
    accumulator.update(Weighted::new(&x, &weights)).unwrap();
    assert_reference("weighted mean", &accumulator.mean());
    assert_reference("weighted covariance", &flatten_result(accumulator.covariance(0)));
    run_cases(
        [(false, "weighted deviations"), (true, "weighted standardized deviations")],
        |(standardize, name)| {
            let model = Pca::new().ddof(0).standardize(standardize).fit(Weighted::new(&x, &weights));
            assert_reference(name, &model.unwrap().standard_deviations());
        },
    );
}

test_both_types!(adversarial_inputs_match_mpmath, usarrests_matches_scikit_learn, usarrests_matches_prcomp);
