//! Classifies, in file order, the lines below the header that are not plain data rows. Only its structure
//! and its label can cause a line to be skipped.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Layout, Line, SummaryAction, describe_skip};
use crate::format::chunks::Chunk;
use crate::format::fields::{Cursor, Dialect, Record, UNCLOSED_QUOTE_MESSAGE};
use crate::format::number::is_measurement;
use crate::format::record::RecordParser;
use crate::format::table::{ColumnMapping, Rows};

/// The relative error of a total whose terms were rounded.
const SUM_TOLERANCE: f64 = 5e-3;
/// With fewer nonzero cells in a table, a row equals the sum of the others by chance too often.
const MIN_SUM_CELL_COUNT: usize = 16;
/// With fewer non-integer cells in a row, it equals the mean of the others by chance too often.
const MIN_NON_INTEGER_COUNT: usize = 3;

const SUMMARY_HINT: &str = "may be a summary or data; pass --summary-rows skip or --summary-rows keep";
/// Reasons to skip a line that affect the lines after it.
const BLANK_REASON: &str = "blank";
const EMPTY_ROW_REASON: &str = "an empty row after the data";
const SUMMARY_REASON: &str = "a summary";
const FOOTER_REASON: &str = "a footer";

/// The first `UNAMBIGUOUS_WORD_COUNT` words identify a summary. The others may be names or categories.
#[rustfmt::skip]
const SUMMARY_WORDS: [&str; 32] = [
    "total", "totals", "subtotal", "sum", "mean", "means", "average", "avg", "median", "summe", "gesamt",
    "insgesamt", "mittelwert", "durchschnitt", "moyenne", "totale", "promedio", "min", "max", "minimum",
    "maximum", "sd", "sem", "std", "stdev", "stddev", "stabw", "deviation", "variance", "count", "all",
    "overall",
];
const UNAMBIGUOUS_WORD_COUNT: usize = 17;

/// The summary word that `label` starts or ends with, as `Total (n = 30)` and `North Total` do.
pub fn find_summary_word(label: &[u8]) -> Option<&'static str> {
    let mut words = label.split(|byte| matches!(byte, b' ' | b':' | b'.')).filter(|word| !word.is_empty());
    let find_word = |word: &[u8]| {
        SUMMARY_WORDS.iter().find(|known_word| word.eq_ignore_ascii_case(known_word.as_bytes()))
    };
    find_word(words.next()?).or_else(|| find_word(words.next_back()?)).copied()
}

#[derive(Clone, Copy)]
struct SummaryLabel {
    /// The label is only the summary word.
    is_exact: bool,
    /// The label ends with one of the first `UNAMBIGUOUS_WORD_COUNT` words.
    is_unambiguous: bool,
    /// No text precedes the label.
    is_first_text: bool,
}

fn find_summary_label(line: &Line) -> Option<SummaryLabel> {
    let (cell, word) = line.iterate_text_cells().find_map(|cell| Some((cell, find_summary_word(cell)?)))?;
    let label = String::from_utf8_lossy(cell).trim_end_matches([':', '.']).to_lowercase();
    let is_first_text = line.iterate_text_cells().next() == Some(cell);
    // After the first column, `Average` is more likely a category.
    let is_category = word == "average" && line.get_cell(0) != cell;
    let is_unambiguous =
        label.ends_with(word) && SUMMARY_WORDS[..UNAMBIGUOUS_WORD_COUNT].contains(&word) && !is_category;
    Some(SummaryLabel { is_exact: label == word || label == "grand total", is_unambiguous, is_first_text })
}

/// Whether `value` is `exact_value` rounded to some count of decimals, or equals it within summation error.
fn is_rounding_of(value: f64, exact_value: f64) -> bool {
    let mut scales = (1..10).map(|decimal_count| 10f64.powi(decimal_count));
    scales.any(|scale| ((exact_value * scale).round() / scale - value).abs() <= 1e-9 * value.abs())
}

/// The state of one pass over a table's lines.
pub struct LineClassifier<'a> {
    layout: &'a Layout,
    mapping: &'a ColumnMapping,
    /// For each reason to skip, the description of the first such line and the line count.
    skipped_lines: BTreeMap<&'static str, (String, usize)>,
    /// The pending errors: if a data row follows an apparent end of the table, and if no data row follows
    /// a possible summary.
    error_if_continued: Option<String>,
    error_if_finished: Option<String>,
    is_after_blank: bool,
    column_sums: Vec<f64>,
    row_count: usize,
}

impl<'a> LineClassifier<'a> {
    pub fn new(layout: &'a Layout, mapping: &'a ColumnMapping) -> Self {
        Self {
            layout,
            mapping,
            skipped_lines: BTreeMap::new(),
            error_if_continued: None,
            error_if_finished: None,
            is_after_blank: false,
            column_sums: vec![0.0; mapping.count_values()],
            row_count: 0,
        }
    }

    /// Must be called before data rows are appended to `rows`.
    pub fn begin_data_rows(&mut self, rows: &mut Rows) -> Result<()> {
        self.error_if_continued.take().map_or(Ok(()), |message| Err(anyhow!(message)))?;
        rows.row_count += self.skipped_lines.remove(EMPTY_ROW_REASON).map_or(0, |(_, line_count)| line_count);
        rows.values.resize(rows.row_count * self.mapping.count_values(), f64::NAN);
        (self.error_if_finished, self.is_after_blank) = (None, false);
        Ok(())
    }

    /// Appends the record at `offset` to `rows`, skips it, or returns an error.
    pub fn process_record(&mut self, chunk: &Chunk, offset: usize, rows: &mut Rows) -> Result<()> {
        let mut cursor = Cursor::new(&chunk.text, self.layout.dialect, offset);
        let record = cursor.read_record();
        let describe_error =
            || format!("line {}: {UNCLOSED_QUOTE_MESSAGE}", chunk.get_line_number(cursor.offset));
        let line = Line::new(chunk, record.with_context(describe_error)?, &self.mapping.missing_tokens);
        let Some(reason) = self.find_skip_reason(&line) else { return self.append_row(&line, rows) };
        self.skipped_lines.entry(reason).or_insert_with(|| (line.to_string(), 0)).1 += 1;
        self.is_after_blank |= matches!(reason, BLANK_REASON | EMPTY_ROW_REASON);
        let cause = match reason {
            _ if self.error_if_continued.is_some() => return Ok(()),
            SUMMARY_REASON if self.layout.summary_action.is_none() => SUMMARY_HINT,
            FOOTER_REASON => "is not a row, but rows follow it; correct it",
            _ => return Ok(()),
        };
        let hint = self.suggest_lines(line.get_line_number());
        self.error_if_continued =
            self.error_if_finished.clone().or(Some(format!("{line} {cause}, or {hint}")));
        Ok(())
    }

    fn find_skip_reason(&self, line: &Line) -> Option<&'static str> {
        let (Self { layout, mapping, .. }, record, width) = (self, &line.record, self.layout.columns.len());
        let (has_width, has_number) = (record.has_width(width), self.has_value(line));
        let (has_labels, has_ended) =
            (mapping.targets[0].value_index.is_none(), self.error_if_continued.is_some());
        // pandas writes a missing value in a table of one column as `""`.
        if record.count_used_fields() == 0 && !(width == 1 && record.fields[0].is_quoted) {
            let is_row = mapping.imputes_values() && has_width && width > 1 && mapping.feature_count == width;
            return Some(if is_row { EMPTY_ROW_REASON } else { BLANK_REASON });
        }
        let is_horizontal_rule = record.text.iter().all(|byte| b"-=+:| ".contains(byte))
            && record.text.array_windows().any(|bytes| matches!(bytes, b"---" | b"==="));
        let is_row = has_width && has_number && (has_labels || !record.text.starts_with(b"# "));
        let is_summary = find_summary_label(line).is_some_and(|label| match layout.summary_action {
            Some(action) => action == SummaryAction::Skip && (label.is_exact || label.is_unambiguous),
            None if has_ended => has_number,
            None => label.is_exact && label.is_unambiguous && label.is_first_text,
        });
        let is_title =
            width > 1 && line.is_single_text() && (!has_labels || self.is_after_blank || has_ended);
        // Concatenated files repeat their byte-order mark too.
        let text = record.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record.text);
        let reasons = [
            (layout.header_text.as_deref() == Some(text), "a repeated header"),
            (is_horizontal_rule, "a horizontal rule"),
            (record.has_comment_marker() && !is_row, "a comment"),
            (is_summary, SUMMARY_REASON),
            (!has_number && (!has_width || is_title), FOOTER_REASON),
        ];
        reasons.into_iter().find_map(|(is_applicable, reason)| is_applicable.then_some(reason))
    }

    /// Whether an analyzed column of `line` has a number or a measurement.
    fn has_value(&self, line: &Line) -> bool {
        let mut column_indices = self.mapping.iterate_value_columns().take_while(|&j| j < line.values.len());
        column_indices
            .any(|j| line.values[j].map_or_else(|| is_measurement(line.get_cell(j)), |value| !value.is_nan()))
    }

    fn append_row(&mut self, line: &Line, rows: &mut Rows) -> Result<()> {
        let (layout, mapping, previous_error) = (self.layout, self.mapping, self.error_if_finished.take());
        self.begin_data_rows(rows)?;
        self.validate_shape(line)?;
        let mut parser = RecordParser::new(layout, mapping, line.record.text);
        let mut cursor = Cursor::new(&line.chunk.text, layout.dialect, line.record.range.start);
        if let Err(error) = parser.parse_record(&mut cursor) {
            let line_number = line.get_line_number();
            let may_be_text = !self.has_value(line)
                || (layout.header_line.is_none() && line_number == *layout.data_lines.start());
            let hint =
                if may_be_text { format!("; or {}", self.suggest_lines(line_number)) } else { String::new() };
            bail!("{}{hint}", parser.describe_error(error, line_number));
        }
        parser.push_row(rows);
        if layout.summary_action != Some(SummaryAction::Keep) {
            let summary_label = find_summary_label(line);
            ensure!(!summary_label.is_some_and(|label| label.is_unambiguous), "{line} {SUMMARY_HINT}");
            if summary_label.is_some() || parser.lacks_row_name || line.is_single_text() {
                let hint = self.suggest_lines(line.get_line_number());
                let message =
                    format!("{line} may be a summary, a footer or data; {hint}, or --summary-rows keep");
                self.error_if_finished = previous_error.or(Some(message));
            }
        }
        Ok(())
    }

    /// Rejects a row with another field count, with rows inside quotes, or that starts like a numeric header.
    fn validate_shape(&self, line: &Line) -> Result<()> {
        let (Self { layout, mapping, .. }, field_count, width) =
            (self, line.values.len(), self.layout.columns.len());
        let get_hint = || self.suggest_lines(line.get_line_number());
        ensure!(
            line.record.has_width(width),
            "{line} has {field_count} fields, expected {width}; {}",
            get_hint()
        );

        // Between two ditto marks, the first and the last line are both rows if quotes are ordinary text.
        let mut cursor = Cursor::new(line.record.text, Dialect { has_quotes: false, ..layout.dialect }, 0);
        let is_row = |record: Record| {
            record.fields.len() == field_count
                && self.has_value(&Line::new(line.chunk, record, &mapping.missing_tokens))
        };
        let (first_record, last_record) = (cursor.read_record(), cursor.iterate_records().last());
        ensure!(
            !(last_record.is_some_and(is_row) && first_record.is_some_and(is_row)),
            "{line}: a quoted field contains table rows; pass --no-quotes if quotes are ordinary text"
        );

        let (cell, name) = (line.get_cell(0), layout.columns[0].get_name_bytes());
        let has_numeric_names = || layout.columns.iter().any(|column| column.name.parse::<f64>().is_ok());
        let is_header = (cell == name || (cell.is_empty() && name == b"row")) && has_numeric_names();
        ensure!(!is_header, "{line} starts like the header of a second table; {}", get_hint());
        Ok(())
    }

    /// Adds the new rows of one chunk to the column sums. If the last of them, at `offset`, equals the
    /// sums or the means of all previous rows, that row causes an error if it ends the table.
    pub fn check_last_row(&mut self, values: &[f64], chunk: &Chunk, offset: usize) {
        let mut last_row = &[][..];
        for row in values.chunks_exact(self.column_sums.len().max(1)) {
            let terms = row.iter().map(|&x| if x.is_nan() { 0.0 } else { x });
            self.column_sums.iter_mut().zip(terms).for_each(|(sum, x)| *sum += x);
            (last_row, self.row_count) = (row, self.row_count + 1);
        }
        let cells = self.column_sums.iter().zip(last_row).filter(|(_, x)| !x.is_nan());
        let is_sum = cells.clone().all(|(sum, x)| (sum - 2.0 * x).abs() <= SUM_TOLERANCE * x.abs())
            && self.row_count * cells.clone().filter(|(_, x)| **x != 0.0).count() >= MIN_SUM_CELL_COUNT;
        let is_mean =
            cells.clone().all(|(sum, &x)| is_rounding_of(x, (sum - x) / (self.row_count as f64 - 1.0)))
                && cells.filter(|(_, x)| x.fract() != 0.0).count() >= MIN_NON_INTEGER_COUNT;
        if (is_sum || is_mean)
            && self.row_count > 3
            && self.layout.summary_action != Some(SummaryAction::Keep)
        {
            let line_number = chunk.get_line_number(offset);
            let (statistic, hint) = (if is_sum { "sums" } else { "means" }, self.suggest_lines(line_number));
            let message =
                format!("line {line_number} equals the column {statistic}; {hint}, or --summary-rows keep");
            self.error_if_finished.get_or_insert(message);
        }
    }

    /// The options under which line `line_number` is not a data row.
    fn suggest_lines(&self, line_number: usize) -> String {
        let (first_line_number, next_line_number) = (self.layout.first_line_number, line_number + 1);
        match self.layout.header_line {
            _ if line_number > *self.layout.data_lines.start() => {
                format!("pass --lines {first_line_number}-{} to end the table", line_number - 1)
            }
            Some(header_line) => {
                format!("pass --header {header_line} --lines {next_line_number}- to skip the line")
            }
            None => format!(
                "pass --header {line_number} if it is the header, --lines {next_line_number}- to skip it"
            ),
        }
    }

    /// Ends the pass, and returns one note for each reason to skip.
    pub fn finish_table(self) -> Result<Vec<String>> {
        let notes = self
            .skipped_lines
            .iter()
            .map(|(reason, (line, line_count))| describe_skip(line, *line_count, reason));
        self.error_if_finished.map_or(Ok(notes.collect()), |message| Err(anyhow!(message)))
    }
}
