//! Minka's Laplace approximation of the evidence for k components of probabilistic PCA (2000).
//!
//! With n samples, the p variances λ, their mean v beyond the first k, and m = pk − k(k + 1)/2,
//!
//! evidence = p(U) (λ₁ ⋯ λₖ)^(−n/2) v^(−n(p − k)/2) (2π)^((m + k)/2) |A|^(−1/2) n^(−k/2).
//!
//! p(U) is the reciprocal of the area of the Stiefel manifold. The Hessian's determinant |A| is the
//! product of n (λᵢ − λⱼ)(1/λ̂ⱼ − 1/λᵢ) over i ≤ k and j > i, where λ̂ⱼ is λⱼ for j ≤ k and v otherwise.
//! Its sums are updated from one k to the next, so all counts together cost O(p²).

use std::f64::consts::{LN_2, PI, TAU};

use special::Gamma;

use crate::error::Result;
use crate::matrix::{allocate_zeros, try_collect};
use crate::progress::{ProgressReporter, Stage};

/// If the variances beyond k are all 0, v is this fraction of λₖ, and k has the largest evidence.
const MIN_NOISE_FRACTION: f64 = 1e-15;

/// Variances that differ by at most this fraction are equal up to rounding.
const TIE_TOLERANCE: f64 = 1e-12;

/// The log-evidence for 1 to p − 1 components, given all p `variances` in descending order. It is
/// `f64::MIN` for a count that includes a variance of 0.
pub fn compute_log_evidence(
    variances: &[f64],
    sample_size: f64,
    progress: ProgressReporter,
) -> Result<Vec<f64>> {
    let (n, p) = (sample_size, variances.len());
    // The likelihood is constant along the rotation of a tied pair, where Laplace's method would give
    // infinity. This gap makes its factor, √(2π / (n gap²)), the length π of that rotation.
    let tied_gap = (2.0 / (PI * n)).sqrt();
    let compute_log_gap = |larger_variance: f64, smaller_variance: f64| {
        let gap = (larger_variance - smaller_variance) / larger_variance;
        (if gap > TIE_TOLERANCE { gap } else { tied_gap }).ln()
    };
    let mut tail_sums = allocate_zeros::<f64>(p + 1)?;
    (0..p).rev().for_each(|j| tail_sums[j] = tail_sums[j + 1] + variances[j]);
    let mut log_evidence = try_collect(std::iter::repeat_n(f64::MIN, p - 1))?;
    // `log_hessian` has the terms of log |A| that depend on neither v nor n.
    let (mut log_prior, mut log_variance_product, mut log_hessian) = (0.0, 0.0, 0.0);
    for k in (1..p).take_while(|&k| variances[k - 1] > 0.0) {
        let ((retained_variances, discarded_variances), last_variance) =
            (variances.split_at(k), variances[k - 1]);
        let (discarded_count, half_dimension) = ((p - k) as f64, (p - k + 1) as f64 / 2.0);
        log_prior += Gamma::ln_gamma(half_dimension).0 - half_dimension * PI.ln() - LN_2;
        log_hessian +=
            discarded_variances.iter().map(|&variance| compute_log_gap(last_variance, variance)).sum::<f64>();
        log_hessian += retained_variances[..k - 1]
            .iter()
            .map(|&variance| compute_log_gap(variance, last_variance))
            .sum::<f64>();
        log_hessian += log_variance_product - (k - 1) as f64 * last_variance.ln();
        log_variance_product += last_variance.ln();

        let noise_variance = tail_sums[k] / discarded_count;
        let log_noise_variance = if noise_variance > 0.0 {
            noise_variance.ln()
        } else {
            last_variance.ln() + MIN_NOISE_FRACTION.ln()
        };
        let log_noise_gaps: f64 =
            retained_variances.iter().map(|&variance| compute_log_gap(variance, noise_variance)).sum();
        let (component_count, angle_count) = (k as f64, k as f64 * (p as f64 - (k + 1) as f64 / 2.0));
        let log_noise_terms =
            discarded_count * (log_noise_gaps + log_variance_product - component_count * log_noise_variance);
        let log_determinant = log_hessian + log_noise_terms + angle_count * n.ln();
        let log_likelihood = -n / 2.0 * (log_variance_product + discarded_count * log_noise_variance);
        let log_volume =
            ((angle_count + component_count) * TAU.ln() - log_determinant - component_count * n.ln()) / 2.0;
        log_evidence[k - 1] = (log_prior + log_likelihood + log_volume).clamp(f64::MIN, f64::MAX);
        progress.report_progress(Stage::Decomposing, k as f64 / (p - 1) as f64)?;
    }
    Ok(log_evidence)
}
