//! Several files as one data set that can be read in passes.

mod annotations;
mod batch;
mod column_index;
mod fit;
mod input;
#[cfg(feature = "parquet")]
mod parquet;
mod pipe;
mod request;
mod selection;
mod source;
mod transpose;
mod workbook;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hotelling::{Error, MatRef, MissingPolicy, Model};

pub use batch::{Batch, BatchValues};
pub(crate) use batch::{with_matrix, with_weighted_matrix};
pub use fit::FitRequirements;
pub use request::InputRequest;
pub use selection::ColumnSelection;
pub use source::is_standard_stream;

use crate::format::market::SparseRows;
use crate::format::npy::{Array, ScalarType};
use crate::format::table::{ColumnMapping, Labels, MissingAction, Rows};
use crate::terminal;
use column_index::{ColumnIndex, join_names};
use input::{Input, InputBatch, InputTable};
use source::{AlignedBytes, describe_path};

/// Receives the features of some rows, and their weights.
type WeightedVisitor<'a> = dyn FnMut(InputBatch, Option<&[f64]>) -> Result<()> + 'a;

enum Storage {
    /// Files that are reread in each pass.
    Dense(Vec<(Input, ColumnMapping)>),
    Sparse(SparseRows),
}

pub struct Dataset {
    /// The names of the files, for messages.
    pub name: String,
    pub selection: ColumnSelection,
    storage: Storage,
    /// The type in which the library receives the features.
    scalar_type: ScalarType,
    /// With annotations, the labels of all rows.
    joined_labels: Option<Labels>,
}

impl Dataset {
    pub fn open_files(request: &InputRequest) -> Result<Self> {
        let auxiliary_paths = request.annotation_paths.iter().chain(&request.input_args.column_names);
        let stdin_count =
            request.paths.iter().chain(auxiliary_paths).filter(|path| is_standard_stream(path)).count();
        ensure!(stdin_count <= 1, "standard input is named {stdin_count} times, expected at most once");
        let open_input =
            |path: &PathBuf| Input::open_path(path, request).with_context(|| describe_path(path));
        let inputs = request.paths.iter().map(open_input).collect::<Result<Vec<_>>>()?;
        let selection =
            ColumnSelection::new(&inputs[0], request).with_context(|| inputs[0].source.name.clone())?;
        let map_columns = |input: &Input| {
            selection.map_columns(input, &inputs[0]).with_context(|| input.source.name.clone())
        };
        let mappings = inputs.iter().map(map_columns).collect::<Result<Vec<_>>>()?;

        let name = join_names(inputs.iter().map(|input| &*input.source.name));
        let find_input =
            |is_sparse| inputs.iter().find(|input| matches!(input.table, InputTable::Sparse(_)) == is_sparse);
        if let (Some(sparse_input), Some(dense_input)) = (find_input(true), find_input(false)) {
            bail!(
                "{} is sparse and {} is dense; sparse and dense files cannot form one data set",
                sparse_input.source.name,
                dense_input.source.name
            );
        }
        let (mut dense_inputs, mut sparse_rows) = (Vec::new(), None);
        for (input, mapping) in inputs.into_iter().zip(mappings) {
            if let InputTable::Sparse(matrix) = &input.table {
                let rows = sparse_rows.get_or_insert_with(|| SparseRows::new(mapping.feature_count));
                rows.append_matrix(matrix, &mapping).with_context(|| input.source.name.clone())?;
            } else {
                dense_inputs.push((input, mapping));
            }
        }
        let scalar_types = dense_inputs.iter().map(|(input, mapping)| input.get_scalar_type(mapping));
        let scalar_type =
            scalar_types.reduce(|a, b| if a == b { a } else { ScalarType::F64 }).unwrap_or(ScalarType::F64);
        let storage = sparse_rows.map_or(Storage::Dense(dense_inputs), Storage::Sparse);
        let mut dataset = Self { name, selection, storage, scalar_type, joined_labels: None };
        dataset.join_annotations(request)?;
        Ok(dataset)
    }

    fn join_annotations(&mut self, request: &InputRequest) -> Result<()> {
        if request.annotation_paths.is_empty() {
            return Ok(());
        }
        let (mut labels, mut row_count, label_count) = (Labels::default(), 0, self.selection.labels.len());
        let mut append_labels = |batch_labels: &Labels, batch_row_count: usize| {
            labels.append_rows(batch_labels, 0..batch_row_count, label_count);
            row_count += batch_row_count;
        };
        let mut visit_batch = |batch: InputBatch| {
            match batch {
                InputBatch::Mapped(values) => append_labels(&Labels::default(), values.count_rows()),
                InputBatch::Converted(rows) => append_labels(&rows.labels, rows.row_count),
            }
            Ok(())
        };
        let mapped_type = (label_count == 0).then_some(self.scalar_type);
        match &self.storage {
            Storage::Sparse(rows) => append_labels(&rows.labels, rows.create_view()?.rows()),
            Storage::Dense(dense_inputs) => dense_inputs
                .iter()
                .try_for_each(|(input, mapping)| input.scan_rows(mapping, mapped_type, &mut visit_batch))?,
        }
        ensure!(row_count > 0, "{}: found no row of numbers", self.name);
        for path in request.annotation_paths {
            let join_result = self.selection.join_annotations(path, request, &labels, row_count);
            labels = join_result.with_context(|| format!("--annotations {}", path.display()))?;
        }
        if let (Some(name), None) = (request.color_column, self.selection.color_index) {
            let column_index = ColumnIndex::new(&self.selection.labels);
            let color_index =
                column_index.find_name(name).ok_or_else(|| column_index.create_not_found_error(name));
            self.selection.color_index = Some(color_index.context("--color")?);
        }
        self.joined_labels = Some(labels);
        Ok(())
    }

    /// The type of the scores. Integers are exact, so their scores have the precision of f64.
    pub fn get_score_type(&self) -> ScalarType {
        if matches!(self.scalar_type, ScalarType::F16 | ScalarType::F32) {
            ScalarType::F32
        } else {
            ScalarType::F64
        }
    }

    /// One pass over all rows with their labels, in the type of the scores.
    pub fn scan_labeled_batches(&self, visit_batch: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let can_memory_map = self.selection.labels.is_empty();
        self.locate_nonfinite_value(self.scan_batches(self.get_score_type(), can_memory_map, visit_batch))
    }

    /// One pass over all rows with their labels, in the type of the scores, with missing values imputed by
    /// `model`.
    pub fn scan_imputed_batches(
        &self,
        model: &Model,
        visit_batch: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        self.scan_labeled_batches(&mut |batch| match batch.values {
            BatchValues::F32(x) if model.missing_policy() != MissingPolicy::Error => {
                visit_batch(Batch { values: BatchValues::F32(model.impute_missing(x)?.view()), ..batch })
            }
            BatchValues::F64(x) if model.missing_policy() != MissingPolicy::Error => {
                visit_batch(Batch { values: BatchValues::F64(model.impute_missing(x)?.view()), ..batch })
            }
            _ => visit_batch(batch),
        })
    }

    /// `Error::NotFinite` has only the index of the entry. If `result` is that error, a pass that converts to
    /// f64 reports the file and the row instead.
    fn locate_nonfinite_value<R>(&self, result: Result<R>) -> Result<R> {
        if result.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::NotFinite { .. }))) {
            self.scan_batches(ScalarType::F64, false, &mut |_| Ok(()))?;
        }
        result
    }

    /// One pass over all rows as `scalar_type`. With `can_memory_map`, a batch may lack its labels.
    fn scan_batches(
        &self,
        scalar_type: ScalarType,
        can_memory_map: bool,
        visit_batch: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mapping = &self.selection.mapping;
        if let Storage::Sparse(rows) = &self.storage {
            let (weights, labels) = (
                mapping.has_weight.then_some(&rows.weights[..]),
                self.joined_labels.as_ref().unwrap_or(&rows.labels),
            );
            return visit_batch(Batch { values: BatchValues::Sparse(rows.create_view()?), weights, labels });
        }
        let mut buffer = AlignedBytes::default();
        self.scan_rows(can_memory_map.then_some(scalar_type), &mut |batch, weights| match batch {
            InputBatch::Mapped(values) => visit_batch(Batch { values, weights, labels: &Labels::default() }),
            InputBatch::Converted(rows) if scalar_type == ScalarType::F64 => {
                let x = MatRef::from_row_major(&rows.values, rows.row_count, mapping.feature_count)?;
                visit_batch(Batch { values: BatchValues::F64(x), weights, labels: &rows.labels })
            }
            InputBatch::Converted(rows) => {
                let bytes = buffer.resize_bytes(rows.values.len() * scalar_type.get_byte_size());
                scalar_type.encode_values(&rows.values, bytes);
                let array = Array::new(rows.row_count, mapping.feature_count, scalar_type);
                let values = BatchValues::from_bytes(array, bytes, 0..mapping.feature_count);
                visit_batch(Batch {
                    values: values
                        .with_context(|| format!("the element type {scalar_type:?} is not supported"))?,
                    weights,
                    labels: &rows.labels,
                })
            }
        })
    }

    /// One pass over the dense files, after `--missing drop`.
    fn scan_rows(&self, mapped_type: Option<ScalarType>, visit_batch: &mut WeightedVisitor) -> Result<()> {
        let Storage::Dense(dense_inputs) = &self.storage else { unreachable!("sparse data is in memory") };
        let (mut row_count, mut dropped_row_count) = (0, 0);
        for (input, mapping) in dense_inputs {
            input.scan_rows(mapping, mapped_type, &mut |batch| {
                let rows = match batch {
                    InputBatch::Converted(rows) => rows,
                    InputBatch::Mapped(values) => {
                        row_count += values.count_rows();
                        return visit_batch(batch, None);
                    }
                };
                if let Some(labels) = &self.joined_labels {
                    rows.labels = Labels::default();
                    rows.labels.append_rows(
                        labels,
                        row_count..row_count + rows.row_count,
                        self.selection.labels.len(),
                    );
                }
                row_count += rows.row_count;
                if mapping.missing_action == MissingAction::Drop {
                    dropped_row_count += rows.remove_incomplete_rows(mapping.count_values());
                }
                let weights = mapping.has_weight.then(|| extract_weights(rows, mapping.feature_count));
                if rows.row_count == 0 {
                    Ok(())
                } else {
                    visit_batch(InputBatch::Converted(rows), weights.as_deref())
                }
            })?;
        }
        ensure!(row_count > 0, "{}: found no row of numbers", self.name);
        ensure!(
            row_count > dropped_row_count,
            "{}: every row has a missing value (row count: {row_count}); \
             pass --missing mean, or --drop a column",
            self.name
        );
        if dropped_row_count > 0 {
            terminal::print_note(format!("rows excluded for missing values: {dropped_row_count}"));
        }
        Ok(())
    }
}

/// Removes the weight, which follows the features, from each row.
fn extract_weights(rows: &mut Rows, feature_count: usize) -> Vec<f64> {
    let weights = rows.values.iter().skip(feature_count).step_by(feature_count + 1).copied().collect();
    for i in 1..rows.row_count {
        let row_offset = i * (feature_count + 1);
        rows.values.copy_within(row_offset..row_offset + feature_count, i * feature_count);
    }
    rows.values.truncate(rows.row_count * feature_count);
    weights
}
