//! The largest eigenpairs by deflation: thick-restart block Lanczos (Wu and Simon, 2000; Zhou and
//! Saad, 2008) with full reorthogonalization.
//!
//! By Rayleigh's principle each eigenvector maximizes vᵀAv among the unit vectors orthogonal to the
//! preceding ones. The maximum is approximated in a growing Krylov subspace with orthonormal rows Q:
//! the eigenpairs (θ, y) of H = Q A Qᵀ give the Ritz pairs (θ, yᵀQ). Converged pairs are *locked*, and
//! the iteration continues in their orthogonal complement.
//!
//! A block Krylov subspace contains at most as many copies of an eigenvalue as a block has vectors, so
//! [`complement`] tests for missed copies. If convergence is so slow that orthogonalization or restarts
//! dominate the cost, [`chebyshev`] computes the remaining pairs.

mod basis;
mod chebyshev;
mod complement;
mod cost;
mod iteration;
mod scaled_operator;
mod state;

use iteration::RunOutcome;
pub use scaled_operator::{ApplyFn, Recurrence, RecurrenceFn};
use state::LanczosState;

use super::{EigenpairCountFn, Eigenpairs};
use crate::blas::FUSED_VECTOR_COUNT;
use crate::error::{Error, Result};
use crate::matrix::MatRef;
use crate::progress::ProgressReporter;
use crate::real::Precision;

/// Up to this order, the matrix of an operator (512 MiB of `f64`) may be formed if the iteration fails.
pub const MAX_DENSE_FALLBACK_ORDER: usize = 8192;

/// The smallest eigenvalue, relative to the largest, at which the rounding of products in `f32` and in `f64`
/// still lets the residuals converge.
pub const MIN_SINGLE_EIGENVALUE_RATIO: f64 = 1e-3;
pub const MIN_DOUBLE_EIGENVALUE_RATIO: f64 = 1e-5;

/// The (a, b) of the default `max_iterations`, which is a n + b for order n. A path graph, whose
/// relative gaps are about 1/n², requires about 2n iterations.
const DEFAULT_ITERATION_LIMIT: (usize, usize) = (20, 10_000);

/// The settings of an iteration. Costs are in `f64` multiply-adds at the processor's peak.
#[derive(Clone, Copy)]
pub struct LanczosSolver<'a> {
    order: usize,
    /// The precision of the operator's arithmetic.
    precision: Precision,
    /// The cost of applying the operator to one vector.
    product_cost: f64,
    /// Whether to solve for −A, whose largest eigenpairs are the smallest of A.
    pub negates_operator: bool,
    /// The seed of the random start vectors.
    pub seed: u64,
    pub progress: ProgressReporter<'a>,
    /// The maximum number of vectors in one application of the operator.
    pub block_size: usize,
    /// Whether the first run uses one vector per step. That requires the fewest products but the most
    /// applications, and a missed copy of an eigenvalue costs a second run.
    pub starts_with_single_vector: bool,
    /// A pair has converged if ‖Av − λv‖ is at most `relative_tolerance` |λ|, `norm_tolerance` ‖A‖ or
    /// `absolute_tolerance`.
    pub relative_tolerance: f64,
    pub norm_tolerance: f64,
    pub absolute_tolerance: f64,
    /// An iteration multiplies each vector of the current block by A once.
    pub max_iterations: usize,
    /// The cost of a direct solver, if one applies. See [`LanczosOutcome::Abandoned`].
    pub cost_budget: Option<f64>,
    /// The trace of A, if it is known and no vectors are deflated. It improves the cost estimate.
    pub trace: Option<f64>,
    /// Orthonormal rows. The operator is restricted to their orthogonal complement.
    pub deflated_vectors: Option<MatRef<'a, f64>>,
    /// Rows that approximate the largest eigenvectors. They need not be orthonormal.
    pub initial_vectors: Option<MatRef<'a, f64>>,
    /// Whether to test that `initial_vectors` did not omit a larger eigenvector, at a cost of about ten
    /// applications.
    pub validates_initial_vectors: bool,
    /// Whether to test that uᵀAv = vᵀAu for the basis vectors.
    pub validates_symmetry: bool,
    /// A faster form of repeated applications, if the operator has one.
    pub fused_recurrence: Option<&'a RecurrenceFn<'a>>,
}

/// The result of an iteration that ended without an error.
pub enum LanczosOutcome {
    Converged(LanczosSolution),
    /// The estimated cost exceeds `cost_budget`, or the iteration limit is reached. Never returned
    /// without a budget.
    Abandoned,
}

/// Converged eigenpairs, with descending values and without sign normalization.
pub struct LanczosSolution {
    pub pairs: Eigenpairs<f64>,
    /// ‖Av − λv‖ of each pair, in the complement of the deflated and previously locked vectors.
    pub residual_norms: Vec<f64>,
    pub iteration_count: usize,
    /// The number of vectors that the operator was applied to.
    pub product_count: usize,
}

/// The limit on the pair count that excludes the descending Ritz `values` below `min_ratio` times the first.
pub fn limit_pair_count(values: &[f64], min_ratio: f64) -> usize {
    values.iter().position(|&value| value < min_ratio * values[0]).map_or(usize::MAX, |index| index.max(1))
}

impl LanczosSolver<'_> {
    /// Default settings: the residual tolerance of `precision`, and no budget.
    pub fn new(order: usize, precision: Precision, product_cost: f64) -> Self {
        let (iterations_per_row, base_iteration_count) = DEFAULT_ITERATION_LIMIT;
        Self {
            order,
            precision,
            product_cost,
            negates_operator: false,
            seed: 0,
            progress: ProgressReporter::default(),
            block_size: FUSED_VECTOR_COUNT,
            starts_with_single_vector: false,
            relative_tolerance: precision.get_residual_tolerance(),
            norm_tolerance: precision.get_epsilon(),
            absolute_tolerance: 0.0,
            max_iterations: order.saturating_mul(iterations_per_row).saturating_add(base_iteration_count),
            cost_budget: None,
            trace: None,
            deflated_vectors: None,
            initial_vectors: None,
            validates_initial_vectors: false,
            validates_symmetry: false,
            fused_recurrence: None,
        }
    }

    /// Computes as many of the largest eigenpairs as `count_pairs` requests.
    ///
    /// # Errors
    /// `Operator` or `NotFinite` from `apply_operator`; `NoConvergence` at the iteration limit if there is no
    /// `cost_budget`; `Unsupported` if the operator is not symmetric; `Range` if a product overflows;
    /// `Cancelled`; `Memory`.
    pub fn compute_eigenpairs(
        &self,
        apply_operator: &mut ApplyFn,
        count_pairs: EigenpairCountFn,
    ) -> Result<LanczosOutcome> {
        let mut state = LanczosState::new(*self, apply_operator, count_pairs)?;
        let mut outcome = state.run_lanczos(self.get_start_block_size(), self.initial_vectors);
        loop {
            outcome = match outcome {
                Ok(RunOutcome::Converged) => return state.into_solution().map(LanczosOutcome::Converged),
                Ok(RunOutcome::MissedEigenvalue) => state.run_lanczos(self.block_size, None),
                Ok(RunOutcome::SlowConvergence) => state.run_filtered_subspace_iteration(),
                Ok(RunOutcome::OverBudget) => return Ok(LanczosOutcome::Abandoned),
                Err(Error::NoConvergence { .. }) if self.cost_budget.is_some() => {
                    return Ok(LanczosOutcome::Abandoned);
                }
                Err(error) => return Err(error),
            };
        }
    }

    /// The block size of the first run.
    fn get_start_block_size(&self) -> usize {
        match self.initial_vectors {
            // A random vector determines the scale of the operator, even if all others are in its null space.
            Some(rows) => self.block_size.max(rows.rows() + usize::from(self.validates_initial_vectors)),
            None if self.starts_with_single_vector => 1,
            None => self.block_size,
        }
    }
}
