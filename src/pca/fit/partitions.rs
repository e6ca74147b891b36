//! Data in partitions of its rows or its columns, whose passes the caller runs.

use std::ops::Range;

use super::data_operator::{DataOperator, DataSource};
use super::direct::CrossProductMatrix;
use super::driver::run_plan;
use super::layout::{DataLayout, Side};
use super::operation::{Operation, OperationKind, OperationSums};
use super::pass::{Pass, Task};
use super::pass_result::{CORRUPTED_MESSAGE_ERROR, ColumnBlock, PassResult};
use super::plan::{Plan, get_max_first_pass_order};
use super::problem::{ColumnScaling, ScaledProblem};
use crate::blas::{compute_max_abs, copy_matrix};
use crate::covariance::Moments;
use crate::error::{Error, Result, check_length};
use crate::matrix::{Mat, MatRef, try_to_vec};
use crate::operator::Arithmetic;
use crate::pca::{ComponentSelection, Model, Pca};
use crate::progress::Stage;

/// The relative change of a variance or a weight between passes that counts as changed data.
const MAX_VARIANCE_CHANGE: f64 = 1e-9;
const MAX_WEIGHT_CHANGE: f64 = 1e-9;

/// A larger value in a `PassResult` is invalid, since Z and the vectors have norms near 1.
const MAX_RESULT_MAGNITUDE: f64 = 1e30;

/// Runs a pass over all partitions, and merges the results.
pub type PassRunner<'a> = dyn FnMut(&Pass) -> Result<PassResult> + 'a;

pub fn fit_partitions(options: &Pca, side: Side, run_pass: &mut PassRunner) -> Result<Model> {
    if let ComponentSelection::Fraction(_) = options.selection {
        options.selection.validate_for_shape(1, 1)?;
    }
    options.get_reporter().report_progress(Stage::Accumulating, 0.0)?;
    fit_from_first_pass(options, &mut PartitionedSource { run_pass, side, pass_count: 0 }, None)
}

/// If `previous_moments` of a failed `f32` attempt are given, the first pass runs in `f64`.
fn fit_from_first_pass(
    options: &Pca,
    partitions: &mut PartitionedSource,
    previous_moments: Option<&Moments>,
) -> Result<Model> {
    let (side, preprocessing, requires_f64) =
        (partitions.side, options.preprocessing, previous_moments.is_some());
    let component_count = if let ComponentSelection::Count(k) = options.selection { Some(k) } else { None };
    let max_order = get_max_first_pass_order(options.solver, side);
    let pass_result =
        partitions.run_task(Task::Moments { preprocessing, max_order, component_count, requires_f64 })?;
    let mut moments = concatenate_moments(pass_result.blocks)?;
    previous_moments.map_or(Ok(()), |previous| check_same_moments(previous, &moments))?;
    let lower_triangle = moments.lower_triangle.take();
    let element_type = moments.element_type;
    moments.element_type = element_type.max(preprocessing.min_element_type);
    let problem = ScaledProblem::new(options, &moments)?;
    let layout = DataLayout {
        row_count: usize::try_from(moments.row_count).unwrap_or(usize::MAX),
        column_count: moments.get_column_count(),
        nnz: pass_result.nnz,
        element_type,
        is_row_major: true,
        has_unit_stride: true,
        is_weighted: moments.total_weight != moments.row_count as f64,
        partitioned_side: Some(side),
    };
    let cross_product = match (lower_triangle, pass_result.sums) {
        (Some(lower_triangle), _) => Some(CrossProductMatrix::from_moments(&problem, &lower_triangle)?),
        (_, Some(mut sums)) => {
            let operation =
                Operation { kind: OperationKind::CrossProduct, side, arithmetic: Arithmetic::Double };
            sums.check_shape(operation.get_result_shape(layout.get_order(side), 0))?;
            sums.scale_cross_product(1.0 / problem.scaling.variance_scale);
            Some(CrossProductMatrix::from_sums(sums)?)
        }
        _ => None,
    };
    let plan = match &cross_product {
        Some(cross_product) => {
            check_magnitudes([cross_product.matrix.as_slice(), &cross_product.entry_errors])?;
            Plan::from_side(side, Arithmetic::from_precision(cross_product.precision))
        }
        None => Plan::plan_partitions(options, &layout, side, problem.count_requested_pairs(&[])),
    };
    run_plan(
        &problem,
        plan,
        cross_product,
        Some(&mut DataOperator { source: partitions, layout, problem: &problem }),
    )
}

struct PartitionedSource<'a, 'b> {
    run_pass: &'a mut PassRunner<'b>,
    side: Side,
    pass_count: usize,
}

impl PartitionedSource<'_, '_> {
    /// The merged result, with its column blocks checked and in order.
    fn run_task(&mut self, task: Task) -> Result<PassResult> {
        let pass = Pass { index: self.pass_count, side: self.side, task };
        self.pass_count += 1;
        let mut pass_result = (self.run_pass)(&pass)?;
        pass_result.check_consistency(pass.index, pass.side)?;
        pass_result.blocks.sort_by_key(|block| (block.first_column, block.moments.get_column_count()));
        let mut column_count = 0;
        for block in &pass_result.blocks {
            block.validate_moments()?;
            if block.first_column != column_count && block.moments.get_column_count() > 0 {
                let expected = "the number of columns in the batches before it";
                return Err(Error::Parameter {
                    name: "first_column",
                    value: block.first_column as f64,
                    expected,
                });
            }
            column_count += block.moments.get_column_count();
        }
        Ok(pass_result)
    }
}

impl DataSource for PartitionedSource<'_, '_> {
    fn repeat_fit(&mut self, problem: &ScaledProblem, _: Plan) -> Result<Model> {
        fit_from_first_pass(problem.options, self, Some(problem.moments))
    }

    fn run_operation(
        &mut self,
        operation: Operation,
        problem: &ScaledProblem,
        vectors: MatRef<f64>,
    ) -> Result<OperationSums> {
        let ColumnScaling { transform, variances, .. } = &problem.scaling;
        let scaling = ColumnScaling {
            transform: transform.try_clone()?,
            variances: try_to_vec(variances)?,
            ..problem.scaling
        };
        let mut pass_result =
            self.run_task(Task::Operation { operation, scaling, vectors: vectors.try_to_mat()? })?;
        let take_back_projection = |block: &mut ColumnBlock| {
            let back_projection = std::mem::replace(&mut block.back_projection, Mat::create_zeros(0, 0)?);
            Ok((block.first_column..block.first_column + block.moments.get_column_count(), back_projection))
        };
        let back_projections =
            pass_result.blocks.iter_mut().map(take_back_projection).collect::<Result<_>>()?;
        check_same_moments(problem.moments, &concatenate_moments(pass_result.blocks)?)?;
        if operation.kind != OperationKind::BackProjection {
            let sums = pass_result.sums.ok_or(Error::SourceChanged)?;
            let order = if self.side == Side::Gram {
                problem.moments.row_count as usize
            } else {
                problem.get_column_count()
            };
            sums.check_shape(operation.get_result_shape(order, vectors.rows()))?;
            let (lower_triangle, products) = (sums.lower_triangle.as_slice(), sums.products.as_slice());
            check_magnitudes([lower_triangle, products, &sums.squared_offset_norms, &[sums.relative_error]])?;
            // Sums of scores grow with the square root of the total weight, and the Gram side does not use
            // them.
            if self.side == Side::Covariance || operation.kind == OperationKind::Residual {
                check_magnitudes([&[
                    compute_max_abs(&sums.scalar_sums) / problem.moments.total_weight.sqrt().max(1.0)
                ]])?;
            }
            return Ok(sums);
        }
        let products =
            concatenate_back_projections(back_projections, vectors.rows(), problem.get_column_count())?;
        check_magnitudes([products.as_slice()])?;
        Ok(OperationSums { products, ..OperationSums::create_empty()? })
    }
}

/// Rejects the NaN or overflow of a corrupted message before it reaches a solver.
fn check_magnitudes<const N: usize>(arrays: [&[f64]; N]) -> Result<()> {
    let is_valid = arrays.iter().all(|array| compute_max_abs(array) <= MAX_RESULT_MAGNITUDE);
    if is_valid { Ok(()) } else { Err(CORRUPTED_MESSAGE_ERROR) }
}

/// The `row_count` × `column_count` matrix that consists of `blocks`, each with its range of columns.
fn concatenate_back_projections(
    mut blocks: Vec<(Range<usize>, Mat<f64>)>,
    row_count: usize,
    column_count: usize,
) -> Result<Mat<f64>> {
    blocks.retain(|(columns, _)| !columns.is_empty());
    for (columns, block) in &blocks {
        check_length("a column of `back_projection` in the `PassResult`", row_count, block.rows())?;
        check_length("a row of `back_projection` in the `PassResult`", columns.len(), block.cols())?;
    }
    if blocks.len() == 1 {
        return Ok(blocks.remove(0).1);
    }
    let mut products = Mat::create_zeros(row_count, column_count)?;
    for (columns, block) in blocks {
        copy_matrix(block.view(), products.view_mut().col_range(columns));
    }
    Ok(products)
}

/// The moments of all columns, from the moments of consecutive `blocks`.
fn concatenate_moments(mut blocks: Vec<ColumnBlock>) -> Result<Moments> {
    if blocks.len() == 1 {
        return Ok(blocks.remove(0).moments);
    }
    blocks.retain(|block| block.moments.get_column_count() > 0);
    let mut total_moments =
        Moments::create_empty(blocks.iter().map(|block| block.moments.get_column_count()).sum(), false)?;
    for ColumnBlock { first_column, moments, .. } in &blocks {
        if moments.total_weight != blocks[0].moments.total_weight {
            let expected = "the same in every batch of columns";
            return Err(Error::Parameter { name: "the total weight", value: moments.total_weight, expected });
        }
        let column_range = *first_column..first_column + moments.get_column_count();
        total_moments.transform.shift[column_range.clone()].copy_from_slice(&moments.transform.shift);
        total_moments.transform.offset[column_range.clone()].copy_from_slice(&moments.transform.offset);
        total_moments.variances[column_range.clone()].copy_from_slice(&moments.variances);
        total_moments.error_bounds[column_range].copy_from_slice(&moments.error_bounds);
        (total_moments.row_count, total_moments.total_weight) = (moments.row_count, moments.total_weight);
        total_moments.element_type = total_moments.element_type.max(moments.element_type);
    }
    Ok(total_moments)
}

/// Two passes must agree in their shape, and to rounding in their weight, means and variances.
fn check_same_moments(first_moments: &Moments, later_moments: &Moments) -> Result<()> {
    let is_same_column = |j: usize| {
        let rounding_error =
            4.0 * (first_moments.error_bounds[j] + later_moments.error_bounds[j]) + f64::MIN_POSITIVE;
        let tolerance = MAX_VARIANCE_CHANGE * first_moments.variances[j] + rounding_error;
        let mean_change = first_moments.compute_mean_difference(later_moments, j).abs();
        (first_moments.variances[j] - later_moments.variances[j]).abs() <= tolerance
            && mean_change * first_moments.variances[j].sqrt().max(mean_change) <= tolerance
    };
    let is_same = (first_moments.row_count, first_moments.get_column_count())
        == (later_moments.row_count, later_moments.get_column_count())
        && (first_moments.total_weight - later_moments.total_weight).abs()
            <= MAX_WEIGHT_CHANGE * first_moments.total_weight
        && (0..first_moments.get_column_count()).all(is_same_column);
    if is_same { Ok(()) } else { Err(Error::SourceChanged) }
}
