//! The fixed point of regularized iterative PCA (Josse and Husson, 2012): the model that is reproduced by
//! fitting the data with its missing entries imputed from that model.

use std::sync::Arc;

use super::Input;
use super::anderson::{AndersonHistory, Evaluation};
use super::parameters::Parameterization;
use crate::blas::compute_max_abs;
use crate::error::{Error, Result};
use crate::matrix::try_collect;
use crate::pca::{Model, Pca};
use crate::progress::{Progress, SharedCallback, Stage};

/// Well-determined imputations require 5 to 50 iterations.
const MAX_ITERATION_COUNT: usize = 1000;

/// After this many approximate steps the spectrum is too flat for them, and the exact phase starts.
const MAX_APPROXIMATE_STEP_COUNT: usize = 60;

/// The tolerance on the change of a parameter, relative to the accuracy guaranteed for a variance.
const TOLERANCE_FRACTION: f64 = 0.1;

/// The tolerance for `f32` and `f16` data is at most this, which is near their rounding error.
const MAX_TOLERANCE: f64 = 1e-6;

/// The tolerance is at least this many rounding errors of an imputed entry.
const MIN_TOLERANCE_IN_ROUNDING_ERRORS: f64 = 16.0;

/// An iteration has stagnated if its smallest change has not decreased by this factor in this many steps.
const STAGNATION_FACTOR: f64 = 0.9;
const STAGNATION_STEP_COUNT: usize = 8;

/// Stagnation below this change can be due to the error of the fits themselves, so the model is verified.
/// A component whose variance is explained by entry errors of this size is noise.
const MAX_STAGNANT_CHANGE: f64 = 1e-8;

/// Extrapolation can converge to a local minimum of the residual norm that is not a fixed point. After this
/// many stagnant steps it is disabled for `UNACCELERATED_STEP_COUNT` steps.
const MAX_STAGNANT_STEP_COUNT: usize = 20;

/// The number of steps without extrapolation after stagnation. On small random matrices, counts from 30 to
/// 100 converge equally often.
const UNACCELERATED_STEP_COUNT: usize = 50;

/// An extrapolation is rejected if it multiplies the residual norm by more than this factor.
const MAX_RESIDUAL_GROWTH: f64 = 2.0;

/// The rounding error of the log-determinant per column. An extrapolation that increases the log-determinant
/// by more is rejected.
const LOG_DETERMINANT_TOLERANCE: f64 = 1e-11;

/// The kind of refit that is iterated.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// This phase only initializes the exact phase, so it need not converge.
    Approximate,
    Exact,
}

/// Fits the input with its missing entries imputed from a model.
pub type RefitFn<'a> = dyn FnMut(&Pca, &mut Input, &Model) -> Result<Model> + 'a;

/// Iterates `refit_model` from `initial_model`, with Anderson acceleration, and returns the last fitted
/// model.
///
/// # Errors
/// `IterationLimit`, and the errors of `refit_model` and `Model::verify_batches`.
pub fn find_fixed_point(
    options: &Pca,
    input: &mut Input,
    phase: Phase,
    parameterization: &Parameterization,
    initial_model: &Model,
    refit_model: &mut RefitFn,
) -> Result<Model> {
    let is_monotonic = phase == Phase::Exact && !options.preprocessing.standardize;
    let mut parameters = parameterization.encode_model(initial_model, None)?;
    let min_tolerance = MIN_TOLERANCE_IN_ROUNDING_ERRORS * parameterization.estimate_rounding_error();
    let (mut history, mut previous_log_determinant) = (AndersonHistory::default(), f64::INFINITY);
    let (mut parameter_change, mut min_change, mut stagnant_step_count, mut progress_fraction) =
        (1.0, f64::INFINITY, 0, 0.0_f64);
    let mut unaccelerated_steps = 0..0;
    for iteration_number in 1..=MAX_ITERATION_COUNT {
        let step_options = with_fixed_progress(options, progress_fraction);
        // The noise classification applies to every iterate, so that it imputes as the returned model does.
        let iterate_model =
            parameterization.decode_model(&parameters)?.with_entry_error(0.0, MAX_STAGNANT_CHANGE)?;
        let mut model = refit_model(&step_options, input, &iterate_model)?;
        let image = parameterization.encode_model(&model, Some(&parameters))?;
        let residual =
            try_collect(image.iter().zip(&parameters).map(|(image, parameter)| image - parameter))?;
        parameter_change = compute_max_abs(&residual);
        (min_change, stagnant_step_count) = if parameter_change < STAGNATION_FACTOR * min_change {
            (parameter_change, 0)
        } else {
            (min_change, stagnant_step_count + 1)
        };
        model = model.with_entry_error(min_tolerance, MAX_STAGNANT_CHANGE)?;
        let tolerance = compute_tolerance(options, &model);
        let is_stagnant =
            stagnant_step_count >= STAGNATION_STEP_COUNT && parameter_change <= MAX_STAGNANT_CHANGE;
        let is_stationary = is_stagnant || parameter_change <= tolerance.max(min_tolerance);
        let is_converged = match phase {
            Phase::Approximate => is_stationary || iteration_number == MAX_APPROXIMATE_STEP_COUNT,
            Phase::Exact if parameter_change <= tolerance && model.rank() == model.n_components() => true,
            // The change does not bound the error of this model's imputations, so it is verified on the data.
            Phase::Exact => is_stationary && input.verify_model(&step_options, &model)?,
        };
        if is_converged {
            options.get_reporter().report_progress(Stage::Iterating, 1.0)?;
            return Ok(model);
        }
        progress_fraction =
            progress_fraction.max(parameter_change.ln() / tolerance.max(min_tolerance).ln()).min(1.0);

        // An unaccelerated exact step decreases the log-determinant, unless the scales change with it. An
        // extrapolation that does not decrease it is approaching a saddle point.
        let (evaluation, log_determinant) = (Evaluation { image, residual }, compute_log_determinant(&model));
        let max_log_determinant =
            previous_log_determinant + LOG_DETERMINANT_TOLERANCE * model.n_features() as f64;
        let is_ascent = is_monotonic && log_determinant > max_log_determinant;
        let is_diverging = history.get_newest_evaluation().is_some_and(|previous| {
            evaluation.compute_residual_norm() > MAX_RESIDUAL_GROWTH * previous.compute_residual_norm()
        });
        if history.is_extrapolating() && (is_ascent || is_diverging) {
            history.discard_older_evaluations();
        } else {
            history.push_evaluation(evaluation);
            previous_log_determinant = log_determinant;
        }
        if stagnant_step_count >= MAX_STAGNANT_STEP_COUNT {
            unaccelerated_steps = iteration_number..iteration_number + UNACCELERATED_STEP_COUNT;
        }
        if unaccelerated_steps.contains(&iteration_number) {
            min_change = f64::INFINITY;
            history.discard_older_evaluations();
        }
        parameters = history.compute_next_iterate()?;
    }
    let algorithm = "the iterative imputation";
    Err(Error::IterationLimit { algorithm, iteration_count: MAX_ITERATION_COUNT, change: parameter_change })
}

/// The tolerance on the change of a parameter. It is relative to the smallest component.
fn compute_tolerance(options: &Pca, model: &Model) -> f64 {
    let variances = model.explained_variance();
    let deviation_ratio = (variances[model.rank().max(1) - 1] / variances[0]).sqrt();
    let tolerance =
        TOLERANCE_FRACTION * options.preprocessing.min_element_type.get_precision().get_relative_tolerance();
    tolerance.min(MAX_TOLERANCE) * deviation_ratio
}

/// The log-determinant of the model's covariance. Up to constants, it is −2/n times the log-likelihood of
/// the imputed data.
fn compute_log_determinant(model: &Model) -> f64 {
    let discarded_count = model.n_features() - model.n_components();
    let noise_term =
        if discarded_count > 0 { discarded_count as f64 * model.noise_variance().ln() } else { 0.0 };
    noise_term + model.explained_variance().iter().map(|variance| variance.ln()).sum::<f64>()
}

/// A copy of `options` in which every progress report is replaced by `fraction` of `Stage::Iterating`.
fn with_fixed_progress(options: &Pca, fraction: f64) -> Pca {
    let forward_progress = options
        .progress
        .0
        .clone()
        .map(|callback| Arc::new(move |_| callback(Progress { stage: Stage::Iterating, fraction })) as _);
    Pca { progress: SharedCallback(forward_progress), ..options.clone() }
}
