//! Infers the names and types of a table's columns, and its number format.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::identifiers::ValuePattern;
use super::{Line, NumberFormat, Sample};
use crate::format::number::{DecimalMark, is_ambiguous_number, is_measurement};
use crate::format::table::{Column, ColumnType, create_unnamed_columns, make_names_unique};

/// Up to this many distinct measurements that repeat, such as doses, may be the names of groups.
const MAX_GROUP_COUNT: usize = 10;

impl Sample<'_> {
    /// The type of column `j` in the lines from `start_index` on. Text among numbers does not make a
    /// column a label: the parser reports it as an error.
    pub fn infer_type(&self, j: usize, start_index: usize) -> ColumnType {
        let lines = self.lines[start_index..].iter().filter(|line| line.values.len() == self.width);
        let text_cells: Vec<_> =
            lines.clone().filter(|line| line.values[j].is_none()).map(|line| line.get_cell(j)).collect();
        let (values, number_cells): (Vec<_>, Vec<_>) =
            lines.filter_map(|line| Some((line.get_number(j)?, line.get_cell(j)))).unzip();
        let (measurements, other_text_cells): (Vec<_>, Vec<_>) =
            text_cells.iter().partition(|cell| is_measurement(cell));
        let count_distinct = |cells: &[&[u8]]| HashSet::<&&[u8]>::from_iter(cells).len();
        let is_mostly_numeric = number_cells.len() + measurements.len() >= other_text_cells.len()
            || count_distinct(&number_cells) >= count_distinct(&text_cells);
        // 0xB1 is the last byte of `±` in UTF-8 and in Windows-1252.
        let has_groups = number_cells.is_empty()
            && count_distinct(&measurements) <= (text_cells.len() / 3).clamp(2, MAX_GROUP_COUNT)
            && !measurements.iter().any(|cell| cell.contains(&0xb1));
        if is_mostly_numeric && !has_groups {
            let is_zero_padded = number_cells.iter().any(|cell| matches!(cell, [b'0', b'0'..=b'9', ..]));
            return ColumnType::Number(ValuePattern {
                is_zero_padded,
                ..ValuePattern::from_values(values.into_iter())
            });
        }
        if text_cells.is_empty() { ColumnType::Empty } else { ColumnType::Text }
    }

    /// Whether column `j` lacks a value in at most three rows (summary rows) and in under half of all rows.
    pub fn is_mostly_filled(&self, j: usize, data_index: usize) -> bool {
        let missing_count =
            self.iterate_rows(data_index).filter(|row| row.values[j].is_some_and(f64::is_nan)).count();
        missing_count <= 3 && 2 * missing_count < self.iterate_rows(data_index).count()
    }

    pub fn create_columns(&self, header: Option<&Line>, data_index: usize) -> Result<Vec<Column>> {
        let used_widths = self.iterate_rows(data_index).map(|row| row.record.count_used_fields());
        let (mut width, mut names) = (used_widths.max().unwrap_or(self.width), Vec::new());
        if let Some(header) = header {
            // R and pandas' printed tables have no name for the row names, which are text or integers.
            // Before a comma, an integer other than the row number may be part of a decimal number.
            let is_row_name = |(i, row): (usize, &Line)| match row.values[0] {
                _ if row.record.fields[0].is_quoted => true,
                Some(x) if self.dialect.delimiter == b',' => x == i as f64 || x == (i + 1) as f64,
                value => value.is_none_or(|x| x.fract() == 0.0),
            };
            let lacks_one_name = header.values.len() + 1 == width && !header.get_cell(0).contains(&b';');
            if lacks_one_name && self.iterate_rows(data_index).enumerate().all(is_row_name) {
                names.push(Vec::new());
            }
            names.extend(header.record.fields.iter().map(|field| field.unescape_quotes().into_owned()));
            names[0] = names[0].strip_prefix(b"# ").unwrap_or(&names[0]).into();
            width = width.max(header.record.count_used_fields());
            let (field_count, row_width) = (header.values.len(), self.width);
            ensure!(
                width <= names.len().min(row_width),
                "{header} has {field_count} fields, but the rows have {row_width}; pass --header 0 if it is not a header, \
                 --decimal comma for decimal commas, or --delimiter"
            );
        }
        // The leading unnamed columns are the row names of R or the index of pandas, even if they are numbers.
        let index_column_count =
            names.iter().take_while(|name| name.is_empty() || name.starts_with(b"Unnamed: ")).count();
        let mut columns = create_unnamed_columns(width)?;
        for (j, column) in columns.iter_mut().enumerate() {
            *column = match self.infer_type(j, data_index) {
                ColumnType::Number(_) | ColumnType::Text if j < index_column_count => {
                    Column::new(b"row", ColumnType::Text)
                }
                column_type => Column::new(names.get(j).map_or(b"", Vec::as_slice), column_type),
            };
        }
        make_names_unique(&mut columns);
        Ok(columns)
    }

    /// Chooses the mark that more cells imply, or else the conventional mark for the delimiter.
    pub fn detect_number_format(&self, columns: &[Column], data_index: usize) -> NumberFormat {
        if let Some(decimal_mark) = self.options.decimal_mark {
            return NumberFormat { decimal_mark, has_grouping: true, is_mark_confirmed: true };
        }
        let rows: Vec<_> = self.iterate_rows(data_index).collect();
        let iterate_cells = |j| rows.iter().filter_map(move |row| row.get_number(j).map(|_| row.get_cell(j)));
        let mut numeric_indices = (0..columns.len()).filter(|&j| columns[j].column_type.is_number());
        let mut cells = numeric_indices.clone().flat_map(iterate_cells);
        let default_mark =
            if self.dialect.delimiter == b';' { DecimalMark::Comma } else { DecimalMark::Point };
        let marks = [default_mark, default_mark.get_opposite()];
        let implying_cell_counts =
            marks.map(|mark| cells.clone().filter(|cell| mark.is_implied_by(cell)).count());
        let decimal_mark = marks[usize::from(implying_cell_counts[1] > implying_cell_counts[0])];

        // A mark in every cell is a fixed count of decimals: grouping would omit it below 1000.
        let has_mark = |cell: &[u8]| cell.contains(&decimal_mark.to_byte());
        let is_mark_confirmed =
            implying_cell_counts != [0, 0] || b", ".contains(&self.dialect.delimiter) || cells.all(has_mark);
        // In one column with `4,51`, the cell `4.512` is more likely a typing error than 4512.
        let has_grouping = numeric_indices.any(|j| {
            let has_fraction = iterate_cells(j).any(has_mark);
            let mut grouped_cells =
                iterate_cells(j).filter(|cell| cell.contains(&decimal_mark.get_opposite().to_byte()));
            is_mark_confirmed && grouped_cells.any(|cell| !has_fraction || !is_ambiguous_number(cell))
        });
        NumberFormat { decimal_mark, has_grouping, is_mark_confirmed }
    }
}
