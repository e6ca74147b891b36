//! The results of `MissingPolicy::Mean` and `Iterative`.

use super::*;
use hotelling::{Backend, ElementType, Error, Model, Solver, Weighted};

/// The fit paths that support `policy`, on the current back end.
fn list_fit_paths(policy: MissingPolicy, row_count: usize, column_count: usize) -> Vec<FitPath> {
    let mut fit_paths = FitPath::list_for_shape(row_count, column_count);
    fit_paths.retain(|fit_path| match fit_path {
        FitPath::Partitions(_) | FitPath::ColumnPartitions(_) | FitPath::OnBackend(..) => false,
        FitPath::ColumnBatches(..) => policy == MissingPolicy::Mean,
        _ => true,
    });
    fit_paths
}

#[track_caller]
fn assert_same_model(actual: &Model, expected: &Model, tolerance: f64) {
    assert_close_relative(actual.explained_variance(), expected.explained_variance(), tolerance);
    assert_close_relative(&[actual.noise_variance()], &[expected.noise_variance()], tolerance);
    assert_close_relative(actual.scale(), expected.scale(), tolerance);
    assert_close_absolute(actual.mean(), expected.mean(), tolerance * compute_max_abs(expected.mean()));
    let [actual, expected] =
        [&actual.align_signs(expected).unwrap(), expected].map(|model| model.components().to_mat());
    assert_close_absolute(actual.as_slice(), expected.as_slice(), 10.0 * tolerance);
}

/// Asserts that a fit of `x`, imputed by `model`, reproduces `model`.
#[track_caller]
fn assert_fixed_point(pca: &Pca, model: &Model, x: &Mat<f64>, weights: &[f64], tolerance: f64) {
    let imputed_data = model.impute_missing(x).unwrap();
    assert_same_model(model, &pca.fit(Weighted::new(&imputed_data, weights)).unwrap(), tolerance);
}

/// A tall and a wide shape, with each pair of values of `standardize`, `center` and weights.
fn list_option_cases() -> impl Iterator<Item = ((usize, usize), bool, bool, bool)> {
    let options = [(false, true, false), (true, true, true), (false, false, true), (true, false, false)];
    [(90, 12), (25, 70)].into_iter().flat_map(move |shape| {
        options.map(|(standardize, center, is_weighted)| (shape, standardize, center, is_weighted))
    })
}

fn build_weights(row_count: usize, is_weighted: bool) -> Vec<f64> {
    if is_weighted { build_nonuniform_weights(row_count) } else { vec![1.0; row_count] }
}

fn mean_policy_fits_mean_imputed_data<T: Real>() {
    run_cases(list_option_cases(), |((row_count, column_count), standardize, center, is_weighted)| {
        let x = remove_entries::<T>(&generate_factor_data(row_count, column_count, 3, 0.3), 0.15);
        let (x_f64, weights) = (widen_matrix(x.view()), build_weights(row_count, is_weighted));
        let compute_mean = |j| {
            let observed_entries =
                x_f64.view().iter_col(j).zip(&weights).filter(|(value, _)| !value.is_nan());
            observed_entries.clone().map(|(value, w)| value * w).sum::<f64>()
                / observed_entries.map(|(_, w)| w).sum::<f64>()
        };
        let mean_imputed: Mat<f64> =
            map_entries(&x_f64, |_, j, value| if value.is_nan() { compute_mean(j) } else { value });
        let pca = Pca::new().components(3).standardize(standardize).center(center);
        let expected = pca.fit(Weighted::new(&mean_imputed, &weights)).unwrap();
        let pca = pca.with_missing_policy(MissingPolicy::Mean);
        run_cases(list_fit_paths(MissingPolicy::Mean, row_count, column_count), |fit_path| {
            let model = fit_path.fit_model(&pca, &x, is_weighted.then_some(&weights)).unwrap();
            assert_same_model(&model, &expected, select_by_type::<T, _>(1e-9, 1e-4));
            let imputed_data = model.impute_missing(&x).unwrap();
            assert_close_absolute(
                imputed_data.as_slice(),
                mean_imputed.as_slice(),
                select_by_type::<T, _>(1e-12, 1e-5),
            );
            assert_eq!(model.missing_policy(), MissingPolicy::Mean);
            assert_eq!(model.element_type(), select_by_type::<T, _>(ElementType::F64, ElementType::F32));
        });
    });
}

fn iterative_policy_converges_to_fixed_point<T: Real>() {
    run_cases(list_option_cases(), |((row_count, column_count), standardize, center, is_weighted)| {
        let x = remove_entries::<T>(&generate_factor_data(row_count, column_count, 3, 0.3), 0.15);
        let (x_f64, weights) = (widen_matrix(x.view()), build_weights(row_count, is_weighted));
        let pca = build_iterative_pca(3).standardize(standardize).center(center);
        run_cases(list_fit_paths(MissingPolicy::Iterative, row_count, column_count), |fit_path| {
            let model = fit_path.fit_model(&pca, &x, is_weighted.then_some(&weights)).unwrap();
            assert_fixed_point(&pca, &model, &x_f64, &weights, select_by_type::<T, _>(1e-8, 1e-4));
        });
    });
}

#[test]
fn iterative_policy_matches_unaccelerated_iteration_in_numpy() {
    let x: Mat<f64> =
        map_entries(
            &load_dataset("usarrests"),
            |i, j, value| if (4 * i + j) % 7 == 0 { f64::NAN } else { value },
        );
    run_cases([("imputed", false), ("imputed standardized", true)], |(name, standardize)| {
        let expected = ReferenceResults::read_file("inference").get_matrix(name);
        let model = build_iterative_pca(2).standardize(standardize).fit(&x).unwrap();
        assert_close_relative(model.impute_missing(&x).unwrap().as_slice(), expected.as_slice(), 1e-7);
    });
}

#[test]
fn iterative_policy_recovers_low_rank_data() {
    run_cases(
        [(200, 20, 3, 3), (30, 100, 3, 3), (200, 20, 3, 4), (300, 260, 1, 2)],
        |(row_count, column_count, rank, k)| {
            let complete_data = generate_factor_data(row_count, column_count, rank, 0.0);
            let x = remove_entries::<f64>(&complete_data, 0.1);
            let imputed_data = build_iterative_pca(k).fit(&x).unwrap().impute_missing(&x).unwrap();
            assert_close_absolute(imputed_data.as_slice(), complete_data.as_slice(), 1e-6);
        },
    );
}

/// The variance beyond the rank tends to 0, so its final value is the error of the iteration.
#[test]
fn iterative_policy_does_not_count_imputation_error_in_rank() {
    run_cases(0..8, |seed| {
        let factors = generate_normal_matrix(25, 2, seed);
        let x = remove_entries::<f64>(&build_matrix(25, 6, |i, j| factors[(i, j % 2)]), 0.05);
        let model = build_iterative_pca(3).standardize(seed % 2 == 0).fit(&x).unwrap();
        assert_eq!(model.rank(), 2);
        let verification = model.verify(&x).unwrap();
        assert!(verification.holds(), "{verification}");
    });
}

/// With few rows or many components the noise variance tends to 0, and the imputations are ill-conditioned.
#[test]
fn iterative_policy_returns_only_fixed_points_on_small_matrices() {
    run_cases(0..400, |seed| {
        let mut rng = SeededRng::new(seed);
        let (row_count, column_count) = (3 + rng.sample_index(24), 3 + rng.sample_index(5));
        let factors = generate_normal_matrix(row_count, column_count, seed);
        let x: Mat<f64> = map_entries(&factors, |i, j, value| match seed % 4 {
            _ if i > 0 && rng.sample_uniform() < 0.15 => f64::NAN,
            0 => factors[(i, j % 2)],
            1 => value * 0.01_f64.powi(j as i32),
            2 => value + 1e6,
            _ => value * f64::from(j != 1),
        });
        let (k, standardize) = (row_count.min(column_count) - rng.sample_index(3), rng.sample_index(2) == 0);
        let pca = build_iterative_pca(k).standardize(standardize).center(rng.sample_index(4) > 0);
        let model = match pca.fit(&x) {
            Err(Error::IterationLimit { .. }) => {
                // Any k + 1 rows lie in an affine subspace of dimension k, so they do not determine the model.
                let complete_row_count =
                    (0..row_count).filter(|&i| !x.row(i).iter().any(|value| value.is_nan())).count();
                // Convergence is not guaranteed if unstandardized column scales differ by 1e10 or more.
                let is_graded = seed % 4 == 1 && column_count >= 6 && !standardize;
                return assert!(
                    is_graded || complete_row_count <= k + 1,
                    "IterationLimit for {row_count} × {column_count}, k = {k}: complete_row_count is \
                     {complete_row_count}, expected at most k + 1"
                );
            }
            result => result.unwrap(),
        };
        let verification = model.verify(&x).unwrap();
        assert!(verification.holds(), "{verification}");
        let refitted_model = pca.fit(model.impute_missing(&x).unwrap()).unwrap();
        for (c, &expected) in refitted_model.explained_variance().iter().enumerate() {
            // Each of the two fits may have the guaranteed error.
            let tolerance =
                2.0 * get_relative_tolerance::<f64>() * expected + model.variance_error_bounds()[c];
            assert_within(c, model.explained_variance()[c], expected, tolerance);
        }
    });
}

#[test]
fn iterative_policy_converges_on_adversarial_inputs() {
    let factor_data = generate_factor_data(300, 20, 3, 0.3);
    let transform_entries =
        |map_entry: fn(usize, f64) -> f64| map_entries(&factor_data, |_, j, value| map_entry(j, value));
    let inputs: [(&str, Mat<f64>, usize, f64, f64); _] = [
        ("independent columns", generate_normal_matrix(300, 20, 5), 5, 0.2, 1e-8),
        ("more components than factors", factor_data.clone(), 10, 0.1, 1e-8),
        ("60% missing", factor_data.clone(), 3, 0.6, 1e-8),
        ("all components", generate_well_conditioned(300, 5, 1), 5, 0.05, 1e-8),
        ("large means", transform_entries(|_, value| value + 1e8), 3, 0.1, 1e-6),
        ("graded columns", transform_entries(|j, value| value * [1e6, 1e3, 1.0][j.min(2)]), 4, 0.1, 1e-7),
        ("values near underflow", transform_entries(|_, value| value * 1e-140), 3, 0.1, 1e-8),
        ("values near overflow", transform_entries(|_, value| value * 1e140), 3, 0.1, 1e-8),
        ("constant column", transform_entries(|j, value| if j == 2 { 0.1 } else { value }), 3, 0.1, 1e-8),
    ];
    for (name, complete_data, k, missing_fraction, tolerance) in inputs {
        let x = remove_entries(&complete_data, missing_fraction);
        run_cases([(name, false), (name, true)], |(_, standardize)| {
            let pca = build_iterative_pca(k).standardize(standardize);
            assert_fixed_point(&pca, &pca.fit(&x).unwrap(), &x, &[1.0; 300], tolerance);
        });
    }
}

#[test]
fn constant_data_with_missing_entries_has_rank_zero() {
    let x = remove_entries::<f64>(&build_matrix(30, 4, |_, j| 0.1 * j as f64), 0.3);
    run_cases(IMPUTING_POLICIES, |policy| {
        run_cases(list_fit_paths(policy, 30, 4), |fit_path| {
            let pca = Pca::new().components(2).standardize(true).with_missing_policy(policy);
            let model = fit_path.fit_model(&pca, &x, None).unwrap();
            assert_eq!((model.total_variance(), model.mean()), (0.0, &[0.0, 0.1, 0.2, 0.1 * 3.0][..]));
        });
    });
}

#[test]
fn implicit_sparse_zeros_are_observed_values() {
    let x = remove_entries::<f64>(&generate_sparse_counts(120, 30, 1), 0.03);
    run_cases(IMPUTING_POLICIES, |policy| {
        let pca = Pca::new().components(2).with_missing_policy(policy);
        let expected = pca.fit(&x).unwrap();
        run_cases(list_fit_paths(policy, 120, 30), |fit_path| {
            assert_same_model(&fit_path.fit_model(&pca, &x, None).unwrap(), &expected, 1e-7);
        });
    });
}

#[test]
fn integer_weights_equal_repeated_rows() {
    let x = remove_entries::<f64>(&generate_factor_data(60, 8, 2, 0.3), 0.1);
    let weights: Vec<_> = (0..60).map(|i| f64::from(i % 3)).collect();
    let row_indices: Vec<_> = (0..60).flat_map(|i| std::iter::repeat_n(i, i % 3)).collect();
    let repeated_rows: Mat<f64> = build_matrix(row_indices.len(), 8, |i, j| x[(row_indices[i], j)]);
    let pca = build_iterative_pca(2);
    assert_same_model(
        &pca.fit(Weighted::new(&x, &weights)).unwrap(),
        &pca.fit(&repeated_rows).unwrap(),
        1e-8,
    );
}

#[test]
fn row_with_no_observed_value_has_zero_scores() {
    let mut x = remove_entries::<f64>(&generate_factor_data(40, 6, 2, 0.3), 0.1);
    x.row_mut(7).fill(f64::NAN);
    run_cases(IMPUTING_POLICIES, |policy| {
        let (_, scores) = Pca::new().components(2).with_missing_policy(policy).fit_transform(&x).unwrap();
        assert_eq!(scores.row(7), [0.0, 0.0]);
        assert!(scores.as_slice().iter().all(|score| score.is_finite()));
    });
}

#[test]
fn policy_preserves_model_and_pass_count_for_complete_data() {
    let (x, pca) = (generate_factor_data(50, 9, 2, 0.3), Pca::new().components(2));
    run_cases(IMPUTING_POLICIES, |policy| {
        let imputing_pca = pca.clone().with_missing_policy(policy);
        run_cases(FitPath::list_for_shape(50, 9), |fit_path| {
            let expected = fit_path.fit_model(&pca, &x, None).unwrap().with_missing_policy(policy);
            assert!(fit_path.fit_model(&imputing_pca, &x, None).unwrap() == expected);
        });
        assert_eq!(count_passes(&imputing_pca, &x), 1);
    });
}

fn count_passes(pca: &Pca, x: &Mat<f64>) -> usize {
    let (model, pass_count) = fit_and_count_passes(pca, &[x]);
    model.unwrap();
    pass_count
}

#[test]
fn acceleration_reduces_pass_count() {
    let (x, pca) = (remove_entries(&generate_factor_data(3000, 100, 30, 0.3), 0.1), build_iterative_pca(10));
    let (fixed_point, pass_count) = (pca.fit(&x).unwrap(), count_passes(&pca, &x));
    let mut model = pca.clone().with_missing_policy(MissingPolicy::Mean).fit(&x).unwrap();
    for _ in 0..pass_count {
        model = pca.fit(model.impute_missing(&x).unwrap()).unwrap();
    }
    let relative_error = (model.explained_variance()[9] / fixed_point.explained_variance()[9] - 1.0).abs();
    assert!(
        relative_error > 1e-7,
        "relative_error after {pass_count} unaccelerated steps is {relative_error:e}, expected above 1e-7"
    );
}

/// At matrix order 300 the iteration starts with approximate refits.
#[test]
fn subspace_iteration_converges_to_fixed_point() {
    let (x, weights) =
        (remove_entries(&generate_factor_data(600, 300, 5, 1.0), 0.1), build_nonuniform_weights(600));
    let cases =
        [(Layout::RowMajor, false, true), (Layout::Csc, true, true), (Layout::ColumnMajor, true, false)];
    run_cases(cases, |(layout, standardize, center)| {
        let pca = build_iterative_pca(2).standardize(standardize).center(center);
        let model = FitPath::InMemory(Solver::Auto, layout).fit_model(&pca, &x, Some(&weights)).unwrap();
        assert_fixed_point(&pca, &model, &x, &weights, 1e-8);
    });
    let pass_count = count_passes(&build_iterative_pca(2).solver(Solver::MatrixFree), &x);
    assert!(pass_count <= 40, "pass_count is {pass_count}, expected at most 40");
}

/// Each input has several blocks.
#[test]
fn large_fits_are_independent_of_thread_count() {
    let cases = [(12_000, 50, Layout::RowMajor), (50, 12_000, Layout::RowMajor), (50, 12_000, Layout::Csr)];
    run_cases(cases, |(row_count, column_count, layout)| {
        let (x, pca) = (
            remove_entries(&generate_factor_data(row_count, column_count, 2, 0.3), 0.05),
            build_iterative_pca(2),
        );
        let fit_path = FitPath::InMemory(Solver::Auto, layout);
        let [serial_model, parallel_model] = [1, 3].map(|thread_count| {
            Backend::current().install(thread_count, || fit_path.fit_model(&pca, &x, None).unwrap()).unwrap()
        });
        assert!(serial_model == parallel_model);
        assert_fixed_point(&pca, &serial_model, &x, &vec![1.0; row_count], 1e-8);
    });
}

#[cfg(feature = "half")]
#[test]
fn imputation_preserves_half_precision_element_type() {
    let x = remove_entries::<f64>(&generate_factor_data(80, 10, 2, 0.3), 0.1);
    let x_f16 = Mat::from_fn(80, 10, |i, j| half::f16::from_f64(x[(i, j)])).unwrap();
    let x_f64: Mat<f64> = build_matrix(80, 10, |i, j| x_f16[(i, j)].to_f64());
    run_cases(IMPUTING_POLICIES, |policy| {
        let pca = Pca::new().components(2).with_missing_policy(policy);
        let model = pca.fit(&x_f16).unwrap();
        assert_eq!(model.element_type(), ElementType::F16);
        assert_same_model(&model, &pca.fit(&x_f64).unwrap(), 1e-5);
    });
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn metabolite_fit_matches_reference_fixed_point() {
    let [x, complete_data] = ["metabolite", "metabolite_complete"].map(|name| load_incomplete_table(name, 0));
    let model = build_iterative_pca(5).fit(&x).unwrap();
    let compute_rmse = |model: &Model| {
        let imputed_data = model.impute_missing(&x).unwrap();
        let squared_errors =
            imputed_data.as_slice().iter().zip(complete_data.as_slice()).map(|(a, b)| (a - b).powi(2));
        let missing_count = x.as_slice().iter().filter(|entry| entry.is_nan()).count();
        (squared_errors.sum::<f64>() / missing_count as f64).sqrt()
    };
    assert_within("RMSE", compute_rmse(&model), 0.15555924, 1e-8);
    let expected_variances = [9.93631425, 1.3156007, 0.66605689, 0.64270174, 0.41278825];
    assert_close_absolute(model.explained_variance(), &expected_variances, 1e-8);
    assert_within("noise variance", model.noise_variance(), 0.01179239732, 1e-10);
    let mean_model = Pca::new().with_missing_policy(MissingPolicy::Mean).fit(&x).unwrap();
    assert_within("RMSE of the means", compute_rmse(&mean_model), 0.3548239, 1e-7);
}

test_both_types!(mean_policy_fits_mean_imputed_data, iterative_policy_converges_to_fixed_point);
