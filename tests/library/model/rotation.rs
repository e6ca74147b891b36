//! Varimax and promax rotations, and their factor scores.

use crate::support::*;
use hotelling::{Error, Mat, MatRef, Pca, Real, Rotation};

/// Two standardized columns start at a stationary point of the criterion. Its maximum has the loadings
/// cos θ and sin θ, where sin 2θ is the correlation.
#[test]
fn varimax_converges_from_stationary_point() {
    let correlation = MatRef::from_row_major(&[1.0, 0.6, 0.6, 1.0], 2, 2).unwrap();
    let model = Pca::new().fit_covariance_matrix(correlation, None, 100).unwrap();
    let mut loadings: Vec<_> = model.rotate_loadings(Rotation::Varimax).unwrap().loadings().iter().collect();
    loadings.sort_by(f64::total_cmp);
    assert_close_absolute(&loadings, &[0.1, 0.1, 0.9, 0.9].map(f64::sqrt), 1e-12);
}

#[test]
fn rotations_recover_exact_simple_structure() {
    // Each column loads on one of three uncorrelated factors, except the constant last one.
    let factors = generate_with_spectrum(50, 3, &[1.0; 3], 1);
    let expected: Mat<f64> =
        build_matrix(3, 7, |c, j| if j / 2 == c { [3.0, -1.0, 2.0, 1.0, -0.5, 1.5][j] } else { 0.0 });
    run_cases([1.0, 1e-120, 1e120], |data_scale| {
        let x: Mat<f64> = map_entries(&matmul(&factors, &expected), |_, _, value| data_scale * value);
        let model = Pca::new().components(3).fit(&x).unwrap();
        run_cases([Rotation::Varimax, Rotation::Promax], |rotation| {
            let rotated_model = model.rotate_loadings(rotation).unwrap();
            let loadings: Vec<_> =
                rotated_model.loadings().iter().map(|loading| loading / data_scale).collect();
            assert_close_absolute(&loadings, expected.as_slice(), 1e-10);
            assert_close_absolute(rotated_model.transform(&x).unwrap().as_slice(), factors.as_slice(), 1e-9);
        });
    });
}

fn factor_scores_reconstruct_rows_and_have_factor_correlations<T: Real>() {
    let (x, tolerance) = (generate_well_conditioned::<T>(120, 15, 2), select_by_type::<T, _>(1e-9, 1e-4));
    run_cases([1, 2, 6, 15], |k| {
        let model = Pca::new().components(k).standardize(true).fit(&x).unwrap();
        let reconstruction =
            matmul(&widen_matrix(model.transform(&x).unwrap().view()), &model.components().to_mat());
        run_cases([Rotation::Varimax, Rotation::Promax], |rotation| {
            let rotated_model = model.rotate_loadings(rotation).unwrap();
            let (loadings, scores) = (
                rotated_model.loadings().to_mat(),
                widen_matrix(rotated_model.transform(&x).unwrap().view()),
            );
            let product = matmul(&rotated_model.rotation_matrix().transpose().to_mat(), &model.loadings());
            assert_close_absolute(product.as_slice(), loadings.as_slice(), 1e-12);
            assert_close_absolute(
                matmul(&scores, &loadings).as_slice(),
                reconstruction.as_slice(),
                tolerance,
            );
            let correlations = rotated_model.correlations().to_mat();
            assert_close_absolute(
                compute_two_pass_moments(&scores).1.as_slice(),
                correlations.as_slice(),
                tolerance,
            );
            (0..k).for_each(|c| assert_within(c, correlations[(c, c)], 1.0, 1e-12));
            if rotation == Rotation::Varimax {
                assert_sign_convention::<T>(&loadings);
                assert!((0..k).map(|c| -compute_dot_product(loadings.row(c), loadings.row(c))).is_sorted());
            }
        });
    });
}

#[test]
fn rejects_components_that_are_rounding_noise() {
    let model = Pca::new().fit(generate_normal_matrix(3, 5, 3)).unwrap();
    assert_error!(model.rotate_loadings(Rotation::Varimax), Error::Components { requested: 3, limit: 2 });
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn rotations_match_r_on_bfi_data() {
    let text = read_text(&get_reference_data_path("incomplete/bfi.csv"));
    let complete_lines: Vec<_> =
        text.lines().filter(|line| line.split(',').all(|field| field.parse::<u8>().is_ok())).collect();
    let model = Pca::new()
        .components(5)
        .standardize(true)
        .fit(parse_numeric_columns(&complete_lines.join("\n"), 25))
        .unwrap();
    assert_eq!(model.n_samples(), 2436);
    run_cases([(Rotation::Varimax, "varimax"), (Rotation::Promax, "promax")], |(rotation, name)| {
        let expected = parse_numeric_columns(
            &read_text(&get_reference_data_path(&format!("rotation/bfi_{name}.csv"))),
            5,
        );
        let actual = model.rotate_loadings(rotation).unwrap().loadings().transpose().to_mat();
        assert_close_absolute(actual.as_slice(), expected.as_slice(), 1e-5);
    });
}

test_both_types!(factor_scores_reconstruct_rows_and_have_factor_correlations);
