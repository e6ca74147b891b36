//! The solver that runs Lanczos on products with the data.
//!
//! Eigenvalues far below the first are found in later levels, each in the orthogonal complement of
//! the levels before it.

use super::data_operator::DataOperator;
use super::driver::Assessment;
use super::error_bounds::{BoundedEigenpairs, bound_score_error_variance};
use super::layout::Side;
use super::operation::OperationKind;
use super::plan::Plan;
use super::problem::ScaledProblem;
use crate::blas::copy_matrix;
use crate::eigen::{
    Eigenpairs, LanczosOutcome, MIN_DOUBLE_EIGENVALUE_RATIO, MIN_SINGLE_EIGENVALUE_RATIO,
    RandomVectorGenerator, limit_pair_count, orthonormalize_rows,
};
use crate::error::{Error, Result};
use crate::matrix::{MatMut, MatRef, try_collect};
use crate::operator::Arithmetic;

pub struct IterativeSolution {
    pub pairs: BoundedEigenpairs,
    /// An eigenvalue below this threshold is within the rounding error of the products.
    noise_floor: f64,
    needs_rayleigh_ritz: bool,
    /// The plan to run instead, if the iteration was abandoned.
    fallback_plan: Option<Plan>,
}

enum LevelOutcome {
    Converged,
    /// The direct solver is now estimated to cost less.
    Abandoned,
}

impl IterativeSolution {
    pub fn solve_eigenproblem(operator: &mut DataOperator, plan: Plan) -> Result<Self> {
        let (problem, order) = (operator.problem, operator.layout.get_order(plan.side));
        let noise_floor = (16.0 + order as f64) * f64::EPSILON * f64::EPSILON * problem.trace;
        let pairs = BoundedEigenpairs::create_empty(order)?;
        let mut solution = Self { pairs, noise_floor, needs_rayleigh_ritz: false, fallback_plan: None };
        while solution.pairs.len() < problem.count_requested_pairs(&solution.pairs.values) {
            let outcome = solution.solve_level(operator, plan);
            if matches!(outcome, Ok(LevelOutcome::Abandoned) | Err(Error::NoConvergence { .. })) {
                solution.fallback_plan = plan.escalate_solver(problem, &operator.layout);
            }
            if solution.fallback_plan.is_some() {
                break;
            }
            outcome?;
        }
        if plan.side == Side::Covariance {
            solution.zero_constant_columns(problem)?;
        }
        Ok(solution)
    }

    /// Zeroes the entries that the random start vectors leave in constant columns. When standardizing, such a
    /// column may vary by far more than 1, so that even a small loading would dominate the scores.
    fn zero_constant_columns(&mut self, problem: &ScaledProblem) -> Result<()> {
        let (vectors, mut unchanged_count) = (&mut self.pairs.vectors, usize::MAX);
        for i in 0..vectors.rows() {
            let entries = vectors.row_mut(i).iter_mut().enumerate().filter(|&(j, _)| problem.is_constant(j));
            let removed_squared_norm: f64 = entries.map(|(_, entry)| std::mem::take(entry).powi(2)).sum();
            if removed_squared_norm > f64::EPSILON {
                unchanged_count = unchanged_count.min(i);
            }
        }
        if unchanged_count < vectors.rows() {
            let generator = &mut RandomVectorGenerator::new(problem.options.seed);
            orthonormalize_rows(vectors.view_mut(), unchanged_count, generator)?;
        }
        Ok(())
    }

    /// Appends the next pairs, down to `min_level_ratio` times the largest eigenvalue of the level.
    fn solve_level(&mut self, operator: &mut DataOperator, plan: Plan) -> Result<LevelOutcome> {
        let (problem, layout, noise_floor, pairs) =
            (operator.problem, operator.layout, self.noise_floor, &mut self.pairs);
        let previous_count = pairs.len();
        let plan = if previous_count == 0 { plan } else { plan.with_arithmetic(Arithmetic::Double) };
        let precision = plan.arithmetic.get_precision();
        let defers_centering = previous_count == 0 && Plan::can_defer_centering(problem, &layout);
        let min_level_ratio =
            precision.select_value(MIN_SINGLE_EIGENVALUE_RATIO, MIN_DOUBLE_EIGENVALUE_RATIO);
        let count_level_pairs = |level_values: &[f64]| {
            let remaining_count = problem
                .count_requested_pairs(&[&pairs.values, level_values].concat())
                .saturating_sub(previous_count)
                .max(1);
            match level_values {
                &[max_value, ..] if max_value > noise_floor => {
                    remaining_count.min(limit_pair_count(level_values, min_level_ratio))
                }
                _ => remaining_count,
            }
        };
        let mut lanczos =
            plan.configure_lanczos(problem.options, &layout, problem.count_requested_pairs(&[]));
        lanczos.absolute_tolerance = if previous_count == 0 { 0.0 } else { noise_floor };
        lanczos.trace = (previous_count == 0).then_some(problem.trace);
        let mut relative_error = 0.0;
        let mut apply_operator = |x: MatRef<f64>, y: MatMut<f64>| {
            let sums = operator.run_pass(
                OperationKind::Product { defers_centering },
                plan.side,
                plan.arithmetic,
                x,
            )?;
            relative_error = sums.relative_error;
            copy_matrix(sums.products.view(), y);
            Ok(())
        };
        lanczos.deflated_vectors = Some(pairs.vectors.view());
        let LanczosOutcome::Converged(solution) =
            lanczos.compute_eigenpairs(&mut apply_operator, &count_level_pairs)?
        else {
            return Ok(LevelOutcome::Abandoned);
        };
        let Eigenpairs { values, mut vectors } = solution.pairs;

        // Deferred centering rounds at the scale of the mean.
        let squared_mean_norm = if defers_centering {
            problem.scaling.transform.compute_squared_mean_norm() * problem.divisor
        } else {
            0.0
        };
        let product_error = relative_error
            * (1.0 + squared_mean_norm / problem.trace)
            * pairs.values.first().unwrap_or(&values[0]).abs();
        pairs.error_bounds.extend(values.iter().map(|value| {
            product_error + problem.moments.get_precision().get_residual_tolerance() * value.abs()
        }));
        pairs.values.extend(&values);
        let (pair_count, last_value) = (pairs.len(), values[values.len() - 1]);
        let min_sparse_ratio = layout.nnz.map_or(0.0, |_| relative_error / 2.0 / problem.get_tolerance());
        self.needs_rayleigh_ritz |= previous_count > 0
            || last_value < precision.get_min_resolvable_ratio().max(min_sparse_ratio) * values[0];
        let has_next_level =
            pair_count < problem.count_requested_pairs(&pairs.values) && last_value > noise_floor;
        if has_next_level {
            // A power step removes the directions of small variance from these vectors A. For x
            // orthogonal to C A, C x is then the product with the Schur complement.
            vectors = operator.multiply_vectors(plan.side, Arithmetic::Double, vectors.view())?;
        }
        pairs.append_vectors(vectors.view())?;
        if has_next_level {
            orthonormalize_rows(
                pairs.vectors.view_mut(),
                previous_count,
                &mut RandomVectorGenerator::new(problem.options.seed),
            )?;
        }
        Ok(LevelOutcome::Converged)
    }

    pub fn assess_accuracy(&self) -> Assessment {
        match self.fallback_plan {
            Some(plan) => Assessment::Escalate(plan),
            None if self.needs_rayleigh_ritz => Assessment::Refine,
            None => Assessment::Accept,
        }
    }

    /// Rayleigh–Ritz on the scores, whose rounding error is relative to each variance.
    pub fn refine_pairs(self, plan: Plan, operator: &mut DataOperator) -> Result<BoundedEigenpairs> {
        let Self { mut pairs, noise_floor, .. } = self;
        let deviations =
            try_collect(operator.problem.scaling.variances.iter().map(|variance| variance.sqrt()))?;
        let is_complete = plan.side == Side::Covariance && pairs.len() == deviations.len();
        // The levels were solved separately, so no pair is accepted before the first pass.
        pairs.error_bounds.fill(operator.problem.trace);
        pairs.refine_from_data(operator, plan.side, &|v| {
            if is_complete { bound_score_error_variance(v, &deviations) } else { noise_floor }
        })?;
        pairs.add_relative_error(operator.problem.moments.get_precision().get_residual_tolerance());
        Ok(pairs)
    }
}
