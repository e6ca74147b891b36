//! Every fit path meets the accuracy guarantee, checked against the double-double oracle: variances,
//! axes, error bounds, rank and whitened scores.
#![no_main]

use hotelling::{Mat, Model, Real, Solver};
use hotelling_fuzz::{FuzzInput, run_fuzz_case, support::*};

/// Shapes that span several blocks, or select the integer microkernel. The oracle is slow on them.
const LARGE_SHAPES: [(usize, usize); 5] = [(1100, 33), (12, 300), (600, 3), (259, 48), (48, 259)];

/// The row and column counts at or above which two components are computed in a reduced precision.
const REDUCED_PRECISION_SHAPE: (usize, usize) = (3001, 601);

fn read_problem<'a>(input: &mut FuzzInput, weights: Option<&'a [f64]>) -> Problem<'a> {
    Problem { center: !input.read_bool(), standardize: input.read_bool(), ddof: input.read_index(2), weights }
}

/// The scores of each component that the guarantee covers have variance 1, or are zero.
fn assert_whitened_variances<T: Real>(problem: Problem, model: &Model, scores: &Mat<T>) {
    let (variances, divisor) = (model.explained_variance(), (scores.rows() - problem.ddof) as f64);
    for j in (0..variances.len()).filter(|&j| variances[j] >= get_min_resolvable_ratio::<T>() * variances[0])
    {
        let variance = scores.view().iter_col(j).map(|score| score.to_f64().powi(2)).sum::<f64>() / divisor;
        // The projection itself rounds at the scale of the largest component.
        let rounding_error = 8.0 * f64::EPSILON * (variances[0] / variances[j]).sqrt();
        if variance > 0.0 {
            assert_within(
                ("whitened variance", j),
                variance,
                1.0,
                get_relative_tolerance::<T>() + rounding_error,
            );
        }
    }
}

fn check_against_oracle<T: Real>(input: &mut FuzzInput, (row_count, column_count): (usize, usize)) {
    let mut fit_paths = FitPath::list_for_shape(row_count, column_count);
    fit_paths.retain(|fit_path| !matches!(fit_path, FitPath::OnBackend(..)));
    let (fit_path, k) = (input.choose_option(&fit_paths), 1 + input.read_index(row_count.min(column_count)));
    let variance_fraction = (input.read_index(8) == 7).then(|| 1.0 - input.read_magnitude(8.0).min(0.5));
    let weights = input.read_bool().then(|| input.generate_weights(row_count));
    let problem = read_problem(input, weights.as_deref());
    let pca = problem.build_pca().components(k).whiten(input.read_bool());
    let pca =
        variance_fraction.map_or(pca.clone(), |variance_fraction| pca.variance_fraction(variance_fraction));
    let x = input.generate_data::<T>(row_count, column_count);

    let (model, exact_solution) =
        (fit_path.fit_model(&pca, &x, problem.weights).unwrap(), problem.solve_exactly(&x));
    exact_solution.assert_accuracy_guarantee::<T>(&model);
    if let Some(variance_fraction) = variance_fraction {
        let retained_variance: f64 = exact_solution.variances[..model.n_components()].iter().sum();
        let total_variance: f64 = exact_solution.variances.iter().sum();
        assert!(
            retained_variance >= (variance_fraction - get_relative_tolerance::<T>()) * total_variance,
            "`retained_variance` is {retained_variance}, expected {variance_fraction} of {total_variance}"
        );
    }
    if weights.is_none() {
        let scores = model.transform(&x).unwrap();
        assert_scores(&model, &x, &scores);
        if model.is_whitened() {
            assert_whitened_variances(problem, &model, &scores);
        }
        let verification = model.verify(&x).unwrap();
        assert!(verification.holds(), "{verification}");
    }
}

/// Tiles `base_column_count` columns, and adds noise of `noise_fraction` times each column's range.
fn check_reduced_precision<T: Real>(input: &mut FuzzInput) {
    let (max_dimension, min_dimension) = REDUCED_PRECISION_SHAPE;
    let (solver, row_count, column_count) = input.choose_option(&[
        (Solver::Covariance, max_dimension, min_dimension),
        (Solver::Gram, min_dimension, max_dimension),
    ]);
    let (layout, k) = (input.choose_option(&LAYOUTS[..4]), 1 + input.read_index(2));
    let (noise_fraction, base_column_count) = (input.read_magnitude(4.0).min(8.0), 1 + input.read_index(12));
    let (problem, mut rng) = (read_problem(input, None), SeededRng::new(input.read_index(256) as u64));
    let base_columns = widen_matrix(input.generate_data::<T>(row_count, base_column_count).view());
    let compute_range =
        |j| base_columns.view().iter_col(j).map(|x| (x - base_columns[(0, j)]).abs()).fold(0.0, f64::max);
    let column_ranges: Vec<f64> = (0..base_column_count).map(compute_range).collect();
    let x: Mat<T> = build_matrix(row_count, column_count, |i, j| {
        base_columns[(i, j % base_column_count)]
            + noise_fraction * column_ranges[j % base_column_count] * rng.sample_uniform()
    });
    let model =
        FitPath::InMemory(solver, layout).fit_model(&problem.build_pca().components(k), &x, None).unwrap();
    let is_range_unresolved = |j: usize| {
        column_ranges[j] > 0.0 && column_ranges[j] < 1e3 * get_epsilon::<T>() * base_columns[(0, j)].abs()
    };
    // Whether a column with an unresolved range is classified as constant or as noise depends on `T`, but
    // the reference is `f64`.
    if !(0..base_column_count).any(is_range_unresolved) {
        assert_pairs_by_residual::<T>(problem, &widen_matrix(x.view()), &model);
    }
}

fn check_input<T: Real>(input: &mut FuzzInput) {
    let small_shape = (2 + input.read_index(14), 1 + input.read_index(10));
    // A hash selects the slow cases. Mutations would preserve a selecting byte, and make them the majority.
    match input.compute_hash() % 8192 {
        0 => check_reduced_precision::<T>(input),
        1..=16 => {
            let shape = input.choose_option(&LARGE_SHAPES);
            check_against_oracle::<T>(input, shape);
        }
        _ => check_against_oracle::<T>(input, small_shape),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run_fuzz_case(bytes, [check_input::<f32>, check_input::<f64>]));
