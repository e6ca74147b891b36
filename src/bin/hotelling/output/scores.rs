//! The scores and the row statistics, as delimited text with their labels or as a `.npy` array.

use std::path::Path;

use anyhow::Result;

use super::file::{OutputFile, get_extension};
use super::table::TableWriter;
use crate::analysis::{Analysis, convert_to_f64};
use crate::data::{Batch, Dataset, with_matrix};
use crate::format::npy::{ScalarType, create_header};
use crate::terminal;

enum ScoreDestination {
    Text(TableWriter),
    Npy(OutputFile),
}

pub struct ScoreWriter<'a> {
    destination: ScoreDestination,
    analysis: &'a Analysis<'a>,
    has_statistics: bool,
    scalar_type: ScalarType,
    label_count: usize,
    value_count: usize,
    row_count: usize,
}

impl<'a> ScoreWriter<'a> {
    pub fn new(path: &Path, dataset: &Dataset, analysis: &'a Analysis, has_statistics: bool) -> Result<Self> {
        let (labels, component_count) = (&dataset.selection.labels, analysis.model.n_components());
        let mut value_names: Vec<_> =
            (0..component_count).map(|index| analysis.get_component_name(index)).collect();
        if has_statistics {
            value_names.extend(["t_squared".into(), "q".into()]);
            value_names
                .extend((1..=component_count).map(|component_number| format!("cos2_PC{component_number}")));
        }
        let (scalar_type, value_count) = (dataset.get_score_type(), value_names.len());
        let destination = if get_extension(path) == "npy" {
            if !labels.is_empty() {
                terminal::print_note(format!("{} omits the labels; a .csv file keeps them", path.display()));
            }
            ScoreDestination::Npy(OutputFile::create_file_with_content(
                path,
                &create_header(0, value_count, scalar_type),
            )?)
        } else {
            let label_names = labels.iter().map(|column| column.get_name_bytes());
            let names: Vec<_> = label_names.chain(value_names.iter().map(String::as_bytes)).collect();
            ScoreDestination::Text(TableWriter::new(path, &names)?)
        };
        Ok(Self {
            destination,
            analysis,
            has_statistics,
            scalar_type,
            label_count: labels.len(),
            value_count,
            row_count: 0,
        })
    }

    pub fn write_batch(&mut self, batch: Batch, scores: Vec<f64>) -> Result<()> {
        let values = if self.has_statistics { self.append_statistics(batch, &scores)? } else { scores };
        let Self { scalar_type, label_count, value_count, .. } = *self;
        self.row_count += batch.values.count_rows();
        match &mut self.destination {
            ScoreDestination::Npy(file) => {
                let mut bytes = vec![0; values.len() * scalar_type.get_byte_size()];
                scalar_type.encode_values(&values, &mut bytes);
                file.write_bytes(&bytes)
            }
            ScoreDestination::Text(writer) => writer.write_rows(batch.values.count_rows(), |i, line| {
                batch.labels.iterate_rows(i..i + 1, label_count).for_each(|label| line.push_label(label));
                for &value in &values[i * value_count..][..value_count] {
                    if scalar_type == ScalarType::F32 {
                        line.push_number(value as f32)
                    } else {
                        line.push_number(value)
                    }
                }
            }),
        }
    }

    fn append_statistics(&self, batch: Batch, scores: &[f64]) -> Result<Vec<f64>> {
        let (model, component_count) = (self.analysis.model, self.analysis.model.n_components());
        let (t_squared, q, cos2) = with_matrix!(batch.values, |x| {
            (model.t_squared(x)?, model.reconstruction_error(x)?, convert_to_f64(model.row_cos2(x)?))
        });
        let mut values = Vec::with_capacity(batch.values.count_rows() * self.value_count);
        for (i, (scores, cos2)) in
            scores.chunks(component_count).zip(cos2.chunks(component_count)).enumerate()
        {
            values.extend(scores.iter().chain([&t_squared[i], &q[i]]).chain(cos2));
        }
        Ok(values)
    }

    pub fn finish_file(self) -> Result<OutputFile> {
        match self.destination {
            ScoreDestination::Text(writer) => Ok(writer.file),
            ScoreDestination::Npy(mut file) => {
                file.overwrite_start(&create_header(self.row_count, self.value_count, self.scalar_type))?;
                Ok(file)
            }
        }
    }
}
