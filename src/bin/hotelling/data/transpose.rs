//! Transposes a table that has one variable in each row, through a temporary array.

use anyhow::{Result, ensure};

use super::column_index::ColumnIndex;
use super::input::{ArrayWriter, Input, InputBatch};
use super::request::InputRequest;
use super::selection::ColumnSelection;
use crate::format::layout::identifiers::ValuePattern;
use crate::format::table::{Column, ColumnMapping, ColumnType, MissingAction, make_names_unique};

impl Input {
    /// The first label column names the variables, and the header names the rows.
    pub fn transpose_table(self, request: &InputRequest) -> Result<Self> {
        // An item of `specs` that names a file column applies to that column. Other items select variables.
        let column_index = ColumnIndex::new(&self.columns);
        let filter_specs = |specs: &[String]| -> Vec<String> {
            let items = specs.iter().flat_map(|spec| spec.split(',')).map(str::trim);
            let is_file_column = |item: &&str| match self.has_header {
                true => column_index.find_name(item).is_some(),
                false => *item == "V1",
            };
            items.filter(is_file_column).map(String::from).collect()
        };
        let (drop_specs, label_specs) = (filter_specs(request.drop_specs), filter_specs(request.label_specs));
        let selection = ColumnSelection::new(
            &self,
            &InputRequest {
                drop_specs: &drop_specs,
                label_specs: &label_specs,
                ..InputRequest::new(request.input_args)
            },
        )?;
        // Missing values are checked after the variables have been selected.
        let mapping = ColumnMapping { missing_action: MissingAction::Mean, ..selection.mapping };

        let mut writer = ArrayWriter::new(mapping.feature_count, self.get_scalar_type(&mapping));
        let has_names =
            selection.labels.first().is_some_and(|column| column.column_type != ColumnType::Empty);
        let mut columns = Vec::new();
        self.scan_rows(&mapping, None, &mut |batch| {
            let InputBatch::Converted(rows) = batch else { unreachable!("mapped_type is None") };
            let get_name = |i| if has_names { rows.labels.get_label(i * mapping.label_count) } else { b"" };
            let column_type = ColumnType::Number(ValuePattern::default());
            columns.extend((0..rows.row_count).map(|i| Column::new(get_name(i), column_type)));
            writer.append_rows(rows)
        })?;
        ensure!(!columns.is_empty(), "found no row of numbers");

        let array = writer.array.transpose_axes();
        let mut input =
            Self::from_array(writer.into_source(&format!("{} (transposed)", self.source.name)), array)?;
        if self.has_header {
            columns.push(Column::new(b"row", ColumnType::Text));
            selection.features.iter().for_each(|column| input.row_names.push_label(column.get_name_bytes()));
        }
        make_names_unique(&mut columns);
        Ok(Self {
            columns,
            has_header: has_names,
            applied_specs: [drop_specs, label_specs].concat(),
            ..input
        })
    }
}
