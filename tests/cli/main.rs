//! End-to-end tests of the command.

mod annotations;
mod arrays;
mod columns;
mod figures;
mod fit;
mod layouts;
mod lines;
#[cfg(target_os = "linux")]
mod memory;
mod models;
mod monitor;
mod outputs;
#[cfg(feature = "parquet")]
mod parquet;
mod reference_data;
mod rotation;
mod workbooks;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

const BANKNOTES: &str = include_str!("../../data/banknote.csv");
const ARRESTS: &str = include_str!("../../data/usarrests.csv");

/// Four points with mean (10, 20), whose variances with divisor n are 4.5 along y and 0.5 along x.
const SAMPLE_TABLE: &str = "x,y\n9,20\n11,20\n10,17\n10,23\n";

/// The working directory of the command.
struct TestDirectory(TempDir);

impl TestDirectory {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn from_file(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self::new().with_file(name, content)
    }

    fn with_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.get_path(name), content).unwrap();
        self
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    fn list_files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap().map(Result::unwrap);
        let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn create_command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hotelling"));
        command.current_dir(&self.0).args(args.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `script` in a POSIX shell, with the command as `$0`.
    #[cfg(unix)]
    fn run_shell(&self, script: &str) -> Output {
        Command::new("sh")
            .current_dir(&self.0)
            .args(["-c", script, env!("CARGO_BIN_EXE_hotelling")])
            .output()
            .unwrap()
    }

    /// Standard output and standard error of a successful run.
    #[track_caller]
    fn run_command(&self, args: &str) -> (String, String) {
        assert_success(self.create_command(args).output().unwrap())
    }

    #[track_caller]
    fn run_with_stdin(&self, args: &str, input: &[u8]) -> String {
        let mut child = self.create_command(args).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        assert_success(child.wait_with_output().unwrap()).0
    }

    #[track_caller]
    fn run_fit(&self, args: &str) -> Value {
        serde_json::from_str(&self.run_command(&format!("fit --json {args}")).0).unwrap()
    }

    #[track_caller]
    fn assert_fails_with(&self, args: &str, expected_message: &str) {
        let output = self.create_command(args).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{args}: expected {expected_message:?} in {stderr:?}");
        assert!(stderr.contains(expected_message), "{args}: expected {expected_message:?} in {stderr:?}");
    }

    /// Asserts that the fit of `t.csv` fails with a message that contains `option`, and returns the
    /// fit with that option.
    #[track_caller]
    fn run_fit_with_suggested_option(&self, option: &str) -> Value {
        self.assert_fails_with("fit t.csv", option);
        self.run_fit(&format!("t.csv {option}"))
    }
}

#[track_caller]
fn assert_success(output: Output) -> (String, String) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}, stderr: {stderr}", output.status);
    (String::from_utf8(output.stdout).unwrap(), stderr)
}

fn get_numbers(array: &Value) -> Vec<f64> {
    array.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{actual:?}, expected {expected:?}");
    for (actual, expected) in actual.iter().zip(expected) {
        assert!(
            (actual - expected).abs() <= tolerance.max(1e-12 * expected.abs()),
            "{actual}, expected {expected} within tolerance {tolerance:e}"
        );
    }
}

#[track_caller]
fn assert_variances(fit: &Value, expected: &[f64]) {
    assert_close(&get_numbers(&fit["explained_variance"]), expected, 1e-12);
}

/// The numbers of each row of a CSV table, after its header and its `label_count` label columns.
fn parse_scores(table: &str, label_count: usize) -> Vec<Vec<f64>> {
    let parse_row = |line: &str| line.split(',').skip(label_count).map(|x| x.parse().unwrap()).collect();
    table.lines().skip(1).map(parse_row).collect()
}

/// The cells of the column `name` of a CSV table without quotes.
fn get_column<'a>(table: &'a str, name: &str) -> Vec<&'a str> {
    let mut lines = table.lines();
    let column_index = lines.next().unwrap().split(',').position(|cell| cell == name).expect(name);
    lines.map(|line| line.split(',').nth(column_index).unwrap()).collect()
}

fn parse_column(table: &str, name: &str) -> Vec<f64> {
    get_column(table, name).iter().map(|cell| cell.parse().unwrap()).collect()
}

fn compress_gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The rows of [`SAMPLE_TABLE`] repeated to `row_count`, each after a label.
fn repeat_sample_rows(row_count: usize, create_label: impl Fn(usize) -> String) -> String {
    let points = SAMPLE_TABLE.lines().skip(1).cycle().take(row_count).enumerate();
    let lines = points.map(|(i, point)| format!("{},{point}\n", create_label(i)));
    format!("name,x,y\n{}", lines.collect::<String>())
}

/// Twelve rows of `column_count` non-integers, each after `prefix` with its `#` replaced by the row number.
fn generate_rows(prefix: &str, column_count: usize) -> String {
    let format_value = |i: usize, j: usize| format!("{}.5", (i * 7 + j * j * 3 + i * j) % 11);
    let format_row = |i| (0..column_count).map(|j| format_value(i, j)).collect::<Vec<_>>().join(",");
    (1..=12).map(|i| format!("{}{}\n", prefix.replace('#', &i.to_string()), format_row(i))).collect()
}

/// Compares a figure in `docs/` with `svg`, ignoring numbers, whose last digit may depend on the CPU.
/// With `UPDATE_FIGURES` set, first overwrites the figure.
#[track_caller]
fn assert_figure_is_current(svg: &str, name: &str) {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_FIGURES").is_some() {
        fs::write(&path, svg).unwrap();
    }
    let remove_numbers = |text: &str| text.replace(|c: char| c.is_ascii_digit() || c == '-', "");
    assert!(
        remove_numbers(svg) == remove_numbers(&fs::read_to_string(path).unwrap()),
        "docs/{name} is outdated; set UPDATE_FIGURES"
    );
}
