//! The main loop of every fit: solve, assess, and accept, refine or escalate.

use super::build_model::build_model;
use super::data_operator::DataOperator;
use super::direct::{CrossProductMatrix, DirectSolution};
use super::error_bounds::BoundedEigenpairs;
use super::iterative::IterativeSolution;
use super::layout::{DataLayout, Side};
use super::plan::{Plan, Solver};
use super::problem::ScaledProblem;
use crate::covariance::Moments;
use crate::error::{Error, Result};
use crate::matrix::Batch;
use crate::operator::Arithmetic;
use crate::parallel;
use crate::pca::{Model, Pca};
use crate::real::Precision;

/// The next action for a solution.
pub enum Assessment {
    /// The solution meets the tolerance.
    Accept,
    /// The small eigenvalues must be recomputed at their own scale.
    Refine,
    /// The solution is discarded, and this plan runs instead.
    Escalate(Plan),
}

pub fn fit_in_memory(options: &Pca, batch: Batch) -> Result<Model> {
    let layout = DataLayout::from_batch(batch);
    let max_component_count =
        options.selection.validate_for_shape(layout.row_count as u64, layout.column_count)?;
    let plan = Plan::new(options, &layout, options.selection.estimate_component_count(max_component_count));
    parallel::run_in_pool(plan.should_run_in_pool(&layout), || fit_with_plan(options, batch, plan))
}

pub fn fit_with_plan(options: &Pca, mut batch: Batch, plan: Plan) -> Result<Model> {
    // The covariance solver forms its matrix in the pass that computes the means.
    let arithmetic = (plan.solver == Solver::Covariance).then_some(plan.arithmetic);
    let mut moments = Moments::from_batch(batch, arithmetic, options.get_reporter())?;
    let (lower_triangle, layout) = (moments.lower_triangle.take(), DataLayout::from_batch(batch));
    let problem = ScaledProblem::new(options, &moments)?;
    let cross_product = lower_triangle
        .map(|lower_triangle| CrossProductMatrix::from_moments(&problem, &lower_triangle))
        .transpose()?;
    run_plan(
        &problem,
        plan,
        cross_product,
        Some(&mut DataOperator { source: &mut batch, layout, problem: &problem }),
    )
}

pub fn fit_moments(options: &Pca, moments: &Moments) -> Result<Model> {
    fit_without_data(&ScaledProblem::new(options, moments)?)
}

pub fn fit_without_data(problem: &ScaledProblem) -> Result<Model> {
    if !matches!(problem.options.solver, Solver::Auto | Solver::Covariance) {
        let reason =
            "`solver` is `Gram` or `MatrixFree`, which need the data; expected `Auto` or `Covariance`";
        return Err(Error::Unsupported { reason });
    }
    let cross_product = CrossProductMatrix::from_moments(problem, problem.moments.get_lower_triangle())?;
    run_plan(problem, Plan::from_side(Side::Covariance, Arithmetic::Double), Some(cross_product), None)
}

/// `cross_product` is the matrix for the first attempt, if the first pass formed it.
pub fn run_plan(
    problem: &ScaledProblem,
    mut plan: Plan,
    mut cross_product: Option<CrossProductMatrix>,
    mut operator: Option<&mut DataOperator>,
) -> Result<Model> {
    if problem.max_rank == 0 {
        let plan = Plan { side: Side::Covariance, ..plan };
        return build_model(
            problem,
            BoundedEigenpairs::create_empty(problem.get_column_count())?,
            plan,
            operator,
        );
    }
    let pairs = loop {
        let mut solution = match (cross_product.take(), operator.as_deref_mut()) {
            (Some(cross_product), operator) => Solution::Direct(DirectSolution::solve_eigenproblem(
                problem,
                &mut plan,
                cross_product,
                operator.is_some(),
            )?),
            (None, operator) => {
                let operator = operator.expect("`operator` is `Some` if `cross_product` is `None`");
                Solution::solve_eigenproblem(operator, &mut plan)?
            }
        };
        match solution.assess_accuracy(plan, operator.as_deref_mut())? {
            Assessment::Accept => break solution.into_pairs(),
            Assessment::Refine => break solution.refine_pairs(plan, operator.as_deref_mut())?,
            Assessment::Escalate(next_plan) => plan = next_plan,
        }
        drop(solution);
        // Means and scales that were summed in `f32` are no more accurate than the matrix that failed.
        if let Some(operator) = operator.as_deref_mut()
            && problem.moments.arithmetic.max(problem.moments.get_precision()) == Precision::Single
        {
            return operator.source.repeat_fit(problem, plan);
        }
    };
    build_model(problem, pairs, plan, operator)
}

enum Solution<'a> {
    Direct(DirectSolution<'a>),
    Iterative(IterativeSolution),
}

impl<'a> Solution<'a> {
    /// Raises the arithmetic of `plan` to the one that was used.
    fn solve_eigenproblem(operator: &mut DataOperator<'a>, plan: &mut Plan) -> Result<Self> {
        *plan = plan.restrict_to_range(operator.problem);
        if plan.solver == Solver::MatrixFree {
            return IterativeSolution::solve_eigenproblem(operator, *plan).map(Self::Iterative);
        }
        let cross_product = CrossProductMatrix::from_data(operator, *plan)?;
        DirectSolution::solve_eigenproblem(operator.problem, plan, cross_product, true).map(Self::Direct)
    }

    fn assess_accuracy(&mut self, plan: Plan, operator: Option<&mut DataOperator>) -> Result<Assessment> {
        match self {
            Self::Direct(solution) => solution.assess_accuracy(plan, operator),
            Self::Iterative(solution) => Ok(solution.assess_accuracy()),
        }
    }

    fn into_pairs(self) -> BoundedEigenpairs {
        match self {
            Self::Direct(solution) => solution.pairs,
            Self::Iterative(solution) => solution.pairs,
        }
    }

    fn refine_pairs(self, plan: Plan, operator: Option<&mut DataOperator>) -> Result<BoundedEigenpairs> {
        match (self, operator) {
            (Self::Direct(solution), operator) => solution.refine_pairs(plan, operator),
            (Self::Iterative(solution), Some(operator)) => solution.refine_pairs(plan, operator),
            (solution, None) => Ok(solution.into_pairs()),
        }
    }
}
