//! Chebyshev-filtered subspace iteration (Rutishauser, 1970; Zhou, Saad, Tiago and Chelikowsky, 2006).
//!
//! The Chebyshev polynomial of degree d for an interval [a, c] is at most 1 in magnitude on it, and about
//! exp(2d √((λ − c)/(c − a))) / 2 at a λ above it. With a below the spectrum and c at the smallest Ritz
//! value of a subspace, it amplifies the requested eigenvectors at the asymptotic rate of Lanczos, by a
//! three-term recurrence with no inner product. One Rayleigh–Ritz step follows each filter.
//!
//! The subspace starts from more random vectors than there are requested pairs, so it contains every
//! requested copy of an eigenvalue.

use super::basis::transform_rows;
use super::cost::compute_chebyshev_rate;
use super::iteration::RunOutcome;
use super::scaled_operator::{Recurrence, compute_finite_max_abs};
use super::state::{LanczosState, PairRequest};
use crate::blas::{STRIP_WIDTH, axpy, copy_lower_to_upper, dot, scal};
use crate::eigen::orthonormal::{compute_inner_products, subtract_projection};
use crate::eigen::{Eigenpairs, compute_all_eigenpairs, orthonormalize_rows};
use crate::error::Result;
use crate::matrix::AlignedMatrix;
use crate::parallel::chunk_range;

/// The lower bound on the number of guard vectors, `pair_count` / 2, that are added to the requested vectors.
const MIN_GUARD_COUNT: usize = 4;

/// A cluster that extends past the subspace doubles it, up to this many further vectors.
const MAX_CLUSTER_GUARD_COUNT: usize = 128;

/// A cluster extends past the subspace if its inner gap is below this fraction of the filter's gap.
const CLUSTER_GAP_FRACTION: f64 = 1e-2;

/// Below this degree, raising the degree is cheaper than enlarging the subspace.
const MIN_CLUSTER_DEGREE: usize = 32;

/// The amplification of the last requested pair by one filter. The factor 1/2 of each filter costs 7% of
/// the products at the upper bound; a larger bound would update the interval too infrequently.
const AMPLIFICATION_BOUNDS: (f64, f64) = (1e1, 1e4);

/// The factor by which the last filter exceeds the required amplification, to avoid a further filter.
const AMPLIFICATION_SAFETY_FACTOR: f64 = 4.0;

/// The maximum amplification of any unlocked pair, so that the filtered vectors stay independent.
const MAX_AMPLIFICATION: f64 = 1e9;

/// The maximum amplification of a locked vector between two projections onto its complement.
const MAX_LOCKED_AMPLIFICATION: f64 = 1e4;

/// The maximum degree of the first filter. Each later one has at most twice the degree of its predecessor.
const MAX_INITIAL_DEGREE: f64 = 8.0;

/// The interval extends below the smallest Ritz value by this fraction of the unlocked spectrum's width,
/// which costs half as large a fraction of the products. If an eigenvalue is below the interval, it appears
/// as a Ritz value, and the next interval includes it.
const LOWER_BOUND_MARGIN: f64 = 0.05;

/// The maximum number of recurrence steps between two progress reports.
const MAX_STEPS_PER_CALL: usize = 128;

/// Computed residuals reach about (8 + √d) ε‖A‖: the Rayleigh–Ritz step's rounding error, and that of
/// the d recurrence steps, which accumulates as a sum of independent errors.
const RAYLEIGH_RITZ_ERROR_FACTOR: f64 = 8.0;

/// The size of the subspace for `pair_count` pairs. It fills at least one block of the operator, and
/// whole strips of the sparse kernels.
pub fn count_subspace_vectors(pair_count: usize, block_size: usize) -> usize {
    (pair_count + (pair_count / 2).max(MIN_GUARD_COUNT)).max(block_size).next_multiple_of(STRIP_WIDTH)
}

/// The Chebyshev polynomial of `degree` for the interval from `lower_bound` to `upper_bound`.
#[derive(Clone, Copy)]
struct ChebyshevFilter {
    lower_bound: f64,
    upper_bound: f64,
    degree: usize,
}

impl ChebyshevFilter {
    /// The filter that amplifies `values[last_index]` by `amplification`, if `max_degree` and the largest
    /// value permit. `values` are the descending Ritz values.
    fn new(values: &[f64], last_index: usize, lower_bound: f64, amplification: f64, max_degree: f64) -> Self {
        let exponent = (2.0 * amplification).ln();
        // If the smallest Ritz value is too near `values[last_index]` for `max_degree`, the interval ends
        // below it.
        let max_upper_bound =
            lower_bound + (values[last_index] - lower_bound) / (exponent / max_degree / 2.0).cosh().powi(2);
        let upper_bound = values[values.len() - 1].min(max_upper_bound);
        let required_degree =
            (exponent / compute_chebyshev_rate(values[last_index], lower_bound, upper_bound)).round();
        let stable_degree =
            MAX_AMPLIFICATION.ln() / compute_chebyshev_rate(values[0], lower_bound, upper_bound);
        Self { lower_bound, upper_bound, degree: required_degree.min(stable_degree).max(1.0) as usize }
    }

    fn compute_growth_rate(self, value: f64) -> f64 {
        compute_chebyshev_rate(value, self.lower_bound, self.upper_bound)
    }
}

/// The Ritz pairs of the subspace, whose vectors follow the locked ones in the basis.
struct SubspaceRitzPairs {
    values: Vec<f64>,
    /// A x − θ x for each pair (θ, x), in the complement of the locked vectors.
    residuals: AlignedMatrix<f64>,
    residual_norms: Vec<f64>,
}

impl LanczosState<'_, '_> {
    /// Computes the requested pairs that are not locked yet.
    pub fn run_filtered_subspace_iteration(&mut self) -> Result<RunOutcome> {
        let (first_row, norm_tolerance) = (self.basis.first_active_row, self.settings.norm_tolerance);
        let mut end_row =
            first_row + count_subspace_vectors((self.count_pairs)(&[]), self.settings.block_size);
        let (mut filled_end_row, mut cluster_guard_count) = (first_row, 0);
        let (mut previous_filter, mut expected_ratio) = (None::<ChebyshevFilter>, 0.0);
        loop {
            end_row = end_row.min(self.settings.order);
            let mut subspace = self.compute_subspace_ritz_pairs(filled_end_row, end_row)?;
            filled_end_row = end_row;
            let request = self.create_request_evaluator()(&subspace.values);
            let tested_count = self.count_tested_pairs(&subspace.values, &request);
            let convergence =
                self.check_convergence(&subspace.values, &subspace.residual_norms[..tested_count]);
            let has_all_pairs = request.total_count <= end_row - first_row;
            if (has_all_pairs && convergence.residual_ratio <= 1.0) || end_row == self.settings.order {
                self.lock_pairs(&subspace.values[..request.active_count], &subspace.residual_norms);
                return Ok(RunOutcome::Converged);
            }
            let locked_count = convergence.lockable_count.min(tested_count - 1);
            self.lock_pairs(&subspace.values[..locked_count], &subspace.residual_norms);
            let (values, last_index) = (&subspace.values[locked_count..], tested_count - 1 - locked_count);

            // The degree may double only while the residuals decrease more slowly than predicted.
            let is_stagnating = convergence.residual_ratio > expected_ratio;
            let lower_bound = self.min_ritz_value - LOWER_BOUND_MARGIN * (values[0] - self.min_ritz_value);
            let max_degree = match previous_filter {
                Some(filter) => filter.degree as f64 * if is_stagnating { 2.0 } else { 1.0 },
                // A missed copy of the largest locked value is not among the Ritz values yet.
                None => MAX_INITIAL_DEGREE.min(
                    MAX_AMPLIFICATION.ln()
                        / compute_chebyshev_rate(self.max_ritz_value, lower_bound, values[last_index]),
                ),
            };
            let (min_amplification, max_amplification) = AMPLIFICATION_BOUNDS;
            let amplification = (AMPLIFICATION_SAFETY_FACTOR * convergence.residual_ratio)
                .clamp(min_amplification, max_amplification);
            let filter =
                ChebyshevFilter::new(values, last_index, lower_bound, amplification, max_degree.max(1.0));
            let growth_rate = filter.compute_growth_rate(values[last_index]);
            expected_ratio = convergence.residual_ratio / (growth_rate * filter.degree as f64 / 2.0).exp();

            let step_cost = values.len() as f64 * self.settings.estimate_recurrence_cost();
            let remaining_cost = convergence.residual_ratio.max(1.0).ln() / growth_rate * step_cost;
            if self.exceeds_budget(remaining_cost) {
                return Ok(RunOutcome::OverBudget);
            }
            self.update_progress(remaining_cost);

            let inner_gap = values[last_index] - values[values.len() - 1];
            if is_stagnating
                && filter.degree >= MIN_CLUSTER_DEGREE
                && inner_gap < CLUSTER_GAP_FRACTION * (values[last_index] - filter.upper_bound)
            {
                cluster_guard_count =
                    (cluster_guard_count + end_row - first_row).min(MAX_CLUSTER_GUARD_COUNT);
            }
            // A count that is only an estimate can at most double the subspace.
            let pair_count = request.total_count.min(2 * (end_row - first_row));
            end_row = end_row.max(
                first_row
                    + count_subspace_vectors(pair_count, self.settings.block_size)
                    + cluster_guard_count,
            );

            self.apply_filter(filter, &mut subspace, locked_count)?;
            let rounding_error_factor = RAYLEIGH_RITZ_ERROR_FACTOR + (filter.degree as f64).sqrt();
            self.settings.norm_tolerance =
                norm_tolerance.max(rounding_error_factor * self.settings.precision.get_epsilon());
            previous_filter = Some(filter);
        }
    }

    /// The number of leading Ritz pairs that must converge. If a locked value is the smallest requested
    /// one, the first pair that is not requested must converge too, since its value may still exceed it.
    fn count_tested_pairs(&self, values: &[f64], request: &PairRequest) -> usize {
        let is_cutoff_locked = values[..request.active_count]
            .last()
            .is_none_or(|&value| value > request.cutoff + self.get_tolerance(value));
        (request.active_count + usize::from(is_cutoff_locked)).min(values.len())
    }

    /// The Rayleigh–Ritz step on the unlocked rows up to `end_row`. Those from `filled_end_row` on are
    /// replaced by random vectors first.
    fn compute_subspace_ritz_pairs(
        &mut self,
        filled_end_row: usize,
        end_row: usize,
    ) -> Result<SubspaceRitzPairs> {
        let (first_row, row_count) = (self.basis.first_active_row, end_row - self.basis.first_active_row);
        let vector_cost = self.settings.estimate_vector_cost(first_row + 3 * row_count);
        self.begin_iterations(1, row_count as f64 * vector_cost)?;
        self.basis.reserve_rows(end_row)?;
        let mut rows = self.basis.vectors.view_mut().row_range(0..end_row);
        rows.reborrow().row_range(filled_end_row..end_row).fill(0.0);
        orthonormalize_rows(rows.reborrow(), first_row, &mut self.basis.generator)?;
        let (locked_vectors, mut vectors) = rows.split_rows(first_row);

        let mut products = AlignedMatrix::create_zeros(row_count, self.settings.order)?;
        self.operator.multiply_block(vectors.view(), products.view_mut())?;
        subtract_projection(products.view_mut(), locked_vectors.view())?;
        let mut h = compute_inner_products(products.view(), vectors.view())?;
        copy_lower_to_upper(h.view_mut());
        let Eigenpairs { values, vectors: y } =
            compute_all_eigenpairs(h.view(), compute_finite_max_abs(h.view())?)?;
        transform_rows(y.view(), vectors.reborrow())?;
        transform_rows(y.view(), products.view_mut())?;

        let mut residuals = products;
        (0..row_count).for_each(|i| axpy(-values[i], vectors.row(i), residuals.row_mut(i)));
        let residual_norms = (0..row_count).map(|i| dot(residuals.row(i), residuals.row(i)).sqrt()).collect();
        self.update_spectrum_bounds(&values);
        Ok(SubspaceRitzPairs { values, residuals, residual_norms })
    }

    /// Multiplies the Ritz vectors after the first `locked_count` by the filter. Overwrites their residuals.
    fn apply_filter(
        &mut self,
        filter: ChebyshevFilter,
        subspace: &mut SubspaceRitzPairs,
        locked_count: usize,
    ) -> Result<()> {
        // t(A) = (α A + β) / 2 maps the interval to [−1, 1], and Tⱼ₊₁ = 2 t Tⱼ − Tⱼ₋₁.
        let alpha = 4.0 / (filter.upper_bound - filter.lower_bound);
        let beta = -alpha * filter.upper_bound.midpoint(filter.lower_bound);
        let (first_row, values) = (self.basis.first_active_row, &subspace.values[locked_count..]);
        let mut previous_block = subspace.residuals.view_mut().split_rows(locked_count).1;
        // T₋₁ = T₁ = t starts the recurrence, and the residual gives t(A) x without a product.
        for (i, value) in values.iter().enumerate() {
            scal(alpha / 2.0, previous_block.row(i));
            axpy((alpha * value + beta) / 2.0, self.basis.vectors.row(first_row + i), previous_block.row(i));
        }
        let projection_interval = match (self.count_deflated_vectors(), self.locked_values.len()) {
            (0, 0) => MAX_STEPS_PER_CALL,
            (0, _) => {
                (MAX_LOCKED_AMPLIFICATION.ln() / filter.compute_growth_rate(self.max_ritz_value)) as usize
            }
            // The eigenvalues of deflated vectors are unknown.
            _ => 1,
        };
        let step_cost = values.len() as f64 * self.settings.estimate_recurrence_cost();
        for steps in chunk_range(0..filter.degree, projection_interval.clamp(1, MAX_STEPS_PER_CALL)) {
            self.begin_iterations(steps.len(), steps.len() as f64 * step_cost)?;
            let (locked_vectors, mut current_block) =
                self.basis.vectors.view_mut().row_range(0..first_row + values.len()).split_rows(first_row);
            let recurrence = Recurrence { alpha, beta, step_count: steps.len() };
            self.operator.run_recurrence(recurrence, current_block.reborrow(), previous_block.reborrow())?;
            subtract_projection(current_block.reborrow(), locked_vectors.view())?;
            subtract_projection(previous_block.reborrow(), locked_vectors.view())?;
            if steps.end == filter.degree {
                compute_finite_max_abs(current_block.view())?;
            }
        }
        Ok(())
    }
}
