//! Readers for the tables and reference results.

use super::build_matrix;
use hotelling::Mat;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Resolves `relative_path` relative to the reference data directory, `HOTELLING_DATA`.
pub fn get_reference_data_path(relative_path: &str) -> PathBuf {
    let directory = std::env::var_os("HOTELLING_DATA")
        .expect("HOTELLING_DATA must be set to the reference data directory");
    Path::new(&directory).join(relative_path)
}

/// Reads the UTF-8 file at `path`.
pub fn read_text(path: &Path) -> String {
    read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Reads the gzip-compressed UTF-8 file at `path`.
pub fn read_gzip_text(path: &Path) -> String {
    let output = Command::new("gzip").arg("-dc").arg(path).output().unwrap();
    assert!(output.status.success(), "cannot decompress {}: gzip {}", path.display(), output.status);
    String::from_utf8(output.stdout).unwrap()
}

fn read_project_file(relative_path: &str) -> String {
    read_text(&Path::new(env!("CARGO_MANIFEST_DIR")).join(relative_path))
}

/// Parses whitespace-separated numbers.
pub fn parse_numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|token| token.parse().unwrap()).collect()
}

/// Parses the first `column_count` numeric columns of CSV `text`, skipping any header.
pub fn parse_numeric_columns(text: &str, column_count: usize) -> Mat<f64> {
    let parse_fields = |line: &str| line.split(',').filter_map(|field| field.parse().ok()).collect();
    let parsed_rows: Vec<Vec<f64>> = text.lines().map(parse_fields).skip_while(Vec::is_empty).collect();
    build_matrix(parsed_rows.len(), column_count, |i, j| parsed_rows[i][j])
}

/// Loads the numeric columns of `data/{dataset_name}.csv`.
pub fn load_dataset(dataset_name: &str) -> Mat<f64> {
    parse_numeric_columns(
        &read_project_file(&format!("data/{dataset_name}.csv")),
        if dataset_name == "banknote" { 6 } else { 4 },
    )
}

/// Loads `matrixmarket/{matrix_name}.mtx` from the reference data as a dense matrix.
pub fn load_matrix_market(matrix_name: &str) -> Mat<f64> {
    let text = read_text(&get_reference_data_path(&format!("matrixmarket/{matrix_name}.mtx")));
    let is_symmetric = text.lines().next().unwrap().contains("symmetric");
    let mut lines = text.lines().filter(|line| !line.starts_with('%')).map(parse_numbers);
    let shape = lines.next().unwrap();
    let (row_count, column_count) = (shape[0] as usize, shape[1] as usize);
    let mut entries = vec![0.0; row_count * column_count];
    for line in lines {
        let (i, j) = (line[0] as usize - 1, line[1] as usize - 1);
        entries[i * column_count + j] = line.get(2).copied().unwrap_or(1.0);
        if is_symmetric {
            entries[j * column_count + i] = entries[i * column_count + j];
        }
    }
    Mat::from_vec(entries, row_count, column_count).unwrap()
}

/// The output of a script in `tests/reference`: lines of `name: rows cols entries…`.
pub struct ReferenceResults(String);

impl ReferenceResults {
    /// Reads `tests/reference/{script_name}.txt`.
    pub fn read_file(script_name: &str) -> Self {
        Self(read_project_file(&format!("tests/reference/{script_name}.txt")))
    }

    /// The names of all matrices in the file.
    pub fn list_names(&self) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(|line| Some(line.split_once(':')?.0))
    }

    /// The matrix with the key `name`.
    pub fn get_matrix(&self, name: &str) -> Mat<f64> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let numbers = parse_numbers(line.unwrap_or_else(|| panic!("no reference result named {name}")));
        Mat::from_vec(numbers[2..].to_vec(), numbers[0] as usize, numbers[1] as usize).unwrap()
    }
}
