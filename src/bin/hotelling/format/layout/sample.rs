//! The first lines of a table, split by the delimiter that yields the most numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};

use super::LayoutOptions;
use crate::format::chunks::Chunk;
use crate::format::fields::{Cursor, Dialect, Record, UNCLOSED_QUOTE_MESSAGE};
use crate::format::number::{DecimalMark, MissingTokens};
use crate::format::table::{ColumnType, quote_excerpt};

/// Bounds the time of detection on short lines.
const MAX_SAMPLE_RECORDS: usize = 2000;
/// The candidate delimiters, in order of preference for equal scores.
const DELIMITERS: [u8; 5] = *b",\t;| ";
/// The factor on the score of a delimiter that also splits a header into the table's width.
const HEADER_SCORE_FACTOR: usize = 4;

/// A record with the values of its fields, before it is known to be data.
pub struct Line<'a> {
    pub chunk: &'a Chunk,
    pub record: Record<'a>,
    /// The value of each field under either decimal mark: NaN if the field is missing, `None` if it is text.
    pub values: Vec<Option<f64>>,
}

impl<'a> Line<'a> {
    pub fn new(chunk: &'a Chunk, record: Record<'a>, missing_tokens: &MissingTokens) -> Self {
        let values = record.fields.iter().map(|field| missing_tokens.parse_cell(field.bytes)).collect();
        Self { chunk, record, values }
    }

    pub fn get_cell(&self, j: usize) -> &'a [u8] {
        self.record.fields[j].bytes
    }

    pub fn get_number(&self, j: usize) -> Option<f64> {
        self.values.get(j)?.filter(|value| !value.is_nan())
    }

    pub fn iterate_number_cells(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.values.len()).filter(|&j| self.get_number(j).is_some()).map(|j| self.get_cell(j))
    }

    pub fn iterate_text_cells(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.values.len()).filter(|&j| self.values[j].is_none()).map(|j| self.get_cell(j))
    }

    pub fn has_number(&self) -> bool {
        self.iterate_number_cells().next().is_some()
    }

    pub fn is_mostly_numeric(&self) -> bool {
        self.iterate_number_cells().count() > self.iterate_text_cells().count().max(1)
    }

    /// Whether exactly one field is not empty, and that field is text.
    pub fn is_single_text(&self) -> bool {
        self.record.count_nonempty_fields() == 1 && self.values.contains(&None)
    }

    pub fn get_line_number(&self) -> usize {
        self.chunk.get_line_number(self.record.range.start)
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "line {} ({})", self.get_line_number(), quote_excerpt(self.record.text))
    }
}

pub struct Sample<'a> {
    pub options: &'a LayoutOptions<'a>,
    pub dialect: Dialect,
    /// The lines that are not blank.
    pub lines: Vec<Line<'a>>,
    /// The field count of the lines that contain the most numbers, and the types of those fields.
    pub width: usize,
    pub column_types: Vec<ColumnType>,
}

impl<'a> Sample<'a> {
    pub fn split_text(chunk: &'a Chunk, options: &'a LayoutOptions) -> Result<Self> {
        // A decimal comma in a comma-separated file needs quotes.
        let skips_comma = options.decimal_mark == Some(DecimalMark::Comma) && !chunk.text.contains(&b'"');
        let default_delimiters = &DELIMITERS[skips_comma.into()..];
        let delimiters = options.delimiter.as_ref().map_or(default_delimiters, std::slice::from_ref);
        let candidates = delimiters.iter().map(|&delimiter| Self::split_lines(chunk, options, delimiter));
        let best_candidate = candidates.min_by_key(|(sample, score, _)| (sample.width < 2, Reverse(*score)));
        let (mut sample, _, cursor) = best_candidate.expect("`delimiters` is not empty");
        match sample.lines.iter().position(|line| sample.is_row(line)) {
            Some(index) => {
                sample.column_types = (0..sample.width).map(|j| sample.infer_type(j, index)).collect()
            }
            None if cursor.has_field && sample.lines.len() < MAX_SAMPLE_RECORDS => {
                bail!("line {}: {UNCLOSED_QUOTE_MESSAGE}", chunk.get_line_number(cursor.offset))
            }
            None if sample.lines.is_empty() => bail!("the file is empty, or --lines selects no text"),
            None if chunk.text.contains(&0) => bail!("the file is binary, or needs --encoding"),
            None => bail!("found no row of numbers"),
        }
        Ok(sample)
    }

    /// Splits `chunk` at `delimiter`. Returns the sample, its score, which counts the bytes of numbers in
    /// the rows, and a cursor at its end.
    fn split_lines(chunk: &'a Chunk, options: &'a LayoutOptions, delimiter: u8) -> (Self, usize, Cursor<'a>) {
        let dialect = Dialect { delimiter, has_quotes: !options.ignores_quotes };
        let mut cursor = Cursor::new(&chunk.text, dialect, 0);
        let parse_record = |mut record: Record<'a>| {
            // The `#` before a header that NumPy wrote is not a column.
            if delimiter == b' ' && record.text.starts_with(b"# ") && record.fields.len() > 1 {
                record.fields.remove(0);
            }
            Line::new(chunk, record, &options.missing_tokens)
        };
        let lines: Vec<_> = cursor.iterate_records().take(MAX_SAMPLE_RECORDS).map(parse_record).collect();

        // Spaces also split dates and phrases into numbers, but leave the true delimiter in a field.
        let has_other_delimiter = |line: &Line| {
            let fields = line.record.fields.iter().zip(&line.values);
            let unquoted_texts = fields.filter(|(field, value)| value.is_none() && !field.is_quoted);
            unquoted_texts.flat_map(|(field, _)| field.bytes).any(|byte| DELIMITERS.contains(byte))
        };
        let mut scores_by_width = BTreeMap::new();
        for line in lines.iter().filter(|line| delimiter != b' ' || !has_other_delimiter(line)) {
            for cell in line.iterate_number_cells() {
                *scores_by_width.entry(line.values.len()).or_insert(0) += cell.len() + 1;
            }
        }
        let (width, mut score) =
            scores_by_width.into_iter().max_by_key(|&(_, score)| score).unwrap_or_default();
        if lines.iter().find(|line| line.values.len() == width).is_some_and(|line| !line.has_number()) {
            score *= HEADER_SCORE_FACTOR;
        }
        (Self { options, dialect, lines, width, column_types: Vec::new() }, score, cursor)
    }

    /// Whether `line` has `width` fields and at least one number.
    pub fn is_row(&self, line: &Line) -> bool {
        line.values.len() == self.width && line.has_number()
    }

    pub fn iterate_rows(&self, start_index: usize) -> impl Iterator<Item = &Line<'a>> {
        self.lines[start_index..].iter().filter(|line| self.is_row(line))
    }
}
