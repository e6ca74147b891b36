//! Invalid input returns an error that identifies the cause and the index.

use crate::support::*;
use hotelling::{Covariance, Error, Mat, MatRef, Pca, Real, Result, eigen};

fn replace_entry<T: Real>(x: &Mat<f64>, index: (usize, usize), value: f64) -> Mat<T> {
    map_entries(x, |i, j, z| if (i, j) == index { value } else { z })
}

fn check_result_on_each_fit_path<T: Real>(pca: &Pca, x: &Mat<T>, check_result: impl Fn(Result<()>)) {
    run_cases(FitPath::list_for_shape(x.rows(), x.cols()), |fit_path| {
        check_result(fit_path.fit_model(pca, x, None).map(drop))
    });
}

fn rejects_nonfinite_data_with_its_index<T: Real>() {
    run_cases(
        [(9, 5), (get_large_row_count::<T>(), 35), (35, get_large_row_count::<T>())],
        |(row_count, column_count)| {
            let valid_data = generate_well_conditioned(row_count, column_count, 1);
            let model = Pca::new().components(2).fit(cast_matrix::<T>(&valid_data)).unwrap();
            let cases = [
                ((0, 0), f64::INFINITY),
                ((row_count / 2, 3), f64::NEG_INFINITY),
                ((row_count - 1, column_count - 1), f64::NAN),
            ];
            run_cases(cases, |(index, value)| {
                let x = replace_entry::<T>(&valid_data, index, value);
                let assert_error_index = |result: Result<()>| assert_error!(result, Error::NotFinite { row, col } if (row, col) == index);
                check_result_on_each_fit_path(&Pca::new().components(2), &x, assert_error_index);
                run_cases(LAYOUTS, |layout| {
                    with_view!(MatrixStorage::new(x.view(), layout), |data| {
                        assert_error_index(model.transform(data).map(drop));
                        assert_error_index(model.t_squared(data).map(drop));
                        assert_error_index(model.residuals(data).map(drop));
                        assert_error_index(model.log_likelihood(data).map(drop));
                        assert_error_index(model.verify(data).map(drop));
                    });
                });
                assert_error!(model.transform_row(x.row(index.0)), Error::NotFinite { col, .. } if col == index.1);
            });
            let scores = replace_entry::<T>(&generate_normal_matrix(row_count, 2, 2), (4, 1), f64::NAN);
            assert_error!(model.inverse_transform(scores.view()), Error::NotFinite { row: 4, col: 1 });
        },
    );
}

fn rejects_insufficient_data<T: Real>() {
    let (pca, generate_data) =
        (Pca::new(), |row_count, column_count| generate_well_conditioned::<T>(row_count, column_count, 3));
    check_result_on_each_fit_path(&pca, &generate_data(0, 3), |result| assert_error!(result, Error::NoRows));
    check_result_on_each_fit_path(&pca, &generate_data(3, 0), |result| {
        assert_error!(result, Error::NoColumns)
    });
    check_result_on_each_fit_path(&pca, &generate_data(1, 3), |result| {
        assert_error!(result, Error::TooFewRows { ddof: 1, .. })
    });
    run_cases([(9, 4, 0), (9, 4, 5), (4, 9, 5), (9, 4, usize::MAX)], |(row_count, column_count, k)| {
        check_result_on_each_fit_path(
            &Pca::new().components(k),
            &generate_data(row_count, column_count),
            |result| {
                assert_error!(result, Error::Components { requested, limit: 4 } if requested == k);
            },
        );
    });
    run_cases([0.0, -0.5, 1.01, f64::NAN], |fraction| {
        assert_error!(
            Pca::new().variance_fraction(fraction).fit(generate_data(9, 4)),
            Error::Parameter { .. }
        );
    });
}

#[test]
fn accumulator_rejects_insufficient_data() {
    assert_error!(Covariance::new(0), Error::NoColumns);
    let mut accumulator = Covariance::new(2).unwrap();
    assert_error!(Pca::new().fit_covariance(&accumulator), Error::NoRows);
    assert_error!(accumulator.covariance(0), Error::NoRows | Error::TooFewRows { .. });
    accumulator.update_row(&[1.0, 2.0]).unwrap();
    assert_error!(accumulator.variances(1), Error::TooFewRows { ddof: 1, .. });
    assert_error!(accumulator.update_row(&[1.0]), Error::Columns { expected: 2, found: 1 });
    assert_error!(accumulator.variance_along(&[1.0], 0), Error::Columns { .. } | Error::Length { .. });
    assert_error!(accumulator.variance_along(&[0.0, 0.0], 0), Error::Parameter { .. });
    assert_error!(
        accumulator.variance_along(&[1.0, f64::NAN], 0),
        Error::Parameter { .. } | Error::NotFinite { .. }
    );
}

#[test]
fn model_rejects_mismatched_shapes() {
    let x = generate_well_conditioned::<f64>(9, 4, 4);
    let (model, three_column_view) = (Pca::new().components(2).fit(&x).unwrap(), x.view().col_range(0..3));
    assert_error!(model.transform(three_column_view), Error::Columns { expected: 4, found: 3 });
    assert_error!(model.transform_row(&[0.0; 3]), Error::Columns { expected: 4, found: 3 });
    assert_error!(model.reconstruction_error(three_column_view), Error::Columns { expected: 4, found: 3 });
    assert_error!(model.verify(three_column_view), Error::Columns { expected: 4, found: 3 });
    assert_error!(model.inverse_transform(three_column_view), Error::Columns { expected: 2, found: 3 });
    assert_error!(model.transform_into(&x, &mut [0.0; 17]), Error::Length { expected: 18, found: 17, .. });
}

#[test]
fn rejects_variance_outside_f64_range() {
    run_cases([(9, 4), (2100, 35), (9, 40)], |(row_count, column_count)| {
        run_cases([1e160, 1e307, 1e-170], |scale| {
            let x: Mat<f64> =
                map_entries(&generate_well_conditioned(row_count, column_count, 5), |_, _, z| z * scale);
            check_result_on_each_fit_path(&Pca::new(), &x, |result| {
                assert_error!(result, Error::Range { .. })
            });
        });
    });
}

#[test]
fn log_likelihood_rejects_singular_model() {
    let x: Mat<f64> = build_matrix(30, 4, |i, j| ((i * i) % 7 * (j % 2) + i * (j / 2)) as f64);
    run_cases([2, 4], |k| {
        assert_error!(Pca::new().components(k).fit(&x).unwrap().log_likelihood(&x), Error::Singular)
    });
}

#[test]
fn rejects_invalid_covariance_matrix() {
    let fit_matrix = |entries: [f64; 4], mean| {
        Pca::new().fit_covariance_matrix(MatRef::from_row_major(&entries, 2, 2)?, mean, 10)
    };
    assert_error!(fit_matrix([1.0, 2.0, 2.0, 1.0], None), Error::NotCovariance { .. });
    assert_error!(fit_matrix([1.0, 0.0, 0.0, -1.0], None), Error::NotCovariance { .. });
    assert_error!(fit_matrix([1.0, 0.5, 0.0, 1.0], None), Error::NotSymmetric { .. });
    assert_error!(fit_matrix([1.0, 0.0, 0.0, f64::NAN], None), Error::NotFinite { row: 1, col: 1 });
    assert_error!(
        fit_matrix([1.0, 0.0, 0.0, 1.0], Some(&[0.0])),
        Error::Length { .. } | Error::Columns { .. }
    );
    assert_error!(
        fit_matrix([1.0, 0.0, 0.0, 1.0], Some(&[0.0, f64::NAN])),
        Error::NotFinite { .. } | Error::Parameter { .. }
    );
    assert_eq!(fit_matrix([1.0; 4], None).unwrap().rank(), 1);
}

fn eigensolvers_reject_invalid_matrices<T: Real>() {
    let check_each_eigensolver = |a: Mat<T>, check_result: &dyn Fn(Result<()>)| {
        check_result(eigen::decompose(a.view()).map(drop));
        check_result(eigen::values(a.view()).map(drop));
        check_result(eigen::top(a.view(), 1).map(drop));
    };
    check_each_eigensolver(generate_well_conditioned(3, 4, 6), &|result| {
        assert_error!(result, Error::NotSquare { rows: 3, cols: 4 })
    });
    run_cases([3, 40, 601], |n| {
        let a = build_matrix(n, n, |i, j| 1.0 / (1 + i + j) as f64);
        run_cases([(n - 1, 1), (1, n - 1)], |index| {
            run_cases([f64::NAN, f64::INFINITY], |value| {
                check_each_eigensolver(replace_entry(&a, index, value), &|result| {
                    assert_error!(result, Error::NotFinite { row, col } if (row, col) == index);
                });
            });
            check_each_eigensolver(replace_entry(&a, index, 0.9), &|result| {
                assert_error!(result, Error::NotSymmetric { row, col } if (row.min(col), row.max(col)) == (1, n - 1));
            });
        });
        run_cases([(1.0, 0.0), (0.0, 1e-25)], |(lower_scale, upper_scale)| {
            let triangular_matrix = map_entries(&a, |i, j, z| {
                z * if i == j {
                    lower_scale + upper_scale
                } else if i > j {
                    lower_scale
                } else {
                    upper_scale
                }
            });
            check_each_eigensolver(triangular_matrix, &|result| {
                assert_error!(result, Error::NotSymmetric { .. })
            });
        });
        run_cases([0, n + 1], |k| {
            assert_error!(eigen::top(cast_matrix::<T>(&a).view(), k), Error::Components { .. })
        });
    });
    assert_error!(
        eigen::tridiagonal(&[T::ONE; 3], &[T::ONE; 3]),
        Error::Length { expected: 2, found: 3, .. }
    );
    assert_error!(eigen::tridiagonal(&[T::ONE; 2], &[T::from_f64(f64::NAN)]), Error::NotFinite { .. });
}

#[test]
fn error_is_send_sync_and_displays_index() {
    let x = replace_entry::<f64>(&generate_well_conditioned(200, 50, 7), (123, 45), f64::NAN);
    let error: Box<dyn std::error::Error + Send + Sync> = Pca::new().fit(&x).unwrap_err().into();
    let message = error.to_string();
    assert!(message.contains("123") && message.contains("45"), "{message}");
}

test_both_types!(
    rejects_nonfinite_data_with_its_index,
    rejects_insufficient_data,
    eigensolvers_reject_invalid_matrices
);
