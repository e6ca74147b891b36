//! One Lanczos run: expand the basis, extract Ritz pairs, lock the converged ones, restart.

use super::basis::RitzPairs;
use super::state::{LanczosState, PairRequest};
use crate::eigen::estimate_dense_cost;
use crate::error::{Error, Result};
use crate::matrix::{AlignedMatrix, MatRef};

/// A larger relative difference of uᵀAv and vᵀAu is not rounding error, even in `f32`.
const MAX_ASYMMETRY: f64 = 1e-3;

/// Eigenvalues within this many tolerances, or within this relative distance, form a cluster.
const CLUSTER_WIDTH_IN_TOLERANCES: f64 = 30.0;
const CLUSTER_RELATIVE_WIDTH: f64 = 1e-6;

/// The number of basis elements (16 MiB) that may be allocated beyond the minimum, so that a problem of small
/// `order` restarts less often.
const EXTRA_BASIS_ELEMENT_COUNT: usize = 2 << 20;

/// The minimum and maximum number of blocks in the basis, beyond two and three vectors per pair.
const EXTRA_BLOCK_COUNT_BOUNDS: (usize, usize) = (8, 24);

/// A restart keeps the requested Ritz vectors and one in this many of the others, which widens the gap.
const RESTART_KEPT_DIVISOR: usize = 3;

/// The reason that a run ended.
pub enum RunOutcome {
    /// The locked pairs include all requested ones.
    Converged,
    /// The complement of the locked pairs has an eigenvalue above the smallest requested one.
    MissedEigenvalue,
    /// The Chebyshev filter is estimated to be cheaper.
    SlowConvergence,
    /// A direct solver is estimated to be cheaper.
    OverBudget,
}

impl LanczosState<'_, '_> {
    /// Iterates from a block of `initial_vectors` and random vectors.
    pub fn run_lanczos(
        &mut self,
        block_size: usize,
        initial_vectors: Option<MatRef<f64>>,
    ) -> Result<RunOutcome> {
        let previous_locked_count = self.locked_values.len();
        let mut pair_count = (self.count_pairs)(&[]);
        let mut products = AlignedMatrix::create_zeros(block_size, self.settings.order)?;
        self.reserve_basis(pair_count, block_size)?;
        self.basis.start_from_block(block_size, initial_vectors)?;
        let is_warm_start = initial_vectors.is_some();
        let mut next_convergence_check =
            if is_warm_start { 0 } else { self.schedule_first_check(pair_count) };
        loop {
            self.expand_basis(&mut products)?;
            let is_last_iteration = self.iteration_count == self.settings.max_iterations;
            let must_check_convergence =
                self.basis.is_complete() || self.basis.is_full() || is_last_iteration;
            if self.basis.active_row_count < next_convergence_check && !must_check_convergence {
                continue;
            }

            let (ritz_pairs, request) = self.compute_ritz_pairs()?;
            let residual_norms = &ritz_pairs.residual_norms[..request.active_count.max(1)];
            let convergence = self.check_convergence(&ritz_pairs.values, residual_norms);
            let has_all_pairs = request.total_count <= self.locked_values.len() + self.basis.active_row_count;
            if has_all_pairs && convergence.residual_ratio <= 1.0 {
                return self.finish_run(&ritz_pairs, &request, previous_locked_count, is_warm_start);
            }

            let work_estimate =
                self.estimate_remaining_work(&ritz_pairs, &request, &convergence, is_warm_start);
            let remaining_cost = work_estimate.lanczos_cost.min(work_estimate.filter_cost);
            if self.exceeds_budget(remaining_cost) {
                return Ok(RunOutcome::OverBudget);
            }
            self.update_progress(remaining_cost);

            pair_count = pair_count.max(request.total_count);
            self.reserve_basis(pair_count, block_size)?;
            if self.basis.is_full() {
                let locked_count = convergence.lockable_count.min(request.active_count);
                self.restart_basis(&ritz_pairs, locked_count, ritz_pairs.vectors.rows())?;
                if work_estimate.prefers_filter(self.basis.restart_count) {
                    return Ok(RunOutcome::SlowConvergence);
                }
            }
            next_convergence_check = self.schedule_next_check(request.active_count, work_estimate.step_count);
        }
    }

    /// Locks the requested pairs, and tests the complement unless the run itself excludes a missed pair.
    /// `previous_locked_count` pairs were locked before the run.
    fn finish_run(
        &mut self,
        ritz_pairs: &RitzPairs,
        request: &PairRequest,
        previous_locked_count: usize,
        is_warm_start: bool,
    ) -> Result<RunOutcome> {
        let new_values =
            [&self.locked_values[previous_locked_count..], &ritz_pairs.values[..request.active_count]]
                .concat();
        let is_repeated_run = previous_locked_count > 0 && !new_values.is_empty();
        let needs_complement_test = is_repeated_run
            || (is_warm_start && self.settings.validates_initial_vectors)
            || self.has_cluster_of_block_size(new_values);
        let is_verified =
            self.basis.is_complete() || !needs_complement_test || self.verify_complement(request)?;
        self.restart_basis(ritz_pairs, request.active_count, request.active_count)?;
        Ok(if is_verified { RunOutcome::Converged } else { RunOutcome::MissedEigenvalue })
    }

    fn has_cluster_of_block_size(&self, mut values: Vec<f64>) -> bool {
        values.sort_by(|a, b| b.total_cmp(a));
        values.windows(self.basis.block_size).any(|window| {
            let cluster_width = CLUSTER_WIDTH_IN_TOLERANCES * self.get_tolerance(window[0]);
            window[0] - window[window.len() - 1]
                <= cluster_width.max(CLUSTER_RELATIVE_WIDTH * window[0].abs())
        })
    }

    /// Reserves basis storage for `pair_count` pairs.
    fn reserve_basis(&mut self, pair_count: usize, block_size: usize) -> Result<()> {
        let order = self.settings.order;
        let block_size = block_size.max(self.settings.block_size);
        // A count that is only an estimate can at most double the storage.
        let pair_count = pair_count.min((self.count_pairs)(&[]).max(self.basis.vectors.rows()));
        let (min_block_count, max_block_count) = EXTRA_BLOCK_COUNT_BOUNDS;
        let extra_row_count = (EXTRA_BASIS_ELEMENT_COUNT / order)
            .clamp(pair_count + min_block_count * block_size, 2 * pair_count + max_block_count * block_size);
        let pair_row_count = pair_count.max(self.locked_values.len() + pair_count / 2);
        self.basis.reserve_rows((self.count_deflated_vectors() + pair_row_count + extra_row_count).min(order))
    }

    /// Applies the operator to the residual block, and appends that block to the basis.
    fn expand_basis(&mut self, products: &mut AlignedMatrix<f64>) -> Result<()> {
        let row_count = self.basis.residual_block_size;
        let vector_cost = self
            .settings
            .estimate_vector_cost(self.basis.first_active_row + self.basis.active_row_count + row_count);
        self.begin_iterations(1, row_count as f64 * vector_cost)?;
        let mut products = products.view_mut().row_range(0..row_count);
        self.operator.multiply_block(self.basis.get_residual_block(), products.reborrow())?;
        let asymmetry = self.basis.append_block(products)?;
        if self.settings.validates_symmetry && asymmetry > MAX_ASYMMETRY {
            let reason = "operator is not symmetric: uᵀAv and vᵀAu must differ by at most a relative 1e-3";
            return Err(Error::Unsupported { reason });
        }
        Ok(())
    }

    /// The Rayleigh–Ritz step, with the requested Ritz vectors and those that a restart would keep.
    fn compute_ritz_pairs(&mut self) -> Result<(RitzPairs, PairRequest)> {
        let (basis_size, block_size) = (self.basis.active_row_count, self.basis.block_size);
        let max_kept_count = if self.basis.is_full() { basis_size.saturating_sub(2 * block_size) } else { 0 };
        let evaluate_request = self.create_request_evaluator();
        let ritz_pairs = self.basis.compute_ritz_pairs(&|values| {
            let active_count = evaluate_request(values).active_count;
            let kept_count = active_count + (basis_size - active_count) / RESTART_KEPT_DIVISOR;
            kept_count.min(max_kept_count).max(active_count).max(1)
        })?;
        self.accumulated_cost += estimate_dense_cost(basis_size, ritz_pairs.vectors.rows());
        self.update_spectrum_bounds(&ritz_pairs.values);
        let request = evaluate_request(&ritz_pairs.values);
        Ok((ritz_pairs, request))
    }

    fn restart_basis(
        &mut self,
        ritz_pairs: &RitzPairs,
        locked_count: usize,
        kept_count: usize,
    ) -> Result<()> {
        self.basis.restart_from_ritz_pairs(ritz_pairs, locked_count, kept_count)?;
        self.lock_pairs(&ritz_pairs.values[..locked_count], &ritz_pairs.residual_norms);
        Ok(())
    }
}
