//! Columns whose standard deviation is near the rounding error of their mean do not affect other components.

use super::noise::assert_whitened_scores;
use crate::support::*;
use hotelling::{Covariance, Mat, Pca, Real};

fn append_column<T: Real>(x: &Mat<T>, get_entry: impl Fn(usize) -> f64) -> Mat<T> {
    build_matrix(x.rows(), x.cols() + 1, |i, j| if j < x.cols() { x[(i, j)].to_f64() } else { get_entry(i) })
}

#[test]
fn standardizing_ignores_column_that_varies_by_one_ulp() {
    let banknotes = load_dataset("banknote");
    let x = append_column(&banknotes, |i| if i == 17 { 0.1 + 0.2 } else { 0.3 });
    let expected = STANDARDIZED_PROBLEM.solve_exactly(&banknotes).variances;
    let pca = Pca::new().standardize(true).whiten(true);
    run_on_each_fit_path(&pca, &x, |model| {
        assert_close_relative(&model.explained_variance()[..6], &expected, 1e-8);
        assert_whitened_scores(&model, &x, 6);
    });
    run_on_each_fit_path(&pca.variance_fraction(0.95), &x, |model| {
        assert!(model.explained_variance().iter().sum::<f64>() >= 0.95 * 6.0);
    });
}

/// The fit treats the appended column as constant, although its range far exceeds the other columns' ranges.
fn nearly_constant_column_of_large_magnitude_has_no_loading<T: Real>() {
    let base_data = generate_well_conditioned::<T>(200, 60, 4);
    let x = append_column(&base_data, |i| 1e30 * (1.0 + get_epsilon::<T>() * (i % 2) as f64));
    let pca = Pca::new().standardize(true).whiten(true).components(2);
    run_on_each_fit_path(&pca, &x, |model| assert_whitened_scores(&model, &x, 2));
}

/// The residual variance of the first component is only the rounding error of the second column.
#[test]
fn trace_includes_discarded_rounding_variance() {
    let z = generate_normal_matrix(50, 1, 5);
    let x: Mat<f64> = build_matrix(50, 2, |i, j| if j == 0 { z[(i, 0)] } else { 2e14 + z[(i, 0)] });
    run_on_each_fit_path(&Pca::new().components(1), &x, |model| {
        let verification = model.verify(&x).unwrap();
        assert!(verification.holds(), "{verification}");
    });
}

#[test]
fn whitening_supports_f32_timestamp_column() {
    let base_data = generate_well_conditioned::<f32>(5000, 6, 1);
    let x = append_column(&base_data, |i| 1.7e9 + 0.06 * i as f64);
    run_on_each_fit_path(&Pca::new().whiten(true), &x, |model| assert_whitened_scores(&model, &x, 7));
}

fn column_that_becomes_constant_under_decay_removes_at_most_one_component<T: Real>() {
    let base_data = generate_well_conditioned::<T>(9000, 4, 2);
    let (mut accumulator, pca) = (Covariance::new(4).unwrap(), Pca::new().standardize(true));
    // Column 2 is constant from row 1000, so its variance decays until it underflows.
    for i in 0..base_data.rows() {
        let mut row = base_data.row(i).to_vec();
        row[2] = base_data[(i.min(1000), 2)];
        accumulator.update_row(&row).unwrap();
        accumulator.decay(0.9).unwrap();
        if i >= 10 {
            let rank = pca.fit_covariance(&accumulator).unwrap().rank();
            assert!((3..=4).contains(&rank), "rank is {rank} at row {i}, expected 3 or 4");
        }
    }
}

#[test]
fn whitening_supports_small_deviation_with_large_f32_mean() {
    run_cases([300, 20_000], |row_count| {
        let mut rng = SeededRng::new(3);
        let x: Mat<f32> = build_matrix(row_count, 3, |_, j| match j {
            0 => 1e7 + rng.sample_index(8) as f64,
            1 => 20_240_301.0 + rng.sample_index(14) as f64,
            _ => 37.77 + 2e-5 * rng.sample_normal(),
        });
        run_cases([false, true], |standardize| {
            let pca = Pca::new().standardize(standardize).whiten(true);
            run_on_each_fit_path(&pca, &x, |model| assert_whitened_scores(&model, &x, 3));
        });
    });
}

/// Appending a constant or nearly constant column, or adding exactly representable offsets, changes
/// neither the rank nor the whitened scores.
fn whitened_scores_are_invariant<T: Real>() {
    run_cases(0..150, |seed| {
        let mut rng = SeededRng::new(seed);
        let (row_count, column_count) = (12 + rng.sample_index(300), 1 + rng.sample_index(8));
        // The entries are multiples of 1/16 below 32. The last column may be the sum of two others.
        let is_dependent = column_count > 2 && rng.sample_index(2) == 0;
        let base_data: Mat<f64> =
            map_entries(&generate_well_conditioned(row_count, column_count, seed), |_, _, x| {
                (16.0 * x).round() / 16.0
            });
        let base_data: Mat<f64> = map_entries(&base_data, |i, j, x| {
            if is_dependent && j == column_count - 1 { base_data[(i, 0)] + base_data[(i, 1)] } else { x }
        });
        let (x, standardize) = (cast_matrix::<T>(&base_data), rng.sample_index(2) == 0);
        let pca = Pca::new().standardize(standardize).whiten(true);
        let rank = column_count - usize::from(is_dependent);
        let expected = widen_matrix(pca.fit_transform(&x).unwrap().1.view());

        // The offset at which the spacing of floating-point numbers reaches 1/16.
        let max_offset = 1.0 / get_epsilon::<T>() / 16.0;
        let offsets: Vec<_> =
            (0..column_count).map(|_| max_offset.powf(rng.sample_uniform().sqrt()).round()).collect();
        // Unless standardized, a nearly constant column has a variance, which must be negligible.
        let max_constant = if standardize { 1e20 } else { 1.0_f64 };
        let constant = T::from_f64(0.3 * max_constant.powf(rng.sample_uniform())).to_f64();
        let (period, next_value) = (2 + rng.sample_index(row_count), constant * (1.0 + get_epsilon::<T>()));
        let variants = [
            ("offsets", map_entries(&base_data, |_, j, x| x + offsets[j])),
            ("constant", append_column(&x, |_| constant)),
            ("nearly constant", append_column(&x, |i| if i % period == 1 { next_value } else { constant })),
        ];
        for (name, variant) in &variants {
            let fit_paths = FitPath::list_for_shape(row_count, variant.cols());
            let fit_path = fit_paths[rng.sample_index(fit_paths.len())];
            let model = fit_path.fit_model(&pca, variant, None).unwrap();
            let max_rank = rank + usize::from(*name == "nearly constant" && !standardize);
            assert!(
                (rank..=max_rank).contains(&model.rank()),
                "{name}, {fit_path:?}: rank is {}, expected {rank} to {max_rank}",
                model.rank()
            );
            let actual = widen_matrix(model.transform(variant).unwrap().view());
            for (i, j) in (0..row_count).flat_map(|i| (0..rank).map(move |j| (i, j))) {
                let (label, tolerance) = ((name, fit_path, i, j), get_relative_tolerance::<T>());
                assert_within(label, actual[(i, j)].to_f64(), expected[(i, j)], tolerance);
            }
            let fraction = 1.0 - rng.sample_uniform().powi(4);
            let model = fit_path.fit_model(&pca.clone().variance_fraction(fraction), variant, None).unwrap();
            let explained_ratio: f64 = model.explained_variance_ratio().iter().sum();
            // With all components, the sum of the ratios can be below `fraction` by rounding error.
            let is_complete = model.n_components() >= rank;
            assert!(
                is_complete || explained_ratio >= fraction - 1e-12,
                "{name}, {fit_path:?}: explained ratio is {explained_ratio}, expected at least {fraction}"
            );
        }
    });
}

test_both_types!(
    nearly_constant_column_of_large_magnitude_has_no_loading,
    column_that_becomes_constant_under_decay_removes_at_most_one_component,
    whitened_scores_are_invariant
);
