//! The eigenpairs of D + z zᵀ, for strictly increasing dᵢ and nonzero zᵢ (LAPACK's `laed4`).
//!
//! The eigenvalues are the roots of the secular function f(λ) = 1 + Σ zᵢ²/(dᵢ − λ), one after each
//! pole, and the eigenvectors are (D − λ)⁻¹ z. Those are orthogonal only if every dᵢ − λ has a small
//! relative error. So a root is stored as its offset from the nearer pole, and z is replaced by the
//! vector for which the computed roots are exact (Gu and Eisenstat, 1995).

use crate::blas::dot;
use crate::error::{Error, Result};
use crate::real::Real;
use crate::simd::{MAX_LANE_COUNT, Simd, dispatch_simd};

/// The iteration limit. Bisection alone needs fewer iterations; three are typical.
const MAX_ITERATIONS: usize = 400;

/// The number of iterations between forced bisections, which guarantee convergence.
const BISECTION_PERIOD: usize = 8;

/// While the lower bound is zero, bisection divides the upper bound by this: the offset of a root
/// may be many orders of magnitude smaller than the gap between the poles.
const BISECTION_DIVISOR: f64 = 16.0;

/// The error after a step is of second order in its relative size, so below about √ε / 3 it is final.
const FINAL_RELATIVE_STEP: f64 = 5e-9;

/// The pole of the padding terms, whose weight is zero: far from every root, with a finite square.
const PADDING_POLE: f64 = 1e100;

/// The eigenvalue `pole + offset`.
#[derive(Clone, Copy, Default)]
pub struct SecularRoot {
    pub pole: f64,
    pub offset: f64,
}

/// f(λ) = 0.
pub struct SecularEquation {
    order: usize,
    /// The dᵢ and the zᵢ², padded to whole SIMD vectors.
    poles: Vec<f64>,
    weights: Vec<f64>,
}

impl SecularEquation {
    /// Takes the pairs (dᵢ, zᵢ²).
    pub fn new(terms: impl ExactSizeIterator<Item = (f64, f64)>) -> Self {
        let order = terms.len();
        let padding = std::iter::repeat((PADDING_POLE, 0.0));
        let (poles, weights) = terms.chain(padding).take(order.next_multiple_of(MAX_LANE_COUNT / 2)).unzip();
        Self { order, poles, weights }
    }

    /// Finds the root after pole `pole_index`, by Li's "middle way" inside a shrinking bracket. The sums ψ
    /// and φ over the poles to the left and to the right are each interpolated, in value and slope, by
    /// a constant plus the nearest pole's term, and the interpolant's root is the next iterate.
    pub fn find_root(&self, pole_index: usize) -> Result<SecularRoot> {
        let (poles, weights, is_last_pole) = (&self.poles, &self.weights, pole_index + 1 == self.order);
        let gap = if is_last_pole {
            2.0 * weights.iter().sum::<f64>()
        } else {
            poles[pole_index + 1] - poles[pole_index]
        };
        // The iterate is λ = pole + direction · τ, with τ > 0.
        let (mut pole, mut direction, mut tau) = (poles[pole_index], 1.0, gap / 2.0);
        let (mut lower_bound, mut upper_bound) = (0.0, if is_last_pole { gap } else { tau });
        let mut residual = 0.0;
        for iteration_index in 0..MAX_ITERATIONS {
            let is_midpoint = iteration_index == 0 && !is_last_pole;
            let [psi, phi, psi_slope, phi_slope] = self.evaluate_sums(pole, direction * tau);
            residual = 1.0 + psi + phi;
            if is_midpoint && residual < 0.0 {
                (pole, direction) = (poles[pole_index + 1], -1.0);
            }
            if residual.abs() <= 2.0 * f64::EPSILON * (1.0 + phi - psi) {
                return Ok(SecularRoot { pole, offset: direction * tau });
            }
            // With this sign, f increases with τ.
            let f = direction * residual;
            if f < 0.0 && !is_midpoint {
                lower_bound = tau;
            } else {
                upper_bound = tau;
            }
            // At the midpoint, the two adjacent poles' own weights give the more accurate interpolant.
            let mut slopes = if is_midpoint {
                [weights[pole_index] / (tau * tau), weights[pole_index + 1] / (tau * tau)]
            } else {
                [psi_slope, phi_slope]
            };
            if direction < 0.0 {
                slopes.reverse();
            }
            let next_tau = solve_interpolant(f, slopes, tau, gap);
            if iteration_index > 0 && (next_tau - tau).abs() <= FINAL_RELATIVE_STEP * tau {
                return Ok(SecularRoot { pole, offset: direction * next_tau });
            }
            let is_bracketed = lower_bound < next_tau && next_tau < upper_bound;
            tau = if is_bracketed && !(iteration_index + 1).is_multiple_of(BISECTION_PERIOD) {
                next_tau
            } else if lower_bound > 0.0 {
                (lower_bound * upper_bound).sqrt()
            } else {
                upper_bound / BISECTION_DIVISOR
            };
            if upper_bound - lower_bound <= 2.0 * f64::EPSILON * upper_bound {
                return Ok(SecularRoot { pole, offset: direction * tau });
            }
        }
        Err(Error::NoConvergence { residuals: vec![residual.abs()] })
    }

    /// Returns ψ, φ, ψ′ and φ′ at `pole + offset`.
    #[inline]
    fn evaluate_sums(&self, pole: f64, offset: f64) -> [f64; 4] {
        let (poles, weights) = (&self.poles[..], &self.weights[..]);
        dispatch_simd!(|s| {
            let (lane_count, zero) = (s.get_lane_count::<f64>(), s.splat(0.0));
            let mut sums = [zero; 4];
            for (d, w) in poles.chunks_exact(lane_count).zip(weights.chunks_exact(lane_count)) {
                let inverse = s.splat(1.0) / ((s.load(d) - s.splat(pole)) - s.splat(offset));
                let right_inverse = inverse.max(zero);
                let left_inverse = inverse - right_inverse;
                let (psi, phi) = (s.load(w) * left_inverse, s.load(w) * right_inverse);
                sums = [
                    sums[0] + psi,
                    sums[1] + phi,
                    psi.mul_add(left_inverse, sums[2]),
                    phi.mul_add(right_inverse, sums[3]),
                ];
            }
            [sums[0].sum_lanes(), sums[1].sum_lanes(), sums[2].sum_lanes(), sums[3].sum_lanes()]
        })
    }

    /// Evaluates Löwner's formula ẑᵢ² = Πⱼ (λⱼ − dᵢ) / Πⱼ≠ᵢ (dⱼ − dᵢ) for each dᵢ in `target_poles`.
    pub fn recompute_weights(&self, roots: &[SecularRoot], target_poles: &[f64], weights: &mut [f64]) {
        weights.fill(1.0);
        let poles = &self.poles[..];
        dispatch_simd!(|_s| for (root, &pole) in roots.iter().zip(poles) {
            for (weight, &d) in weights.iter_mut().zip(target_poles) {
                *weight *= ((root.pole - d) + root.offset) / if pole == d { 1.0 } else { pole - d };
            }
        });
    }
}

/// The root in (0, `gap`) of c − s/x + t/(`gap` − x), which has the value `f` at x = `tau` and whose
/// two terms have the given slopes there.
#[inline(always)]
fn solve_interpolant(f: f64, [near_slope, far_slope]: [f64; 2], tau: f64, gap: f64) -> f64 {
    let far_distance = gap - tau;
    let c = f + near_slope * tau - far_slope * far_distance;
    let (s, t) = (near_slope * tau * tau, far_slope * far_distance * far_distance);
    let linear_coefficient = c * gap + s + t;
    let discriminant_root = ((c * gap - s + t).powi(2) + 4.0 * s * t).sqrt();
    if linear_coefficient > 0.0 {
        2.0 * s * gap / (linear_coefficient + discriminant_root)
    } else {
        (linear_coefficient - discriminant_root) / (2.0 * c)
    }
}

/// Writes the unit eigenvector of `root` to `vector`, with its entries in the order of `poles` and `z`.
pub fn compute_eigenvector<T: Real>(
    root: SecularRoot,
    poles: &[f64],
    z: &[f64],
    scratch: &mut [f64],
    vector: &mut [T],
) {
    dispatch_simd!(|_s| {
        for ((entry, d), z) in scratch.iter_mut().zip(poles).zip(z) {
            *entry = z / ((d - root.pole) - root.offset);
        }
        let inverse_norm = 1.0 / dot(scratch, scratch).sqrt();
        for (entry, unscaled) in vector.iter_mut().zip(&*scratch) {
            *entry = T::from_f64(unscaled * inverse_norm);
        }
    });
}
