//! The types that all formats share: columns, their mapping to rows in memory, and those rows.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use hotelling::MissingPolicy;

use super::layout::identifiers::ValuePattern;
use super::number::MissingTokens;

/// The column count is limited because each column uses about 200 bytes, and a short file header can
/// declare any count.
const MAX_COLUMN_COUNT: usize = 1 << 24;
/// The maximum length in characters of user text in a message, sufficient to identify a line.
const MAX_EXCERPT_LENGTH: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnType {
    Number(ValuePattern),
    Text,
    /// The column has no value in the sampled rows.
    Empty,
}

impl ColumnType {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(_))
    }

    pub fn get_pattern(self) -> Option<ValuePattern> {
        if let Self::Number(pattern) = self { Some(pattern) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// The bytes of a name that is not valid UTF-8, which output files reproduce.
    raw_name: Option<Box<[u8]>>,
    pub column_type: ColumnType,
}

impl Column {
    pub fn new(name: &[u8], column_type: ColumnType) -> Self {
        let raw_name = str::from_utf8(name).is_err().then(|| name.into());
        Self { name: String::from_utf8_lossy(name).trim().into(), raw_name, column_type }
    }

    pub fn get_name_bytes(&self) -> &[u8] {
        self.raw_name.as_deref().unwrap_or(self.name.as_bytes())
    }
}

/// Numeric columns with R's default names: V1, V2 and so on.
pub fn create_unnamed_columns(column_count: usize) -> Result<Vec<Column>> {
    ensure!(
        (1..=MAX_COLUMN_COUNT).contains(&column_count),
        "the column count is {column_count}, expected 1 to {MAX_COLUMN_COUNT}"
    );
    let column_type = ColumnType::Number(ValuePattern::default());
    Ok((1..=column_count)
        .map(|column_number| Column::new(format!("V{column_number}").as_bytes(), column_type))
        .collect())
}

/// Assigns the default name to an unnamed column, and appends the column number to a duplicate name.
pub fn make_names_unique(columns: &mut [Column]) {
    let mut used_names = HashSet::new();
    for (column_number, column) in (1usize..).zip(columns) {
        if column.name.is_empty() {
            column.name = format!("V{column_number}");
        }
        while !used_names.insert(column.name.clone()) {
            column.name = format!("{}.{column_number}", column.name);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum MissingAction {
    /// Stop with an error
    #[default]
    Error,
    /// Exclude the row
    Drop,
    /// Impute the column's mean
    Mean,
    /// Impute from the other columns by iterative PCA; requires -k or --select
    Iterative,
}

impl MissingAction {
    /// The library's policy for the missing values that are passed to it.
    pub fn to_policy(self) -> MissingPolicy {
        match self {
            Self::Error | Self::Drop => MissingPolicy::Error,
            Self::Mean => MissingPolicy::Mean,
            Self::Iterative => MissingPolicy::Iterative,
        }
    }
}

/// The destination of one file column in [`Rows`].
#[derive(Clone, Copy, Default)]
pub struct ColumnTarget {
    pub value_index: Option<usize>,
    pub label_index: Option<usize>,
    /// The column is excluded because its sampled rows are empty, so a later number is an error.
    pub must_be_empty: bool,
}

/// The mapping from the columns of one file to [`Rows`].
#[derive(Clone, Default)]
pub struct ColumnMapping {
    pub targets: Vec<ColumnTarget>,
    pub feature_count: usize,
    /// Whether a weight follows the features.
    pub has_weight: bool,
    pub label_count: usize,
    pub missing_action: MissingAction,
    pub missing_tokens: MissingTokens,
}

impl ColumnMapping {
    pub fn count_values(&self) -> usize {
        self.feature_count + usize::from(self.has_weight)
    }

    pub fn imputes_values(&self) -> bool {
        matches!(self.missing_action, MissingAction::Mean | MissingAction::Iterative)
    }

    /// The columns of the features and of the weight, in file order.
    pub fn iterate_value_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.targets.len()).filter(|&j| self.targets[j].value_index.is_some())
    }

    /// The columns of the features, if they are adjacent, in order and usable without a copy.
    pub fn find_contiguous_features(&self) -> Option<Range<usize>> {
        let first_index = self.targets.iter().position(|target| target.value_index.is_some())?;
        let value_indices = self.targets[first_index..].iter().map_while(|target| target.value_index);
        let needs_copy =
            self.has_weight || self.missing_action == MissingAction::Drop || self.missing_tokens.has_codes();
        (!needs_copy && value_indices.eq(0..self.feature_count))
            .then_some(first_index..first_index + self.feature_count)
    }

    /// The file column of each label, or `None` if this file lacks it.
    pub fn find_label_columns(&self) -> Vec<Option<usize>> {
        let find_column = |index| self.targets.iter().position(|target| target.label_index == Some(index));
        (0..self.label_count).map(find_column).collect()
    }

    /// Returns the number to store at `value_index` of a row. NaN is a missing value.
    pub fn validate_value(&self, value_index: usize, value: f64) -> Result<f64, ValueError> {
        let value = if self.missing_tokens.contains_code(value) { f64::NAN } else { value };
        let is_weight = value_index == self.feature_count;
        match self.missing_action {
            _ if value.is_infinite() => Err(ValueError::Infinite(value)),
            _ if is_weight && value < 0.0 => Err(ValueError::NegativeWeight(value)),
            _ if !value.is_nan() => Ok(value),
            MissingAction::Drop => Ok(value),
            _ if is_weight => Err(ValueError::MissingWeight),
            MissingAction::Error => Err(ValueError::MissingValue),
            _ => Ok(value),
        }
    }
}

/// The reason why [`ColumnMapping::validate_value`] rejects a value.
#[derive(Clone, Copy, Debug)]
pub enum ValueError {
    Infinite(f64),
    NegativeWeight(f64),
    MissingWeight,
    MissingValue,
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Infinite(value) => write!(f, "the value is infinite ({value}), expected a finite number"),
            Self::NegativeWeight(weight) => {
                write!(f, "the weight is negative ({weight:?}), expected at least 0")
            }
            Self::MissingWeight => {
                write!(f, "the weight is missing; pass --missing drop to exclude such rows")
            }
            Self::MissingValue => write!(f, "the value is missing; pass --missing drop, mean or iterative"),
        }
    }
}

/// Byte strings in one buffer. They are not decoded, so that the output preserves any encoding.
#[derive(Debug, Default, PartialEq)]
pub struct Labels {
    bytes: Vec<u8>,
    end_offsets: Vec<usize>,
}

impl Labels {
    pub fn push_label(&mut self, label: &[u8]) {
        self.bytes.extend_from_slice(label);
        self.end_offsets.push(self.bytes.len());
    }

    pub fn get_label(&self, index: usize) -> &[u8] {
        let start_offset = index.checked_sub(1).map_or(0, |previous_index| self.end_offsets[previous_index]);
        &self.bytes[start_offset..self.end_offsets[index]]
    }

    /// The labels of `row_range`, in a table with `label_count` labels per row.
    pub fn iterate_rows(&self, row_range: Range<usize>, label_count: usize) -> impl Iterator<Item = &[u8]> {
        (row_range.start * label_count..row_range.end * label_count).map(|index| self.get_label(index))
    }

    pub fn append_rows(&mut self, other: &Self, row_range: Range<usize>, label_count: usize) {
        other.iterate_rows(row_range, label_count).for_each(|label| self.push_label(label));
    }
}

/// The values and the labels of consecutive rows, both in row-major order.
#[derive(Debug, Default, PartialEq)]
pub struct Rows {
    pub row_count: usize,
    pub values: Vec<f64>,
    pub labels: Labels,
}

impl Rows {
    pub fn clear_rows(&mut self) {
        self.row_count = 0;
        self.values.clear();
        self.labels.bytes.clear();
        self.labels.end_offsets.clear();
    }

    pub fn append_rows(&mut self, other: &Self, row_range: Range<usize>) {
        let Some(value_count) = other.values.len().checked_div(other.row_count) else { return };
        self.row_count += row_range.len();
        self.values
            .extend_from_slice(&other.values[row_range.start * value_count..row_range.end * value_count]);
        self.labels.append_rows(&other.labels, row_range, other.labels.end_offsets.len() / other.row_count);
    }

    /// Removes each row that has a NaN, and returns their count.
    pub fn remove_incomplete_rows(&mut self, value_count: usize) -> usize {
        let mut complete_rows = Self::default();
        for (i, row) in self.values.chunks_exact(value_count).enumerate() {
            if !row.iter().any(|value| value.is_nan()) {
                complete_rows.append_rows(self, i..i + 1);
            }
        }
        let removed_row_count = self.row_count - complete_rows.row_count;
        *self = complete_rows;
        removed_row_count
    }
}

/// The start of `text` in quotes, for a message.
pub fn quote_excerpt(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    match text.char_indices().nth(MAX_EXCERPT_LENGTH) {
        Some((end_offset, _)) => format!("\"{}...\"", &text[..end_offset]),
        None => format!("\"{text}\""),
    }
}
