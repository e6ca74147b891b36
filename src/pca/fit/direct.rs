//! The solvers that form ZᵀZ or ZZᵀ and decompose it.

use super::correction::correct_pairs;
use super::data_operator::DataOperator;
use super::driver::Assessment;
use super::error_bounds::{BoundedEigenpairs, bound_score_error_variance};
use super::layout::Side;
use super::operation::{OperationKind, OperationSums};
use super::plan::{Plan, count_guarded_vectors, select_eigensolver_precision};
use super::probe::{SolverError, measure_relative_error};
use super::problem::ScaledProblem;
use crate::blas::{axpy, copy_lower_to_upper, dot};
use crate::eigen::{EigenpairCounts, compute_largest_by_cheapest_solver, compute_largest_by_dense_solver};
use crate::error::Result;
use crate::matrix::{AlignedMatrix, Mat, try_collect};
use crate::operator::Arithmetic;
use crate::real::Precision;

/// The error of a quantized matrix is at least this many times that of one in `f32`.
const QUANTIZED_TO_SINGLE_ERROR_RATIO: f64 = 100.0;

/// The minimum error assumed for a matrix formed in `f64`, relative to its norm.
const MIN_RELATIVE_MATRIX_ERROR: f64 = 1e-13;

/// An eigenvalue that is accepted without an error measurement exceeds its worst-case error by this factor.
const MIN_VALUE_TO_BOUND_RATIO: f64 = 10.0;

/// ZᵀZ or ZZᵀ, with both triangles stored.
pub struct CrossProductMatrix {
    pub matrix: Mat<f64>,
    /// The error of entry (i, j) is at most eᵢ eⱼ.
    pub entry_errors: Vec<f64>,
    /// `Double` if the products were in `f64` or exact.
    pub precision: Precision,
}

impl CrossProductMatrix {
    /// ZᵀZ from the problem's moments and their covariances.
    pub fn from_moments(problem: &ScaledProblem, lower_triangle: &AlignedMatrix<f64>) -> Result<Self> {
        let (moments, sqrt_weight) = (problem.moments, problem.moments.total_weight.sqrt());
        let mut factors =
            try_collect(problem.scaling.transform.scale.iter().map(|scale| scale * sqrt_weight))?;
        let mut matrix = moments.compute_scaled_matrix(lower_triangle, &factors)?;
        if !problem.options.preprocessing.center {
            let mean = try_collect(
                moments.transform.shift.iter().zip(&factors).map(|(mean, factor)| mean * factor),
            )?;
            (0..mean.len()).for_each(|i| axpy(mean[i], &mean, matrix.row_mut(i)));
        }
        for ((factor, bound), variance) in
            factors.iter_mut().zip(&moments.error_bounds).zip(&problem.scaling.variances)
        {
            *factor = (bound * *factor * *factor + 4.0 * f64::EPSILON * variance).sqrt();
        }
        Ok(Self { matrix, entry_errors: factors, precision: moments.arithmetic })
    }

    pub fn from_data(operator: &mut DataOperator, plan: Plan) -> Result<Self> {
        Self::from_sums(operator.run_pass(
            OperationKind::CrossProduct,
            plan.side,
            plan.arithmetic,
            Mat::create_zeros(0, 0)?.view(),
        )?)
    }

    pub fn from_sums(sums: OperationSums) -> Result<Self> {
        let OperationSums {
            lower_triangle: mut matrix, squared_offset_norms, relative_error, precision, ..
        } = sums;
        copy_lower_to_upper(matrix.view_mut());
        let bound_error =
            |i: usize| relative_error.sqrt() * (matrix[(i, i)].abs().sqrt() + squared_offset_norms[i].sqrt());
        Ok(Self { entry_errors: try_collect((0..matrix.rows()).map(bound_error))?, matrix, precision })
    }
}

pub struct DirectSolution<'a> {
    pub pairs: BoundedEigenpairs,
    problem: &'a ScaledProblem<'a>,
    cross_product: CrossProductMatrix,
    solver_error: SolverError,
    /// Whether all requested eigenvalues have a ratio to λ₁ that is large enough to meet the tolerance.
    is_resolved: bool,
}

impl<'a> DirectSolution<'a> {
    /// The requested pairs, and as many others as their correction or refinement requires. Raises
    /// the arithmetic of `plan` to that of the matrix.
    pub fn solve_eigenproblem(
        problem: &'a ScaledProblem,
        plan: &mut Plan,
        mut cross_product: CrossProductMatrix,
        has_data: bool,
    ) -> Result<Self> {
        let CrossProductMatrix { matrix, entry_errors, precision } = &mut cross_product;
        if *precision == Precision::Double {
            plan.arithmetic = Arithmetic::Double;
        }
        let (order, progress) = (matrix.rows(), problem.options.get_reporter());
        let max_entry = (0..order).map(|i| matrix[(i, i)]).fold(0.0, f64::max);
        // A constant column is assigned an eigenvalue below all others, so that it mixes with none.
        let constant_columns: Vec<_> =
            (0..order).filter(|&j| plan.side == Side::Covariance && problem.is_constant(j)).collect();
        constant_columns.iter().for_each(|&j| matrix.row_mut(j)[j] = -max_entry);
        let varying_count = order - constant_columns.len();

        let worst_case_error = dot(entry_errors, entry_errors);
        let is_corrected = plan.arithmetic.get_precision() < problem.moments.get_precision();
        let min_resolved_ratio = match plan.arithmetic {
            _ if !has_data => Precision::Double.get_min_resolvable_ratio(),
            Arithmetic::Double => {
                (worst_case_error / problem.trace / 2.0).max(MIN_RELATIVE_MATRIX_ERROR)
                    / problem.get_tolerance()
            }
            Arithmetic::Single if !is_corrected => Precision::Single.get_min_resolvable_ratio(),
            _ => f64::INFINITY,
        };
        let count_requested_pairs = |values: &[f64]| match problem.count_requested_pairs(values) {
            k if is_corrected => count_guarded_vectors(k).min(varying_count),
            k => k,
        };
        let is_resolved = |values: &[f64]| {
            let min_value = values[count_requested_pairs(values).min(values.len()) - 1];
            min_value >= min_resolved_ratio * values[0]
                && min_value >= MIN_VALUE_TO_BOUND_RATIO * worst_case_error
        };
        let is_refinable = plan.arithmetic == Arithmetic::Double;
        let count_required_pairs = |values: &[f64]| {
            if is_refinable && !is_resolved(values) { varying_count } else { count_requested_pairs(values) }
        };
        let solver_precision =
            if has_data { select_eigensolver_precision(problem, order) } else { Precision::Double };
        let pair_counts = EigenpairCounts {
            count_lanczos_pairs: &count_requested_pairs,
            count_dense_pairs: &count_required_pairs,
        };
        let mut eigenpairs = compute_largest_by_cheapest_solver(
            matrix.view(),
            max_entry,
            pair_counts,
            solver_precision,
            problem.options.seed,
            progress,
        )?;
        if eigenpairs.values.len() < count_required_pairs(&eigenpairs.values).min(varying_count) {
            eigenpairs =
                compute_largest_by_dense_solver(matrix.view(), max_entry, &|_| varying_count, progress)?;
        }
        let mut pairs = BoundedEigenpairs::from_eigenpairs(eigenpairs);
        for &j in &constant_columns {
            (0..pairs.len()).for_each(|i| pairs.vectors.row_mut(i)[j] = 0.0);
            matrix.row_mut(j)[j] = 0.0;
        }
        let (solver_bound, is_resolved) = (pairs.error_bounds[0], is_resolved(&pairs.values));
        pairs.add_entry_errors(entry_errors);
        // Lanczos may have run, and a Ritz value is within its residual norm of an eigenvalue.
        let ritz_error =
            if pairs.len() < order { 2.0 * solver_precision.get_residual_tolerance() } else { 0.0 };
        pairs.add_relative_error(ritz_error);
        let solver_error = SolverError { absolute: solver_bound, relative: ritz_error };
        Ok(Self { pairs, problem, cross_product, solver_error, is_resolved })
    }

    pub fn assess_accuracy(&mut self, plan: Plan, operator: Option<&mut DataOperator>) -> Result<Assessment> {
        let escalate_arithmetic = |arithmetic| Assessment::Escalate(plan.with_arithmetic(arithmetic));
        let operator = match operator {
            _ if self.is_resolved => return Ok(Assessment::Accept),
            Some(operator) if plan.arithmetic < Arithmetic::Double => operator,
            _ => return Ok(Assessment::Refine),
        };
        if self.problem.moments.get_precision() == Precision::Double {
            let k = self.problem.count_requested_pairs(&[]);
            let CrossProductMatrix { matrix, entry_errors, .. } = &self.cross_product;
            let is_corrected =
                correct_pairs(&mut self.pairs, k, matrix.view(), entry_errors, operator, plan.side)?;
            return Ok(if is_corrected {
                Assessment::Accept
            } else {
                escalate_arithmetic(Arithmetic::Double)
            });
        }
        let relative_error =
            measure_relative_error(&mut self.pairs, &self.cross_product, self.solver_error, operator, plan)?;
        Ok(match relative_error / self.problem.get_tolerance() {
            ..=1.0 => Assessment::Accept,
            ..=QUANTIZED_TO_SINGLE_ERROR_RATIO if plan.arithmetic == Arithmetic::Quantized => {
                escalate_arithmetic(Arithmetic::Single)
            }
            _ => escalate_arithmetic(Arithmetic::Double),
        })
    }

    pub fn refine_pairs(self, plan: Plan, operator: Option<&mut DataOperator>) -> Result<BoundedEigenpairs> {
        let Self { mut pairs, problem, cross_product, solver_error, .. } = self;
        let solver_bound = solver_error.absolute;
        let CrossProductMatrix { matrix, entry_errors, .. } = cross_product;
        // Columns of very different scales affect only the eigensolver, and require no second pass.
        let requires_data_pass = |i: usize| {
            pairs.error_bounds[i] - solver_bound > problem.get_tolerance() * (pairs.values[i] + solver_bound)
        };
        if operator.is_none()
            || !(0..problem.count_requested_pairs(&pairs.values).min(pairs.len())).any(requires_data_pass)
        {
            pairs.error_bounds.fill(solver_bound);
            pairs.refine_from_matrix(matrix.view())?;
            pairs.add_entry_errors(&entry_errors);
        }
        if let Some(operator) = operator {
            let deviations = try_collect((0..matrix.rows()).map(|i| matrix[(i, i)].max(0.0).sqrt()))?;
            drop(matrix);
            pairs.refine_from_data(operator, plan.side, &|v| bound_score_error_variance(v, &deviations))?;
        }
        Ok(pairs)
    }
}
