//! Fits over partitions of the rows or the columns: merge order, pass counts, messages and errors.

use crate::support::*;
use hotelling::{BoxError, Error, Mat, Model, Pass, PassResult, Pca, Result, Solver};

#[derive(Clone, Copy, Debug, PartialEq)]
enum PartitionAxis {
    Rows,
    Columns,
}

/// Each solver over each axis, with a suitable shape (rows, columns).
const SOLVER_CASES: [(PartitionAxis, Solver, usize, usize); 4] = [
    (PartitionAxis::Rows, Solver::Covariance, 60, 6),
    (PartitionAxis::Rows, Solver::MatrixFree, 60, 6),
    (PartitionAxis::Columns, Solver::Gram, 7, 30),
    (PartitionAxis::Columns, Solver::MatrixFree, 7, 30),
];

impl PartitionAxis {
    /// Calls `run_pass` with each pass and its index. Returns the result and the pass count.
    fn fit_passes(
        self,
        pca: &Pca,
        mut run_pass: impl FnMut(&Pass, usize) -> Result<PassResult, BoxError>,
    ) -> (Result<Model>, usize) {
        let mut pass_count = 0;
        let count_pass = |pass: &Pass| {
            pass_count += 1;
            run_pass(pass, pass_count - 1)
        };
        let result = match self {
            Self::Rows => pca.fit_partitions(count_pass),
            Self::Columns => pca.fit_column_partitions(count_pass),
        };
        (result, pass_count)
    }

    fn process_two_partitions(self, pass: &Pass, x: &Mat<f64>) -> Result<[PassResult; 2]> {
        let (x, row_count, column_count) = (x.view(), x.rows(), x.cols());
        Ok(match self {
            Self::Rows => [
                pass.process_batch(x.row_range(0..row_count / 2))?,
                pass.process_batch(x.row_range(row_count / 2..row_count))?,
            ],
            Self::Columns => [
                pass.process_column_batch(x.col_range(0..column_count / 2), 0)?,
                pass.process_column_batch(x.col_range(column_count / 2..column_count), column_count / 2)?,
            ],
        })
    }

    fn process_matrix(self, pass: &Pass, x: &Mat<f64>) -> Result<PassResult, BoxError> {
        let [first_result, mut second_result] = self.process_two_partitions(pass, x)?;
        second_result.merge_result(first_result)?;
        Ok(second_result)
    }
}

#[test]
fn direct_solvers_make_one_pass_over_rows_and_two_over_columns() {
    run_cases(
        [(PartitionAxis::Rows, 2000, 150, 1), (PartitionAxis::Columns, 150, 2000, 2)],
        |(axis, row_count, column_count, expected)| {
            let x = generate_well_conditioned(row_count, column_count, 1);
            run_cases(
                [Pca::new(), Pca::new().components(3).standardize(true), Pca::new().variance_fraction(0.9)],
                |pca| {
                    let (model, pass_count) = axis.fit_passes(&pca, |pass, _| axis.process_matrix(pass, &x));
                    assert_close_relative(
                        model.unwrap().explained_variance(),
                        pca.fit(&x).unwrap().explained_variance(),
                        1e-8,
                    );
                    assert_eq!(pass_count, expected);
                },
            );
        },
    );
}

#[test]
fn iteration_on_large_order_has_bounded_pass_count() {
    let expected = evaluate_spectrum(SPECTRA[0], 200);
    run_cases(
        [(PartitionAxis::Rows, 250, 3000), (PartitionAxis::Columns, 3000, 250)],
        |(axis, row_count, column_count)| {
            let x = generate_with_spectrum(row_count, column_count, &expected, 2);
            let (model, pass_count) =
                axis.fit_passes(&Pca::new().components(10), |pass, _| axis.process_matrix(pass, &x));
            let model = model.unwrap();
            assert_eq!(model.solver(), Solver::MatrixFree);
            assert_close_relative(model.explained_variance(), &expected[..10], 1e-8);
            assert!(pass_count <= 14, "pass_count is {pass_count}, expected at most 14");
        },
    );
}

#[test]
fn wide_data_in_row_batches_has_all_components() {
    run_cases([(5, 100), (12, 3000)], |(row_count, column_count)| {
        let ill_conditioned = generate_with_spectrum(
            row_count,
            column_count,
            &build_geometric_sequence(row_count - 1, 1e-15),
            3,
        );
        for x in [generate_well_conditioned(row_count, column_count, 3), ill_conditioned] {
            let model = FitPath::Batches(2).fit_model(&Pca::new(), &x, None).unwrap();
            assert_eq!((model.n_components(), model.rank()), (row_count, row_count - 1));
            DEFAULT_PROBLEM.solve_exactly(&x).assert_accuracy_guarantee::<f64>(&model);
        }
    });
}

#[test]
fn rejects_source_that_changes_in_any_pass() {
    run_cases(SOLVER_CASES, |(axis, solver, row_count, column_count)| {
        let (x, pca) = (generate_ill_conditioned(row_count, column_count, 6), Pca::new().solver(solver));
        let pass_count = axis.fit_passes(&pca, |pass, _| axis.process_matrix(pass, &x)).1;
        assert!(pass_count > 1);
        let changed_sources = [
            ("one entry", map_entries(&x, |i, j, x| if (i, j) == (3, 2) { x + 1e-4 } else { x })),
            ("scale", map_entries(&x, |_, _, x| x * 1e100)),
            ("fewer rows", x.view().row_range(1..row_count).to_mat()),
            ("fewer columns", x.view().col_range(1..column_count).to_mat()),
            ("more rows", build_matrix(row_count + 1, column_count, |i, j| x[(i % row_count, j)])),
            ("more columns", build_matrix(row_count, column_count + 1, |i, j| x[(i, j % column_count)])),
        ];
        for (name, changed_data) in &changed_sources {
            run_cases((1..pass_count).map(|index| (name, index)), |(_, changed_pass_index)| {
                let (result, _) = axis.fit_passes(&pca, |pass, index| {
                    axis.process_matrix(pass, if index == changed_pass_index { changed_data } else { &x })
                });
                assert_error!(result, Error::SourceChanged | Error::Columns { .. });
            });
        }
    });
}

#[test]
fn rejects_result_of_earlier_pass() {
    run_cases(SOLVER_CASES, |(axis, solver, row_count, column_count)| {
        let (x, mut first_result) = (generate_ill_conditioned(row_count, column_count, 6), None);
        let (result, _) = axis.fit_passes(&Pca::new().solver(solver), |pass, _| {
            Ok(first_result.get_or_insert_with(|| axis.process_matrix(pass, &x).unwrap()).clone())
        });
        assert_error!(result, Error::Unsupported { .. });
    });
}

#[test]
fn rejects_overlapping_or_noncontiguous_column_batches() {
    let x = generate_well_conditioned::<f64>(7, 30, 4);
    run_cases([0, 29, 31, usize::MAX], |first_column| {
        let result = Pca::new().fit_column_partitions(|pass| {
            let mut merged_result = pass.process_column_batch(&x, 0)?;
            merged_result.merge_result(pass.process_column_batch(&x, first_column)?)?;
            Ok(merged_result)
        });
        assert_error!(result, Error::Parameter { name: "first_column", .. });
    });
}

#[cfg(feature = "serde")]
mod messages {
    use super::*;
    use serde::{Serialize, de::DeserializeOwned};
    use serde_json::{Value, json};

    #[test]
    fn round_trips_are_bitwise_exact() {
        run_cases(SOLVER_CASES, |(axis, solver, row_count, column_count)| {
            let (x, pca) = (generate_ill_conditioned(row_count, column_count, 6), Pca::new().solver(solver));
            let expected = axis.fit_passes(&pca, |pass, _| axis.process_matrix(pass, &x)).0.unwrap();
            run_cases([MessageFormat::Postcard, MessageFormat::Json], |format| {
                let (actual, _) = axis.fit_passes(&pca, |pass, _| {
                    Ok(format.round_trip_message(
                        axis.process_matrix(&format.round_trip_message(pass.clone()), &x)?,
                    ))
                });
                assert!(actual.unwrap() == expected);
            });
        });
    }

    /// Replaces one random node of `value` by a value of the same type.
    fn corrupt_value(value: &mut Value, rng: &mut SeededRng) {
        const VARIANT_NAMES: [&str; 10] = [
            "Gram",
            "Covariance",
            "Single",
            "Quantized",
            "F32",
            "U8",
            "CrossProduct",
            "Projection",
            "Residual",
            "BackProjection",
        ];
        let random_index = rng.sample_index(1 << 16);
        match value {
            Value::Object(fields) => {
                let index = random_index % fields.len();
                corrupt_value(fields.values_mut().nth(index).unwrap(), rng);
            }
            Value::Array(items) if !items.is_empty() => match rng.sample_index(8) {
                0 => items.truncate(random_index % items.len()),
                1 => items.push(items[0].clone()),
                _ => {
                    let index = random_index % items.len();
                    corrupt_value(&mut items[index], rng);
                }
            },
            Value::Number(number) if number.is_f64() => {
                *value = json!([0.0, -1.0, 1e-320, 1e80, 1e308, -1e308][random_index % 6])
            }
            Value::Number(_) => *value = json!([0, 1, 2, 1 << 62, u64::MAX][random_index % 5]),
            Value::String(_) => *value = json!(VARIANT_NAMES[random_index % VARIANT_NAMES.len()]),
            Value::Bool(flag) => *flag = !*flag,
            _ => *value = json!([1.0]),
        }
    }

    fn corrupt_message<M: Serialize + DeserializeOwned>(
        message: &M,
        rng: &mut SeededRng,
    ) -> Result<M, BoxError> {
        if rng.sample_index(2) == 0 {
            let mut value = serde_json::to_value(message)?;
            corrupt_value(&mut value, rng);
            return Ok(serde_json::from_value(value)?);
        }
        // Two bytes of 0xFF can encode a NaN, which JSON cannot represent.
        let mut bytes = postcard::to_vec(message)?;
        let index = rng.sample_index(bytes.len() - 1);
        match rng.sample_index(2) {
            0 => bytes[index..index + 2].fill(0xff),
            _ => bytes[index] ^= 1 << rng.sample_index(8),
        }
        Ok(postcard::from_bytes_exact(&bytes)?)
    }

    /// Messages have no checksum, so a corrupted value may be accepted. The model must still be finite.
    #[test]
    fn corrupted_message_causes_no_panic() {
        run_cases(SOLVER_CASES, |(axis, solver, row_count, column_count)| {
            let (x, mut error_count) = (generate_ill_conditioned(row_count, column_count, 6), 0);
            run_cases(0..3000, |seed| {
                let mut rng = SeededRng::new(seed);
                let (corrupted_pass_index, corrupts_pass) = (rng.sample_index(4), rng.sample_index(3) == 0);
                let pca = Pca::new().solver(solver).components(1 + rng.sample_index(6));
                let (result, _) = axis.fit_passes(&pca, |pass, index| {
                    match (index == corrupted_pass_index, corrupts_pass) {
                        (false, _) => axis.process_matrix(pass, &x),
                        (true, true) => axis.process_matrix(&corrupt_message(pass, &mut rng)?, &x),
                        (true, false) if seed % 2 == 0 => {
                            corrupt_message(&axis.process_matrix(pass, &x)?, &mut rng)
                        }
                        (true, false) => {
                            let [mut first_result, second_result] = axis.process_two_partitions(pass, &x)?;
                            first_result.merge_result(corrupt_message(&second_result, &mut rng)?)?;
                            Ok(first_result)
                        }
                    }
                });
                match result {
                    Ok(model) => {
                        let components = model.components().to_mat();
                        let model_arrays = [model.explained_variance(), model.mean(), components.as_slice()];
                        assert!(model_arrays.concat().iter().all(|value| value.is_finite()));
                    }
                    Err(_) => error_count += 1,
                }
            });
            assert!(error_count > 300, "error_count is {error_count}, expected more than 300");
        });
    }
}
