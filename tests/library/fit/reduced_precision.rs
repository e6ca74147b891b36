//! Adversarial inputs at sizes where the matrix is formed in `f32` or from quantized `i16` entries.

use crate::support::*;
use hotelling::{Mat, MatRef, Pca, Real, Solver};

/// The inner dimension of the products, the order of the matrix, and the component count.
type ProblemSize = (usize, usize, usize);

/// At this size `f64` data is multiplied in `f32`, and `f32` data is quantized.
const MEDIUM_SIZE: ProblemSize = (3601, 601, 4);

/// At this size `f64` data is quantized too.
const LARGE_SIZE: ProblemSize = (7001, 1001, 2);

/// Maps (row, column, a well-conditioned entry, a standard normal value for the row) to an entry.
type AdversarialEntryMap = fn(usize, usize, f64, f64) -> f64;

fn list_adversarial_inputs<T: Real>() -> [(&'static str, Problem<'static>, AdversarialEntryMap); 18] {
    let uncentered_problem = Problem { center: false, ..DEFAULT_PROBLEM };
    let add_large_mean: AdversarialEntryMap = |_, _, x, _| x + select_by_type::<T, _>(1e8, 1e4);
    let map_to_heavy_tails: AdversarialEntryMap = |_, _, x, g| (3.0 * g + x / 3.0).exp();
    let insert_constants: AdversarialEntryMap = |_, j, x, _| [0.1, x, x, 0.0, x, -1e9 / 3.0, x][j % 7];
    [
        ("well-conditioned", DEFAULT_PROBLEM, |_, _, x, _| x),
        ("large mean", DEFAULT_PROBLEM, add_large_mean),
        ("large mean, standardized", STANDARDIZED_PROBLEM, add_large_mean),
        ("mean, uncentered", uncentered_problem, |_, _, x, _| x + 3.0),
        ("drifting mean", DEFAULT_PROBLEM, |i, j, x, _| x + 1e4 + 1e-3 * (i * (j % 3)) as f64),
        ("outlier first row", DEFAULT_PROBLEM, |i, _, x, _| if i == 0 { 0.0 } else { x + 300.0 }),
        ("outlier entries", DEFAULT_PROBLEM, |i, j, x, _| if i == 3 * j && j < 4 { 3e4 * x } else { x }),
        ("heavy tails", DEFAULT_PROBLEM, map_to_heavy_tails),
        ("heavy tails, standardized", STANDARDIZED_PROBLEM, map_to_heavy_tails),
        ("two values", DEFAULT_PROBLEM, |_, _, x, _| if x > 0.5 { 0.7 } else { 0.1 }),
        ("two values, correlated", DEFAULT_PROBLEM, |_, _, x, g| if g + x / 1e3 > 0.0 { 0.7 } else { 0.1 }),
        ("constant columns", DEFAULT_PROBLEM, insert_constants),
        ("constant columns, standardized", STANDARDIZED_PROBLEM, insert_constants),
        ("mixed scales", DEFAULT_PROBLEM, |_, j, x, _| x * if j == 1 { 1e3 } else { [1.0, 1e-3][j % 2] }),
        ("extreme scales", STANDARDIZED_PROBLEM, |_, j, x, _| x * [1.0, 1e-30, 1.0, 1.0, 1e30][j % 5]),
        ("large values", DEFAULT_PROBLEM, |_, _, x, _| x * select_by_type::<T, _>(1e140, 1e10)),
        ("small values", DEFAULT_PROBLEM, |_, _, x, _| x * select_by_type::<T, _>(1e-10, 1e-25)),
        ("rank one", DEFAULT_PROBLEM, |_, j, _, g| g * (1 + j % 9) as f64),
    ]
}

fn get_shape((inner_dimension, matrix_order, _): ProblemSize, solver: Solver) -> (usize, usize) {
    if solver == Solver::Gram { (matrix_order, inner_dimension) } else { (inner_dimension, matrix_order) }
}

fn assert_adversarial_inputs<T: Real>(
    problem_size: ProblemSize,
    solver: Solver,
    is_weighted: bool,
    is_selected: fn(usize) -> bool,
) {
    let ((row_count, column_count), inputs) =
        (get_shape(problem_size, solver), list_adversarial_inputs::<T>());
    let (base_data, row_values) =
        (generate_well_conditioned(row_count, column_count, 1), generate_normal_matrix(row_count, 1, 2));
    let weights = is_weighted.then(|| build_nonuniform_weights(row_count));
    run_cases(
        inputs.map(|input| input.0).into_iter().enumerate().filter(|case| is_selected(case.0)),
        |(index, _)| {
            let (_, problem, map_entry) = inputs[index];
            let problem = Problem { weights: weights.as_deref(), ..problem };
            let x: Mat<T> = map_entries(&base_data, |i, j, x| map_entry(i, j, x, row_values[(i, 0)]));
            let layout = [Layout::RowMajor, Layout::ColumnMajor][(index + usize::from(is_weighted)) % 2];
            let pca = problem.build_pca().components(problem_size.2);
            let model = FitPath::InMemory(solver, layout).fit_model(&pca, &x, problem.weights).unwrap();
            assert_pairs_by_residual::<T>(problem, &widen_matrix(x.view()), &model);
        },
    );
}

fn covariance_solver_is_accurate_on_adversarial_inputs<T: Real>() {
    assert_adversarial_inputs::<T>(MEDIUM_SIZE, Solver::Covariance, false, |_| true);
}

fn gram_solver_is_accurate_on_adversarial_inputs<T: Real>() {
    assert_adversarial_inputs::<T>(MEDIUM_SIZE, Solver::Gram, false, |_| true);
}

/// Runs the covariance solver on half of the inputs and the Gram solver on the other half.
fn assert_adversarial_inputs_on_both_solvers<T: Real>(problem_size: ProblemSize, is_weighted: bool) {
    assert_adversarial_inputs::<T>(problem_size, Solver::Covariance, is_weighted, |index| index % 4 < 2);
    assert_adversarial_inputs::<T>(problem_size, Solver::Gram, is_weighted, |index| index % 4 >= 2);
}

fn is_accurate_on_weighted_adversarial_inputs<T: Real>() {
    assert_adversarial_inputs_on_both_solvers::<T>(MEDIUM_SIZE, true);
}

#[test]
#[ignore = "slow"]
fn quantized_f64_data_is_accurate_on_adversarial_inputs() {
    assert_adversarial_inputs_on_both_solvers::<f64>(LARGE_SIZE, false);
}

/// Asserts the fit of spectra with multiple and clustered eigenvalues below and above index k, with and
/// without a gap among the guard vectors.
fn assert_prescribed_spectra<T: Real>(problem_size: ProblemSize, spectrum_count: usize) {
    let spectra: [Spectrum; 3] = [
        ("multiple across index k", |i| if i < 7.0 { 1.0 } else { 1.0 / i }),
        ("clustered across index k", |i| if i < 7.0 { 1.0 - 3e-8 * i } else { 1.0 / i }),
        ("rapidly decaying", |i| 0.07_f64.powf(i.min(6.0)) / (1.0 + i)),
    ];
    run_cases(
        spectra.into_iter().chain([SPECTRA[2], SPECTRA[4], SPECTRA[5]]).take(spectrum_count),
        |spectrum| {
            let (inner_dimension, matrix_order, k) = problem_size;
            let expected = evaluate_spectrum(spectrum, matrix_order - 1);
            // Without centering, the transpose has the same singular values.
            let x_tall: Mat<T> =
                cast_matrix(&generate_with_spectrum(inner_dimension, matrix_order, &expected, 3));
            let (x_wide, uncentered_problem) =
                (x_tall.view().transpose().to_mat(), Problem { center: false, ..DEFAULT_PROBLEM });
            run_cases([Solver::Covariance, Solver::Gram], |solver| {
                let (x, problem) = if solver == Solver::Gram {
                    (&x_wide, uncentered_problem)
                } else {
                    (&x_tall, DEFAULT_PROBLEM)
                };
                let model = problem.build_pca().components(k).solver(solver).fit(x).unwrap();
                let divisor_ratio = (inner_dimension - 1) as f64 / (x.rows() - 1) as f64;
                let expected: Vec<_> =
                    expected[..k].iter().map(|variance| variance * divisor_ratio).collect();
                assert_close_relative(model.explained_variance(), &expected, get_relative_tolerance::<T>());
                assert_pairs_by_residual::<T>(problem, &widen_matrix(x.view()), &model);
            });
        },
    );
}

fn recovers_prescribed_spectra<T: Real>() {
    assert_prescribed_spectra::<T>(MEDIUM_SIZE, 6);
}

#[test]
#[ignore = "slow"]
fn quantized_f64_data_has_prescribed_spectra() {
    assert_prescribed_spectra::<f64>(LARGE_SIZE, 2);
}

/// The `order - 1` variances of eight signal components above a noise floor whose largest value is a triple
/// eigenvalue, `noise_level` times the first.
fn build_spiked_spectrum(order: usize, noise_level: f64) -> Vec<f64> {
    let compute_variance = |i: usize| match i {
        ..8 => 0.7_f64.powi(i as i32),
        _ => noise_level * (1.0 - 0.6 * (i.saturating_sub(10) as f64 / order as f64).powf(2.0 / 3.0)),
    };
    (0..order - 1).map(compute_variance).collect()
}

/// The noise levels span the ratios at which the matrix's error is measured once or twice, the eigensolver
/// leaves `f32`, and the noise variance cancels in the trace.
#[test]
fn f32_components_in_noise_floor_are_accurate() {
    run_cases([(3000, 60, 12), (3000, 120, 100), (2401, 401, 12)], |(row_count, order, k)| {
        run_cases([4e-3, 1.5e-3, 2e-4, 1e-5, 1e-7], |noise_level| {
            let expected = build_spiked_spectrum(order, noise_level);
            let x_tall: Mat<f32> = cast_matrix(&generate_with_spectrum(row_count, order, &expected, 3));
            // Without centering, the transpose has the same singular values.
            for (x, center) in [(x_tall.view(), true), (x_tall.view().transpose(), false)] {
                let problem = Problem { center, ..DEFAULT_PROBLEM };
                let model = problem.build_pca().components(k).fit(x).unwrap();
                let divisor_ratio = (row_count - 1) as f64 / (x.rows() - 1) as f64;
                let expected: Vec<_> = expected.iter().map(|variance| variance * divisor_ratio).collect();
                assert_close_relative(model.explained_variance(), &expected[..k], 1e-3);
                let noise_variance = expected[k..].iter().sum::<f64>() / (x.cols() - k) as f64;
                assert_close_relative(&[model.noise_variance()], &[noise_variance], 1e-3);
                assert_pairs_by_residual::<f32>(problem, &widen_matrix(x), &model);
            }
        });
    });
}

/// The third component is the difference of two large columns, which `f32` products may round below a smaller
/// component whose own error is negligible.
#[test]
fn f32_rounding_omits_no_component() {
    run_cases([30, 60, 140], |column_count| {
        run_cases(0..5, |seed| {
            let q = generate_normal_matrix(300, column_count, seed);
            let x: Mat<f32> = map_entries(&q, |i, j, entry| match j {
                0 => entry,
                1 => q[(i, 0)] + 1e-7_f64.sqrt() * entry,
                2 => 2e-3 * entry,
                3 => 2e-3 * q[(i, 2)] + 6e-8_f64.sqrt() * entry,
                _ => 2e-5 * entry,
            });
            let model = Pca::new().components(3).fit(&x).unwrap();
            DEFAULT_PROBLEM.solve_exactly(&x).assert_accuracy_guarantee::<f32>(&model);
        });
    });
}

/// With constant columns, Lanczos in `f32` can compute all pairs of nonzero variance.
#[test]
fn f32_bounds_hold_for_few_varying_columns() {
    let base_data = generate_normal_matrix(600, 256, 1);
    let x: Mat<f32> =
        map_entries(
            &base_data,
            |_, j, entry| if j < 12 { (entry * 200.0 * 0.8_f64.powi(j as i32)).round() } else { 0.0 },
        );
    let model = Pca::new().components(12).solver(Solver::Covariance).fit(&x).unwrap();
    DEFAULT_PROBLEM.solve_exactly(&x.view().col_range(0..12).to_mat()).assert_error_bounds(&model);
}

#[cfg(feature = "half")]
#[test]
fn quantized_f16_data_is_accurate() {
    run_cases([Solver::Covariance, Solver::Gram], |solver| {
        let (row_count, column_count) = get_shape(MEDIUM_SIZE, solver);
        let base_data = generate_well_conditioned::<f64>(row_count, column_count, 4);
        let entry_maps: [fn(f64) -> f64; 3] = [|x| x + 100.0, |x| (x / 2.0).exp(), |x| 1e-6 * x];
        run_cases(entry_maps, |map_entry| {
            let x = Mat::from_fn(row_count, column_count, |i, j| {
                half::f16::from_f64(map_entry(base_data[(i, j)]))
            })
            .unwrap();
            let model = Pca::new().components(MEDIUM_SIZE.2).solver(solver).fit(&x).unwrap();
            assert_pairs_by_residual::<f32>(
                DEFAULT_PROBLEM,
                &build_matrix(row_count, column_count, |i, j| x[(i, j)].to_f64()),
                &model,
            );
        });
    });
}

fn assert_independent_of_thread_count<T: Real>(problem_size: ProblemSize) {
    run_cases([Solver::Covariance, Solver::Gram], |solver| {
        let (row_count, column_count) = get_shape(problem_size, solver);
        let x = generate_well_conditioned::<T>(row_count, column_count, 5);
        let pca = Pca::new().components(problem_size.2).solver(solver);
        assert_same_bits(|| pca.fit(&x).unwrap());
    });
}

fn is_independent_of_thread_count<T: Real>() {
    assert_independent_of_thread_count::<T>(MEDIUM_SIZE);
}

#[test]
#[ignore = "slow"]
fn quantized_f64_data_is_independent_of_thread_count() {
    assert_independent_of_thread_count::<f64>(LARGE_SIZE);
}

fn is_accurate_on_each_backend<T: Real>() {
    let (row_count, column_count, k) = MEDIUM_SIZE;
    let x = generate_well_conditioned::<T>(row_count, column_count, 6);
    run_on_each_backend(|| {
        let model = Pca::new().components(k).solver(Solver::Covariance).fit(&x).unwrap();
        assert_pairs_by_residual::<T>(DEFAULT_PROBLEM, &widen_matrix(x.view()), &model);
    });
}

test_both_types!(
    #[ignore = "slow"]
    covariance_solver_is_accurate_on_adversarial_inputs,
    #[ignore = "slow"]
    gram_solver_is_accurate_on_adversarial_inputs,
    #[ignore = "slow"]
    is_accurate_on_weighted_adversarial_inputs,
    #[ignore = "slow"]
    recovers_prescribed_spectra,
    is_independent_of_thread_count,
    is_accurate_on_each_backend,
);

/// The sums of large integers overflow the exact kernel, so the column variances must not be computed from
/// the rounded products.
#[test]
fn large_integers_meet_f64_guarantee() {
    let (row_count, column_count, k) = MEDIUM_SIZE;
    let (base_data, row_values) =
        (generate_normal_matrix(row_count, column_count, 1), generate_normal_matrix(row_count, k, 2));
    let x: Mat<f64> = map_entries(&base_data, |i, j, x| {
        (32_768.0 + 6000.0 * x + 1000.0 * (1 + j % k) as f64 * row_values[(i, j % k)])
            .round()
            .clamp(0.0, 65_535.0)
    });
    let integers: Vec<u16> = x.as_slice().iter().map(|&x| x as u16).collect();
    let integer_view = MatRef::from_row_major(&integers, row_count, column_count).unwrap();
    run_cases([false, true], |standardize| {
        let problem = Problem { standardize, ..DEFAULT_PROBLEM };
        let model = problem.build_pca().components(k).solver(Solver::Covariance).fit(integer_view).unwrap();
        assert_pairs_by_residual::<f64>(problem, &x, &model);
        let compute_variance = |j: usize| {
            let sum: u128 = integer_view.iter_col(j).map(u128::from).sum();
            let square_sum: u128 = integer_view.iter_col(j).map(|x| u128::from(x).pow(2)).sum();
            (row_count as u128 * square_sum - sum * sum) as f64 / (row_count * (row_count - 1)) as f64
        };
        for j in (0..column_count).filter(|_| standardize) {
            let expected = compute_variance(j);
            assert_within(("variance of column", j), model.scale()[j].powi(2), expected, 1e-12 * expected);
        }
    });
}
