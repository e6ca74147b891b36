//! Locates the header and the first data row among the first lines of a table.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::identifiers::{ValuePattern, is_label_name};
use super::{Line, Sample};
use crate::format::number::is_measurement;

/// Random sequences of these lengths are monotonic with probability 1/60 and 1/1,814,400.
const MIN_SIGNIFICANT_LENGTH: usize = 5;
const MIN_HIGHLY_SIGNIFICANT_LENGTH: usize = 10;
/// Fewer rows do not establish the range or the notation of a column.
const MIN_COMPARED_ROWS: usize = 4;

impl Sample<'_> {
    /// The indices of the header and of the first data row. A header above `--lines` has index 0.
    pub fn locate_table(&self) -> Result<(Option<usize>, usize)> {
        let header_index = match self.options.header_line {
            None => self.find_header()?,
            Some(0) => None,
            Some(line_number) if line_number < *self.options.line_range.start() => return Ok((Some(0), 1)),
            Some(line_number) => {
                let index = self.lines.iter().position(|line| line.get_line_number() == line_number);
                Some(index.with_context(|| {
                    format!("--header is {line_number}, but that line is blank or absent")
                })?)
            }
        };
        let Some(header_index) = header_index else { return Ok((None, self.count_title_lines())) };
        let has_units = self.lines.get(header_index + 1).is_some_and(|line| self.is_units_line(line));
        let data_index = header_index + 1 + usize::from(has_units);
        // pandas writes the name of the index on a separate line, below a header of several lines.
        if let Some(line) = self.lines.get(data_index).filter(|line| line.values.len() == self.width)
            && ((self.width > 1 && line.is_single_text()) || self.is_numeric_header(data_index) == Some(true))
        {
            let (header_line, line_number) =
                (self.lines[header_index].get_line_number(), line.get_line_number());
            bail!(
                "{line} may be a second header line or data; pass --header {header_line} --lines {}- to skip it, \
                 or --header {header_line} --lines {line_number}- to analyze it",
                line_number + 1
            );
        }
        Ok((Some(header_index), data_index))
    }

    fn find_header(&self) -> Result<Option<usize>> {
        let (lines, expected_names) = (&self.lines, self.options.expected_names);
        let numeric_column_count =
            self.column_types.iter().filter(|column_type| column_type.is_number()).count();
        // The first row that is mostly numbers and not a comment, or else the first best match.
        let row_index = (0..lines.len()).min_by_key(|&index| {
            let (line, (number_count, names)) = (&lines[index], self.inspect_numeric_columns(&lines[index]));
            let is_mostly_numeric = 2 * number_count >= numeric_column_count && number_count > names.len();
            (!self.is_row(line), !is_mostly_numeric, line.record.has_comment_marker())
        });
        let row_index = row_index.expect("a sample has a row");
        let has_expected_names = |line: &Line| {
            let names: HashSet<_> = line.record.fields.iter().map(|field| field.bytes).collect();
            !expected_names.is_empty() && expected_names.iter().all(|name| names.contains(name.as_bytes()))
        };
        if let Some(index) = lines[..=row_index].iter().position(has_expected_names) {
            return Ok(Some(index));
        }

        // Names are distinct, while group names and units repeat. Units follow the names directly.
        let is_candidate = |&index: &usize| {
            let (number_count, names) = self.inspect_numeric_columns(&lines[index]);
            let is_comment = lines[index].record.has_comment_marker() && index + 1 < row_index;
            names.len() > number_count && 2 * names.len() >= numeric_column_count && !is_comment
        };
        let text_header_index = (0..row_index).filter(is_candidate).max_by_key(|&index| {
            let is_adjacent = |previous_index: usize| {
                lines[previous_index].get_line_number() + 1 == lines[index].get_line_number()
            };
            let names = HashSet::<&[u8]>::from_iter(self.inspect_numeric_columns(&lines[index]).1);
            (names.len(), !index.checked_sub(1).filter(is_candidate).is_some_and(is_adjacent))
        });
        let index = text_header_index.unwrap_or_else(|| self.count_title_lines());
        let (candidate_line, line_number) = (&lines[index], lines[index].get_line_number());
        let is_numeric = |line: &&Line| line.is_mostly_numeric() && !line.record.has_comment_marker();
        if let Some(line) = lines[..index].iter().filter(is_numeric).nth(1) {
            bail!(
                "{line} and line {line_number} are in different tables; select one, as with --lines {line_number}-"
            );
        }
        match text_header_index.map_or_else(|| self.is_numeric_header(index), |_| Some(true)) {
            Some(is_header) => Ok(is_header.then_some(index)),
            None => {
                bail!("{candidate_line} may be the header or data; pass --header {line_number} or --header 0")
            }
        }
    }

    /// The count of titles and comments before the first row, in a table without a header.
    fn count_title_lines(&self) -> usize {
        // A line of only numbers, as word2vec files start with, is not a row of a table with labels.
        let is_title = |line: &Line| match line.values.len() == self.width {
            true => line.is_single_text(),
            // Such a line is the header, and the rows were split at their decimal commas.
            false if self.dialect.delimiter == b',' && line.record.text.contains(&b';') => false,
            false => line.values.contains(&None) || !self.column_types[0].is_number(),
        };
        let lines = self.lines.iter().take_while(|line| !self.is_row(line));
        lines.take_while(|line| is_title(line) || line.record.has_comment_marker()).count()
    }

    /// The count of numbers, and the texts, that `line` has in the numeric columns.
    fn inspect_numeric_columns<'t>(&self, line: &Line<'t>) -> (usize, Vec<&'t [u8]>) {
        // R omits the first name, so a shorter line is aligned at the right.
        let column_types = &self.column_types[usize::from(line.values.len() + 1 == self.width)..];
        let indices = (0..line.values.len().min(column_types.len())).filter(|&j| column_types[j].is_number());
        let texts = indices.clone().filter(|&j| line.values[j].is_none()).map(|j| line.get_cell(j));
        (indices.filter_map(|j| line.get_number(j)).count(), texts.collect())
    }

    /// Whether `line` has units: no number, no measurement such as `<0.5`, and no row label. A dash
    /// denotes no unit. A single word could be an error in the data, and is not skipped.
    fn is_units_line(&self, line: &Line) -> bool {
        let (number_count, units) = self.inspect_numeric_columns(line);
        let is_unit = matches!(line.get_cell(0), [b'(' | b'[', ..] | [b'U' | b'u', b'n', b'i', b't', ..]);
        let has_label = !self.column_types[0].is_number() && line.values[0].is_none() && !is_unit;
        let dash_count = line.record.fields.iter().filter(|field| field.bytes == b"-").count();
        number_count == 0
            && units.len() + dash_count >= 2
            && !has_label
            && !units.into_iter().any(is_measurement)
    }

    /// Whether a line of numbers is a header, or `None` if that is ambiguous. A property is evidence if
    /// the line has it and under a quarter of the rows below do.
    fn is_numeric_header(&self, index: usize) -> Option<bool> {
        let line = &self.lines[index];
        let is_compared = |&j: &usize| self.column_types[j].is_number() && line.get_number(j).is_some();
        let column_indices: Vec<_> = (0..self.width).filter(is_compared).collect();
        let get_pattern =
            |row: &Line| ValuePattern::from_values(column_indices.iter().filter_map(|&j| row.get_number(j)));
        let rows: Vec<_> = self.iterate_rows(index + 1).filter(|row| row.values != line.values).collect();
        let (pattern, row_patterns) =
            (get_pattern(line), Vec::from_iter(rows.iter().map(|row| get_pattern(row))));
        if !self.is_row(line) || (column_indices.len() > 1 && pattern.is_constant) {
            return Some(false);
        }
        let is_evidence = |has_property: &dyn Fn(&[u8], ValuePattern) -> bool| {
            let matching_indices =
                (0..rows.len()).filter(|&i| has_property(rows[i].get_cell(0), row_patterns[i]));
            has_property(line.get_cell(0), pattern) && 4 * matching_indices.count() < rows.len()
        };
        let is_outlier = |&&j: &&usize| {
            let values = rows.iter().filter_map(|row| row.get_number(j));
            let (min, max) = values.fold((f64::MAX, f64::MIN), |(min, max), x| (min.min(x), max.max(x)));
            min < max && line.get_number(j).is_some_and(|x| (x - min.midpoint(max)).abs() > 2.0 * (max - min))
        };
        let outlier_count = column_indices.iter().filter(is_outlier).count();
        let is_comparable = rows.len() >= MIN_COMPARED_ROWS && column_indices.len() > 1;
        let (has_other_range, has_integers) =
            (2 * outlier_count > column_indices.len(), is_evidence(&|_, row_pattern| row_pattern.is_integer));
        let is_ordered = pattern.sort_order.is_some()
            && is_evidence(&|_, row_pattern| row_pattern.sort_order == pattern.sort_order);
        let is_evenly_spaced =
            (is_comparable || is_ordered) && is_evidence(&|_, row_pattern| row_pattern.is_evenly_spaced);
        let strong_evidence = [
            is_evidence(&|label, _| label.is_empty() || is_label_name(label)),
            if is_comparable { has_other_range || has_integers } else { has_other_range && has_integers },
            is_evidence(&|_, row_pattern| row_pattern.digit_count == 4 && row_pattern.starts_with_year),
            is_evenly_spaced || (is_ordered && column_indices.len() >= MIN_SIGNIFICANT_LENGTH),
            is_ordered && column_indices.len() >= MIN_HIGHLY_SIGNIFICANT_LENGTH,
        ];
        let weak_evidence = [
            is_comparable && is_evidence(&|_, row_pattern| row_pattern.is_multiple_of_ten),
            is_comparable && pattern.sort_order.is_some() && outlier_count > 0,
            line.values[0].is_none() && is_ordered && column_indices.len() > 3,
            line.values[0].is_none() && is_evidence(&|label, _| !label.iter().any(u8::is_ascii_digit)),
        ];
        match strong_evidence.into_iter().filter(|&is_present| is_present).count() {
            0 if !weak_evidence.contains(&true) => Some(false),
            2.. if pattern.sort_order.is_some() => Some(true),
            _ => None,
        }
    }
}
