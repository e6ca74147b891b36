//! The state shared by all runs of the iteration: the locked pairs, the convergence criterion and the limits.

use super::basis::KrylovBasis;
use super::scaled_operator::{ApplyFn, ScaledOperator};
use super::{LanczosSolution, LanczosSolver};
use crate::eigen::{EigenpairCountFn, Eigenpairs, argsort_descending};
use crate::error::{Error, Result};
use crate::matrix::Mat;
use crate::progress::Stage;

/// The total cost, accumulated and estimated, may reach this multiple of the budget. A fallback does not
/// recover the accumulated cost, but the estimate is less reliable after many iterations.
const MAX_BUDGET_MULTIPLE: f64 = 1.6;

/// All values and norms are those of the scaled operator.
pub struct LanczosState<'a, 'f> {
    pub settings: LanczosSolver<'a>,
    pub count_pairs: EigenpairCountFn<'a>,
    pub operator: ScaledOperator<'a, 'f>,
    pub basis: KrylovBasis,
    pub locked_values: Vec<f64>,
    locked_residual_norms: Vec<f64>,
    /// The residual norms of the requested pairs at the last convergence check, for the error at the
    /// iteration limit.
    last_residual_norms: Vec<f64>,
    /// The extreme Ritz values so far, which are inner bounds on the spectrum.
    pub min_ritz_value: f64,
    pub max_ritz_value: f64,
    pub iteration_count: usize,
    pub accumulated_cost: f64,
    progress_fraction: f64,
}

/// The requested eigenpairs among the locked pairs and the Ritz pairs.
pub struct PairRequest {
    pub total_count: usize,
    /// The number of leading Ritz pairs that are requested.
    pub active_count: usize,
    /// The smallest requested value.
    pub cutoff: f64,
}

/// The convergence of some leading Ritz pairs.
pub struct ConvergenceStatus {
    /// The largest ratio of a residual norm to its tolerance.
    pub residual_ratio: f64,
    /// The number of leading pairs that meet the smallest tolerance of them all. Locking a pair with a
    /// larger residual would perturb the other pairs by more than their tolerance.
    pub lockable_count: usize,
}

impl<'a, 'f> LanczosState<'a, 'f> {
    pub fn new(
        settings: LanczosSolver<'a>,
        apply_operator: &'a mut ApplyFn<'f>,
        count_pairs: EigenpairCountFn<'a>,
    ) -> Result<Self> {
        Ok(Self {
            settings,
            count_pairs,
            operator: ScaledOperator::new(&settings, apply_operator),
            basis: KrylovBasis::new(settings.order, settings.deflated_vectors, settings.seed)?,
            locked_values: Vec::new(),
            locked_residual_norms: Vec::new(),
            last_residual_norms: Vec::new(),
            min_ritz_value: f64::INFINITY,
            max_ritz_value: f64::NEG_INFINITY,
            iteration_count: 0,
            accumulated_cost: 0.0,
            progress_fraction: 0.0,
        })
    }

    pub fn count_deflated_vectors(&self) -> usize {
        self.basis.first_active_row - self.locked_values.len()
    }

    /// Extends the bounds on the spectrum to the descending `ritz_values`.
    pub fn update_spectrum_bounds(&mut self, ritz_values: &[f64]) {
        self.max_ritz_value = self.max_ritz_value.max(ritz_values[0]);
        self.min_ritz_value = self.min_ritz_value.min(ritz_values[ritz_values.len() - 1]);
    }

    /// A lower bound on ‖A‖.
    pub fn estimate_norm(&self) -> f64 {
        self.max_ritz_value.max(-self.min_ritz_value).max(0.0)
    }

    /// The residual norm at which a pair with this `value` has converged.
    pub fn get_tolerance(&self, value: f64) -> f64 {
        let LanczosSolver { relative_tolerance, norm_tolerance, absolute_tolerance, .. } = self.settings;
        let min_tolerance =
            (norm_tolerance * self.estimate_norm()).max(absolute_tolerance * self.operator.get_scale());
        (relative_tolerance * value.abs()).max(min_tolerance).max(f64::MIN_POSITIVE)
    }

    /// Returns a function that calls `count_pairs` on the locked values merged with the descending Ritz
    /// values. It borrows no operator, so the dense solver may call it from another thread.
    pub fn create_request_evaluator(&self) -> impl Fn(&[f64]) -> PairRequest + Sync + use<'a> {
        let (scale, count_pairs) = (self.operator.get_scale(), self.count_pairs);
        let max_pair_count = self.settings.order - self.count_deflated_vectors();
        let locked_pairs: Vec<_> =
            self.locked_values.iter().map(|&value| (value, self.get_tolerance(value))).collect();
        move |ritz_values| {
            let merged_values = locked_pairs.iter().map(|(value, _)| value).chain(ritz_values);
            let mut values: Vec<_> = merged_values.map(|value| value / scale).collect();
            values.sort_by(|a, b| b.total_cmp(a));
            let total_count = count_pairs(&values).clamp(1, max_pair_count);
            // A locked value ranks above a Ritz value that equals it within the tolerance.
            let compute_rank = |i: usize| {
                i + locked_pairs
                    .iter()
                    .filter(|(value, tolerance)| value + tolerance >= ritz_values[i])
                    .count()
            };
            let active_count = (0..ritz_values.len()).take_while(|&i| compute_rank(i) < total_count).count();
            let cutoff = values[total_count.min(values.len()) - 1] * scale;
            PairRequest { total_count, active_count, cutoff }
        }
    }

    /// Tests the leading Ritz pairs, one for each of `residual_norms`.
    pub fn check_convergence(&mut self, values: &[f64], residual_norms: &[f64]) -> ConvergenceStatus {
        let tolerances = values[..residual_norms.len()].iter().map(|&value| self.get_tolerance(value));
        let min_tolerance = tolerances.clone().fold(f64::INFINITY, f64::min);
        let residual_ratio =
            tolerances.zip(residual_norms).map(|(tolerance, norm)| norm / tolerance).fold(0.0, f64::max);
        let lockable_count = residual_norms.iter().take_while(|&&norm| norm <= min_tolerance).count();
        self.last_residual_norms =
            residual_norms.iter().map(|norm| norm / self.operator.get_scale()).collect();
        ConvergenceStatus { residual_ratio, lockable_count }
    }

    /// Locks the pairs whose vectors are the first rows after those that are locked already.
    pub fn lock_pairs(&mut self, values: &[f64], residual_norms: &[f64]) {
        self.locked_values.extend(values);
        self.locked_residual_norms.extend(&residual_norms[..values.len()]);
        self.basis.first_active_row += values.len();
    }

    /// Accounts for the next `iteration_count` iterations, of total `cost`, and reports the progress.
    pub fn begin_iterations(&mut self, iteration_count: usize, cost: f64) -> Result<()> {
        if iteration_count > self.settings.max_iterations - self.iteration_count {
            return Err(Error::NoConvergence { residuals: std::mem::take(&mut self.last_residual_norms) });
        }
        self.iteration_count += iteration_count;
        self.accumulated_cost += cost;
        self.settings.progress.report_progress(Stage::Iterating, self.progress_fraction)
    }

    /// Updates the progress fraction from the estimated `remaining_cost`.
    pub fn update_progress(&mut self, remaining_cost: f64) {
        let fraction = self.accumulated_cost / (self.accumulated_cost + remaining_cost);
        self.progress_fraction = self.progress_fraction.max(fraction);
    }

    /// Whether a direct solver is cheaper than the estimated `remaining_cost`.
    pub fn exceeds_budget(&self, remaining_cost: f64) -> bool {
        let compute_cost_limit =
            |budget: f64| budget.min(MAX_BUDGET_MULTIPLE * budget - self.accumulated_cost);
        self.settings.cost_budget.is_some_and(|budget| remaining_cost > compute_cost_limit(budget))
    }

    pub fn into_solution(self) -> Result<LanczosSolution> {
        let mut permutation = argsort_descending(&self.locked_values);
        permutation.truncate(self.create_request_evaluator()(&[]).total_count);
        let mut vectors = Mat::create_zeros(permutation.len(), self.settings.order)?;
        for (row, &i) in permutation.iter().enumerate() {
            vectors.row_mut(row).copy_from_slice(self.basis.vectors.row(self.count_deflated_vectors() + i));
        }
        self.settings.progress.report_progress(Stage::Iterating, 1.0)?;
        let scale = self.operator.get_scale();
        let gather_unscaled_values =
            |scaled_values: &[f64]| permutation.iter().map(|&i| scaled_values[i] / scale).collect();
        Ok(LanczosSolution {
            pairs: Eigenpairs { values: gather_unscaled_values(&self.locked_values), vectors },
            residual_norms: gather_unscaled_values(&self.locked_residual_norms),
            iteration_count: self.iteration_count,
            product_count: self.operator.product_count,
        })
    }
}
