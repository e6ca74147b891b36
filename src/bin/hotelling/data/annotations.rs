//! Tables of text that accompany the data: `--annotations` for its rows, `--column-names` for its columns.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::input::{Input, InputTable, convert_workbook};
use super::request::InputRequest;
use super::selection::ColumnSelection;
use super::source::Source;
use crate::format::chunks::count_line_ends;
use crate::format::fields::{Cursor, Dialect, Field, Record, UNCLOSED_QUOTE_MESSAGE};
use crate::format::signature::FileFormat;
use crate::format::table::{Column, ColumnType, Labels, make_names_unique, quote_excerpt};
use crate::terminal;

type TextRow = Vec<Vec<u8>>;

/// The count of leading lines that are searched for a header with a known column name.
const MAX_PREAMBLE_LINE_COUNT: usize = 20;

/// Reads the non-blank lines of `path`, split at the first of tab, comma and semicolon that occurs in most
/// of them, without empty columns. The table starts at the line that has a name of `label_columns`, or
/// else after any titles.
fn read_text_table(path: &Path, request: &InputRequest, label_columns: &[Column]) -> Result<Vec<TextRow>> {
    let mut source = Source::open_path(path, request.input_args.encoding, false)?;
    if source.format == FileFormat::Workbook {
        source = convert_workbook(&source, None)?;
    }
    ensure!(
        source.format == FileFormat::Delimited,
        "the file is {}, expected delimited text or a workbook",
        source.format
    );
    let mut text = Vec::new();
    source.open_text()?.read_to_end(&mut text)?;
    let split_records = |delimiter| {
        let mut cursor =
            Cursor::new(&text, Dialect { delimiter, has_quotes: !request.input_args.no_quotes }, 0);
        let records: Vec<_> = cursor.iterate_records().collect();
        (!cursor.has_field).then_some(records)
    };
    let is_split = |records: &Vec<Record>| {
        records.len() < 2 * records.iter().filter(|record| record.fields.len() > 1).count()
    };
    let records = b"\t,;".iter().filter_map(|&delimiter| split_records(delimiter)).find(is_split);
    let records = records.or_else(|| split_records(b'\x1f')).context(UNCLOSED_QUOTE_MESSAGE)?;
    let field_count = records.get(records.len() / 2).context("the file is empty")?.fields.len();

    let is_label_name = |field: &Field| {
        label_columns.iter().any(|label| field.bytes.eq_ignore_ascii_case(label.get_name_bytes()))
    };
    let has_second_column = records.iter().any(|record| record.count_used_fields() > 1);
    // R writes no name for its row names, so its header has one field fewer.
    let is_title = |record: &&Record| {
        has_second_column && record.count_used_fields() == 1 && record.fields.len() + 1 != field_count
    };
    let start_index = records
        .iter()
        .take(MAX_PREAMBLE_LINE_COUNT)
        .position(|record| record.fields.iter().any(is_label_name));
    let start_index = start_index.unwrap_or_else(|| records.iter().take_while(is_title).count());
    if start_index > 0 {
        terminal::print_note(format!("{}: lines skipped above the table: {start_index}", source.name));
    }
    let is_last_field_used =
        records[start_index..].iter().any(|record| record.count_used_fields() == field_count);
    let mut rows: Vec<TextRow> = Vec::new();
    for Record { range, text: line, fields } in &records[start_index..] {
        let mut row: TextRow = fields.iter().map(|field| field.unescape_quotes().into()).collect();
        if rows.is_empty() && row.len() + 1 == field_count {
            row.insert(if is_last_field_used { 0 } else { row.len() }, Vec::new());
        }
        ensure!(
            row.get(field_count..).is_some_and(|extra_fields| extra_fields.iter().all(Vec::is_empty)),
            "line {} ({}) has {} fields, expected {field_count}",
            count_line_ends(&text[..range.start]) + 1,
            quote_excerpt(line),
            fields.len()
        );
        rows.push(row);
    }
    let used_column_indices: Vec<_> =
        (0..field_count).filter(|&j| rows.iter().any(|row| !row[j].is_empty())).collect();
    Ok(rows
        .into_iter()
        .map(|mut row| used_column_indices.iter().map(|&j| std::mem::take(&mut row[j])).collect())
        .collect())
}

impl Input {
    /// Renames the columns with the first field of each line of `path`, or with its only line.
    pub fn load_column_names(&mut self, path: &Path, request: &InputRequest) -> Result<()> {
        let column_count =
            if let InputTable::Array(array) = self.table { array.column_count } else { self.columns.len() };
        let rows = read_text_table(path, request, &[])?;
        let names: Vec<_> = match &rows[..] {
            [row] => row.iter().collect(),
            [_header, rows @ ..] if rows.len() == column_count => rows.iter().map(|row| &row[0]).collect(),
            rows => rows.iter().map(|row| &row[0]).collect(),
        };
        ensure!(
            names.len() == column_count,
            "the file has {} names, expected {column_count} (the column count)",
            names.len()
        );
        for (column, name) in self.columns.iter_mut().zip(names) {
            *column = Column::new(name, column.column_type);
        }
        make_names_unique(&mut self.columns);
        self.has_header = true;
        Ok(())
    }
}

impl ColumnSelection {
    /// Adds the columns of the file `path` to `labels`, the labels of all `row_count` rows.
    pub fn join_annotations(
        &mut self,
        path: &Path,
        request: &InputRequest,
        labels: &Labels,
        row_count: usize,
    ) -> Result<Labels> {
        let table = read_text_table(path, request, &self.labels)?;
        let label_count = self.labels.len();
        let get_label = |i: usize, label_index: usize| labels.get_label(i * label_count + label_index);
        let find_common_column = |label_index: usize| {
            let is_same_name =
                |name: &Vec<u8>| name.eq_ignore_ascii_case(self.labels[label_index].get_name_bytes());
            table[0].iter().position(is_same_name).map(|j| (label_index, j))
        };
        // The key is a label column that the file also has, or else the row names and its first column.
        let row_name_key = (self.has_row_names && table[0].len() > 1).then_some((0, 0));
        let key_indices = (0..label_count).find_map(find_common_column).or(row_name_key);
        let (mut key_column_index, mut joined_indices) = (None, None);
        if let Some((label_index, j)) = key_indices {
            let row_names: Vec<_> = (0..row_count).map(|i| get_label(i, label_index)).collect();
            // Labels with duplicates are groups, which identify no row, so they allow a join by position.
            let has_groups = HashSet::<&&[u8]>::from_iter(&row_names).len() < row_count;
            let keys: Vec<_> = table.iter().map(|row| &row[j][..]).collect();
            let indices_by_key: HashMap<_, _> = keys.iter().copied().zip(0..).collect();
            let has_match = row_names.iter().any(|name| indices_by_key.contains_key(name));
            ensure!(
                has_match || has_groups,
                "no value of its column {} is a row name of the data, such as {} in the column {}; \
                 to join by position, pass that column to --drop",
                j + 1,
                quote_excerpt(row_names[0]),
                quote_excerpt(&self.labels[label_index].name)
            );
            key_column_index = has_match.then_some(j);
            if has_match && !(has_groups && keys.ends_with(&row_names) && keys.len() <= row_count + 1) {
                if let Some(row) = table.iter().find(|&row| table[indices_by_key[&row[j][..]]] != *row) {
                    bail!("the row name {} occurs twice", quote_excerpt(&row[j]));
                }
                let row_indices: Vec<_> =
                    row_names.iter().map(|name| indices_by_key.get(name).copied()).collect();
                joined_indices = Some((!row_names.contains(&keys[0]), row_indices));
            }
        }
        let (has_header, row_indices) = match (joined_indices, table.len().checked_sub(row_count)) {
            (Some(joined_indices), _) => joined_indices,
            (None, Some(header_line_count @ 0..=1)) => {
                (header_line_count == 1, (header_line_count..table.len()).map(Some).collect())
            }
            _ => bail!(
                "the file has {} lines, expected {row_count} (the row count) and an optional header",
                table.len()
            ),
        };
        let unmatched_row_count = row_indices.iter().filter(|index| index.is_none()).count();
        if unmatched_row_count > 0 {
            terminal::print_note(format!(
                "{}: rows without an annotation: {unmatched_row_count}",
                path.display()
            ));
        }

        let added_column_indices: Vec<_> =
            (0..table[0].len()).filter(|&j| Some(j) != key_column_index).collect();
        let mut joined_labels = Labels::default();
        for (i, row_index) in row_indices.into_iter().enumerate() {
            joined_labels.append_rows(labels, i..i + 1, label_count);
            added_column_indices
                .iter()
                .for_each(|&j| joined_labels.push_label(row_index.map_or(b"", |index| &table[index][j])));
        }
        let file_name = path.file_prefix().unwrap_or_default().as_encoded_bytes();
        let get_name =
            |j: usize| if has_header && !table[0][j].is_empty() { &table[0][j] } else { file_name };
        self.labels
            .extend(added_column_indices.into_iter().map(|j| Column::new(get_name(j), ColumnType::Text)));
        make_names_unique(&mut self.labels);
        self.has_row_names |= label_count == 0;
        Ok(joined_labels)
    }
}
