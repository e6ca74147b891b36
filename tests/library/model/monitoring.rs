//! Control limits and T² contributions.

use crate::support::*;
use hotelling::{Covariance, Error, Mat, Pca, Real, Weighted};

fn count_alarms(statistics: &[f64], limit: f64) -> usize {
    statistics.iter().filter(|&&statistic| statistic > limit).count()
}

/// For two components, the F quantile is ν/2 · (α^(−2/ν) − 1).
fn compute_two_component_limit(n: f64, false_alarm_rate: f64) -> f64 {
    (n * n - 1.0) / n * (-2.0 / (n - 2.0) * false_alarm_rate.ln()).exp_m1()
}

#[test]
fn t_squared_limit_matches_closed_form_for_each_ddof() {
    run_cases([3, 20, 30_000], |n| {
        let reference = accumulate_rows(generate_normal_matrix(n, 4, 1).view());
        run_cases([0, 1], |ddof| {
            let model = Pca::new().components(2).ddof(ddof).fit_covariance(&reference).unwrap();
            let expected = compute_two_component_limit(n as f64, 0.01) * (n - ddof) as f64 / (n - 1) as f64;
            assert_close_relative(
                &[model.compute_control_limits(&reference, 0.99).unwrap().t_squared],
                &[expected],
                1e-9,
            );
        });
    });
}

/// The second variance is within the rounding error of the accumulator.
#[test]
fn t_squared_limit_is_accurate_for_ill_conditioned_data() {
    run_cases([1e-15, 1e-16, 1e-20], |min_variance| {
        run_cases(0..5, |seed| {
            let x = generate_with_spectrum(50, 2, &[1.0, min_variance], seed);
            let limits = Pca::new().fit(&x).unwrap().compute_control_limits(&accumulate_rows(x.view()), 0.99);
            assert_close_relative(
                &[limits.unwrap().t_squared],
                &[compute_two_component_limit(50.0, 0.01)],
                1e-9,
            );
        });
    });
}

#[test]
fn decay_and_weights_determine_effective_sample_size() {
    let x = generate_normal_matrix(2000, 4, 2);
    let mut decayed_accumulator = Covariance::new(4).unwrap();
    for i in 0..x.rows() {
        decayed_accumulator.decay(0.9).unwrap();
        decayed_accumulator.update_row(x.row(i)).unwrap();
    }
    let weights: Vec<_> = (0..2000).rev().map(|age| 0.9_f64.powi(age)).collect();
    // Σw = 10, and (Σw)²/Σw² = 1.9/0.1. The model's divisor is 9, and the unbiased divisor 10 · 18/19.
    let expected = compute_two_component_limit(19.0, 0.05) * 9.0 / (10.0 * 18.0 / 19.0);
    let mut weighted_accumulator = Covariance::new(4).unwrap();
    weighted_accumulator.update(Weighted::new(&x, &weights)).unwrap();
    for reference in [decayed_accumulator, weighted_accumulator] {
        let model = Pca::new().components(2).fit_covariance(&reference).unwrap();
        assert_close_relative(
            &[model.compute_control_limits(&reference, 0.95).unwrap().t_squared],
            &[expected],
            1e-9,
        );
    }
}

#[test]
fn false_alarm_rates_are_nominal_with_unequal_noise() {
    // Equal noise, graded noise, and one dominant noise term, for which h₀ is negative.
    let noise_profiles: [fn(usize) -> f64; 3] =
        [|_| 1.0, |j| 0.8_f64.powi(j as i32), |j| if j == 2 { 5.0 } else { 1.0 }];
    run_cases(0..3, |profile_index| {
        let generate_rows = |row_count, seed| -> Mat<f64> {
            map_entries(&generate_normal_matrix(row_count, 40, seed), |_, j, g| {
                g * if j < 2 { 30.0 } else { noise_profiles[profile_index](j) }
            })
        };
        let (reference, new_rows) =
            (accumulate_rows(generate_rows(20_000, 3).view()), generate_rows(50_000, 4));
        let model = Pca::new().components(2).fit_covariance(&reference).unwrap();
        let limits = model.compute_control_limits(&reference, 0.99).unwrap();
        // 500 alarms are expected, with a standard deviation of 30 including the error of the reference.
        assert_within(
            "T²",
            count_alarms(&model.t_squared(&new_rows).unwrap(), limits.t_squared) as f64,
            500.0,
            120.0,
        );
        assert_within(
            "Q",
            count_alarms(&model.reconstruction_error(&new_rows).unwrap(), limits.q) as f64,
            500.0,
            150.0,
        );
    });
}

#[test]
fn q_limit_ignores_dominant_column_and_rounding_error() {
    let normal_samples = generate_normal_matrix(500, 6, 5);
    let compute_limit = |x: &Mat<f64>, k| {
        let reference = accumulate_rows(x.view());
        let model = Pca::new().components(k).fit(x).unwrap();
        let limit = model.compute_control_limits(&reference, 0.99).unwrap().q;
        (limit, count_alarms(&model.reconstruction_error(x).unwrap(), limit))
    };
    let scale_first_column =
        |column_scale: f64| map_entries(&normal_samples, |_, j, g| if j == 0 { column_scale * g } else { g });
    assert_close_relative(
        &[compute_limit(&scale_first_column(1e9), 1).0],
        &[compute_limit(&scale_first_column(1e4), 1).0],
        1e-6,
    );
    for (x, k) in [(normal_samples.clone(), 6), (generate_with_spectrum(500, 6, &[2.0, 1.0], 6), 2)] {
        let (limit, alarm_count) = compute_limit(&x, k);
        assert!(
            limit < 1e-12 && alarm_count == 0,
            "k = {k}: limit is {limit}, expected below 1e-12; alarm_count is {alarm_count}, expected 0"
        );
    }
}

#[test]
fn control_limits_reject_invalid_arguments() {
    let x = generate_normal_matrix(30, 4, 7);
    let (model, reference) = (Pca::new().components(3).fit(&x).unwrap(), accumulate_rows(x.view()));
    run_cases([0.0, 1.0, 99.0, f64::NAN], |confidence| {
        assert_error!(
            model.compute_control_limits(&reference, confidence),
            Error::Parameter { name: "confidence", .. }
        )
    });
    assert_error!(model.compute_control_limits(&Covariance::new(5).unwrap(), 0.99), Error::Columns { .. });
    assert_error!(model.compute_control_limits(&Covariance::new(4).unwrap(), 0.99), Error::NoRows);
    assert_error!(
        model.compute_control_limits(&accumulate_rows(x.view().row_range(0..3)), 0.99),
        Error::Parameter { .. }
    );
}

fn t_squared_contributions_sum_to_t_squared<T: Real>() {
    let x = generate_well_conditioned::<T>(150, 30, 8);
    run_cases([1, 7, 30], |k| {
        let model = Pca::new().components(k).standardize(true).fit(&x).unwrap();
        run_cases(LAYOUTS, |layout| {
            let storage = MatrixStorage::new(x.view(), layout);
            let contributions = widen_matrix(
                with_view!(storage, |data| model.compute_t_squared_contributions(data)).unwrap().view(),
            );
            let row_sums: Vec<f64> = (0..x.rows()).map(|i| contributions.row(i).iter().sum()).collect();
            assert_close_absolute(&row_sums, &model.t_squared(&x).unwrap(), get_relative_tolerance::<T>());
        });
    });
}

#[test]
fn t_squared_contributions_of_uncorrelated_columns_are_squared_z_scores() {
    let covariance: Mat<f64> = build_matrix(3, 3, |i, j| f64::from(i == j) * [4.0, 9.0, 1.0][i]);
    let model = Pca::new().components(2).fit_covariance_matrix(covariance.view(), None, 10).unwrap();
    let row: Mat<f64> = build_matrix(1, 3, |_, j| [2.0, -6.0, 5.0][j]);
    assert_close_absolute(
        model.compute_t_squared_contributions(&row).unwrap().as_slice(),
        &[1.0, 4.0, 0.0],
        1e-13,
    );
}

/// The expected values are from NumPy and SciPy.
#[test]
#[ignore = "needs HOTELLING_DATA"]
fn reproduces_tennessee_eastman_limits_and_alarms() {
    let load_table = |name: &str, column_count: usize| {
        let numbers =
            parse_numbers(&read_gzip_text(&get_reference_data_path(&format!("process/{name}.dat.gz"))));
        build_matrix::<f64>(numbers.len() / column_count, column_count, |i, j| numbers[i * column_count + j])
    };
    let reference = accumulate_rows(load_table("d00", 500).view().transpose());
    let model = Pca::new().components(11).standardize(true).fit_covariance(&reference).unwrap();
    let limits = model.compute_control_limits(&reference, 0.99).unwrap();
    assert_close_relative(&[limits.t_squared, limits.q], &[25.690202412564158, 41.68762460849497], 1e-10);
    // (file, first row, alarms of T² and Q, column with the largest contribution to Q)
    let cases = [
        ("d00_te", 0, [16, 68], None),
        ("d01_te", 160, [794, 798], Some(44)),
        ("d04_te", 160, [70, 797], Some(50)),
    ];
    run_cases(cases, |(name, first_row, expected_counts, fault_column)| {
        let table = load_table(name, 52);
        let x = table.view().row_range(first_row..960);
        let t_squared_count = count_alarms(&model.t_squared(x).unwrap(), limits.t_squared);
        assert_eq!(
            [t_squared_count, count_alarms(&model.reconstruction_error(x).unwrap(), limits.q)],
            expected_counts
        );
        let residuals = model.residuals(x).unwrap();
        let sum_squares = |j| residuals.view().iter_col(j).map(|r| r * r).sum::<f64>();
        assert!(
            fault_column
                .is_none_or(|fault_index| (0..52).all(|j| sum_squares(j) <= sum_squares(fault_index)))
        );
    });
}

test_both_types!(t_squared_contributions_sum_to_t_squared);
