//! `verify` accepts a correct model, and rejects a perturbed model or mismatched data.

use crate::support::*;
use hotelling::{Mat, Model, Pca, Real, Weighted};

fn is_model_verified<T: Real>(model: &Model, x: &Mat<T>) -> bool {
    let verification = model.verify(x).unwrap();
    assert_eq!(verification.residuals().len(), model.n_components());
    assert_eq!(verification.holds(), verification.checks().iter().all(|check| check.holds()));
    let report = verification.to_string();
    assert!(verification.checks().iter().all(|check| report.contains(check.name)));
    verification.holds()
}

fn accepts_correct_models<T: Real>() {
    run_cases([(80, 12), (12, 80)], |(row_count, column_count)| {
        let (x, weights) =
            (generate_well_conditioned::<T>(row_count, column_count, 1), build_nonuniform_weights(row_count));
        run_cases(0..16, |option_bits| {
            let pca = Pca::new()
                .center(option_bits & 1 == 0)
                .standardize(option_bits & 2 == 0)
                .whiten(option_bits & 4 == 0)
                .ddof(option_bits / 8);
            run_cases(SOLVERS, |solver| {
                assert!(is_model_verified(
                    &pca.clone().solver(solver).components(1 + option_bits % 12).fit(&x).unwrap(),
                    &x
                ))
            });
            let model = pca.fit(Weighted::new(&x, &weights)).unwrap();
            assert!(model.verify(Weighted::new(&x, &weights)).unwrap().holds());
            assert!(!is_model_verified(&model, &x));
        });
    });
}

fn accepts_components_beyond_rank<T: Real>() {
    run_cases([(2, 2), (3, 4), (7, 7), (6, 40)], |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, 6);
        run_on_each_fit_path(&Pca::new().standardize(true), &x, |model| {
            assert!(is_model_verified(&model, &x))
        });
    });
}

fn batch_verification_requires_all_rows<T: Real>() {
    let x = generate_well_conditioned::<T>(90, 7, 2);
    let model = Pca::new().components(3).fit(&x).unwrap();
    let verify_first_batches = |batch_count: usize| {
        model.verify_batches(|sink| {
            Ok((0..batch_count).try_for_each(|i| sink.push(x.view().row_range(9 * i..9 * i + 9)))?)
        })
    };
    assert!(verify_first_batches(10).unwrap().holds());
    assert!(!verify_first_batches(9).unwrap().holds());
}

fn rejects_mismatched_data<T: Real>() {
    let (x, perturbation) =
        (generate_well_conditioned::<f64>(200, 8, 3), 30.0 * get_relative_tolerance::<T>());
    run_cases([2, 8], |k| {
        let model = Pca::new().components(k).fit(cast_matrix::<T>(&x)).unwrap();
        assert!(!is_model_verified(&model, &generate_well_conditioned::<T>(200, 8, 4)), "another sample");
        assert!(
            !is_model_verified::<T>(&model, &map_entries(&x, |i, j, _| x[(i, j ^ 1)])),
            "swapped columns"
        );
        assert!(
            !is_model_verified::<T>(&model, &map_entries(&x, |_, _, z| z + 10.0 * perturbation)),
            "data shifted by 10 × perturbation, where perturbation is {perturbation}"
        );
        assert!(
            !is_model_verified::<T>(
                &model,
                &map_entries(&x, |_, j, z| z + perturbation * (z - model.mean()[j]))
            ),
            "data scaled by 1 + perturbation, where perturbation is {perturbation}"
        );
        assert!(is_model_verified::<T>(&model, &map_entries(&x, |i, j, _| x[(199 - i, j)])), "permuted rows");
    });
}

/// A model of a perturbed covariance matrix is a perturbed model. The data's axes are the
/// coordinate axes, and its variances decrease by factors of 1000, so an absolute check would not
/// detect an error in the smallest variance.
#[test]
fn rejects_perturbed_model() {
    let variances = build_geometric_sequence(4, 1e-9);
    let x: Mat<f64> =
        map_entries(&generate_with_spectrum(100, 4, &[1.0; 4], 5), |_, j, z| z * variances[j].sqrt());
    let fit_perturbed_model = |index: (usize, usize), relative_perturbation: f64, k| {
        let c: Mat<f64> = build_matrix(4, 4, |i, j| {
            (f64::from(i == j) + relative_perturbation * f64::from((i.min(j), i.max(j)) == index))
                * variances[i.min(j)]
        });
        Pca::new().components(k).fit_covariance_matrix(c.view(), None, 100).unwrap()
    };
    assert!(is_model_verified(&fit_perturbed_model((0, 0), 0.0, 4), &x));
    run_cases([(0, 0), (2, 2), (3, 3), (0, 1), (2, 3)], |index| {
        assert!(!is_model_verified(&fit_perturbed_model(index, 1e-6, 4), &x))
    });
    // An axis rotated toward a component that the model discarded.
    let verification = fit_perturbed_model((1, 2), 1e-6, 2).verify(&x).unwrap();
    assert!(!verification.holds());
    assert_close_relative(&verification.residuals()[1..], &[1e-6], 0.01);
}

/// The model contains true eigenpairs of the data, but omits the eigenpair at `omitted_index`.
fn rejects_model_that_omits_larger_component<T: Real>() {
    // (columns, components, omitted index, ratio of consecutive variances)
    run_cases(
        [(2, 1, 0, 0.5), (12, 1, 0, 0.9), (12, 4, 1, 0.9), (300, 3, 2, 0.98)],
        |(p, k, omitted_index, variance_ratio)| {
            let variances: Vec<_> = (0..p).map(|i| f64::powi(variance_ratio, i as i32)).collect();
            let x = cast_matrix::<T>(&generate_with_spectrum(400, p, &variances, 7));
            let full_model = Pca::new().fit(&x).unwrap();
            let build_model = |indices: &[usize]| {
                let components = build_matrix::<f64>(k, p, |i, j| full_model.components()[(indices[i], j)]);
                let retained_variances: Vec<_> =
                    indices.iter().map(|&i| full_model.explained_variance()[i]).collect();
                let noise_variance =
                    (full_model.total_variance() - retained_variances.iter().sum::<f64>()) / (p - k) as f64;
                Model::from_components(
                    components.view(),
                    full_model.mean(),
                    full_model.scale(),
                    &retained_variances,
                    noise_variance,
                    400,
                )
                .unwrap()
            };
            assert!(is_model_verified(&full_model.truncate(k).unwrap(), &x));
            let indices: Vec<_> = (0..=k).filter(|&i| i != omitted_index).collect();
            let verification = build_model(&indices).verify(&x).unwrap();
            let failed_checks: Vec<_> =
                verification.checks().iter().filter(|check| !check.holds()).map(|check| check.name).collect();
            assert!(failed_checks.contains(&"no larger component is omitted"), "{verification}");
            assert!(failed_checks.len() == 1 || select_by_type::<T, _>(false, true), "{verification}");
        },
    );
}

fn accepts_models_of_adversarial_inputs<T: Real>() {
    let normal_samples = generate_normal_matrix(1000, 200, 8);
    let cases: [(&str, Mat<T>); 6] = [
        ("outlier row", map_entries(&normal_samples, |i, _, g| if i == 0 { 1e5 } else { 0.01 * g })),
        ("log-normal", map_entries(&normal_samples, |i, _, g| (3.0 * normal_samples[(i, 0)] + g).exp())),
        ("large mean", map_entries(&normal_samples, |_, _, g| g + select_by_type::<T, _>(1e8, 1e4))),
        ("graded columns", map_entries(&normal_samples, |_, j, g| g * 0.8_f64.powi(j as i32))),
        (
            "rank 3",
            map_entries(&normal_samples, |i, j, _| normal_samples[(i, j % 3)] * (1.0 + j as f64 / 7.0)),
        ),
        ("tied variances", cast_matrix(&generate_with_spectrum(1000, 200, &[1.0; 30], 9))),
    ];
    run_cases(0..cases.len(), |index| {
        let (name, x) = &cases[index];
        run_cases([(1, false), (5, false), (5, true), (200, false)], |(k, standardize)| {
            let verification =
                Pca::new().components(k).standardize(standardize).fit(x).unwrap().verify(x).unwrap();
            assert!(verification.holds(), "{name}\n{verification}");
        });
    });
}

#[test]
fn checks_score_means_if_and_only_if_model_is_centered() {
    let symmetric_data: Mat<f64> =
        build_matrix(4, 2, |i, j| [[2.0, 1.0], [-2.0, 1.0], [2.0, -1.0], [-2.0, -1.0]][i][j]);
    // These rows have the same second moments about zero, but not mean 0.
    let reflected_data: Mat<f64> = map_entries(&symmetric_data, |_, j, x| if j == 0 { x.abs() } else { x });
    run_cases([true, false], |center| {
        let model = Pca::new().center(center).fit(&symmetric_data).unwrap();
        assert_eq!(model.is_centered(), center);
        assert_eq!(is_model_verified(&model, &reflected_data), !center);
    });
}

#[test]
fn rejects_data_in_which_constant_column_varies() {
    let x = generate_well_conditioned::<f64>(50, 4, 10);
    let x_with_constant: Mat<f64> = map_entries(&x, |_, j, value| if j == 2 { 3.0 } else { value });
    let model = Pca::new().components(2).fit(&x_with_constant).unwrap();
    assert!(is_model_verified(&model, &x_with_constant));
    assert!(!is_model_verified(&model, &x));
}

test_both_types!(
    rejects_model_that_omits_larger_component,
    accepts_models_of_adversarial_inputs,
    accepts_correct_models,
    accepts_components_beyond_rank,
    batch_verification_requires_all_rows,
    rejects_mismatched_data
);
