//! A table parses identically for every chunk size, and written numbers and labels read back unchanged.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/bin/hotelling/format/mod.rs"]
mod format;

use format::chunks::{ALL_LINES, ReadStatus};
use format::delimited::TableReader;
use format::fields::write_field;
use format::layout::{Layout, LayoutOptions, SummaryAction};
use format::number::{DecimalMark, MissingTokens};
use format::table::{ColumnMapping, ColumnTarget, ColumnType, MissingAction, Rows};

fn create_default_options() -> LayoutOptions<'static> {
    LayoutOptions {
        delimiter: None,
        ignores_quotes: false,
        decimal_mark: None,
        header_line: None,
        line_range: ALL_LINES,
        summary_action: None,
        missing_tokens: MissingTokens::default(),
        expected_names: &[],
    }
}

/// Reads numeric columns as features and the others as labels. Returns the rows and the notes.
fn read_table(text: &[u8], layout: &Layout, chunk_bytes: usize) -> Result<(Rows, Vec<String>), String> {
    let mut mapping = ColumnMapping { missing_action: MissingAction::Mean, ..ColumnMapping::default() };
    for column in &layout.columns {
        let is_number = column.column_type.is_number();
        mapping.targets.push(ColumnTarget {
            value_index: is_number.then_some(mapping.feature_count),
            label_index: (!is_number).then_some(mapping.label_count),
            must_be_empty: column.column_type == ColumnType::Empty,
        });
        *if is_number { &mut mapping.feature_count } else { &mut mapping.label_count } += 1;
    }
    let (mut reader, mut rows) = (TableReader::new(text, layout, &mapping, chunk_bytes), Rows::default());
    while reader.read_rows(&mut rows).map_err(|error| error.to_string())? != ReadStatus::Finished {}
    assert_eq!(rows.values.len(), rows.row_count * mapping.feature_count);
    assert!(!rows.values.iter().any(|value| value.is_infinite()));
    // NaN, a missing value, would not equal itself.
    rows.values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::INFINITY);
    Ok((rows, reader.finish_table().map_err(|error| error.to_string())?))
}

/// `selector` chooses the chunk size and the options.
fn check_chunk_independence(text: &[u8], selector: usize) {
    let options = LayoutOptions {
        header_line: [None, None, Some(0), Some(1), Some(3)][selector % 5],
        line_range: [ALL_LINES, ALL_LINES, 2..=usize::MAX, 3..=6][selector / 64].clone(),
        ..create_default_options()
    };
    if let Ok(layout) = Layout::detect_layout(text, &options) {
        assert_eq!(read_table(text, &layout, selector % 32 + 1), read_table(text, &layout, text.len() + 1));
    }
}

/// Each nine bytes become a row: a number, and a label of the same bytes.
fn check_round_trip(bytes: &[u8], selector: usize) {
    let (delimiter, decimal_mark) =
        [(',', DecimalMark::Point), (';', DecimalMark::Comma), ('\t', DecimalMark::Comma)][selector % 3];
    let line_end = ["\n", "\r\n", "\r"][selector / 3 % 3];
    let (mut text, mut expected) = (format!("x{delimiter}name{line_end}").into_bytes(), Rows::default());
    for row in bytes.as_chunks::<9>().0 {
        let value = f64::from_le_bytes(*row.first_chunk().unwrap());
        if value.is_finite() {
            // A last line of one field prevents the label from resembling rows between ditto marks.
            let label = [b"z", &row[..], b"\nz"].concat();
            let number_field = format!("{value:e}{delimiter}");
            text.extend(
                number_field.bytes().map(|byte| if byte == b'.' { decimal_mark.to_byte() } else { byte }),
            );
            write_field(&mut text, &label);
            text.extend(line_end.bytes());
            expected.row_count += 1;
            expected.values.push(value);
            expected.labels.push_label(&label);
        }
    }
    if expected.row_count > 0 {
        // A random last value can equal the sum of the others.
        let options = LayoutOptions {
            delimiter: Some(delimiter as u8),
            summary_action: Some(SummaryAction::Keep),
            ..create_default_options()
        };
        let layout = Layout::detect_layout(&text[..], &options).unwrap();
        assert_eq!(read_table(&text, &layout, selector + 1), Ok((expected, Vec::new())));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [selector, text @ ..] = bytes {
        drop(format::signature::detect_format(text, text));
        // On a worker thread, each small buffer does not have to wake the pool.
        rayon::scope(|_| {
            check_chunk_independence(text, usize::from(*selector));
            check_round_trip(text, usize::from(*selector));
        });
    }
});
