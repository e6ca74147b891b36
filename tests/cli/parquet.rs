//! Parquet files written by pyarrow: see `fixtures/generate.py`.

use crate::*;

#[test]
fn numeric_columns_are_variables_and_the_others_labels() {
    let directory = TestDirectory::from_file("t.parquet", include_bytes!("fixtures/table.parquet"));
    assert_variances(&directory.run_fit("t.parquet --ddof 0 --scores s.csv"), &[4.5, 0.5]);
    let scores = directory.read_file("s.csv");
    assert!(
        scores.starts_with("id,name,visit,logged,PC1,PC2\n")
            && scores.contains("\n3,Müller,2024-01-03,2001-09-09"),
        "{scores}"
    );
}

#[test]
fn a_list_column_becomes_f32_variables() {
    let directory = TestDirectory::from_file("t.parquet", include_bytes!("fixtures/embeddings.parquet"));
    directory.assert_fails_with("fit t.parquet", "row 5, column \"embedding_1\": the value is missing");
    let fit = directory.run_fit("t.parquet --missing drop --ddof 0 --scores s.npy");
    assert_eq!(fit["columns"], json!(["embedding_1", "embedding_2"]));
    assert_close(&get_numbers(&fit["explained_variance"]), &[4.5, 0.5], 1e-6);
    assert_eq!(fs::read(directory.get_path("s.npy")).unwrap().len(), 128 + 4 * 2 * size_of::<f32>());
}

#[test]
fn ragged_lists_and_truncated_files_are_rejected() {
    let file_bytes = include_bytes!("fixtures/ragged.parquet");
    TestDirectory::from_file("t", file_bytes)
        .assert_fails_with("fit t", "row 2, column \"v_1\": the list has length 1, expected 2");
    TestDirectory::from_file("t", &file_bytes[..100]).assert_fails_with("fit t", "Parquet");
}
