//! An accepted Matrix Market file gives a valid sparse matrix.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/bin/hotelling/format/mod.rs"]
mod format;

use format::market::{CoordinateMatrix, SparseRows};
use format::table::{ColumnMapping, ColumnTarget};

/// Larger row and column counts are valid, but their empty rows reduce the fuzzer's throughput.
const MAX_ORDER: usize = 64;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(CoordinateMatrix::parse_text(bytes, false));
    let [selector, body @ ..] = bytes else { return };
    let selector = usize::from(*selector);
    let field = ["coordinate real", "coordinate pattern", "array integer"][selector % 3];
    let symmetry = ["general", "symmetric", "skew-symmetric"][selector / 3 % 3];
    let text = [format!("%%MatrixMarket matrix {field} {symmetry}\n").as_bytes(), body].concat();
    let Ok(matrix) = CoordinateMatrix::parse_text(&text[..], selector >= 128) else { return };
    let feature_count = matrix.column_count;
    if matrix.row_count.max(feature_count) > MAX_ORDER {
        return;
    }
    // With reversed columns, every row must be sorted.
    let targets = (0..feature_count)
        .rev()
        .map(|index| ColumnTarget { value_index: Some(index), ..ColumnTarget::default() });
    let mapping = ColumnMapping { targets: targets.collect(), feature_count, ..ColumnMapping::default() };
    let mut rows = SparseRows::new(feature_count);
    if rows.append_matrix(&matrix, &mapping).is_ok() {
        assert_eq!(rows.create_view().unwrap().rows(), matrix.row_count);
    }
});
