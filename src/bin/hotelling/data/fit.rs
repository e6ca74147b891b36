//! Selects how the data set is passed to the library: as one matrix, or in batches of rows or columns.
//!
//! Data with n ≥ p and a small covariance matrix is streamed. Other dense data is one memory-mapped array,
//! the input itself or a temporary copy, so it is never allocated on the heap.

use std::ops::{ControlFlow, Range};

use anyhow::{Context, Result, anyhow, ensure};
use hotelling::{BoxError, Error, Model, Pca, Sink, Stage, Verification};

use super::input::{ArrayWriter, InputBatch, InputTable, split_into_windows};
use super::source::Source;
use super::{Batch, BatchValues, Dataset, Storage, with_matrix, with_weighted_matrix};
use crate::format::npy::{Array, ScalarType};
use crate::format::table::{ColumnType, Labels, quote_excerpt};
use crate::{memory, terminal};

/// Up to this many columns, streaming an array is as fast as mapping it, and fewer pages are resident.
const MAX_STREAMED_ARRAY_COLUMN_COUNT: usize = 256;
/// Up to this many columns, five covariance matrices require less than 256 MB, so streaming is preferred
/// to a temporary copy.
const MAX_STREAMED_TEXT_COLUMN_COUNT: usize = 2500;
/// f64 rounds integers in this range of magnitudes.
const ROUNDED_INTEGER_RANGE: Range<f64> = (1u64 << 53) as f64..(1u128 << 65) as f64;
/// The range of a column in `ROUNDED_INTEGER_RANGE`, relative to its mean, at which rounding changes its
/// variance by 1e-8.
const MIN_RELATIVE_RANGE: f64 = 1e-8;

/// The requirements of the fit options on the input.
#[derive(Clone, Copy, Default)]
pub struct FitRequirements {
    /// Whether all components are computed.
    pub needs_full_spectrum: bool,
    /// Whether the fit makes so many passes that text must be parsed only once.
    pub is_iterative: bool,
}

type BatchSource<'a> = dyn FnMut(&mut Sink) -> Result<(), BoxError> + 'a;

impl Dataset {
    pub fn fit_model(&self, pca: &Pca, requirements: FitRequirements) -> Result<Model> {
        let fit_result = self.locate_nonfinite_value(self.dispatch_fit(pca, requirements));
        let model = fit_result.map_err(|error| match error.downcast_ref() {
            Some(&Error::NoObservedValues { col }) => anyhow!(
                "{}: column {} has no observed value; pass it to --drop",
                self.name,
                quote_excerpt(&self.selection.features[col].name)
            ),
            _ => error,
        })?;
        self.check_integer_resolution(&model)?;
        Ok(model)
    }

    /// Fits the rows as `model` imputes them.
    pub fn fit_imputed_rows(&self, pca: &Pca, model: &Model) -> Result<Model> {
        run_with_source(
            |batches| hide_pass_progress(pca).fit_batches(batches),
            |sink| self.scan_imputed_batches(model, &mut |batch| push_batch(sink, batch)),
        )
    }

    pub fn verify_model(&self, model: &Model) -> Result<Verification> {
        self.locate_nonfinite_value(self.run_with_batches(|batches| model.verify_batches(batches)))
    }

    fn dispatch_fit(&self, pca: &Pca, requirements: FitRequirements) -> Result<Model> {
        let column_count = self.selection.features.len();
        let check_memory = |row_count| match requirements.needs_full_spectrum {
            true => memory::check_full_decomposition(row_count, column_count),
            false => Ok(()),
        };
        let stream_rows = || self.run_with_batches(|batches| hide_pass_progress(pca).fit_batches(batches));
        let dense_inputs = match &self.storage {
            Storage::Dense(dense_inputs) => dense_inputs,
            Storage::Sparse(rows) => {
                let x = rows.create_view()?;
                check_memory(x.rows())?;
                let weights = self.selection.mapping.has_weight.then_some(&rows.weights[..]);
                return fit_matrix(pca, BatchValues::Sparse(x), weights);
            }
        };
        if let [(input, mapping)] = &dense_inputs[..]
            && let InputTable::Array(array) = input.table
        {
            check_memory(array.row_count)?;
            let is_mappable = array.scalar_type == self.scalar_type
                && !array.is_byte_swapped
                && array.data_offset % array.scalar_type.get_byte_size() == 0;
            let is_streamed = column_count <= MAX_STREAMED_ARRAY_COLUMN_COUNT.min(array.row_count)
                && !requirements.is_iterative;
            if is_streamed {
                return stream_rows();
            }
            if let Some(column_range) = mapping.find_contiguous_features().filter(|_| is_mappable) {
                return fit_array(pca, (&input.source, array), column_range, None, requirements);
            }
        }

        // If `can_stream`, the copy is discarded once `row_count` reaches `column_count`.
        let can_stream = !requirements.is_iterative
            && (column_count <= MAX_STREAMED_TEXT_COLUMN_COUNT || requirements.needs_full_spectrum);
        let (mut writer, mut all_weights, mut row_count) =
            (ArrayWriter::new(column_count, self.scalar_type), Vec::new(), 0);
        let scan_result = self.scan_rows(None, &mut |batch, weights| {
            let InputBatch::Converted(rows) = batch else { unreachable!("mapped_type is None") };
            row_count += rows.row_count;
            ensure!(
                !can_stream || row_count < column_count,
                "row_count {row_count} has reached column_count {column_count}"
            );
            check_memory(row_count)?;
            all_weights.extend(weights.into_iter().flatten());
            writer.append_rows(rows)
        });
        if can_stream && row_count >= column_count {
            drop(writer);
            check_memory(row_count)?;
            return stream_rows();
        }
        scan_result?;
        let (array, weights) = (writer.array, self.selection.mapping.has_weight.then_some(&all_weights[..]));
        fit_array(
            pca,
            (&writer.into_source("the temporary copy"), array),
            0..column_count,
            weights,
            requirements,
        )
    }

    /// Calls `run_algorithm` with a source of row batches.
    fn run_with_batches<R>(
        &self,
        run_algorithm: impl FnOnce(&mut BatchSource) -> Result<R, Error>,
    ) -> Result<R> {
        run_with_source(run_algorithm, |sink| {
            self.scan_batches(self.scalar_type, true, &mut |batch| push_batch(sink, batch))
        })
    }

    /// Rejects a column of 64-bit integers whose differences are lost in the conversion to f64.
    fn check_integer_resolution(&self, model: &Model) -> Result<()> {
        for (j, (column, mean)) in self.selection.features.iter().zip(model.mean()).enumerate() {
            let is_integer = matches!(column.column_type, ColumnType::Number(pattern) if pattern.is_integer);
            if !(is_integer && ROUNDED_INTEGER_RANGE.contains(&mean.abs())) {
                continue;
            }
            let (mut min, mut max) = (f64::MAX, f64::MIN);
            self.scan_batches(ScalarType::F64, false, &mut |batch| {
                if let BatchValues::F64(x) = batch.values {
                    (0..x.rows()).for_each(|i| (min, max) = (min.min(x[(i, j)]), max.max(x[(i, j)])));
                }
                Ok(())
            })?;
            ensure!(
                max - min >= MIN_RELATIVE_RANGE * mean.abs(),
                "{}: column {} has integers near {mean:.3e} that differ by less than f64 resolves \
                 (range {:.3e}, expected at least {:.3e}); \
                 subtract an offset, or pass the column to --label or --drop",
                self.name,
                quote_excerpt(&column.name),
                max - min,
                MIN_RELATIVE_RANGE * mean.abs()
            );
        }
        Ok(())
    }
}

fn fit_matrix(pca: &Pca, values: BatchValues, weights: Option<&[f64]>) -> Result<Model> {
    let batch = Batch { values, weights, labels: &Labels::default() };
    Ok(with_weighted_matrix!(batch, |x| pca.fit(x))?)
}

fn push_batch(sink: &mut Sink, batch: Batch) -> Result<()> {
    Ok(with_weighted_matrix!(batch, |x| sink.push(x))?)
}

/// Fits `column_range` of `array`: mapped at once, or in windows if the address space is too small.
fn fit_array(
    pca: &Pca,
    (source, array): (&Source, Array),
    column_range: Range<usize>,
    weights: Option<&[f64]>,
    requirements: FitRequirements,
) -> Result<Model> {
    let describe_alignment_error = || {
        format!(
            "{}: the data at offset {} is not aligned for {:?}",
            source.name, array.data_offset, array.scalar_type
        )
    };
    let visit_window = |row_range: Range<usize>, visit_values: &mut dyn FnMut(BatchValues) -> Result<()>| {
        source.report_progress(row_range.start as f64 / array.row_count as f64);
        let window = source.read_window(array.locate_rows(row_range))?;
        visit_values(
            BatchValues::from_bytes(array, &window, column_range.clone())
                .with_context(describe_alignment_error)?,
        )
    };
    let byte_count = array.row_count * array.column_count * array.scalar_type.get_byte_size();
    if memory::can_memory_map(byte_count) {
        let mut model = None;
        visit_window(0..array.row_count, &mut |values| {
            fit_matrix(pca, values, weights).map(|fitted_model| model = Some(fitted_model))
        })?;
        return model.ok_or(Error::NoRows.into());
    }
    // Column batches require two passes with the Gram matrix; row batches require the iterative solver.
    if array.row_count < column_range.len() && weights.is_none() && !requirements.is_iterative {
        let transposed_array = array.transpose_axes();
        return run_with_source(
            |batches| hide_pass_progress(pca).fit_column_batches(batches),
            |sink| {
                split_into_windows(column_range.clone(), array.row_count).try_for_each(|window_range| {
                    source.report_progress(window_range.start as f64 / array.column_count as f64);
                    let window = source.read_window(transposed_array.locate_rows(window_range.clone()))?;
                    let values = BatchValues::from_bytes(
                        Array { column_count: window_range.len(), ..array },
                        &window,
                        0..window_range.len(),
                    );
                    Ok(with_matrix!(values.with_context(describe_alignment_error)?, |x| sink.push(x))?)
                })
            },
        );
    }
    run_with_source(
        |batches| hide_pass_progress(pca).fit_batches(batches),
        |sink| {
            split_into_windows(0..array.row_count, array.column_count).try_for_each(|row_range| {
                let (weights, labels) =
                    (weights.map(|weights| &weights[row_range.clone()]), &Labels::default());
                visit_window(row_range, &mut |values| push_batch(sink, Batch { values, weights, labels }))
            })
        },
    )
}

/// Calls `run_algorithm` with `scan_batches` as a batch source. An error of `scan_batches` is returned
/// unwrapped, because it names the file and the line.
fn run_with_source<R>(
    run_algorithm: impl FnOnce(&mut BatchSource) -> Result<R, Error>,
    mut scan_batches: impl FnMut(&mut Sink) -> Result<()>,
) -> Result<R> {
    let mut scan_error = None;
    let algorithm_result = run_algorithm(&mut |sink| {
        scan_error = scan_batches(sink).err();
        scan_error.as_ref().map_or(Ok(()), |error| Err(error.to_string().into()))
    });
    match (algorithm_result, scan_error) {
        (Err(Error::Source(_)), Some(error)) => Err(error),
        (algorithm_result, _) => Ok(algorithm_result?),
    }
}

/// During a pass over a source, the progress bar shows the file position, not the progress within a batch.
fn hide_pass_progress(pca: &Pca) -> Pca {
    pca.clone().progress(|progress| match progress.stage {
        Stage::Accumulating | Stage::Refining => ControlFlow::Continue(()),
        _ => terminal::report_stage(progress),
    })
}
