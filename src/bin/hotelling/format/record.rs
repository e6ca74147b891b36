//! Parses one record of a delimited table into values and labels.

use super::chunks::find_last_line_end;
use super::fields::{Cursor, Field};
use super::layout::{Layout, find_summary_word};
use super::number::{DecimalMark, is_ambiguous_number};
use super::table::{ColumnMapping, ColumnTarget, Rows, ValueError, quote_excerpt};

pub enum RecordError<'a> {
    /// The field count differs from the column count, or a quote is unclosed.
    Shape,
    Text {
        column_index: usize,
        cell: &'a [u8],
    },
    Value {
        column_index: usize,
        cause: ValueError,
    },
    /// A number in a column with `must_be_empty`.
    UnexpectedNumber {
        column_index: usize,
        cell: &'a [u8],
    },
}

/// A parser for the records of one chunk. It holds the last record's values and labels.
pub struct RecordParser<'a> {
    layout: &'a Layout,
    mapping: &'a ColumnMapping,
    /// Whether a finite number with a decimal point or none requires no further validation.
    has_plain_numbers: bool,
    values: Vec<f64>,
    labels: Vec<Field<'a>>,
    /// The first label column for which `Layout::is_mostly_filled` is true.
    name_column_index: Option<usize>,
    /// Whether the last record has no label in `name_column_index`, or has that column's name.
    pub lacks_row_name: bool,
}

impl<'a> RecordParser<'a> {
    /// `text` contains the records to parse.
    pub fn new(layout: &'a Layout, mapping: &'a ColumnMapping, text: &[u8]) -> Self {
        let number_format = layout.number_format;
        let has_plain_numbers = number_format.decimal_mark == DecimalMark::Point
            && (number_format.is_mark_confirmed || memchr::memchr(b'.', text).is_none())
            && !mapping.missing_tokens.has_codes();
        let labels = vec![Field::default(); mapping.label_count];
        let is_name_column =
            |&j: &usize| mapping.targets[j].value_index.is_none() && layout.is_mostly_filled[j];
        let name_column_index = (0..mapping.targets.len()).find(is_name_column);
        let values = vec![0.0; mapping.count_values()];
        Self { layout, mapping, has_plain_numbers, values, labels, name_column_index, lacks_row_name: false }
    }

    /// Parses the fields of the record at `cursor`. Returns whether the record is a data row in any
    /// context; otherwise [`LineClassifier`](super::layout::LineClassifier) must classify it.
    pub fn parse_record(&mut self, cursor: &mut Cursor<'a>) -> Result<bool, RecordError<'a>> {
        let has_plain_numbers = self.has_plain_numbers;
        let mut is_plain_row = true;
        for (column_index, target) in self.mapping.targets.iter().enumerate() {
            if !cursor.has_field {
                return Err(RecordError::Shape);
            }
            if let (Some(value_index), None) = (target.value_index, target.label_index)
                && has_plain_numbers
                && value_index < self.mapping.feature_count
                && let Some(value) = cursor.read_plain_number()
            {
                self.values[value_index] = value;
                continue;
            }
            let field = cursor.read_field().ok_or(RecordError::Shape)?;
            if target.value_index.is_none() {
                if self.name_column_index == Some(column_index) {
                    let column_name = self.layout.columns[column_index].get_name_bytes();
                    self.lacks_row_name = matches!(field.bytes, b"" | b"NA") || field.bytes == column_name;
                }
                let is_multiline = field.is_quoted && find_last_line_end(field.bytes).is_some();
                is_plain_row &= !is_multiline && find_summary_word(field.bytes).is_none();
            }
            self.store_field(field, column_index, target)?;
        }
        while cursor.has_field {
            if !cursor.read_field().is_some_and(|field| field.bytes.is_empty()) {
                return Err(RecordError::Shape);
            }
        }
        Ok(is_plain_row && !self.lacks_row_name && self.values.iter().any(|value| !value.is_nan()))
    }

    fn store_field(
        &mut self,
        field: Field<'a>,
        column_index: usize,
        target: &ColumnTarget,
    ) -> Result<(), RecordError<'a>> {
        let (cell, number_format) = (field.bytes, self.layout.number_format);
        let create_error = |cause| RecordError::Value { column_index, cause };
        let parse_cell = || match self.mapping.missing_tokens.contains_text(cell) {
            true => Some(f64::NAN),
            false => number_format.decimal_mark.parse_cell(cell),
        };
        if let Some(label_index) = target.label_index {
            self.labels[label_index] = field;
        }
        if let Some(value_index) = target.value_index {
            let is_ambiguous = || {
                let may_be_grouped = !number_format.has_grouping
                    && cell.contains(&number_format.decimal_mark.get_opposite().to_byte());
                let may_have_fraction =
                    !number_format.is_mark_confirmed && cell.contains(&number_format.decimal_mark.to_byte());
                (may_be_grouped || may_have_fraction) && is_ambiguous_number(cell)
            };
            let value = parse_cell().filter(|value| value.is_nan() || !is_ambiguous());
            let value = value.ok_or(RecordError::Text { column_index, cell })?;
            self.values[value_index] =
                self.mapping.validate_value(value_index, value).map_err(create_error)?;
        } else if target.must_be_empty && parse_cell().is_some_and(|value| !value.is_nan()) {
            return Err(RecordError::UnexpectedNumber { column_index, cell });
        }
        Ok(())
    }

    /// Appends the last record to `rows`.
    pub fn push_row(&self, rows: &mut Rows) {
        rows.row_count += 1;
        rows.values.extend_from_slice(&self.values);
        self.labels.iter().for_each(|label| rows.labels.push_label(&label.unescape_quotes()));
    }

    pub fn describe_error(&self, error: RecordError, line_number: usize) -> String {
        let (column_index, cause) = match error {
            RecordError::Shape => {
                return format!(
                    "line {line_number}: the row does not have {} fields, or a quote is never closed",
                    self.mapping.targets.len()
                );
            }
            RecordError::UnexpectedNumber { column_index, cell } => (
                column_index,
                format!(
                    "the column is empty in the first rows, but has the number {} here; \
                     pass it to --columns, --label or --drop",
                    quote_excerpt(cell)
                ),
            ),
            RecordError::Value { column_index, cause } => (column_index, cause.to_string()),
            RecordError::Text { column_index, cell } => (column_index, self.describe_text_cell(cell)),
        };
        let name = quote_excerpt(&self.layout.columns[column_index].name);
        format!("line {line_number}, column {} ({name}): {cause}", column_index + 1)
    }

    fn describe_text_cell(&self, cell: &[u8]) -> String {
        let (text, opposite_mark) =
            (quote_excerpt(cell), self.layout.number_format.decimal_mark.get_opposite());
        if is_ambiguous_number(cell) {
            return format!(
                "{text} may contain a decimal mark or a thousands separator; pass --decimal point or --decimal comma"
            );
        }
        let hint = match opposite_mark.parse_cell(cell).map(|_| opposite_mark) {
            Some(DecimalMark::Point) => " with a decimal comma; correct it, or pass --decimal point",
            Some(DecimalMark::Comma) => " with a decimal point; correct it, or pass --decimal comma",
            None if str::from_utf8(cell).is_err() => "; pass the file's --encoding",
            None => "; correct it, declare it missing with --na, or pass the column to --label or --drop",
        };
        format!("cannot parse {text} as a number{hint}")
    }
}
