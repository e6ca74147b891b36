//! A caller's source of batches, as partitions that are processed in order.

use std::cell::Cell;
use std::ops::ControlFlow;

use super::batch_buffer::BatchBuffer;
use super::layout::Side;
use super::partitions::fit_partitions;
use super::pass::{Pass, Task};
use super::pass_result::{ColumnBlock, PassResult};
use crate::covariance::Covariance;
use crate::error::{BoxError, Error, Result, check_column_count};
use crate::matrix::{Batch, Data, Mat};
use crate::pca::{Model, Pca};
use crate::progress::{Progress, ProgressReporter, Stage};

type BatchVisitor<'a> = dyn FnMut(Batch) -> Result<()> + 'a;

/// A caller's function that pushes all batches.
pub type BatchSource<'a> = dyn FnMut(&mut Sink) -> Result<(), BoxError> + 'a;

/// Receives the batches of a source. See [`Pca::fit_batches`](crate::Pca::fit_batches).
pub struct Sink<'a> {
    visit_batch: &'a mut BatchVisitor<'a>,
    side: Side,
    /// The number of rows before the next batch, which is added to the row index of an error.
    row_count: usize,
    /// The first error of a push, stored in case the source discards it.
    first_error: Option<Error>,
}

impl Sink<'_> {
    /// Accepts a batch of any size, which need not outlive the call.
    ///
    /// # Errors
    /// [`Error::Columns`], [`Error::NotFinite`] or [`Error::Weight`] for an invalid batch,
    /// [`Error::Range`], [`Error::Memory`] and [`Error::Cancelled`]. The source should then return;
    /// the fit fails with this error regardless of the source's return value.
    pub fn push(&mut self, x: impl Data) -> Result<()> {
        self.push_batch(x.as_batch())
    }

    pub(in crate::pca) fn push_batch(&mut self, batch: Result<Batch>) -> Result<()> {
        if self.first_error.is_none() {
            let first_row = self.row_count;
            match batch.and_then(|batch| (self.visit_batch)(batch).map(|()| batch.matrix.rows())) {
                Ok(_) if self.side == Side::Gram => {}
                Ok(row_count) => self.row_count = first_row.saturating_add(row_count),
                Err(Error::NotFinite { row, col }) => {
                    self.first_error = Some(Error::NotFinite { row: first_row + row, col })
                }
                Err(Error::Weight { row, value }) => {
                    self.first_error = Some(Error::Weight { row: first_row + row, value })
                }
                Err(error) => self.first_error = Some(error),
            }
        }
        self.first_error.clone().map_or(Ok(()), Err)
    }
}

/// Calls `visit_batch` with each batch of `source`.
pub fn read_batches(source: &mut BatchSource, side: Side, visit_batch: &mut BatchVisitor) -> Result<()> {
    let mut sink =
        Sink { visit_batch: &mut |batch| visit_batch(batch), side, row_count: 0, first_error: None };
    let source_result = source(&mut sink);
    sink.first_error.map_or_else(|| source_result.map_err(|error| Error::Source(error.into())), Err)
}

/// Calls `visit_batch` with each batch of rows of `source`.
pub fn read_row_batches(source: &mut BatchSource, visit_batch: &mut BatchVisitor) -> Result<()> {
    read_batches(source, Side::Covariance, visit_batch)
}

pub fn fit_batches(options: &Pca, side: Side, source: &mut BatchSource) -> Result<Model> {
    let mut total_depth = None;
    fit_partitions(options, side, &mut |pass| {
        let (merged_result, depth) = run_pass(pass, source, options.get_reporter(), total_depth)?;
        total_depth = Some(depth);
        let empty_input_error = if side == Side::Gram { Error::NoColumns } else { Error::NoRows };
        merged_result.ok_or(if pass.index == 0 { empty_input_error } else { Error::SourceChanged })
    })
}

/// The merged result of all batches, if there are any, and their total number of rows or columns.
fn run_pass(
    pass: &Pass,
    source: &mut BatchSource,
    progress: ProgressReporter,
    total_depth: Option<usize>,
) -> Result<(Option<PassResult>, usize)> {
    let (mut merged_result, mut accumulator) = (None::<PassResult>, None::<Covariance>);
    let stage = match &pass.task {
        Task::Moments { .. } => Stage::Accumulating,
        Task::Operation { operation, .. } => operation.get_stage(),
    };
    // An iteration reports its own progress fraction, so its passes report none.
    let report_depth = |depth: f64| match stage {
        Stage::Iterating => Ok(()),
        _ => {
            progress.report_progress(stage, total_depth.map_or(0.0, |total_depth| depth / total_depth as f64))
        }
    };
    let completed_depth = Cell::new(0_usize);
    let mut process_batch = |batch: Batch| {
        let previous_depth = completed_depth.get();
        let batch_depth = if pass.side == Side::Gram { batch.matrix.cols() } else { batch.matrix.rows() };
        let report_fraction =
            |fraction: f64| report_depth(previous_depth as f64 + fraction * batch_depth as f64);
        let forward_progress = |progress: Progress| {
            report_fraction(progress.fraction).map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        let batch_progress = ProgressReporter(progress.0.map(|_| &forward_progress as _));
        match pass.select_matrix_arithmetic(batch)? {
            // The accumulator also buffers small batches that are weighted or sparse.
            Some(arithmetic) if pass.side == Side::Covariance && merged_result.is_none() => {
                let accumulator = match &mut accumulator {
                    Some(accumulator) => accumulator,
                    None => accumulator.insert(Covariance::new(batch.matrix.cols())?),
                };
                accumulator.add_batch(batch, arithmetic, batch_progress)?;
            }
            _ => {
                accumulator.as_ref().map_or(Ok(()), |accumulator| {
                    check_column_count(accumulator.cols(), batch.matrix.cols())
                })?;
                let batch_result = pass.process_block(
                    batch,
                    if pass.side == Side::Gram { previous_depth } else { 0 },
                    batch_progress,
                )?;
                match &mut merged_result {
                    Some(merged_result) => merged_result.merge_result(batch_result)?,
                    None => merged_result = Some(batch_result),
                }
            }
        }
        completed_depth.set(previous_depth.saturating_add(batch_depth));
        Ok(())
    };
    let mut buffer = BatchBuffer::new(pass.side);
    // A batch that is only buffered is reported too, so that the callback can cancel a slow source.
    read_batches(source, pass.side, &mut |batch| {
        buffer.push_batch(batch, &mut process_batch)?;
        report_depth(completed_depth.get() as f64)
    })?;
    buffer.flush_batches(&mut process_batch)?;
    report_depth(completed_depth.get() as f64)?;
    if let Some(accumulator) = accumulator {
        let block = ColumnBlock {
            first_column: 0,
            moments: accumulator.into_moments()?,
            back_projection: Mat::create_zeros(0, 0)?,
        };
        merged_result = Some(pass.create_result(block));
    }
    Ok((merged_result, completed_depth.get()))
}
