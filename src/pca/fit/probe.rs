//! The measurement of the error E of a matrix that was formed in a reduced precision.
//!
//! The worst-case bounds are far above the actual error, which one more pass measures on random vectors g.
//! What counts is the error relative to the eigenvalues, so g is first multiplied by S, which scales eigenvector i
//! by wᵢ = √(λₖ/λᵢ) and their complement by 1. The mean of (vᵢᵀE S g)² is ‖S E vᵢ‖², and ‖S E vᵢ‖ / wᵢ bounds the
//! error of λᵢ. The same samples estimate the norm of E in the complement, where it could hide a larger eigenvalue.

use super::build_model::bound_subtraction_error;
use super::correction::multiply_rows;
use super::data_operator::DataOperator;
use super::direct::CrossProductMatrix;
use super::error_bounds::{BoundedEigenpairs, bound_quadratic_form_error};
use super::plan::{MAX_UNPROBED_ORDER, PROBE_COUNT, Plan};
use super::problem::ScaledProblem;
use crate::blas::{axpy, compute_max_abs, dot, scal};
use crate::eigen::{
    EigenpairCounts, RandomVectorGenerator, compute_all_eigenpairs, compute_largest_by_cheapest_solver,
};
use crate::error::Result;
use crate::matrix::{Mat, MatRef};
use crate::operator::{Arithmetic, matmul};
use crate::real::Precision;

/// A measured error times `acceptance_factor` must meet the tolerance, and times `bound_factor` is the reported
/// bound. The probes underestimate by those factors with probability 2e-5 and 4e-10.
struct ProbeRound {
    probe_count: usize,
    acceptance_factor: f64,
    bound_factor: f64,
}

/// The second round runs only if the first fails by less than the ratio of their acceptance factors.
const PROBE_ROUNDS: [ProbeRound; 2] = [
    ProbeRound { probe_count: PROBE_COUNT, acceptance_factor: 5.0, bound_factor: 20.0 },
    ProbeRound { probe_count: 32, acceptance_factor: 1.9, bound_factor: 2.9 },
];

/// An error is isotropic if its squared Frobenius norm is this many times the estimate of its squared spectral
/// norm. That estimate is then mostly sampling noise, and too large by about `ISOTROPIC_OVERESTIMATE_FACTOR`.
const MIN_ISOTROPIC_RANK: f64 = 8.0;
const ISOTROPIC_OVERESTIMATE_FACTOR: f64 = 2.0;

/// The part of an eigenvalue's error that is due to the eigensolver.
#[derive(Clone, Copy)]
pub struct SolverError {
    /// From rounding.
    pub absolute: f64,
    /// From the stopping criterion of an iteration.
    pub relative: f64,
}

/// The largest relative error of an eigenvalue in `pairs` of the matrix. Sets their bounds accordingly.
pub fn measure_relative_error(
    pairs: &mut BoundedEigenpairs,
    cross_product: &CrossProductMatrix,
    solver_error: SolverError,
    operator: &mut DataOperator,
    plan: Plan,
) -> Result<f64> {
    let (problem, values, matrix) = (operator.problem, &pairs.values, cross_product.matrix.view());
    let compute_max_ratio = |errors: &[f64]| {
        let ratios = errors
            .iter()
            .zip(values)
            .map(|(error, &value)| if value > 0.0 { error / value } else { f64::INFINITY });
        ratios.fold(0.0, f64::max)
    };
    let has_complement = pairs.len() < problem.max_rank;
    let max_complement_error = if has_complement {
        bound_complement_error(&pairs.vectors, &cross_product.entry_errors)
    } else {
        0.0
    };
    // An omitted eigenvalue is at most `next_value`, the largest of the matrix's other ones, plus their error.
    let include_omission = |bound: f64, i: usize, next_value: f64, complement_error: f64| {
        bound.max(next_value + complement_error.min(max_complement_error) - values[i])
    };
    let last_value = values[values.len() - 1];
    let worst_case_bounds: Vec<_> = (0..values.len())
        .map(|i| include_omission(pairs.error_bounds[i], i, last_value, f64::INFINITY))
        .collect();
    let (mut max_ratio, tolerance) = (compute_max_ratio(&worst_case_bounds), problem.get_tolerance());
    let is_below_f32_resolution = last_value < Precision::Single.get_min_guaranteed_ratio() * values[0];
    if max_ratio <= tolerance || matrix.rows() <= MAX_UNPROBED_ORDER || is_below_f32_resolution {
        pairs.error_bounds = worst_case_bounds;
        return Ok(max_ratio);
    }
    let arithmetic =
        if plan.arithmetic == Arithmetic::Quantized { Arithmetic::Single } else { Arithmetic::Double };
    let arithmetic = plan.with_arithmetic(arithmetic).restrict_to_range(problem).arithmetic;
    let mut generator = RandomVectorGenerator::new(problem.options.seed);
    let weights: Vec<_> = values.iter().map(|value| (last_value / value).sqrt()).collect();
    let mut next_value = last_value;
    for ProbeRound { probe_count, acceptance_factor, bound_factor } in PROBE_ROUNDS {
        let probes = generate_scaled_probes(&mut generator, probe_count, pairs.vectors.view(), &weights)?;
        let mut product_errors = operator.multiply_vectors(plan.side, arithmetic, probes.view())?;
        axpy(-1.0, multiply_rows(probes.view(), matrix)?.as_slice(), product_errors.as_mut_slice());
        let error_samples = matmul(pairs.vectors.view(), product_errors.view().transpose())?;
        let compute_mean_square = |samples: &[f64]| dot(samples, samples) / probe_count as f64;
        let parallel_errors = matmul(error_samples.view().transpose(), pairs.vectors.view())?;
        axpy(-1.0, parallel_errors.as_slice(), product_errors.as_mut_slice());
        let spectral_norm = estimate_spectral_norm(&product_errors)?;
        let compute_bounds = |factor: f64, next_value: f64| -> Vec<f64> {
            let compute_bound = |i: usize| {
                let measured_error =
                    compute_mean_square(error_samples.row(i)).sqrt() / weights[i] + solver_error.absolute;
                let bound = pairs.error_bounds[i]
                    .min(factor * measured_error + solver_error.relative * values[i].abs());
                include_omission(bound, i, next_value, factor * spectral_norm)
            };
            (0..values.len()).map(compute_bound).collect()
        };
        let can_meet_tolerance = |next_value: f64| {
            compute_max_ratio(&compute_bounds(PROBE_ROUNDS[1].acceptance_factor, next_value)) <= tolerance
        };
        if next_value == last_value && !can_meet_tolerance(last_value) && can_meet_tolerance(0.0) {
            next_value = bound_next_eigenvalue(problem, pairs, matrix)?.min(last_value);
        }
        max_ratio = compute_max_ratio(&compute_bounds(acceptance_factor, next_value));
        if max_ratio <= tolerance {
            let frobenius_norm = acceptance_factor * compute_mean_square(product_errors.as_slice()).sqrt();
            pairs.residual_error_bound = bound_residual_error(problem, plan, pairs, matrix, frobenius_norm)?;
            pairs.error_bounds = compute_bounds(bound_factor, next_value);
            break;
        }
        if !can_meet_tolerance(next_value) {
            break;
        }
    }
    Ok(max_ratio)
}

/// Random rows whose components along the orthonormal `vectors` are multiplied by `weights`.
fn generate_scaled_probes(
    generator: &mut RandomVectorGenerator,
    probe_count: usize,
    vectors: MatRef<f64>,
    weights: &[f64],
) -> Result<Mat<f64>> {
    let mut probes = Mat::create_zeros(probe_count, vectors.cols())?;
    generator.fill_vector(probes.as_mut_slice());
    let mut coordinates = matmul(vectors, probes.view().transpose())?;
    weights.iter().enumerate().for_each(|(i, weight)| scal(weight - 1.0, coordinates.row_mut(i)));
    axpy(1.0, matmul(coordinates.view().transpose(), vectors)?.as_slice(), probes.as_mut_slice());
    Ok(probes)
}

/// The largest |uᵀE u| for a unit vector u orthogonal to the rows of `vectors`, if each |Eᵢⱼ| ≤ eᵢ eⱼ. With P the
/// projector on their complement, |uⱼ| ≤ √Pⱼⱼ.
fn bound_complement_error(vectors: &Mat<f64>, entry_errors: &[f64]) -> f64 {
    let mut projector_diagonal = vec![1.0 + vectors.rows() as f64 * f64::EPSILON; vectors.cols()];
    for i in 0..vectors.rows() {
        projector_diagonal.iter_mut().zip(vectors.row(i)).for_each(|(entry, v)| *entry -= v * v);
    }
    projector_diagonal.iter_mut().for_each(|entry| *entry = entry.abs().sqrt());
    bound_quadratic_form_error(&projector_diagonal, entry_errors).min(dot(entry_errors, entry_errors))
}

/// An upper bound on the eigenvalue of `matrix` that follows `pairs`: the largest one after their deflation.
fn bound_next_eigenvalue(
    problem: &ScaledProblem,
    pairs: &BoundedEigenpairs,
    matrix: MatRef<f64>,
) -> Result<f64> {
    let (vectors, precision) = (pairs.vectors.view(), Precision::Single);
    let scaled_vectors =
        Mat::from_fn(vectors.rows(), vectors.cols(), |i, j| -pairs.values[i] * vectors[(i, j)])?;
    let mut deflated = matmul(vectors.transpose(), scaled_vectors.view())?;
    (0..matrix.rows()).for_each(|i| axpy(1.0, matrix.row(i), deflated.row_mut(i)));
    let pair_counts = EigenpairCounts { count_lanczos_pairs: &|_| 1, count_dense_pairs: &|_| 1 };
    let largest = compute_largest_by_cheapest_solver(
        deflated.view(),
        compute_max_abs(deflated.as_slice()),
        pair_counts,
        precision,
        problem.options.seed,
        problem.options.get_reporter(),
    )?;
    Ok(largest.values[0].max(0.0) * (1.0 + 2.0 * precision.get_residual_tolerance()))
}

/// Estimates ‖A‖₂ from the rows A g of `samples`. A singular value s adds about s² for each sample to the
/// largest eigenvalue of their Gram matrix, while many equal ones raise all its eigenvalues alike.
fn estimate_spectral_norm(samples: &Mat<f64>) -> Result<f64> {
    let (gram_matrix, sample_count) =
        (matmul(samples.view(), samples.view().transpose())?, samples.rows() as f64);
    let values = compute_all_eigenpairs(gram_matrix.view(), compute_max_abs(gram_matrix.as_slice()))?.values;
    let mean_value = values.iter().sum::<f64>() / sample_count;
    let estimate = ((values[0] - mean_value).max(0.0) / (sample_count - 1.0)).sqrt();
    let is_isotropic = MIN_ISOTROPIC_RANK * estimate * estimate < mean_value;
    Ok(if is_isotropic { estimate / ISOTROPIC_OVERESTIMATE_FACTOR } else { estimate })
}

/// A bound on the error of the trace minus the eigenvalues in `pairs`, or infinity if no bound is required. For the
/// projector P on the complement of their vectors, `frobenius_norm` bounds the Frobenius norm of P E, and
/// |tr P E| is at most √rank P times that.
fn bound_residual_error(
    problem: &ScaledProblem,
    plan: Plan,
    pairs: &BoundedEigenpairs,
    matrix: MatRef<f64>,
    frobenius_norm: f64,
) -> Result<f64> {
    let residual = problem.trace - pairs.values.iter().sum::<f64>();
    if pairs.len() >= problem.max_rank
        || bound_subtraction_error(problem, plan) <= problem.get_tolerance() * residual
    {
        return Ok(f64::INFINITY);
    }
    let products = multiply_rows(pairs.vectors.view(), matrix)?;
    let matrix_residual = (0..matrix.rows()).map(|i| matrix[(i, i)]).sum::<f64>()
        - dot(pairs.vectors.as_slice(), products.as_slice());
    Ok((residual - matrix_residual).abs() + ((matrix.rows() - pairs.len()) as f64).sqrt() * frobenius_norm)
}
