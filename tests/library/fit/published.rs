//! Results published by Härdle & Simar, R, MATLAB, FactoMineR and NIST.

use crate::support::*;
use approx::assert_abs_diff_eq;
use hotelling::{Mat, Pca};
use serde_json::Value;

#[test]
fn banknote_variances_match_haerdle_and_simar() {
    run_on_each_fit_path(&Pca::new().ddof(0), &load_dataset("banknote"), |model| {
        let expected = [2.985, 0.931, 0.242, 0.194, 0.085, 0.035];
        assert_abs_diff_eq!(model.explained_variance(), &expected[..], epsilon = 5e-4);
    });
}

#[test]
fn display_prints_variance_table() {
    let table = Pca::new().ddof(0).fit(load_dataset("banknote")).unwrap().to_string();
    let numbers = table.split_whitespace().filter_map(|token| token.parse::<f64>().ok());
    let mut rounded_numbers = numbers.map(|number| (number * 1000.0).round());
    for expected in [2985.0, 931.0, 242.0, 194.0, 85.0, 35.0] {
        assert!(rounded_numbers.any(|number| number == expected), "{table}");
    }
}

#[test]
fn usarrests_and_iris_match_r() {
    let cases = [
        ("usarrests", true, [1.5748783, 0.9948694, 0.5971291, 0.4164494]),
        ("iris", false, [2.0562689, 0.4926162, 0.2796596, 0.1543862]),
    ];
    run_cases(cases, |(name, standardize, expected)| {
        run_on_each_fit_path(&Pca::new().standardize(standardize), &load_dataset(name), |model| {
            assert_abs_diff_eq!(&model.standard_deviations()[..], &expected[..], epsilon = 5e-8);
        });
    });
}

#[test]
fn hald_matches_matlab_including_signs() {
    run_on_each_fit_path(&Pca::new(), &load_dataset("hald"), |model| {
        assert_abs_diff_eq!(
            model.explained_variance(),
            &[517.7969, 67.4964, 12.4054, 0.2372][..],
            epsilon = 5e-5
        );
        let expected_axis = [-0.067799985695474, -0.678516235418647, 0.0290208321062289, 0.730873909451461];
        assert_abs_diff_eq!(widen_matrix(model.components()).row(0), &expected_axis[..], epsilon = 1e-12);
    });
}

/// Asserts the leading rows and columns of a table, each column up to its sign.
fn assert_columns_up_to_sign(actual: &Mat<f64>, expected: &Mat<f64>, max_error: f64) {
    let (actual, expected) = (transpose_matrix(actual), transpose_matrix(expected));
    for j in 0..expected.rows() {
        let leading_entries = &actual.row(j)[..expected.cols()];
        let sign = compute_dot_product(leading_entries, expected.row(j)).signum();
        let column: Vec<f64> = leading_entries.iter().map(|entry| sign * entry).collect();
        assert_close_absolute(&column, expected.row(j), max_error);
    }
}

fn build_column_vector(values: &[f64]) -> Mat<f64> {
    build_matrix(values.len(), 1, |i, _| values[i])
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn matches_each_published_table() {
    let tables: Vec<Value> =
        serde_json::from_str(&read_text(&get_reference_data_path("published.json"))).unwrap();
    assert!(tables.len() >= 24);
    run_cases(&tables, |table| {
        let column_count = table["columns_0based"].as_array().unwrap().len();
        let x = parse_numeric_columns(
            &read_text(&get_reference_data_path(table["data"].as_str().unwrap())),
            column_count,
        );
        let published_values = table["values"].as_array().unwrap();
        let expected_cols = published_values[0].as_array().map_or(1, Vec::len);
        let expected = build_matrix(published_values.len(), expected_cols, |i, j| {
            published_values[i].get(j).unwrap_or(&published_values[i]).as_f64().unwrap()
        });
        // One unit in the last digit: Härdle & Simar truncate, and R prints fewer digits in some columns.
        let max_error = 0.1f64.powf(table["decimals"].as_f64().unwrap().min(12.0));
        let pca =
            Pca::new().standardize(table["standardised"] == true).ddof(usize::from(table["divisor"] != "n"));
        run_on_each_fit_path(&pca, &x, |model| {
            let actual = match table["quantity"].as_str().unwrap() {
                "eigenvalues" => build_column_vector(model.explained_variance()),
                "proportion" => build_column_vector(model.explained_variance_ratio()),
                "sdev" => build_column_vector(&model.standard_deviations()),
                "vectors" => widen_matrix(model.components().transpose()),
                "correlations" => transpose_matrix(&model.correlations()),
                "scores" => model.transform(&x).unwrap(),
                "tsquared" => build_column_vector(&model.t_squared(&x).unwrap()),
                "tsquared_2pc" => build_column_vector(&model.truncate(2).unwrap().t_squared(&x).unwrap()),
                other => panic!("unknown quantity {other}"),
            };
            assert_columns_up_to_sign(&actual, &expected, max_error);
        });
    });
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn decathlon_matches_factominer() {
    let load_table = |name: &str, column_count| {
        parse_numeric_columns(
            &read_text(&get_reference_data_path(&format!("classic/decathlon{name}.csv"))),
            column_count,
        )
    };
    let x = load_table("", 10);
    let model = Pca::new().standardize(true).ddof(0).components(2).fit(&x).unwrap();
    let variable_statistics = [model.loadings(), model.variable_contributions(), model.variable_cos2()]
        .map(|table| transpose_matrix(&table));
    let row_statistics =
        [model.transform(&x), model.row_contributions(&x), model.row_cos2(&x)].map(Result::unwrap);
    for (actual, expected) in [
        (variable_statistics, load_table("_published_variables", 6)),
        (row_statistics, load_table("_published_individuals", 7)),
    ] {
        // The last six columns are coordinate, contribution and cos², for axis 1 and then axis 2.
        let actual = build_matrix(expected.rows(), 6, |i, j| actual[j % 3][(i, j / 3)]);
        assert_columns_up_to_sign(
            &actual,
            &expected.view().col_range(expected.cols() - 6..expected.cols()).to_mat(),
            5.1e-4,
        );
    }
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn matches_nist_certified_means_and_deviations() {
    let certified_text = read_text(&get_reference_data_path("nist/certified.csv"));
    assert_eq!(certified_text.lines().count(), 10);
    run_cases(certified_text.lines().skip(1), |line| {
        let (name, fields) = line.split_once(',').unwrap();
        let [n, mean, deviation, _] = parse_numbers(&fields.replace(',', " "))[..] else {
            panic!("expected 4 numbers after the name in line {line:?}")
        };
        let data_text = read_text(&get_reference_data_path(&format!("nist/{name}.dat")));
        let x = build_column_vector(&parse_numbers(data_text.rsplit_once("--").unwrap().1));
        assert_eq!(x.rows() as f64, n);
        // Rounding these two inputs to f64 already causes this relative error in the standard deviation.
        let relative_tolerance = match name {
            "NumAcc3" => 4e-10,
            "NumAcc4" => 6e-9,
            _ => 1e-13,
        };
        for accumulator in build_accumulators(&x) {
            assert_close_relative(&accumulator.mean(), &[mean], 1e-14);
            assert_close_relative(
                &[accumulator.variances(1).unwrap()[0].sqrt()],
                &[deviation],
                relative_tolerance,
            );
        }
        run_on_each_fit_path(&Pca::new(), &x, |model| {
            assert_close_relative(&model.standard_deviations(), &[deviation], relative_tolerance)
        });
    });
}
