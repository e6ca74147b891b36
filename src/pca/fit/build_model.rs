//! Builds a model from eigenpairs: the axes, their classification as signal or noise, and the residual
//! variance.

use super::back_projection::compute_right_singular_vectors;
use super::data_operator::DataOperator;
use super::error_bounds::BoundedEigenpairs;
use super::layout::Side;
use super::plan::Plan;
use super::problem::ScaledProblem;
use crate::blas::{axpy, compute_max_abs};
use crate::eigen::{RandomVectorGenerator, normalize_sign, orthonormalize_rows};
use crate::error::Result;
use crate::matrix::{Mat, try_collect, try_to_vec};
use crate::operator::Arithmetic;
use crate::parallel;
use crate::pca::model::ModelParts;
use crate::pca::{ComponentSelection, Model};

/// The error of the trace minus the retained eigenvalues, relative to the trace, for `f32` and `f64` data.
const TRACE_SUBTRACTION_ERROR: [f64; 2] = [1e-5, 1e-13];

/// A column's residual variance is computed by subtraction if it is at least this fraction of its variance.
const MIN_SUBTRACTED_FRACTION: f64 = 1e-2;

/// The number of columns whose residuals one pass over sparse data measures.
const MEASURED_COLUMN_COUNT: usize = 64;

/// The squared rounding error of one entry of a residual, in units of ε², relative to its row.
const RESIDUAL_ROUNDING_FACTOR: f64 = 64.0;

pub fn build_model(
    problem: &ScaledProblem,
    pairs: BoundedEigenpairs,
    plan: Plan,
    mut operator: Option<&mut DataOperator>,
) -> Result<Model> {
    let (options, moments, p) = (problem.options, problem.moments, problem.get_column_count());
    let requested_count = problem.count_requested_pairs(&pairs.values);
    let (mut pairs, mut left_vectors) = (pairs.truncate_pairs(requested_count)?, None);
    if let Some(operator) = operator.as_deref_mut().filter(|_| plan.side == Side::Gram) {
        // Rows that `complete_axes` would append are allocated now, which saves a copy of all others.
        let is_fraction = matches!(options.selection, ComponentSelection::Fraction(_));
        let row_count = if is_fraction { pairs.len() } else { problem.max_component_count };
        let axes = compute_right_singular_vectors(operator, plan, &pairs, row_count)?;
        left_vectors = Some(std::mem::replace(&mut pairs.vectors, axes));
    }
    pairs.add_relative_error(problem.bound_scaling_error());
    let column_noise = problem.compute_column_noise()?;
    let mut is_signal = classify_signal_pairs(&pairs, &column_noise);
    let k = match options.selection {
        ComponentSelection::Fraction(1.0) => {
            is_signal.iter().rposition(|&is_signal| is_signal).map_or(1, |last_index| last_index + 1)
        }
        ComponentSelection::Fraction(_) => pairs.len().max(1),
        _ => problem.max_component_count,
    };
    let pairs = if k < pairs.len() { pairs.truncate_pairs(k)? } else { pairs };
    let residual_variance =
        compute_residual_variance(problem, plan, &pairs, left_vectors, &column_noise, operator)?;

    let BoundedEigenpairs { mut values, vectors, mut error_bounds, .. } = pairs;
    let mut components = complete_axes(problem, vectors.resize_rows(k)?, values.len())?;
    let is_parallel = parallel::should_parallelize(parallel::MEMORY_BOUND_COST_PER_ELEMENT * (k * p) as f64);
    parallel::for_each(is_parallel, components.as_mut_slice().chunks_exact_mut(p), |axis| {
        normalize_sign(axis, moments.get_precision());
        Ok(())
    })?;
    let variance_scale = problem.scaling.variance_scale;
    values.resize(k, 0.0);
    values.iter_mut().for_each(|value| *value = value.max(0.0) * variance_scale);
    error_bounds.resize(k, 0.0);
    error_bounds.iter_mut().for_each(|bound| *bound *= variance_scale);
    is_signal.resize(k, false);
    let model = Model::from_parts(ModelParts {
        sample_count: moments.row_count,
        divisor: problem.divisor,
        mean: try_to_vec(&problem.scaling.transform.shift)?,
        mean_correction: try_to_vec(&problem.scaling.transform.offset)?,
        scale: try_to_vec(&problem.column_scales)?,
        column_variances: try_collect(
            problem.scaling.variances.iter().map(|variance| variance * variance_scale),
        )?,
        total_variance: problem.trace * variance_scale,
        residual_variance: residual_variance * variance_scale,
        variances: values,
        error_bounds,
        is_signal,
        components,
        element_type: moments.element_type,
        is_centered: options.preprocessing.center,
        is_whitened: options.whiten,
        solver: plan.solver,
    })?;
    Ok(if model.is_centered() {
        model
    } else {
        model.with_imputation_means(try_to_vec(&moments.transform.shift)?)
    })
}

/// A pair is signal if its eigenvalue exceeds both its error bound and Σ vⱼ² noiseⱼ.
fn classify_signal_pairs(pairs: &BoundedEigenpairs, column_noise: &[f64]) -> Vec<bool> {
    let max_noise = compute_max_abs(column_noise);
    let compute_noise =
        |i: usize| pairs.vectors.row(i).iter().zip(column_noise).map(|(v, noise)| v * v * noise).sum();
    let is_signal = |(i, &value): (usize, &f64)| {
        value > pairs.error_bounds[i] && (value > 2.0 * max_noise || value > compute_noise(i))
    };
    pairs.values.iter().enumerate().map(is_signal).collect()
}

/// Fills the zero rows from `computed_count` on with directions of zero variance: first along constant
/// columns, then at random.
fn complete_axes(problem: &ScaledProblem, mut axes: Mat<f64>, computed_count: usize) -> Result<Mat<f64>> {
    let k = axes.rows();
    if computed_count < k {
        let constant_columns = (0..problem.get_column_count()).filter(|&j| problem.is_constant(j));
        (computed_count..k).zip(constant_columns).for_each(|(i, j)| axes.row_mut(i)[j] = 1.0);
        orthonormalize_rows(
            axes.view_mut(),
            computed_count,
            &mut RandomVectorGenerator::new(problem.options.seed),
        )?;
    }
    Ok(axes)
}

/// The error of the trace minus the retained eigenvalues, if nothing was measured. An arithmetic below the
/// precision of the data has no such bound: equal entries are all rounded in the same direction.
pub fn bound_subtraction_error(problem: &ScaledProblem, plan: Plan) -> f64 {
    let ([single_error, double_error], precision) =
        (TRACE_SUBTRACTION_ERROR, problem.moments.get_precision());
    if plan.arithmetic < Arithmetic::from_precision(precision) {
        return f64::INFINITY;
    }
    precision.select_value(single_error, double_error) * problem.trace
}

/// The trace minus the retained eigenvalues, measured from the data where that difference would cancel.
/// The result is 0 if it is both rounding noise and negligible relative to the trace.
fn compute_residual_variance(
    problem: &ScaledProblem,
    plan: Plan,
    pairs: &BoundedEigenpairs,
    left_vectors: Option<Mat<f64>>,
    column_noise: &[f64],
    operator: Option<&mut DataOperator>,
) -> Result<f64> {
    if pairs.len() >= problem.max_rank {
        return Ok(0.0);
    }
    let trace_difference = problem.trace - pairs.values.iter().sum::<f64>();
    let difference_error = bound_subtraction_error(problem, plan)
        .min(pairs.error_bounds.iter().sum())
        .min(pairs.residual_error_bound);
    let (variance, rounding_error) = match (operator, left_vectors) {
        _ if difference_error <= problem.get_tolerance() * trace_difference => (trace_difference, 0.0),
        (None, _) => (trace_difference, difference_error),
        (Some(operator), left_vectors) => {
            let variance = match left_vectors {
                Some(u) if operator.layout.partitioned_side == Some(Side::Gram) => {
                    operator.sum_squared_residuals(Side::Gram, u.view().row_range(0..pairs.len()))?
                }
                _ if operator.layout.nnz.is_some() => measure_sparse_residual(operator, pairs)?,
                _ => operator.sum_squared_residuals(
                    Side::Covariance,
                    pairs.vectors.view().row_range(0..pairs.len()),
                )?,
            };
            (
                variance,
                (2 + problem.get_column_count()) as f64
                    * RESIDUAL_ROUNDING_FACTOR
                    * f64::EPSILON.powi(2)
                    * problem.trace,
            )
        }
    };
    // `max_noise` is capped so that the variances sum to the trace even if `column_noise` is large, as for
    // coarsely rounded columns.
    let max_noise = problem.get_tolerance() / 2.0 * problem.trace;
    if variance > rounding_error + max_noise || variance > rounding_error + column_noise.iter().sum::<f64>() {
        return Ok(variance);
    }
    // Only the part of each column's noise that is orthogonal to the components counts.
    let compute_complement_fraction =
        |j: usize| (1.0 - (0..pairs.len()).map(|i| pairs.vectors[(i, j)].powi(2)).sum::<f64>()).max(0.0);
    let complement_noise: f64 =
        column_noise.iter().enumerate().map(|(j, noise)| noise * compute_complement_fraction(j)).sum();
    Ok(if variance > rounding_error + complement_noise { variance } else { 0.0 })
}

/// Sparse data has dense residuals. Subtraction is accurate for most columns, and the residual of
/// any other column is the data projected on the part of its axis that is orthogonal to the components.
fn measure_sparse_residual(operator: &mut DataOperator, pairs: &BoundedEigenpairs) -> Result<f64> {
    let (v, mut residual_variance) = (&pairs.vectors, 0.0);
    let (mut measured_columns, mut measured_count) = (try_collect(0..v.cols())?, 0);
    for (j, &variance) in operator.problem.scaling.variances.iter().enumerate() {
        let residual = variance
            - pairs.values.iter().enumerate().map(|(i, value)| value * v[(i, j)].powi(2)).sum::<f64>();
        if residual >= MIN_SUBTRACTED_FRACTION * variance {
            residual_variance += residual
        } else {
            measured_columns[measured_count] = j;
            measured_count += 1;
        }
    }
    for columns in measured_columns[..measured_count].chunks(MEASURED_COLUMN_COUNT) {
        let mut axes = Mat::from_fn(columns.len(), v.cols(), |index, j| f64::from(columns[index] == j))?;
        for (index, &j) in columns.iter().enumerate() {
            (0..v.rows()).for_each(|i| axpy(-v[(i, j)], v.row(i), axes.row_mut(index)));
        }
        let projected_matrix =
            operator.project_onto_subspace(Side::Covariance, axes.view())?.projected_matrix;
        residual_variance += (0..columns.len()).map(|index| projected_matrix[(index, index)]).sum::<f64>();
    }
    Ok(residual_variance)
}
