//! Fits of data with missing entries, which are NaN.
//!
//! One pass computes the column means, and the fit driver then receives the data in blocks with the missing
//! entries imputed. `Mean` is one such fit. `Iterative` repeats it, imputing from the previous model,
//! until the model no longer changes.

mod anderson;
mod blocks;
mod column_means;
mod iteration;
mod parameters;
mod subspace;

use blocks::Imputation;
use iteration::{Phase, find_fixed_point};
use parameters::Parameterization;
use subspace::SubspaceIteration;

use super::fit::{self, BatchSource, Side};
use super::{ComponentSelection, MissingPolicy, Model, Pca, Solver, criteria};
use crate::error::{Error, Result};
use crate::matrix::{Batch, DynMatrixView};

/// The row and column count of the leading block that is searched for a NaN before a fit.
const SAMPLED_LINE_COUNT: usize = 16;

pub const INCOMPLETE_PARTITION_ERROR: Error = Error::Unsupported {
    reason: "a partition has a NaN or infinite entry, and partitions are not imputed; \
             use `fit`, `fit_batches` or `fit_column_batches` for data with missing values",
};

const ITERATIVE_COLUMN_BATCHES_ERROR: Error = Error::Unsupported {
    reason: "the missing policy is `Iterative`, which needs whole rows, but the batches are columns; \
             use `Mean`, or batches of rows",
};

const UNSET_COMPONENT_COUNT_ERROR: Error = Error::Unsupported {
    reason: "the missing policy is `Iterative`, but the component count is not set; \
             expected a count or a selection criterion",
};

/// Data that can be read repeatedly.
pub enum Input<'a, 'b> {
    InMemory(Batch<'a>),
    Batches(Side, &'a mut BatchSource<'b>),
}

impl Input<'_, '_> {
    /// The side whose matrix is a sum over the blocks.
    fn select_side(&self, solver: Solver) -> Side {
        match (self, solver) {
            (Self::Batches(side, _), _) => *side,
            (_, Solver::Covariance) => Side::Covariance,
            (_, Solver::Gram) => Side::Gram,
            (Self::InMemory(batch), _) if batch.matrix.rows() < batch.matrix.cols() => Side::Gram,
            _ => Side::Covariance,
        }
    }

    /// Calls `visit_batch` with each batch and the index of its first column.
    fn read_batches(&mut self, visit_batch: &mut dyn FnMut(Batch, usize) -> Result<()>) -> Result<()> {
        let (side, source) = match self {
            Self::InMemory(batch) => return visit_batch(*batch, 0),
            Self::Batches(side, source) => (*side, source),
        };
        let mut first_column = 0;
        fit::read_batches(*source, side, &mut |batch| {
            visit_batch(batch, first_column)?;
            first_column += if side == Side::Gram { batch.matrix.cols() } else { 0 };
            Ok(())
        })
    }

    /// Whether `model` is the PCA of these rows as it imputes them.
    fn verify_model(&mut self, options: &Pca, model: &Model) -> Result<bool> {
        let model = model.copy_for_verification(options.progress.clone())?;
        let verification = match self {
            Self::InMemory(batch) => model.verify_batches(|sink| Ok(sink.push_batch(Ok(*batch))?)),
            Self::Batches(_, source) => model.verify_batches(source),
        };
        Ok(verification?.holds())
    }

    fn fit_complete_data(&mut self, options: &Pca) -> Result<Model> {
        match self {
            Self::InMemory(batch) => fit::fit_in_memory(options, *batch),
            Self::Batches(side, source) => fit::fit_batches(options, *side, *source),
        }
    }
}

/// Fits `input` under the missing policy of `options`. The fit of complete data is attempted first, so that
/// such data costs no extra pass.
pub fn fit_input(options: &Pca, mut input: Input) -> Result<Model> {
    let allows_missing = options.missing_policy != MissingPolicy::Error;
    if !(allows_missing && matches!(&input, Input::InMemory(batch) if has_leading_nan(batch.matrix))) {
        match input.fit_complete_data(options) {
            Err(Error::NotFinite { .. }) if allows_missing => {}
            result => return options.finish_model(result?),
        }
    }
    Ok(fit_incomplete_data(options, &mut input)?.with_missing_policy(options.missing_policy))
}

/// A test of constant cost that avoids the first pass of `fit_complete_data` on most incomplete data.
fn has_leading_nan(matrix: DynMatrixView) -> bool {
    let [row_range, column_range] =
        [matrix.rows(), matrix.cols()].map(|line_count| 0..line_count.min(SAMPLED_LINE_COUNT));
    matrix.get_block(row_range, column_range).find_entry(f64::is_nan).is_some()
}

fn fit_incomplete_data(options: &Pca, input: &mut Input) -> Result<Model> {
    let column_summary = column_means::summarize_columns(input, options.get_reporter())?;
    let is_iterative = options.missing_policy == MissingPolicy::Iterative;
    match (&input, options.selection) {
        _ if !is_iterative => {}
        (Input::Batches(Side::Gram, _), _) => return Err(ITERATIVE_COLUMN_BATCHES_ERROR),
        (_, ComponentSelection::All | ComponentSelection::Fraction(_)) => {
            return Err(UNSET_COMPONENT_COUNT_ERROR);
        }
        _ => {}
    }
    let mut options = options.clone();
    options.preprocessing.min_element_type = column_summary.element_type;
    let model = blocks::fit_imputed_data(
        &options,
        input,
        column_summary.shape,
        Imputation::Means(&column_summary.means),
    )?;
    // A criterion selects the count before the iteration, whose imputations would confirm any component
    // count.
    let initial_model = criteria::apply_criterion(&options, model)?;
    if !is_iterative || initial_model.rank() == 0 {
        return Ok(initial_model);
    }
    let model = iterate_imputation(
        &options.components(initial_model.n_components()),
        input,
        column_summary.shape,
        &initial_model,
    )?;
    Ok(initial_model.selection_report().cloned().into_iter().fold(model, Model::with_selection_report))
}

fn iterate_imputation(
    options: &Pca,
    input: &mut Input,
    shape: (usize, usize),
    initial_model: &Model,
) -> Result<Model> {
    let (parameterization, mut approximate_model) = (Parameterization::new(initial_model)?, None);
    if let Some(mut subspace) = SubspaceIteration::new(shape, initial_model.n_components())? {
        let refit_model = &mut |options: &Pca, input: &mut Input, model: &Model| {
            subspace.update_model(options, input, model)
        };
        approximate_model = Some(find_fixed_point(
            options,
            input,
            Phase::Approximate,
            &parameterization,
            initial_model,
            refit_model,
        )?);
    }
    let refit_model = &mut |options: &Pca, input: &mut Input, model: &Model| {
        blocks::fit_imputed_data(options, input, shape, Imputation::ConditionalMeans(model))
    };
    find_fixed_point(
        options,
        input,
        Phase::Exact,
        &parameterization,
        approximate_model.as_ref().unwrap_or(initial_model),
        refit_model,
    )
}
