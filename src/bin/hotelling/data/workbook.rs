//! Converts one sheet of a spreadsheet to CSV, so that the rules for delimited text apply to it.
//! Line numbers of the text are row numbers of the sheet.

use std::io::Cursor;

use anyhow::{Context, Result, bail};
use calamine::{Data, Range, Reader, SheetVisible, open_workbook_auto_from_rs};

use crate::format::fields::write_field;
use crate::format::table::quote_excerpt;

/// `sheet_spec` is a name or a number from 1. Without it, only one visible sheet may have numbers.
pub fn convert_sheet_to_csv(file_bytes: &[u8], sheet_spec: Option<&str>) -> Result<Vec<u8>> {
    let mut workbook = open_workbook_auto_from_rs(Cursor::new(file_bytes))
        .context("the file is a zip archive or an Office document, but not a readable workbook")?;
    let sheets = workbook.sheets_metadata().to_vec();
    let sheet_names = workbook.sheet_names().join(", ");
    if let Some(sheet_spec) = sheet_spec {
        let find_sheet_by_number = || sheets.get(sheet_spec.parse::<usize>().ok()?.checked_sub(1)?);
        let metadata = sheets
            .iter()
            .find(|metadata| metadata.name.eq_ignore_ascii_case(sheet_spec))
            .or_else(find_sheet_by_number);
        let metadata = metadata.with_context(|| {
            format!("--sheet is {}, expected one of: {sheet_names}", quote_excerpt(sheet_spec))
        })?;
        return Ok(format_csv(&workbook.worksheet_range(&metadata.name)?));
    }
    let mut candidates = Vec::new();
    for metadata in sheets.iter().filter(|metadata| metadata.visible == SheetVisible::Visible) {
        let cells = workbook.worksheet_range(&metadata.name)?;
        let has_number = cells.used_cells().any(|(.., cell)| matches!(cell, Data::Float(_) | Data::Int(_)));
        candidates.push(((has_number, !cells.is_empty()), cells));
    }
    let max_rank = candidates.iter().map(|(rank, _)| *rank).max();
    candidates.retain(|(rank, _)| Some(*rank) == max_rank);
    let [(_, cells)] = &candidates[..] else {
        bail!(
            "the workbook has {} candidate sheets, expected 1; pass --sheet with one of: {sheet_names}",
            candidates.len()
        )
    };
    Ok(format_csv(cells))
}

fn format_csv(cells: &Range<Data>) -> Vec<u8> {
    let mut text = vec![b'\n'; cells.start().map_or(0, |(row_index, _)| row_index as usize)];
    for row in cells.rows() {
        for cell in row {
            write_field(&mut text, format_cell(cell).as_bytes());
            text.push(b',');
        }
        text.pop();
        text.push(b'\n');
    }
    text
}

/// A date becomes ISO 8601 text, and therefore a label.
fn format_cell(cell: &Data) -> String {
    match cell {
        Data::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (.., hour, minute, second, _) if time.as_f64() < 1.0 => {
                format!("{hour:02}:{minute:02}:{second:02}")
            }
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        Data::String(text) => text.replace(['\r', '\n'], " "),
        _ => cell.to_string(),
    }
}
