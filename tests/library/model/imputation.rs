//! Incomplete rows in `impute_missing`, `transform` and the row statistics.

use crate::support::*;
use hotelling::{Backend, Error, Mat, MissingPolicy, Model, Pca, Real};

/// Sets entries to NaN with a probability that grows from 0 in the first row to 1 in the last.
fn remove_entries<T: Real>(x: &Mat<f64>) -> Mat<T> {
    let mut rng = SeededRng::new(1);
    map_entries(
        x,
        |i, _, value| {
            if rng.sample_uniform() * ((x.rows() - 1) as f64) < i as f64 { f64::NAN } else { value }
        },
    )
}

/// μₘ + Cₘₒ Cₒₒ⁻¹ (xₒ − μₒ) for the model's p × p covariance C, by eliminating each observed variable.
fn compute_conditional_mean(model: &Model, row: &[f64]) -> Vec<f64> {
    let (p, v, noise_variance) = (row.len(), model.components(), model.noise_variance());
    let mut covariance: Mat<f64> = build_matrix(p, p, |i, j| {
        let terms = model.explained_variance().iter().enumerate();
        let signal_covariance: f64 =
            terms.map(|(c, variance)| (variance - noise_variance) * v[(c, i)] * v[(c, j)]).sum();
        (signal_covariance + f64::from(i == j) * noise_variance) * model.scale()[i] * model.scale()[j]
    });
    let mut mean = model.mean().to_vec();
    for observed_index in (0..p).filter(|&j| !row[j].is_nan()) {
        let (pivot_row, innovation) =
            (covariance.row(observed_index).to_vec(), row[observed_index] - mean[observed_index]);
        for i in 0..p {
            let gain = pivot_row[i] / pivot_row[observed_index];
            mean[i] += gain * innovation;
            covariance
                .row_mut(i)
                .iter_mut()
                .zip(&pivot_row)
                .for_each(|(entry, pivot)| *entry -= gain * pivot);
        }
    }
    mean
}

#[test]
fn imputed_entries_are_gaussian_conditional_means() {
    run_on_each_backend(|| {
        run_cases([(2, 1, false), (12, 3, true), (12, 12, false), (40, 19, true)], |(p, k, standardize)| {
            let x = generate_well_conditioned::<f64>(60, p, 2);
            let model = Pca::new().components(k).standardize(standardize).fit(&x).unwrap();
            let incomplete_data = remove_entries::<f64>(&x);
            let imputed_data = model.impute_missing(&incomplete_data).unwrap();
            for i in 0..x.rows() {
                assert_close_absolute(
                    imputed_data.row(i),
                    &compute_conditional_mean(&model, incomplete_data.row(i)),
                    1e-9,
                );
            }
            let entry_pairs = incomplete_data.view().iter().zip(imputed_data.view().iter());
            assert!(
                entry_pairs
                    .filter(|(original_entry, _)| !original_entry.is_nan())
                    .all(|(original_entry, imputed_entry)| original_entry == imputed_entry)
            );
        })
    });
}

#[test]
fn imputation_is_accurate_for_mixed_column_scales() {
    let normal_samples = generate_normal_matrix(60, 4, 3);
    let column_scales = [1e6, 1e3, 1.0, 1e-2];
    let x: Mat<f64> = map_entries(&normal_samples, |i, j, g| (g + normal_samples[(i, 0)]) * column_scales[j]);
    // With all components, the conditional mean does not depend on the column scales.
    let (unscaled_model, standardized_model) =
        (Pca::new().fit(&x).unwrap(), Pca::new().standardize(true).fit(&x).unwrap());
    let incomplete_data = remove_entries::<f64>(&x);
    let imputed_data = unscaled_model.impute_missing(&incomplete_data).unwrap();
    for i in 0..x.rows() {
        let expected = compute_conditional_mean(&standardized_model, incomplete_data.row(i));
        (0..4)
            .for_each(|j| assert_within((i, j), imputed_data[(i, j)], expected[j], 1e-7 * column_scales[j]));
    }
}

#[test]
fn noiseless_low_rank_data_is_recovered() {
    let x = generate_with_spectrum(50, 30, &[9.0, 4.0, 1.0], 4);
    run_cases([3, 30], |k| {
        let model = Pca::new().components(k).fit(&x).unwrap().with_missing_policy(MissingPolicy::Iterative);
        let incomplete_data = remove_entries::<f64>(&x);
        let imputed_data = model.impute_missing(&incomplete_data).unwrap();
        for i in (0..x.rows()).filter(|&i| incomplete_data.row(i).iter().filter(|x| !x.is_nan()).count() >= 5)
        {
            assert_close_absolute(imputed_data.row(i), x.row(i), 1e-7);
        }
        // With fewer observed entries than the rank, the row still lies in the subspace.
        assert!(model.reconstruction_error(&incomplete_data).unwrap().iter().all(|&error| error < 1e-12));
    });
}

fn incomplete_and_imputed_rows_have_equal_statistics<T: Real>() {
    let x = generate_well_conditioned::<f64>(1500, 25, 5);
    let (incomplete_data, tolerance) = (remove_entries::<T>(&x), select_by_type::<T, _>(1e-9, 1e-4));
    run_cases([MissingPolicy::Mean, MissingPolicy::Iterative], |policy| {
        let model = Pca::new()
            .components(4)
            .standardize(true)
            .whiten(true)
            .fit(&x)
            .unwrap()
            .with_missing_policy(policy);
        let incomplete_f64 = widen_matrix(incomplete_data.view());
        let imputed_data: Mat<f64> = match policy {
            MissingPolicy::Mean => {
                map_entries(
                    &incomplete_f64,
                    |_, j, value| if value.is_nan() { model.mean()[j] } else { value },
                )
            }
            _ => model.impute_missing(&incomplete_f64).unwrap(),
        };
        run_cases(LAYOUTS, |layout| {
            with_view!(MatrixStorage::new(incomplete_data.view(), layout), |data| {
                macro_rules! assert_same_results {
                    ($($method:ident),*) => {$(
                        let (actual, expected) = (model.$method(data).unwrap(), model.$method(&imputed_data).unwrap());
                        assert_close_absolute(actual.as_slice(), expected.as_slice(), tolerance);
                    )*};
                }
                assert_same_results!(transform, t_squared, reconstruction_error, residuals, log_likelihood);
                assert_same_results!(row_contributions, compute_t_squared_contributions, impute_missing);
            })
        });
        let row_scores = model.transform_row(incomplete_data.row(700)).unwrap();
        assert_close_absolute(&row_scores, &model.transform_row(imputed_data.row(700)).unwrap(), tolerance);
        assert_close_absolute(
            model.row_cos2(&incomplete_data).unwrap().row(700),
            model.row_cos2(&imputed_data).unwrap().row(700),
            tolerance,
        );
    });
}

#[test]
fn row_without_observed_entries_has_zero_scores() {
    let x: Mat<f64> = map_entries(&generate_normal_matrix(30, 5, 6), |_, _, g| g + 1e9);
    run_cases([MissingPolicy::Mean, MissingPolicy::Iterative], |policy| {
        let model = Pca::new().components(2).fit(&x).unwrap().with_missing_policy(policy);
        assert_eq!(model.transform_row(&[f64::NAN; 5]).unwrap(), [0.0; 2]);
    });
}

#[test]
fn rejects_nan_by_default_and_infinity_always() {
    let mut x = generate_normal_matrix(900, 30, 7);
    let model = Pca::new().components(2).fit(&x).unwrap();
    (x[(3, 4)], x[(800, 9)]) = (f64::NAN, f64::INFINITY);
    assert_error!(model.transform(&x), Error::NotFinite { row: 3, col: 4 });
    run_cases([MissingPolicy::Mean, MissingPolicy::Iterative], |policy| {
        let model = model.clone().with_missing_policy(policy);
        assert_error!(model.transform(&x), Error::NotFinite { row: 800, col: 9 });
        assert_error!(model.impute_missing(&x), Error::NotFinite { row: 800, col: 9 });
        assert_error!(model.verify(&x), Error::NotFinite { row: 800, col: 9 });
    });
}

#[test]
fn verify_imputes_missing_entries() {
    let incomplete_data = remove_entries::<f64>(&generate_well_conditioned(80, 6, 8));
    let compute_mean = |j| {
        let observed_values: Vec<_> = incomplete_data.view().iter_col(j).filter(|x| !x.is_nan()).collect();
        observed_values.iter().sum::<f64>() / observed_values.len() as f64
    };
    let mean_imputed: Mat<f64> =
        map_entries(&incomplete_data, |_, j, value| if value.is_nan() { compute_mean(j) } else { value });
    let model = Pca::new().components(2).fit(&mean_imputed).unwrap();
    assert!(model.clone().with_missing_policy(MissingPolicy::Mean).verify(&incomplete_data).unwrap().holds());
    assert!(!model.with_missing_policy(MissingPolicy::Iterative).verify(&incomplete_data).unwrap().holds());
}

#[test]
fn imputation_is_independent_of_thread_count() {
    let x = generate_well_conditioned::<f64>(4000, 40, 9);
    let (model, incomplete_data) = (Pca::new().components(5).fit(&x).unwrap(), remove_entries::<f64>(&x));
    let impute_with_threads = |thread_count| {
        Backend::current().install(thread_count, || model.impute_missing(&incomplete_data).unwrap()).unwrap()
    };
    assert_eq!(impute_with_threads(1), impute_with_threads(3));
}

test_both_types!(incomplete_and_imputed_rows_have_equal_statistics);
