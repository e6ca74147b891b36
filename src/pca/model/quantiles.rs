//! Quantiles of the normal, chi-squared and F distributions. The last two are found by bisection on the
//! distribution function, which terminates for all degrees of freedom.

use special::{Beta, Error as ErrorFunction, Gamma};

/// The incomplete beta function loses about ν ε, and takes time proportional to ν, for ν denominator
/// degrees of freedom. If ν is at least this value and this multiple of the numerator's, an asymptotic
/// expansion replaces it. Both are accurate to 1e-10 at the boundary.
const MIN_ASYMPTOTIC_DOF: f64 = 1e4;
const MIN_ASYMPTOTIC_DOF_RATIO: f64 = 200.0;

/// The smallest x in (0, `f64::MAX`) for which the monotonic `is_at_or_above_quantile` holds, or `f64::MAX`.
/// Positive floats are ordered as their bit patterns are, so the bisection requires 63 steps.
fn bisect_positive_floats(is_at_or_above_quantile: impl Fn(f64) -> bool) -> f64 {
    let (mut low_bits, mut high_bits) = (0, f64::MAX.to_bits());
    while high_bits - low_bits > 1 {
        let middle_bits = low_bits.midpoint(high_bits);
        if is_at_or_above_quantile(f64::from_bits(middle_bits)) {
            high_bits = middle_bits
        } else {
            low_bits = middle_bits
        }
    }
    f64::from_bits(high_bits)
}

pub fn compute_normal_quantile(probability: f64) -> f64 {
    std::f64::consts::SQRT_2 * (2.0 * probability - 1.0).inv_error()
}

pub fn compute_chi_squared_quantile(probability: f64, dof: f64) -> f64 {
    2.0 * bisect_positive_floats(|x| x.inc_gamma(dof / 2.0) >= probability)
}

pub fn compute_f_quantile(probability: f64, numerator_dof: f64, denominator_dof: f64) -> f64 {
    let (k, nu) = (numerator_dof, denominator_dof);
    // The quantile of the ratio u = k F/ν.
    let ratio = if nu >= MIN_ASYMPTOTIC_DOF.max(MIN_ASYMPTOTIC_DOF_RATIO * k) {
        // With N = ν + k/2 − 1, N ln(1 + u) = χ² (1 + (k − 2)(k + 2 + χ²)/(24 N²) + O(N⁻⁴)).
        let (chi_squared, n) = (compute_chi_squared_quantile(probability, k), nu + k / 2.0 - 1.0);
        let correction = (k - 2.0) * (k + 2.0 + chi_squared) / (24.0 * n * n);
        (chi_squared * (1.0 + correction) / n).exp_m1()
    } else {
        // The upper tail is I(1/(1 + u); ν/2, k/2).
        let ln_beta = (nu / 2.0).ln_beta(k / 2.0);
        bisect_positive_floats(|u| {
            (1.0 / (1.0 + u)).inc_beta(nu / 2.0, k / 2.0, ln_beta) <= 1.0 - probability
        })
    };
    ratio * nu / k
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f_quantiles_match_high_precision_values() {
        // (probability, k, ν, quantile), computed with mpmath at 50 digits.
        let cases = [
            (0.99, 1.0, 0.5, 16924704.63793),
            (0.95, 3.0, 10.0, 3.708264819047),
            (0.5, 2.0, 7.5, 0.7613438853079),
            (0.99, 11.0, 489.0, 2.284101678178),
            (0.999, 1.0, 9999.0, 10.83397266671),
            (0.999, 1.0, 10000.0, 10.83397202579),
            (0.999999, 51.0, 10000.0, 2.24406285383),
            (0.999999, 50.0, 10000.0, 2.25944437143),
            (0.99, 1001.0, 200000.0, 1.107215466796),
            (0.99, 1001.0, 200200.0, 1.107215166036),
            (0.99, 11.0, 5000000000.0, 2.247724577291),
            (0.01, 5.0, 1000000000000000.0, 0.1108596153457),
        ];
        for (probability, k, nu, expected) in cases {
            let actual = compute_f_quantile(probability, k, nu);
            assert!(
                (actual / expected - 1.0).abs() < 1e-9,
                "F({k}, {nu}) at {probability} is {actual}, expected {expected}"
            );
        }
    }
}
