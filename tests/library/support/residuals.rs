//! The accuracy guarantee at orders for which the oracle is too slow.
//!
//! Each eigenpair is checked by its residual, computed without the library. A fit in batches of `f64`, which
//! uses no reduced precision, checks that no larger eigenpair is omitted.

use super::*;
use hotelling::{Data, Mat, Model, Pca, Real, Solver, Weighted};

/// The fit of `x` as one batch of `f64`.
fn fit_in_double_precision(pca: &Pca, x: impl Data, solver: Solver) -> Model {
    match solver {
        Solver::Gram => pca.fit_column_batches(|sink| Ok(sink.push(&x)?)),
        _ => pca.fit_batches(|sink| Ok(sink.push(&x)?)),
    }
    .unwrap()
}

/// Asserts the guarantee for a direct fit of data of type `T` whose values are `x`.
pub fn assert_pairs_by_residual<T: Real>(problem: Problem, x: &Mat<f64>, model: &Model) {
    let (pca, tolerance) =
        (problem.build_pca().components(model.n_components()), get_relative_tolerance::<T>());
    let reference_model = match problem.weights {
        Some(weights) => fit_in_double_precision(&pca, Weighted::new(x, weights), model.solver()),
        None => fit_in_double_precision(&pca, x, model.solver()),
    };
    assert_model_invariants::<T>(model);
    let min_variance = get_min_resolvable_ratio::<T>() * reference_model.explained_variance()[0];
    let expected_variances = reference_model.explained_variance().iter().take_while(|&&v| v > min_variance);
    let measured_eigenpairs = problem.measure_eigenpairs(x, model);
    for (i, (&expected, (rayleigh_quotient, residual_norm))) in
        expected_variances.zip(measured_eigenpairs).enumerate()
    {
        let actual = model.explained_variance()[i];
        let bound = model.variance_error_bounds()[i] + reference_model.variance_error_bounds()[i];
        assert_within(("variance", i), actual, expected, bound.min(tolerance * expected));
        assert_within(("Rayleigh quotient", i), actual, rayleigh_quotient, tolerance * expected);
        assert_within(("relative residual", i), residual_norm, 0.0, tolerance);
        assert!(model.rank() > i, "component {i} is classified as noise: rank is {}", model.rank());
    }
    let expected = reference_model.noise_variance();
    assert_within("noise variance", model.noise_variance(), expected, tolerance * expected.max(min_variance));
}
