//! The first pass over incomplete data: its shape, its element type, and the means of its observed entries.

use super::Input;
use crate::covariance::ObservedMeans;
use crate::error::{Error, Result, check_length};
use crate::matrix::{ElementType, allocate_zeros};
use crate::pca::fit::Side;
use crate::progress::{ProgressReporter, Stage};

/// The result of the first pass.
pub struct ColumnSummary {
    pub means: Vec<f64>,
    /// The row count and the column count.
    pub shape: (usize, usize),
    /// The least precise type among the batches.
    pub element_type: ElementType,
}

/// Reads `input` once.
///
/// # Errors
/// `NoObservedValues`, `NotFinite` for an infinite entry, `Weight`, `Columns` or `Length` for batches of
/// different shapes, `Range`, `Memory`, `Cancelled` and `Source`.
pub fn summarize_columns(input: &mut Input, progress: ProgressReporter) -> Result<ColumnSummary> {
    let has_column_batches = matches!(input, Input::Batches(Side::Gram, _));
    // One block for each batch of columns, or one for all batches of rows.
    let (mut blocks, mut row_count) = (Vec::<ObservedMeans>::new(), None::<usize>);
    let mut element_type = ElementType::U8;
    input.read_batches(&mut |batch, first_column| {
        let batch_row_count = batch.matrix.rows();
        let block = match blocks.last_mut() {
            Some(block) if !has_column_batches => {
                row_count = row_count.map(|total_row_count| total_row_count.saturating_add(batch_row_count));
                block
            }
            _ => {
                check_length(
                    "a column of the batch",
                    *row_count.get_or_insert(batch_row_count),
                    batch_row_count,
                )?;
                blocks.push_mut(ObservedMeans::new(batch.matrix.cols())?)
            }
        };
        element_type = element_type.max(batch.matrix.get_element_type());
        block.add_batch(batch, progress).map_err(|error| error.offset_column_index(first_column))?;
        progress.report_progress(Stage::Accumulating, 0.0)
    })?;
    if let Some(col) = blocks.iter().flat_map(ObservedMeans::iter_weights).position(|weight| weight == 0.0) {
        return Err(Error::NoObservedValues { col });
    }
    let mut means = allocate_zeros(blocks.iter().map(|block| block.iter_means().len()).sum())?;
    means
        .iter_mut()
        .zip(blocks.iter().flat_map(ObservedMeans::iter_means))
        .for_each(|(target, mean)| *target = mean);
    Ok(ColumnSummary { shape: (row_count.ok_or(Error::SourceChanged)?, means.len()), means, element_type })
}
