//! Integer data, which is multiplied exactly in `i16` while no sum can overflow `i32`.

use crate::support::*;
use hotelling::{Covariance, Element, Mat, MatRef, Pca, Solver};

/// A column count above the threshold for integer products, and not a multiple of the tile size.
const COLUMN_COUNT: usize = 67;

/// The relative error of the steps after the exact products: block sums, scaling and centering.
const ROUNDING_ERROR: f64 = 16.0 * f64::EPSILON;

/// The covariance (divisor n) of `x / denominator`, in 128-bit integers up to its final division.
fn compute_exact_covariance(x: &Mat<f64>, denominator: f64) -> Mat<f64> {
    let columns: Vec<Vec<i128>> = (0..x.cols())
        .map(|j| x.view().iter_col(j).map(|value| (value * denominator) as i128).collect())
        .collect();
    let (n, sums) =
        (x.rows() as i128, columns.iter().map(|column| column.iter().sum()).collect::<Vec<i128>>());
    build_matrix(x.cols(), x.cols(), |i, j| {
        let product: i128 = columns[i].iter().zip(&columns[j]).map(|(a, b)| a * b).sum();
        (n * product - sums[i] * sums[j]) as f64 / (n as f64 * denominator).powi(2)
    })
}

/// Asserts the covariance of `x` converted by `convert_entry`, in both layouts and on each back end.
fn assert_exact_covariance<E: Element>(x: &Mat<f64>, expected: &Mat<f64>, convert_entry: fn(f64) -> E) {
    let row_major = Mat::from_fn(x.rows(), x.cols(), |i, j| convert_entry(x[(i, j)])).unwrap();
    let column_major = row_major.view().transpose().to_mat();
    run_on_each_backend(|| {
        for view in [row_major.view(), column_major.view().transpose()] {
            let mut accumulator = Covariance::new(x.cols()).unwrap();
            accumulator.update(view).unwrap();
            let actual = accumulator.covariance(0).unwrap();
            for (i, j) in (0..x.cols()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let bound = ROUNDING_ERROR * (expected[(i, i)] * expected[(j, j)]).sqrt();
                assert_within((E::TYPE, i, j), actual[(i, j)], expected[(i, j)], bound);
            }
        }
    });
}

/// Asserts the covariance of `x` in each element type that represents all its values.
fn assert_exact_covariance_in_each_type(x: &Mat<f64>) {
    let expected = compute_exact_covariance(x, 1.0);
    macro_rules! assert_in_types {
        ($($element:ty),+) => {$(
            if x.as_slice().iter().all(|&value| f64::from(value as $element) == value) {
                assert_exact_covariance(x, &expected, |value| value as $element);
            }
        )+};
    }
    assert_in_types!(u8, i8, u16, i16, f32, f64);
}

/// Correlated integers that span `min..=max`.
fn generate_integers(row_count: usize, column_count: usize, [min, max]: [f64; 2]) -> Mat<f64> {
    map_entries(&generate_well_conditioned(row_count, column_count, 1), |_, _, x| {
        ((min + max) / 2.0 + x * (max - min) / 12.0).round().clamp(min, max)
    })
}

const VALUE_RANGES: [[f64; 2]; 6] = [
    [0.0, 2.0],
    [0.0, 255.0],
    [-128.0, 127.0],
    [55_000.0, 65_535.0],
    [-32_768.0, 32_767.0],
    [1e7, 1e7 + 7.0],
];

#[test]
fn covariance_equals_integer_arithmetic() {
    run_cases(VALUE_RANGES.into_iter().zip([257, 1025, 513, 771, 300, 511]), |(value_range, row_count)| {
        assert_exact_covariance_in_each_type(&generate_integers(row_count, COLUMN_COUNT, value_range));
    });
    // The column count exceeds one cache block.
    assert_exact_covariance_in_each_type(&generate_integers(259, 331, [-3000.0, 3000.0]));
}

/// A block's column norms are below and above 2^15.5, where the sum of squares overflows `i32`.
#[test]
fn covariance_is_exact_at_sum_overflow_limit() {
    run_cases([1582.0, 1588.0, 2502.0, 2506.0, 2510.0, 3536.0, 3545.0], |amplitude| {
        let get_entry =
            |i: usize, j: usize| [0.0, 1.0, -1.0][(i + j / 30) % 3] * [amplitude, -amplitude][j % 2];
        assert_exact_covariance_in_each_type(&build_matrix(513, COLUMN_COUNT, get_entry));
    });
    // Rows 1 and 2 of the last block contain all nonzero entries.
    run_cases([32_703.0, 32_704.0, 32_767.0, -32_768.0], |value| {
        let get_entry = |i: usize, j: usize| if i > 512 && j % 5 == 1 { value } else { 0.0 };
        assert_exact_covariance_in_each_type(&build_matrix(515, COLUMN_COUNT, get_entry));
    });
}

#[test]
fn covariance_is_exact_at_entry_overflow_limit() {
    run_cases([32_759.0, 32_760.0, 32_761.0, 32_767.0, 32_768.0, -32_768.0, -32_769.0, 65_535.0], |value| {
        let get_entry =
            |i, j| if (i, j) == (512, COLUMN_COUNT - 1) { value } else { f64::from((i * j) % 7 == 3) };
        assert_exact_covariance_in_each_type(&build_matrix(513, COLUMN_COUNT, get_entry));
    });
}

#[test]
fn one_fractional_value_in_last_block_is_not_rounded() {
    run_cases([(513, COLUMN_COUNT), (4099, COLUMN_COUNT), (259, 331)], |(row_count, column_count)| {
        let mut x = generate_integers(row_count, column_count, [0.0, 255.0]);
        // A conversion to `f32` rounds the fractional part to 0 if `denominator` is 2²⁶.
        run_cases([2.0, 2.0_f64.powi(26)], |denominator| {
            x[(row_count - 1, column_count - 1)] = 254.0 + 1.0 / denominator;
            let expected = compute_exact_covariance(&x, denominator);
            assert_exact_covariance(&x, &expected, |value| value);
            if denominator == 2.0 {
                assert_exact_covariance(&x, &expected, |value| value as f32);
            }
        });
    });
}

/// Integer types have the guarantee of `f64`, for tall and wide data, in memory and in batches.
#[test]
fn fit_of_integer_types_is_accurate() {
    let cases = [(DEFAULT_PROBLEM, 1), (DEFAULT_PROBLEM, 3), (STANDARDIZED_PROBLEM, 3), (DEFAULT_PROBLEM, 4)];
    run_cases([(1001, 53), (53, 1001)], |(row_count, column_count)| {
        run_cases(cases, |(problem, range_index)| {
            let x_f64 = generate_integers(row_count, column_count, VALUE_RANGES[range_index]);
            let offset = VALUE_RANGES[range_index][0];
            // Constant and duplicate columns, and a duplicate row.
            let x_f64 = map_entries(&x_f64, |i, j, _| match j {
                7 => 9.0,
                _ => x_f64[(i.max(1), j.max(1))] - offset,
            });
            let x = Mat::from_fn(row_count, column_count, |i, j| x_f64[(i, j)] as u16).unwrap();
            let exact = problem.solve_exactly::<f64>(&x_f64);
            run_cases([3, 53], |k| {
                let pca = problem.build_pca().components(k);
                let push_batches = |sink: &mut hotelling::Sink, batches: [MatRef<u16>; 2]| {
                    Ok(batches.into_iter().try_for_each(|batch| sink.push(batch))?)
                };
                let view = x.view();
                let batch_model = match row_count > column_count {
                    true => pca.fit_batches(|sink| {
                        push_batches(sink, [0..300, 300..row_count].map(|range| view.row_range(range)))
                    }),
                    false => pca.fit_column_batches(|sink| {
                        push_batches(sink, [0..300, 300..column_count].map(|range| view.col_range(range)))
                    }),
                };
                for model in [pca.fit(&x), batch_model, pca.clone().solver(Solver::MatrixFree).fit(&x)] {
                    exact.assert_accuracy_guarantee::<f64>(&model.unwrap());
                }
            });
        });
    });
}

/// The Gram matrix of integers is centered after its products.
fn gram_matrix_of_integer_values_is_accurate<T: hotelling::Real>() {
    let (row_count, column_count) = (51, 1201);
    let base_data = generate_integers(row_count, column_count, [0.0, 2.0]);
    let entry_maps: [(&str, EntryMap); 6] = [
        ("genotypes", |_, _, x| x),
        ("large mean", |_, j, x| x + [1e7, -3e6][j % 2]),
        ("outlier row", |i, _, x| if i == 50 { 2500.0 * x } else { x }),
        ("entry outside i16 range", |i, j, x| if (i, j) == (50, 1200) { 70_000.0 } else { x }),
        ("fraction in last block", |i, j, x| if (i, j) == (50, 1200) { 0.5 } else { x }),
        ("integer first row only", |i, j, x| if i == 0 { x } else { 0.37 * x + [0.0, 1e3][j % 2] }),
    ];
    run_cases(entry_maps, |(_, map_entry)| {
        let x: Mat<T> = map_entries(&base_data, map_entry);
        run_cases([true, false], |center| {
            let problem = Problem { center, ..DEFAULT_PROBLEM };
            let exact = problem.solve_exactly(&x);
            let fit_paths = [
                FitPath::InMemory(Solver::Gram, Layout::RowMajor),
                FitPath::InMemory(Solver::Gram, Layout::ColumnMajor),
                FitPath::ColumnBatches(Solver::Gram, Layout::RowMajor),
            ];
            run_cases(fit_paths.into_iter().zip([row_count, 3, row_count]), |(fit_path, k)| {
                let model = fit_path.fit_model(&problem.build_pca().components(k), &x, None).unwrap();
                exact.assert_accuracy_guarantee::<T>(&model);
            });
        });
    });
}

#[test]
fn integer_fit_is_independent_of_thread_count() {
    run_cases([(9001, COLUMN_COUNT), (4100, 331), (131, 5001)], |(row_count, column_count)| {
        let mut x_f64 = generate_integers(row_count, column_count, [0.0, 255.0]);
        let x = Mat::from_fn(row_count, column_count, |i, j| x_f64[(i, j)] as u8).unwrap();
        let pca = Pca::new().components(20);
        assert_same_bits(|| pca.fit(&x).unwrap());
        // Only the last partition falls back to floating point.
        x_f64[(row_count - 1, column_count - 1)] = 0.5;
        assert_same_bits(|| pca.fit(&x_f64).unwrap());
    });
}

test_both_types!(gram_matrix_of_integer_values_is_accurate);
