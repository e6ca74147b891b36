//! Classifies each line and each column of a delimited table. The first lines determine the
//! delimiter, the header, the column types and the number format; `body` checks the lines below.

mod body;
mod columns;
mod header;
pub mod identifiers;
mod sample;

use std::io::Read;
use std::ops::RangeInclusive;

use anyhow::{Context, Result};

use super::chunks::{CHUNK_BYTES, Chunk, ChunkReader, ReadStatus, count_line_ends, find_last_line_end};
use super::fields::Dialect;
use super::number::{DecimalMark, MissingTokens};
use super::table::Column;
pub use body::{LineClassifier, find_summary_word};
use sample::{Line, Sample};

/// The sample is one chunk, extended up to these limits if its lines are long.
const MIN_SAMPLE_LINES: usize = 64;
const MAX_SAMPLE_BYTES: usize = 16 * CHUNK_BYTES;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum SummaryAction {
    Skip,
    Keep,
}

/// The user's settings. Unset options are detected.
pub struct LayoutOptions<'a> {
    pub delimiter: Option<u8>,
    pub ignores_quotes: bool,
    pub decimal_mark: Option<DecimalMark>,
    /// The line number of the header, or 0 for none.
    pub header_line: Option<usize>,
    pub line_range: RangeInclusive<usize>,
    pub summary_action: Option<SummaryAction>,
    pub missing_tokens: MissingTokens,
    /// The column names of a model. A line that contains all of them is the header.
    pub expected_names: &'a [String],
}

#[derive(Clone, Copy)]
pub struct NumberFormat {
    pub decimal_mark: DecimalMark,
    /// Whether the opposite mark in a cell such as `1,250` is known to group thousands.
    pub has_grouping: bool,
    /// If false, a cell such as `1.250` is an error.
    pub is_mark_confirmed: bool,
}

pub struct Layout {
    pub dialect: Dialect,
    pub number_format: NumberFormat,
    pub columns: Vec<Column>,
    /// Whether each column lacks a value in at most 3 of the sampled rows, and in under half of them.
    pub is_mostly_filled: Vec<bool>,
    pub header_line: Option<usize>,
    /// The header's bytes, which recur in concatenated files. `None` if a data row could equal them.
    pub header_text: Option<Vec<u8>>,
    /// The start of `--lines`, and the lines from the first data row on.
    pub first_line_number: usize,
    pub data_lines: RangeInclusive<usize>,
    pub summary_action: Option<SummaryAction>,
    pub notes: Vec<String>,
}

impl Layout {
    pub fn detect_layout(reader: impl Read, options: &LayoutOptions) -> Result<Self> {
        let first_line_number = *options.line_range.start();
        let mut chunk_reader = ChunkReader::new(reader, CHUNK_BYTES, options.line_range.clone());
        let (mut sample, mut chunk) = (Chunk::default(), Chunk::default());
        sample.previous_line_count = first_line_number - 1;
        // A header above `line_range` is treated as the line just before it.
        if let Some(header_line) =
            options.header_line.filter(|line_number| (1..first_line_number).contains(line_number))
        {
            chunk_reader.line_range = header_line..=header_line;
            while chunk_reader.read_chunk(&mut sample, find_last_line_end)? == ReadStatus::Paused {}
            (chunk_reader.line_range, sample.previous_line_count) =
                (options.line_range.clone(), first_line_number - 2);
        }
        loop {
            let status = chunk_reader.read_chunk(&mut chunk, find_last_line_end)?;
            sample.text.append(&mut chunk.text);
            let min_line_count = if sample.text.len() < MAX_SAMPLE_BYTES { MIN_SAMPLE_LINES } else { 3 };
            if status == ReadStatus::Finished || count_line_ends(&sample.text) >= min_line_count {
                return Self::from_sample(&sample, options);
            }
            // The rows of a slow pipe are processed as soon as they determine a layout.
            if status == ReadStatus::Paused
                && let Ok(layout) = Self::from_sample(&sample, options)
            {
                return Ok(layout);
            }
        }
    }

    fn from_sample(chunk: &Chunk, options: &LayoutOptions) -> Result<Self> {
        let sample = Sample::split_text(chunk, options)?;
        let (header_index, data_index) = sample.locate_table()?;
        let header = header_index.map(|index| &sample.lines[index]);
        let first_row = sample.lines.get(data_index).with_context(|| {
            format!(
                "no row of numbers follows the header on line {}",
                header.map_or(0, Line::get_line_number)
            )
        })?;
        let columns = sample.create_columns(header, data_index)?;

        let skipped_indices: Vec<_> = (0..data_index).filter(|&index| Some(index) != header_index).collect();
        let mut notes = Vec::new();
        if let Some(&index) = skipped_indices.first() {
            notes.push(describe_skip(&sample.lines[index], skipped_indices.len(), "text above the data"));
        }
        match (options.header_line, header) {
            (None, None) => notes.push("found no header, so the columns are named V1, V2 and so on".into()),
            (None, Some(line)) if line.is_mostly_numeric() => {
                notes.push(format!("{line} is the header; pass --header 0 if it is data"));
            }
            _ => {}
        }
        let is_distinct_from_rows =
            |line: &&Line| options.header_line.is_none() || line.values.contains(&None);
        Ok(Self {
            dialect: sample.dialect,
            number_format: sample.detect_number_format(&columns, data_index),
            is_mostly_filled: (0..columns.len()).map(|j| sample.is_mostly_filled(j, data_index)).collect(),
            columns,
            header_line: header.map(|line| options.header_line.unwrap_or(line.get_line_number())),
            header_text: header.filter(is_distinct_from_rows).map(|line| line.record.text.to_vec()),
            first_line_number: *options.line_range.start(),
            data_lines: first_row.get_line_number()..=*options.line_range.end(),
            summary_action: options.summary_action,
            notes,
        })
    }
}

fn describe_skip(first_line: impl std::fmt::Display, line_count: usize, reason: &str) -> String {
    match line_count {
        1 => format!("skipped {first_line} as {reason}"),
        _ => format!("skipped {first_line} and {} more, each as {reason}", line_count - 1),
    }
}
