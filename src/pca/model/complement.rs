//! A lower bound on the largest variance orthogonal to a model's components.
//!
//! Several Lanczos recurrences run from independent random vectors on P C P, with P the projector on the
//! complement, and share each pass over the data. A Ritz value never exceeds the largest eigenvalue by more
//! than rounding error, even without reorthogonalization, so a correct model cannot fail this check.

use crate::blas::{axpy, dot, scal};
use crate::eigen::{self, RandomVectorGenerator, subtract_projection};
use crate::error::Result;
use crate::matrix::{Mat, MatRef};

/// The number of recurrences. A pass with this many vectors is still limited by memory bandwidth.
const RECURRENCE_COUNT: usize = 8;

/// The maximum pass count. For a million columns, it misses a variance 1.5% above `variance_limit` with
/// at most `MISS_PROBABILITY`, and detects smaller excesses unless the spectrum below them is dense.
const MAX_STEP_COUNT: usize = 40;

/// The probability of missing a variance above `variance_limit`, at which the search terminates early.
const MISS_PROBABILITY: f64 = 1e-6;

/// A residual below this fraction of its product is rounding error: the Krylov subspace is invariant.
const BREAKDOWN_FRACTION: f64 = 1e-12;

/// Differs from the default seed of a fit, so that the search does not repeat the solver's start vectors.
const START_VECTOR_SEED: u64 = 0x7665_7269_6679;

/// Returns C Vᵀ for the rows V.
pub type ApplyCovariance<'a> = dyn FnMut(MatRef<f64>) -> Result<Mat<f64>> + 'a;

/// Stops when the bound exceeds `variance_limit`, or the largest variance is very likely below it.
/// Returns NaN if a product overflows.
pub fn estimate_complement_variance(
    components: MatRef<f64>,
    variance_limit: f64,
    apply_covariance: &mut ApplyCovariance,
) -> Result<f64> {
    let (p, complement_dimension) = (components.cols(), components.cols() - components.rows());
    let mut previous_vectors = Mat::<f64>::create_zeros(RECURRENCE_COUNT, p)?;
    let mut current_vectors = Mat::<f64>::create_zeros(RECURRENCE_COUNT, p)?;
    RandomVectorGenerator::new(START_VECTOR_SEED).fill_vector(current_vectors.as_mut_slice());
    project_on_complement(&mut current_vectors, components)?;
    (0..RECURRENCE_COUNT).for_each(|r| _ = normalize_vector(current_vectors.row_mut(r), 0.0));
    let mut diagonals = Mat::<f64>::create_zeros(RECURRENCE_COUNT, MAX_STEP_COUNT)?;
    let mut off_diagonals = Mat::<f64>::create_zeros(RECURRENCE_COUNT, MAX_STEP_COUNT)?;

    // After m steps, P(θ < (1 − e) λ) ≤ 1.648 √(p − k) · exp(−√e (2m − 1)) for each recurrence
    // (Kuczyński and Woźniakowski, 1992).
    let required_exponent =
        (1.648 * (complement_dimension as f64).sqrt()).ln() - MISS_PROBABILITY.ln() / RECURRENCE_COUNT as f64;
    let mut max_ritz_value = 0.0_f64;
    for step_index in 0..MAX_STEP_COUNT.min(complement_dimension) {
        let mut next_vectors = apply_covariance(current_vectors.view())?.view().transpose().try_to_mat()?;
        project_on_complement(&mut next_vectors, components)?;
        for r in 0..RECURRENCE_COUNT {
            let product_norm = dot(next_vectors.row(r), next_vectors.row(r)).sqrt();
            if !product_norm.is_finite() {
                return Ok(f64::NAN);
            }
            if step_index > 0 {
                axpy(-off_diagonals[(r, step_index - 1)], previous_vectors.row(r), next_vectors.row_mut(r));
            }
            diagonals[(r, step_index)] = dot(next_vectors.row(r), current_vectors.row(r));
            axpy(-diagonals[(r, step_index)], current_vectors.row(r), next_vectors.row_mut(r));
            off_diagonals[(r, step_index)] =
                normalize_vector(next_vectors.row_mut(r), BREAKDOWN_FRACTION * product_norm);
            let ritz_pairs =
                eigen::tridiagonal(&diagonals.row(r)[..=step_index], &off_diagonals.row(r)[..step_index])?;
            max_ritz_value = max_ritz_value.max(ritz_pairs.values()[0]);
        }
        // The recurrence amplifies the rounding errors along the components, whose variances are large.
        project_on_complement(&mut next_vectors, components)?;
        (previous_vectors, current_vectors) = (current_vectors, next_vectors);
        let relative_gap = 1.0 - max_ritz_value / variance_limit;
        if relative_gap < 0.0 || relative_gap.sqrt() * (2 * step_index + 1) as f64 >= required_exponent {
            break;
        }
    }
    Ok(max_ritz_value)
}

/// Projects twice, since one projection leaves an error relative to the part that it removes.
fn project_on_complement(vectors: &mut Mat<f64>, components: MatRef<f64>) -> Result<()> {
    for _ in 0..2 {
        subtract_projection(vectors.view_mut(), components)?;
    }
    Ok(())
}

/// Scales `vector` to unit length and returns its norm. If the norm is at most `min_norm`, both become 0.
fn normalize_vector(vector: &mut [f64], min_norm: f64) -> f64 {
    let norm = dot(vector, vector).sqrt();
    let (factor, norm) = if norm > min_norm { (1.0 / norm, norm) } else { (0.0, 0.0) };
    scal(factor, vector);
    norm
}
