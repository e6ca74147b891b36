//! An accepted array lies inside its file, and its view has the same values as its conversion.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/bin/hotelling/format/mod.rs"]
mod format;

use format::npy::{Array, MAGIC, ScalarType};
use format::table::{ColumnMapping, ColumnTarget, Rows, create_unnamed_columns};

fn check_file(file: &[u8]) {
    let Ok(array) = Array::parse_header(file, file.len() as u64) else { return };
    let (row_range, feature_count) = (array.row_count / 2..array.row_count, array.column_count);
    let bytes: Vec<u8> =
        array.locate_rows(row_range.clone()).flat_map(|byte_range| &file[byte_range]).copied().collect();
    let targets =
        (0..feature_count).map(|j| ColumnTarget { value_index: Some(j), ..ColumnTarget::default() });
    let mapping = ColumnMapping { targets: targets.collect(), feature_count, ..ColumnMapping::default() };
    let (columns, mut rows) = (create_unnamed_columns(feature_count).unwrap(), Rows::default());
    if array.convert_rows((&bytes, row_range.clone()), (&columns, &mapping), |_| b"", &mut rows).is_err() {
        return;
    }
    assert!(
        rows.values.len() == row_range.len() * feature_count
            && rows.values.iter().all(|value| value.is_finite())
    );
    let viewed_values: Option<Vec<f64>> = match array.scalar_type {
        ScalarType::F64 => array.view_rows::<f64>(&bytes).map(|view| view.to_mat().into_vec()),
        ScalarType::I16 => array
            .view_rows::<i16>(&bytes)
            .map(|view| view.to_mat().into_vec().into_iter().map(f64::from).collect()),
        _ => None,
    };
    assert!(viewed_values.is_none_or(|values| values == rows.values));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_file(&[MAGIC, bytes].concat());
    // A valid header with fuzzed fields, because mutation alone rarely produces valid header syntax.
    // Bits 0 and 1 of `order_flags` select the byte order, and bit 2 is `fortran_order`.
    let [order_flags, type_character, size_character, row_count, column_count, element_bytes @ ..] = bytes
    else {
        return;
    };
    let type_descriptor =
        String::from_utf8_lossy(&[b"<>|="[usize::from(order_flags % 4)], *type_character, *size_character])
            .into_owned();
    let fortran_order = if order_flags & 4 == 0 { "False" } else { "True" };
    let header_text = format!(
        "{{'descr': '{type_descriptor}', 'fortran_order': {fortran_order}, \
         'shape': ({row_count}, {column_count})}}"
    );
    check_file(&[MAGIC, &[1, 0, 118, 0], format!("{header_text:117}\n").as_bytes(), element_bytes].concat());
});
