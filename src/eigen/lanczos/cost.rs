//! The cost model of the iteration, in `f64` multiply-adds at the processor's peak.

use super::LanczosSolver;
use super::basis::RitzPairs;
use super::chebyshev::count_subspace_vectors;
use super::state::{ConvergenceStatus, LanczosState, PairRequest};
use crate::eigen::estimate_dense_cost;

/// The product count for k pairs and d digits is about k (a + b d) + `block_size` (c + e d). These are
/// (a, b) and (c, e), fitted to spectra that decay like 1/i.
const PRODUCTS_PER_PAIR: (f64, f64) = (1.6, 0.12);
const PRODUCTS_PER_BLOCK_VECTOR: (f64, f64) = (4.0, 1.4);

/// Orthogonalization requires two multiply-adds per basis element, at a third of the peak rate.
const COST_PER_BASIS_ELEMENT: f64 = 6.0;

/// The copies, norms and local projections of a step cost as much as this many basis vectors.
const OVERHEAD_BASIS_SIZE: usize = 40;

/// The Rayleigh–Ritz steps of an iteration cost about this many times the last one.
const RAYLEIGH_RITZ_COST_FACTOR: f64 = 4.0;

/// The product count of the complement test, which always follows a single-vector run.
const COMPLEMENT_TEST_PRODUCT_COUNT: f64 = 10.0;

/// Eigenvalues form a flat bulk if the distance from their mean to the largest is at most this many times that
/// to the smallest. The Marchenko–Pastur law of noise has a ratio of at most 3.
const MAX_BULK_ASYMMETRY: f64 = 3.25;

/// A Ritz value is resolved if its residual norm is at most this fraction of its distance from the smallest.
const MAX_RESOLVED_RESIDUAL_RATIO: f64 = 0.01;

/// A lower bound on the convergence rate, which keeps the estimates finite if the gap is zero.
const MIN_CONVERGENCE_RATE: f64 = 1e-8;

/// The Ritz values next to the requested ones converge too, and widen the effective gap: one for every
/// six requested pairs, and a block, but at least three.
const GAP_OFFSET_DIVISOR: usize = 6;
const MIN_GAP_OFFSET: usize = 3;

/// The cost of one recurrence step per vector element: three loads and two stores beyond the L2 cache.
const RECURRENCE_COST_PER_ELEMENT: f64 = 20.0;

/// The filtered iteration requires about eight Rayleigh–Ritz steps, each of about six products of p × p
/// by p × n, at a third of the peak rate. This is their cost per p²n.
const FILTER_RAYLEIGH_RITZ_COST: f64 = 150.0;

/// A problem that requires fewer filter steps than this is solved by Lanczos: the first filters, of low
/// degree, would dominate.
const MIN_FILTER_STEP_COUNT: f64 = 40.0;

/// Restarts discard Krylov information, so that the Chebyshev bound underestimates the remaining
/// steps. The estimate is multiplied by 1 plus this for each restart so far.
const COST_PENALTY_PER_RESTART: f64 = 0.25;

/// A convergence check follows at most this many steps of a full block, or steps that cost at most this
/// many times one check.
const MAX_CHECK_INTERVAL: usize = 12;

/// The number of steps that determine whether a spectrum is flat, and so whether a direct solver is cheaper.
const SPECTRUM_PROBE_STEP_COUNT: usize = 5;

/// The estimated work until convergence.
pub struct WorkEstimate {
    /// The remaining Lanczos steps, and their cost.
    pub step_count: f64,
    pub lanczos_cost: f64,
    /// The cost of the filtered iteration from random vectors. Infinite if the gap is unknown or large.
    pub filter_cost: f64,
}

impl WorkEstimate {
    pub fn prefers_filter(&self, restart_count: usize) -> bool {
        self.filter_cost < self.lanczos_cost * (1.0 + COST_PENALTY_PER_RESTART * restart_count as f64)
    }
}

/// The growth rate per degree, at `value`, of the Chebyshev polynomials of the interval
/// `lower_bound..upper_bound`.
pub fn compute_chebyshev_rate(value: f64, lower_bound: f64, upper_bound: f64) -> f64 {
    let relative_gap = (value - upper_bound).max(0.0) / (upper_bound - lower_bound).max(f64::MIN_POSITIVE);
    (2.0 * relative_gap.sqrt().asinh()).max(MIN_CONVERGENCE_RATE)
}

impl LanczosSolver<'_> {
    /// The expected cost of `pair_count` eigenpairs.
    pub fn estimate_cost(&self, pair_count: usize) -> f64 {
        let block_size = self.get_start_block_size();
        let product_count = self.estimate_product_count(pair_count, block_size);
        let basis_size = product_count as usize;
        let test_product_count = if block_size == 1 { COMPLEMENT_TEST_PRODUCT_COUNT } else { 0.0 };
        (product_count + test_product_count) * self.estimate_vector_cost(basis_size / 2)
            + RAYLEIGH_RITZ_COST_FACTOR * estimate_dense_cost(basis_size, pair_count)
    }

    /// The expected number of operator products for `pair_count` eigenpairs.
    fn estimate_product_count(&self, pair_count: usize, block_size: usize) -> f64 {
        let digit_count = -self.relative_tolerance.log10();
        let [products_per_pair, products_per_block_vector] = [PRODUCTS_PER_PAIR, PRODUCTS_PER_BLOCK_VECTOR]
            .map(|(constant, slope)| constant + slope * digit_count);
        pair_count as f64 * products_per_pair + block_size as f64 * products_per_block_vector
    }

    /// The cost of one product and its orthogonalization against `basis_size` vectors.
    pub(super) fn estimate_vector_cost(&self, basis_size: usize) -> f64 {
        self.product_cost
            + COST_PER_BASIS_ELEMENT * self.order as f64 * (basis_size + OVERHEAD_BASIS_SIZE) as f64
    }

    /// The cost of one step of the Chebyshev recurrence on one vector.
    pub(super) fn estimate_recurrence_cost(&self) -> f64 {
        let cost_per_element =
            if self.fused_recurrence.is_some() { 0.0 } else { RECURRENCE_COST_PER_ELEMENT };
        self.product_cost + cost_per_element * self.order as f64
    }
}

impl LanczosState<'_, '_> {
    /// Estimates the remaining work from the Chebyshev bound with the gaps of the Ritz `values`, or from
    /// a typical spectrum while their count is too small.
    pub fn estimate_remaining_work(
        &self,
        ritz_pairs: &RitzPairs,
        request: &PairRequest,
        convergence: &ConvergenceStatus,
        is_warm_start: bool,
    ) -> WorkEstimate {
        let (settings, block_size, last_index) =
            (&self.settings, self.basis.block_size, request.active_count.max(1) - 1);
        let values = &ritz_pairs.values[..];
        let has_gap = self.operator.product_count >= 2 * request.total_count;
        let estimate_rate = |gap_offset: usize| match values.get(last_index + gap_offset..) {
            Some(&[upper_bound, .., _]) if has_gap => {
                Some(compute_chebyshev_rate(values[last_index], self.min_ritz_value, upper_bound))
            }
            _ => None,
        };
        let remaining_reduction = convergence.residual_ratio.max(1.0).ln();
        let total_reduction = (self.estimate_norm() / self.get_tolerance(values[last_index])).ln().max(1.0);
        let step_count = match estimate_rate(block_size.max(MIN_GAP_OFFSET) + last_index / GAP_OFFSET_DIVISOR)
        {
            Some(rate) => remaining_reduction / rate,
            None if is_warm_start => {
                self.estimate_typical_step_count(request) * remaining_reduction / total_reduction
            }
            None => self.estimate_typical_step_count(request),
        };
        // The gaps between Ritz values far exceed those of a flat spectrum until it is resolved.
        let flat_product_count = self.estimate_flat_product_count(ritz_pairs, request).unwrap_or(0.0);
        let flat_remaining_count = (flat_product_count - self.operator.product_count as f64).max(0.0);
        let step_count = step_count.max(flat_remaining_count / block_size as f64);
        let mean_basis_size = (self.basis.active_row_count + flat_remaining_count as usize / 2)
            .min(self.basis.vectors.rows())
            .max(request.total_count);
        let vector_cost = settings.estimate_vector_cost(self.basis.first_active_row + mean_basis_size);

        let subspace_size = count_subspace_vectors(request.total_count, settings.block_size);
        let guard_count =
            (subspace_size - request.total_count).min(values.len().saturating_sub(last_index) / 2);
        let filter_step_count = estimate_rate(guard_count).map(|rate| total_reduction / rate);
        let filter_cost = filter_step_count.filter(|&step_count| step_count >= MIN_FILTER_STEP_COUNT).map_or(
            f64::INFINITY,
            |step_count| {
                let rayleigh_ritz_cost = FILTER_RAYLEIGH_RITZ_COST * (subspace_size * settings.order) as f64;
                subspace_size as f64 * (step_count * settings.estimate_recurrence_cost() + rayleigh_ritz_cost)
            },
        );
        WorkEstimate { step_count, lanczos_cost: step_count * block_size as f64 * vector_cost, filter_cost }
    }

    /// The total product count, if the spectrum is some resolved outliers and a flat bulk that contains requested
    /// pairs. Ritz values fill any unresolved interval alike, so the bulk is identified by the trace.
    ///
    /// At the edge of a semicircle law, eigenvalue i of n is at a depth of (i/n)^⅔, and Ritz value i of m at
    /// (i/m)². They agree at m ≈ 2 ∛(n i²), where each digit and block vector counts as one more pair.
    fn estimate_flat_product_count(&self, ritz_pairs: &RitzPairs, request: &PairRequest) -> Option<f64> {
        let RitzPairs { values, residual_norms, .. } = ritz_pairs;
        let (order, block_size) = (self.settings.order, self.basis.block_size);
        let trace = self
            .settings
            .trace
            .filter(|_| self.locked_values.is_empty() && !self.settings.negates_operator)?;
        let mut remaining_trace = trace * self.operator.get_scale();
        // An isolated smallest value, such as the zero of a centered Gram matrix, is not part of the bulk.
        let mut smallest_values = values.iter().rev().step_by(block_size);
        let (a, b, c) = (smallest_values.next()?, smallest_values.next()?, smallest_values.next()?);
        let min_value = a.max(2.0 * b - c);
        for (outlier_count, (value, residual_norm)) in
            values.iter().zip(residual_norms).take(request.active_count).enumerate()
        {
            let bulk_size = (order - outlier_count) as f64;
            let mean = remaining_trace / bulk_size;
            if value + residual_norm - mean <= MAX_BULK_ASYMMETRY * (mean - min_value) {
                let margin = -self.settings.relative_tolerance.log10() * block_size as f64;
                let pair_count = (request.total_count - outlier_count) as f64 + margin;
                return Some(
                    outlier_count as f64 + bulk_size.min(2.0 * (bulk_size * pair_count.powi(2)).cbrt()),
                );
            }
            if *residual_norm > MAX_RESOLVED_RESIDUAL_RATIO * (value - min_value) {
                break;
            }
            remaining_trace -= value;
        }
        None
    }

    /// The remaining steps for a spectrum that decays like 1/i.
    fn estimate_typical_step_count(&self, request: &PairRequest) -> f64 {
        let product_count = self.settings.estimate_product_count(request.total_count, self.basis.block_size);
        ((product_count - self.operator.product_count as f64) / self.basis.block_size as f64).max(1.0)
    }

    /// The basis size of the first convergence check, below which convergence is rare.
    pub fn schedule_first_check(&self, pair_count: usize) -> usize {
        let block_size = self.settings.block_size;
        let step_count =
            if self.settings.cost_budget.is_some() { SPECTRUM_PROBE_STEP_COUNT } else { MAX_CHECK_INTERVAL };
        (pair_count + pair_count / 2 + 2 * block_size).min(step_count * block_size)
    }

    /// The basis size of the next check: after half of the remaining steps, earlier if a check is cheap,
    /// and after all of them if they cost less than two checks.
    pub fn schedule_next_check(&self, active_count: usize, remaining_step_count: f64) -> usize {
        let (basis_size, block_size) = (self.basis.active_row_count, self.basis.block_size);
        let step_cost = block_size as f64 * self.settings.estimate_vector_cost(basis_size);
        let check_cost_in_steps = estimate_dense_cost(basis_size, active_count) / step_cost;
        let check_interval =
            (remaining_step_count / 2.0).max(remaining_step_count.ceil().min(2.0 * check_cost_in_steps));
        let max_interval = MAX_CHECK_INTERVAL as f64 * check_cost_in_steps;
        basis_size + block_size * check_interval.min(max_interval).max(1.0) as usize
    }
}
