//! The solvers' interface to the data: a few kinds of pass, independent of the data source.

use super::driver::fit_with_plan;
use super::layout::{DataLayout, Side};
use super::operation::{Operation, OperationKind, OperationSums};
use super::plan::Plan;
use super::problem::ScaledProblem;
use crate::blas::axpy;
use crate::error::Result;
use crate::matrix::{Batch, Mat, MatRef};
use crate::operator::{Arithmetic, SubspaceProjection};
use crate::pca::Model;

/// Data that can be read repeatedly.
pub trait DataSource {
    fn run_operation(
        &mut self,
        operation: Operation,
        problem: &ScaledProblem,
        vectors: MatRef<f64>,
    ) -> Result<OperationSums>;

    /// Fits again with `plan`, from the first pass on.
    fn repeat_fit(&mut self, problem: &ScaledProblem, plan: Plan) -> Result<Model>;
}

impl DataSource for Batch<'_> {
    fn run_operation(
        &mut self,
        operation: Operation,
        problem: &ScaledProblem,
        vectors: MatRef<f64>,
    ) -> Result<OperationSums> {
        operation.process_batch(*self, &problem.scaling, vectors, problem.options.get_reporter())
    }

    fn repeat_fit(&mut self, problem: &ScaledProblem, plan: Plan) -> Result<Model> {
        fit_with_plan(problem.options, *self, plan)
    }
}

/// Z, for one problem. Each method is one pass over the data.
pub struct DataOperator<'a> {
    pub source: &'a mut dyn DataSource,
    pub layout: DataLayout,
    pub problem: &'a ScaledProblem<'a>,
}

impl DataOperator<'_> {
    pub fn run_pass(
        &mut self,
        kind: OperationKind,
        side: Side,
        arithmetic: Arithmetic,
        vectors: MatRef<f64>,
    ) -> Result<OperationSums> {
        self.source.run_operation(Operation { kind, side, arithmetic }, self.problem, vectors)
    }

    /// Each row of `vectors` times ZᵀZ or ZZᵀ.
    pub fn multiply_vectors(
        &mut self,
        side: Side,
        arithmetic: Arithmetic,
        vectors: MatRef<f64>,
    ) -> Result<Mat<f64>> {
        Ok(self
            .run_pass(OperationKind::Product { defers_centering: false }, side, arithmetic, vectors)?
            .products)
    }

    /// The projection of ZᵀZ or ZZᵀ onto the rows of `vectors`.
    pub fn project_onto_subspace(&mut self, side: Side, vectors: MatRef<f64>) -> Result<SubspaceProjection> {
        let OperationSums { mut lower_triangle, products, scalar_sums: score_sums, relative_error, .. } =
            self.run_pass(OperationKind::Projection, side, Arithmetic::Double, vectors)?;
        if self.problem.options.preprocessing.center && side == Side::Covariance {
            // The rounding error of the mean would otherwise count as variance.
            for (i, &sum) in score_sums.iter().enumerate() {
                axpy(
                    -sum / self.problem.moments.total_weight,
                    &score_sums,
                    &mut lower_triangle.row_mut(i)[..=i],
                );
            }
        }
        Ok(SubspaceProjection {
            projected_matrix: lower_triangle,
            relative_error,
            operator_products: products,
            score_sums,
        })
    }

    /// The squared norm of the residual of Z or Zᵀ after projection on the orthonormal rows of `vectors`.
    pub fn sum_squared_residuals(&mut self, side: Side, vectors: MatRef<f64>) -> Result<f64> {
        Ok(self.run_pass(OperationKind::Residual, side, Arithmetic::Double, vectors)?.scalar_sums[0])
    }
}
