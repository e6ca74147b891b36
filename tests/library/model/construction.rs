//! Models built from given components or from another model, and the progress callback of a model.

use std::ops::ControlFlow;

use crate::support::*;
use hotelling::{Error, Mat, MatRef, MissingPolicy, Model, Pca, Rotation};

#[test]
fn from_components_applies_components_unchanged() {
    // More components than columns, not orthogonal, with a zero row and ascending variances.
    let components = MatRef::from_row_major(&[2.0, 1.0, 0.0, 0.0, 1.0, 1.0], 3, 2).unwrap();
    let model =
        Model::from_components(components, &[1.0, 2.0], &[1.0, 2.0], &[0.25, 0.0, 4.0], 0.0, 10).unwrap();
    let x: Mat<f64> = build_matrix(100, 2, |_, j| [4.0, 4.0][j]);
    run_cases(LAYOUTS, |layout| {
        with_view!(MatrixStorage::new(x.view(), layout), |data| {
            assert_eq!(model.transform(data).unwrap().row(99), [7.0, 0.0, 4.0]);
            assert_eq!(model.clone().with_whitening(true).transform(data).unwrap().row(99), [14.0, 0.0, 2.0]);
            // The row is (3, 1) in model units, and its reconstruction (18, 11).
            assert_eq!(model.reconstruction_error(data).unwrap()[99], 325.0);
        })
    });
    let scores = MatRef::from_row_major(&[1.0, 5.0, 2.0], 1, 3).unwrap();
    assert_eq!(model.inverse_transform(scores).unwrap().row(0), [5.0, 8.0]);
}

#[test]
fn model_with_more_components_than_columns_has_no_density() {
    let components = MatRef::from_row_major(&[1.0, 0.0, 0.0, 1.0, 0.6, 0.8], 3, 2).unwrap();
    let model = Model::from_components(components, &[0.0; 2], &[1.0; 2], &[3.0, 2.0, 1.0], 0.5, 10).unwrap();
    assert_eq!((model.noise_variance(), model.get_divisor()), (0.0, 9.0));
    assert_error!(model.log_likelihood(components), Error::Singular);
}

#[test]
fn error_messages_print_extreme_values_in_scientific_notation() {
    let components = MatRef::from_row_major(&[1.0], 1, 1).unwrap();
    run_cases([(-1e300, "is -1e300,"), (-1e-300, "is -1e-300,"), (-2.0, "is -2,")], |(value, expected)| {
        let error = Model::from_components(components, &[0.0], &[1.0], &[1.0], value, 10).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    });
}

#[test]
fn from_components_validates_each_argument() {
    let components = MatRef::from_row_major(&[0.6, 0.8], 1, 2).unwrap();
    let build_model = |mean: &[f64], scale: &[f64], variance: f64, noise_variance: f64| {
        Model::from_components(components, mean, scale, &[variance], noise_variance, 10)
    };
    assert_eq!(build_model(&[0.0; 2], &[1.0; 2], 2.0, 0.5).unwrap().explained_variance_ratio(), [0.8]);
    assert_error!(
        build_model(&[0.0], &[1.0; 2], 2.0, 0.5),
        Error::Length { what: "mean", expected: 2, found: 1 }
    );
    assert_error!(build_model(&[0.0, f64::NAN], &[1.0; 2], 2.0, 0.5), Error::Parameter { .. });
    assert_error!(build_model(&[0.0; 2], &[1.0, 0.0], 2.0, 0.5), Error::Parameter { value: 0.0, .. });
    assert_error!(build_model(&[0.0; 2], &[1.0; 2], -2.0, 0.5), Error::Parameter { value: -2.0, .. });
    assert_error!(build_model(&[0.0; 2], &[1.0; 2], f64::MAX, f64::MAX), Error::Range { .. });
    let empty_components = components.row_range(0..0);
    assert_error!(
        Model::from_components(empty_components, &[0.0; 2], &[1.0; 2], &[], 0.0, 10),
        Error::Components { .. }
    );
}

#[test]
fn align_signs_reverses_flip_of_sign_convention() {
    // The largest entry of the first component changes from column 0 to column 1.
    let fit_line = |slope: f64| {
        let x: Mat<f64> = build_matrix(3, 2, |i, j| i as f64 * [1.0, slope][j]);
        Pca::new().fit(&x).unwrap()
    };
    let (previous_model, current_model) = (fit_line(-0.99).truncate(1).unwrap(), fit_line(-1.01));
    let compute_score = |model: &Model| model.transform_row(&[10.0, -10.0]).unwrap()[0];
    assert!(compute_score(&previous_model) > 0.0 && compute_score(&current_model) < 0.0);
    let aligned_model = current_model.align_signs(&previous_model).unwrap();
    assert_eq!(compute_score(&aligned_model), -compute_score(&current_model));
    assert_eq!(aligned_model.components().row_as_slice(1), current_model.components().row_as_slice(1));
    assert_eq!(current_model.align_signs(&current_model).unwrap(), current_model);
    let other_model = Pca::new().fit(generate_normal_matrix(5, 3, 1)).unwrap();
    assert_error!(current_model.align_signs(&other_model), Error::Columns { expected: 2, found: 3 });
}

#[test]
fn callback_cancels_each_operation_and_is_not_compared() {
    let x = generate_well_conditioned::<f64>(300, 20, 1);
    let original_model =
        Pca::new().components(3).fit(&x).unwrap().with_missing_policy(MissingPolicy::Iterative);
    let model = original_model.clone().with_progress(|_| ControlFlow::Break(()));
    assert_eq!(model, original_model);
    run_cases([Layout::RowMajor, Layout::Csr], |layout| {
        with_view!(MatrixStorage::new(x.view(), layout), |data| {
            assert_error!(model.transform(data), Error::Cancelled);
            assert_error!(model.t_squared(data), Error::Cancelled);
            assert_error!(model.log_likelihood(data), Error::Cancelled);
            assert_error!(model.row_cos2(data), Error::Cancelled);
            assert_error!(model.impute_missing(data), Error::Cancelled);
            assert_error!(model.verify(data), Error::Cancelled);
        })
    });
    assert_error!(model.transform(map_entries::<f64>(&x, |_, _, _| f64::NAN)), Error::Cancelled);
    assert_error!(model.inverse_transform(original_model.transform(&x).unwrap().view()), Error::Cancelled);
    assert_error!(model.truncate(2).unwrap().rotate_loadings(Rotation::Varimax), Error::Cancelled);
}
