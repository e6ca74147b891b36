//! One pass over partitioned data, as a message to the workers.

use std::borrow::Cow;

use super::layout::{DataLayout, Side};
use super::operation::{Operation, OperationKind, OperationSums};
use super::pass_result::{CORRUPTED_MESSAGE_ERROR, ColumnBlock, PassResult};
use super::plan::select_native_arithmetic;
use super::problem::{ColumnScaling, Preprocessing};
use crate::covariance::Moments;
use crate::error::{Error, Result, check_column_count, check_component_count, check_length};
use crate::matrix::{Batch, Data, Mat};
use crate::operator::{Arithmetic, ColumnTransform};
use crate::progress::ProgressReporter;

/// The work of one pass over the data. See [`Pca::fit_partitions`](crate::Pca::fit_partitions).
///
/// With the `serde` feature it can be sent to other processes that run the same release. It is a
/// message, not a stored format.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Pass {
    pub(super) index: usize,
    /// The covariance side for partitions of the rows, and the Gram side for partitions of the columns.
    pub(super) side: Side,
    pub(super) task: Task,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Task {
    /// The column moments, and the matrix too if its order is at most `max_order`.
    Moments {
        preprocessing: Preprocessing,
        max_order: usize,
        component_count: Option<usize>,
        requires_f64: bool,
    },
    Operation {
        operation: Operation,
        scaling: ColumnScaling,
        #[cfg_attr(feature = "serde", serde(with = "crate::messages::matrix"))]
        vectors: Mat<f64>,
    },
}

impl Pass {
    /// Processes some rows of the data, on any thread, process or machine. The batch may be empty.
    ///
    /// # Errors
    /// [`Error::NotFinite`] or [`Error::Weight`], with the row's index within this batch;
    /// [`Error::NoColumns`], [`Error::Columns`] or [`Error::Components`] for an invalid column count;
    /// [`Error::Range`] and [`Error::Memory`]; [`Error::Unsupported`] if the pass is over columns;
    /// `Unsupported` or [`Error::Length`] if the pass was corrupted in transit.
    pub fn process_batch(&self, x: impl Data) -> Result<PassResult> {
        self.check_side(Side::Covariance)?;
        self.process_block(x.as_batch()?, 0, ProgressReporter::default())
    }

    /// Processes all rows of the columns from `first_column` on, for
    /// [`Pca::fit_column_partitions`](crate::Pca::fit_column_partitions).
    ///
    /// # Errors
    /// [`Error::NotFinite`] or [`Error::Weight`], with the position in the whole data;
    /// [`Error::NoRows`], [`Error::TooFewRows`] or [`Error::SourceChanged`]
    /// for an invalid shape; [`Error::Range`] and [`Error::Memory`]; [`Error::Unsupported`] if the pass
    /// is over rows; `Unsupported` or [`Error::Length`] if the pass was corrupted in transit.
    pub fn process_column_batch(&self, x: impl Data, first_column: usize) -> Result<PassResult> {
        self.check_side(Side::Gram)?;
        self.process_block(x.as_batch()?, first_column, ProgressReporter::default())
    }

    fn check_side(&self, side: Side) -> Result<()> {
        let reason = match self.side {
            _ if self.side == side => return Ok(()),
            Side::Covariance => "this pass is over batches of rows; call `process_batch`",
            Side::Gram => "this pass is over batches of columns; call `process_column_batch`",
        };
        Err(Error::Unsupported { reason })
    }

    /// The arithmetic in which this pass forms the matrix of `batch`, or `None` if it forms no matrix.
    pub(super) fn select_matrix_arithmetic(&self, batch: Batch) -> Result<Option<Arithmetic>> {
        let Task::Moments { max_order, component_count, requires_f64, .. } = self.task else {
            return Ok(None);
        };
        let layout = DataLayout::from_batch(batch);
        let order = layout.get_order(self.side);
        if order == 0 {
            return Err(if self.side == Side::Gram { Error::NoRows } else { Error::NoColumns });
        }
        let k = component_count.unwrap_or(order);
        if self.side == Side::Covariance {
            check_component_count(k, order)?;
        }
        let arithmetic =
            if requires_f64 { Arithmetic::Double } else { select_native_arithmetic(&layout, self.side, k) };
        Ok((order <= max_order).then_some(arithmetic))
    }

    pub(super) fn process_block(
        &self,
        batch: Batch,
        first_column: usize,
        progress: ProgressReporter,
    ) -> Result<PassResult> {
        self.compute_block_result(batch, first_column, progress)
            .map_err(|error| error.offset_column_index(first_column))
    }

    fn compute_block_result(
        &self,
        batch: Batch,
        first_column: usize,
        progress: ProgressReporter,
    ) -> Result<PassResult> {
        let (layout, arithmetic) = (DataLayout::from_batch(batch), self.select_matrix_arithmetic(batch)?);
        let is_empty = layout.row_count == 0 || layout.column_count == 0;
        let moments = match arithmetic {
            _ if is_empty => Moments {
                row_count: layout.row_count as u64,
                ..Moments::create_empty(layout.column_count, false)?
            },
            Some(_) if self.side == Side::Covariance => Moments::from_batch(batch, arithmetic, progress)?,
            _ => Moments::from_batch(batch, None, ProgressReporter::default())?,
        };
        let mut sums = match (&self.task, arithmetic) {
            _ if is_empty => None,
            (&Task::Moments { preprocessing, .. }, Some(arithmetic)) if self.side == Side::Gram => {
                Some(form_gram_matrix(batch, &moments, preprocessing, arithmetic, progress)?)
            }
            (Task::Moments { .. }, _) => None,
            (Task::Operation { operation, scaling, vectors }, _) => {
                let scaling = self.select_scaling(scaling, &layout, first_column)?;
                if operation.side != self.side
                    || (operation.kind == OperationKind::BackProjection && self.side != Side::Gram)
                {
                    return Err(CORRUPTED_MESSAGE_ERROR);
                }
                if operation.kind != OperationKind::CrossProduct
                    && (vectors.cols() != layout.get_order(operation.side) || vectors.rows() == 0)
                {
                    return Err(Error::SourceChanged);
                }
                Some(operation.process_batch(batch, &scaling, vectors.view(), progress)?)
            }
        };
        let is_back_projection = matches!(
            self.task,
            Task::Operation { operation, .. } if operation.kind == OperationKind::BackProjection
        );
        let back_projection = sums
            .take_if(|_| is_back_projection)
            .map_or_else(|| Mat::create_zeros(0, 0), |sums| Ok(sums.products))?;
        let nnz = if is_empty { Some(0) } else { layout.nnz };
        Ok(PassResult {
            sums,
            nnz,
            ..self.create_result(ColumnBlock { first_column, moments, back_projection })
        })
    }

    pub(super) fn create_result(&self, block: ColumnBlock) -> PassResult {
        PassResult { pass_index: self.index, side: self.side, blocks: vec![block], sums: None, nnz: None }
    }

    /// The part of `scaling` for the columns of a batch.
    fn select_scaling<'a>(
        &self,
        scaling: &'a ColumnScaling,
        layout: &DataLayout,
        first_column: usize,
    ) -> Result<Cow<'a, ColumnScaling>> {
        let (ColumnTransform { shift, offset, scale }, p) = (&scaling.transform, scaling.variances.len());
        check_length("`shift` in the `Pass`", p, shift.len())?;
        check_length("`offset` in the `Pass`", p, offset.len())?;
        check_length("`scale` in the `Pass`", p, scale.len())?;
        if self.side == Side::Covariance {
            return check_column_count(p, layout.column_count).map(|()| Cow::Borrowed(scaling));
        }
        let column_range = first_column..first_column.saturating_add(layout.column_count);
        let select_columns = |column_values: &[f64]| {
            crate::matrix::try_to_vec(column_values.get(column_range.clone()).ok_or(Error::SourceChanged)?)
        };
        let transform = ColumnTransform {
            shift: select_columns(shift)?,
            offset: select_columns(offset)?,
            scale: select_columns(scale)?,
        };
        Ok(Cow::Owned(ColumnScaling {
            transform,
            variances: select_columns(&scaling.variances)?,
            ..*scaling
        }))
    }
}

/// The Gram matrix of a batch of columns, in the fitted units, since the total variance is not known yet.
fn form_gram_matrix(
    batch: Batch,
    moments: &Moments,
    preprocessing: Preprocessing,
    arithmetic: Arithmetic,
    progress: ProgressReporter,
) -> Result<OperationSums> {
    let scaling = ColumnScaling::new(moments, preprocessing)?.0;
    let arithmetic = if scaling.is_in_f32_range(moments) { arithmetic } else { Arithmetic::Double };
    let operation = Operation { kind: OperationKind::CrossProduct, side: Side::Gram, arithmetic };
    let mut sums = operation.process_batch(batch, &scaling, Mat::create_zeros(0, 0)?.view(), progress)?;
    sums.scale_cross_product(scaling.variance_scale);
    Ok(sums)
}
