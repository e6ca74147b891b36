//! `transform` and `verify`, on a model that `fit` saved.

use std::io::{BufRead, BufReader};

use crate::arrays::create_f64_npy;
use crate::*;

fn create_model_directory(table: &str, options: &str) -> TestDirectory {
    let directory = TestDirectory::from_file("fit.csv", table);
    directory.run_command(&format!("fit fit.csv --model m.json {options}"));
    directory
}

#[test]
fn the_library_reads_the_saved_model() {
    let model: hotelling::Model =
        serde_json::from_str(&create_model_directory(SAMPLE_TABLE, "").read_file("m.json")).unwrap();
    assert_eq!(model.names().unwrap(), ["x", "y"]);
    assert_close(model.explained_variance(), &[6.0, 2.0 / 3.0], 1e-12);
}

#[test]
fn transform_matches_columns_by_name() {
    let directory = create_model_directory(SAMPLE_TABLE, "")
        .with_file("new.csv", "Y,extra,name,x\n25,1,p,12\n")
        .with_file("mismatch.csv", "x,z\n1,2\n");
    let (table, notes) = directory.run_command("transform m.json new.csv");
    assert!(table.starts_with("name,PC1,PC2\np,"));
    assert_close(&parse_scores(&table, 1).concat(), &[5.0, 2.0], 1e-12);
    assert!(notes.contains("extra"));
    directory.run_command("transform m.json new.csv -o s.csv");
    assert_eq!(directory.read_file("s.csv"), table);
    directory.assert_fails_with("transform m.json mismatch.csv", "no column \"y\"");
}

#[test]
fn columns_without_names_match_by_position() {
    let directory = create_model_directory(SAMPLE_TABLE, "")
        .with_file("new.npy", create_f64_npy("(1, 2)", [12.0, 25.0]))
        .with_file("wider.csv", "1,2,3\n");
    assert_close(
        &parse_scores(&directory.run_command("transform m.json new.npy").0, 0)[0],
        &[5.0, 2.0],
        1e-12,
    );
    directory.assert_fails_with("transform m.json wider.csv", "3 numeric columns, expected 2");

    let directory = create_model_directory("5,9,20\n6,11,20\n5,10,17\n7,10,23\n", "--drop 1");
    assert_close(
        &parse_scores(&directory.run_command("transform m.json fit.csv").0, 0)[3],
        &[3.0, 0.0],
        1e-12,
    );
}

#[test]
fn transform_imputes_the_mean_of_the_fit() {
    let directory = create_model_directory(SAMPLE_TABLE, "").with_file("new.csv", "x,y\n,25\n50,20\n");
    let table = directory.run_command("transform m.json new.csv --missing mean").0;
    assert_close(&parse_scores(&table, 0)[0], &[5.0, 0.0], 1e-12);
}

#[test]
fn verify_passes_on_the_fitted_data_and_fails_on_other_data() {
    let directory = create_model_directory(BANKNOTES, "--standardize -k 3")
        .with_file("other.csv", BANKNOTES.replace("141", "143"));
    assert!(!directory.run_command("verify m.json fit.csv").0.is_empty());
    directory.assert_fails_with("verify m.json other.csv", "the model fails verification");

    let directory = create_model_directory("x,n,y\n9,3,20\n11,3,20\n10,1,17\n10,1,23\n", "--weights n");
    directory.run_command("verify m.json fit.csv --weights n");
    directory.assert_fails_with("verify m.json fit.csv", "the model fails verification");
}

#[test]
fn a_truncated_model_is_rejected() {
    let directory = create_model_directory(SAMPLE_TABLE, "");
    let model_json = directory.read_file("m.json");
    let directory = directory.with_file("truncated.json", &model_json[..model_json.len() / 2]);
    directory.assert_fails_with("transform truncated.json fit.csv", "truncated.json: not a valid model");
    directory.assert_fails_with("verify fit.csv m.json", "fit.csv: not a valid model");
}

#[test]
fn transform_keeps_the_label_columns_of_the_fit() {
    let directory = create_model_directory(
        "batch,x,y\n7,9,20\n7,11,20\n8,10,17\n8,10,23\n",
        "--label batch -k 2 --scores s.csv",
    );
    assert_eq!(directory.run_command("transform m.json fit.csv").0, directory.read_file("s.csv"));
    assert!(directory.run_command("transform m.json fit.csv -k 1").0.starts_with("batch,PC1\n7,"));
}

#[test]
fn the_names_of_the_model_identify_a_numeric_header() {
    let directory = create_model_directory(&SAMPLE_TABLE.replace("x,y", "12,25"), "--header 1")
        .with_file("new.csv", "12,25\n10,24\n");
    assert_close(
        &parse_scores(&directory.run_command("transform m.json new.csv").0, 0).concat(),
        &[4.0, 0.0],
        1e-12,
    );
}

#[test]
fn a_vector_of_length_n_features_is_one_row() {
    let directory =
        create_model_directory(SAMPLE_TABLE, "").with_file("row.npy", create_f64_npy("(2,)", [12.0, 25.0]));
    assert_close(
        &parse_scores(&directory.run_command("transform m.json row.npy").0, 0).concat(),
        &[5.0, 2.0],
        1e-12,
    );
}

#[test]
fn transform_writes_the_scores_of_each_piped_row_before_the_next_arrives() {
    let directory = create_model_directory(SAMPLE_TABLE, "-k 1");
    let mut child = directory.create_command("transform m.json").stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut stdout_lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    stdin.write_all(b"name,x,y\r\np,10,21\r\nq,10,").unwrap();
    assert_eq!(
        [stdout_lines.next(), stdout_lines.next()].map(|line| line.unwrap().unwrap()),
        ["name,PC1", "p,1.0"]
    );
    stdin.write_all(b"22\r\n").unwrap();
    assert_eq!(stdout_lines.next().unwrap().unwrap(), "q,2.0");
    drop(stdin);
    assert!(stdout_lines.next().is_none() && child.wait().unwrap().success());
}
