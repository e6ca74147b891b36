//! Each option of `Pca`, on every fit path.

use crate::support::*;
use hotelling::{Error, Mat, Model, Pca, Real, Solver};

fn is_accurate_for_each_option_combination<T: Real>() {
    run_cases([(20, 10), (10, 20), (3, 1), (3, 3)], |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, 1);
        run_cases(0..12, |case_index| {
            let problem = Problem {
                center: case_index % 2 == 0,
                standardize: case_index / 2 % 2 == 0,
                ddof: case_index / 4,
                weights: None,
            };
            assert_accuracy_on_each_fit_path(problem, &x, &[1, row_count.min(column_count)]);
        });
    });
}

fn variance_ratios_are_relative_to_total_variance<T: Real>() {
    run_on_each_fit_path(
        &Pca::new().standardize(true).components(3),
        &generate_well_conditioned::<T>(20, 10, 2),
        |model| {
            let expected_ratios: Vec<f64> =
                model.explained_variance().iter().map(|variance| variance / 10.0).collect();
            assert_close_relative(
                model.explained_variance_ratio(),
                &expected_ratios,
                100.0 * get_epsilon::<T>(),
            );
        },
    );
}

fn variance_fraction_selects_minimum_component_count<T: Real>() {
    run_cases([(150, 60), (61, 150)], |(row_count, column_count)| {
        let variances = evaluate_spectrum(SPECTRA[0], 60);
        let x: Mat<T> = cast_matrix(&generate_with_spectrum(row_count, column_count, &variances, 3));
        let compute_cumulative_ratio =
            |k: usize| variances[..k].iter().sum::<f64>() / variances.iter().sum::<f64>();
        run_cases(
            [
                (1e-9, 1),
                (compute_cumulative_ratio(3) - 1e-4, 3),
                (compute_cumulative_ratio(3) + 1e-4, 4),
                (compute_cumulative_ratio(45) - 1e-4, 45),
            ],
            |(fraction, k)| {
                run_on_each_fit_path(&Pca::new().variance_fraction(fraction), &x, |model| {
                    assert_close_relative(
                        model.explained_variance(),
                        &variances[..k],
                        get_relative_tolerance::<T>(),
                    );
                });
            },
        );
    });
}

fn variance_fraction_one_selects_all_signal_components<T: Real>() {
    let pca = Pca::new().variance_fraction(1.0);
    run_on_each_fit_path(&pca.clone().standardize(true), &cast_matrix::<T>(&load_dataset("iris")), |model| {
        assert_eq!(model.n_components(), 4)
    });
    let x: Mat<T> = cast_matrix(&generate_with_spectrum(
        80,
        6,
        &build_geometric_sequence(6, 10.0 * get_min_resolvable_ratio::<T>()),
        4,
    ));
    run_on_each_fit_path(&pca, &x, |model| assert_eq!(model.rank(), 6));
    run_on_each_fit_path(&pca, &build_matrix::<T>(9, 4, |_, _| 2.0), |model| assert_eq!(model.rank(), 0));
}

#[test]
fn last_component_selection_overrides_previous() {
    let x = load_dataset("iris");
    assert_eq!(Pca::new().variance_fraction(0.5).components(3).fit(&x).unwrap().n_components(), 3);
    assert_eq!(Pca::new().components(3).variance_fraction(0.5).fit(&x).unwrap().n_components(), 1);
}

#[test]
fn accepts_single_row_with_ddof_zero() {
    let x = generate_well_conditioned::<f64>(1, 3, 5);
    assert_accuracy_on_each_fit_path(Problem { ddof: 0, ..DEFAULT_PROBLEM }, &x, &[1]);
    assert_accuracy_on_each_fit_path(Problem { ddof: 0, center: false, ..DEFAULT_PROBLEM }, &x, &[1]);
}

#[test]
fn model_reports_selected_solver() {
    let x: Mat<f64> = generate_with_spectrum(300, 200, &evaluate_spectrum(SPECTRA[0], 200), 6);
    run_cases(SOLVERS, |solver| {
        let actual = Pca::new().components(2).solver(solver).fit(&x).unwrap().solver();
        assert!(
            actual != Solver::Auto && (actual == solver || solver == Solver::Auto),
            "solver is {actual:?}, requested {solver:?}"
        );
    });
    let get_auto_solver = |row_count, column_count| {
        Pca::new().fit(generate_well_conditioned::<f64>(row_count, column_count, 7)).unwrap().solver()
    };
    assert_eq!((get_auto_solver(2000, 20), get_auto_solver(20, 2000)), (Solver::Covariance, Solver::Gram));
}

#[test]
fn truncation_equals_fit_with_fewer_components() {
    let (x, pca) = (generate_well_conditioned::<f64>(60, 7, 8), Pca::new().whiten(true));
    let full_model = pca.fit(&x).unwrap();
    let (truncated_model, fitted_model) =
        (full_model.clone().truncate(3).unwrap(), pca.components(3).fit(&x).unwrap());
    DEFAULT_PROBLEM.solve_exactly(&x).assert_accuracy_guarantee::<f64>(&truncated_model);
    assert_eq!((truncated_model.n_components(), truncated_model.rank()), (3, 3));
    assert_close_absolute(
        truncated_model.transform(&x).unwrap().as_slice(),
        fitted_model.transform(&x).unwrap().as_slice(),
        1e-11,
    );
    assert_close_relative(
        &truncated_model.log_likelihood(&x).unwrap(),
        &fitted_model.log_likelihood(&x).unwrap(),
        1e-11,
    );
    run_cases([0, 8], |k| assert_error!(full_model.clone().truncate(k), Error::Components { limit: 7, .. }));
}

#[test]
fn column_names_are_validated_and_preserved_by_truncation() {
    fn require_clone_send_sync(model: impl Clone + Send + Sync + Into<Model>) -> Model {
        model.into()
    }
    let model = require_clone_send_sync(Pca::new().fit(load_dataset("hald")).unwrap());
    assert_eq!(model.names(), None);
    assert_error!(
        model.clone().with_names(["a"]),
        Error::Length { expected: 4, found: 1, .. } | Error::Columns { expected: 4, found: 1 }
    );
    let named_model = model.with_names(["a", "b", "c", "d"]).unwrap().truncate(2).unwrap();
    assert_eq!(named_model.names().unwrap(), ["a", "b", "c", "d"]);
}

test_both_types!(
    is_accurate_for_each_option_combination,
    variance_ratios_are_relative_to_total_variance,
    variance_fraction_selects_minimum_component_count,
    variance_fraction_one_selects_all_signal_components,
);
