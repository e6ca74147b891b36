//! Identifier columns, missing-value codes and transposition.

use crate::arrays::{create_f64_npy, create_matrix_market_file};
use crate::*;

/// A table whose first column has `name`, and `pattern` with `#` replaced by the row number.
fn create_table(name: &str, pattern: &str) -> TestDirectory {
    TestDirectory::from_file("t.csv", format!("{name},a,b\n{}", generate_rows(&format!("{pattern},"), 2)))
}

#[test]
fn identifiers_and_dates_are_labels() {
    for (name, pattern) in [
        ("Id", "#"),
        ("customer_id", "7"),
        ("PassengerId", "#0"),
        ("userid", "#"),
        ("No.", "#"),
        ("Sample", "#"),
        ("Date", "20#0630"),
        ("timestamp", "17000000#"),
        ("Year", "19#"),
        ("time", "#.5"),
        ("time_ms", "#0"),
        ("Trial", "#"),
        ("account_number", "#07"),
    ] {
        let directory = create_table(name, pattern);
        assert_eq!(directory.run_fit("t.csv")["left_out"], json!([name]));
        assert_eq!(directory.run_fit("t.csv --columns 1-3")["n_features"], 3);
    }
    let count_table = "gene,Chr,Start,End,Length,s1,s2\ng1,1,1,700,700,5,7\ng2,1,900,999,100,9,2\n";
    assert_eq!(
        TestDirectory::from_file("t.csv", count_table).run_fit("t.csv")["columns"],
        json!(["s1", "s2"])
    );
}

#[test]
fn measurements_are_variables_regardless_of_names_or_values() {
    for (name, pattern) in [
        ("age", "#"),
        ("ID", "#.25"),
        ("acid", "7"),
        ("uv_index", "3"),
        ("Length", "#"),
        ("ID_1", "7"),
        ("rank", "2"),
        ("income", "4321#"),
        ("Druck (Pa)", "101325"),
        ("Gehalt", "45000"),
    ] {
        assert_eq!(create_table(name, pattern).run_fit("t.csv")["n_features"], 3, "{name}");
    }
}

#[test]
fn an_ambiguous_column_is_an_error_until_an_option_assigns_it() {
    for (name, pattern) in [
        ("subject", "4"),
        ("batch", "2"),
        ("Kundennr", "4711"),
        ("Stichtag", "20010630"),
        ("tray", "00#"),
        ("X", "#"),
        ("Proband", "#"),
        ("Anno", "2019"),
        ("Wavelength(nm)", "#00"),
        ("PLZ", "80331"),
        ("Matrikel", "3141592"),
        ("logged", "200106301200"),
    ] {
        let directory = create_table(name, pattern);
        directory.assert_fails_with("fit t.csv", "may be a variable, or an identifier or date");
        assert_eq!(directory.run_fit(&format!("t.csv --label {name}"))["n_features"], 2);
        assert_eq!(directory.run_fit("t.csv --columns 1-3")["n_features"], 3);
    }
    TestDirectory::from_file("t.csv", generate_rows("#,", 2))
        .assert_fails_with("fit t.csv", "column 1 (\"V1\") may be");
}

#[test]
fn text_among_measurements_is_an_error_and_not_a_label() {
    for token in ["<0.5", "ND", "#NV"] {
        let directory = TestDirectory::from_file(
            "t.csv",
            format!("x,y\n1,{token}\n2,{token}\n3,3.1\n4,{token}\n5,2.4\n"),
        );
        directory
            .assert_fails_with("fit t.csv", &format!("line 2, column 2 (\"y\"): cannot parse \"{token}\""));
        assert_eq!(
            directory.run_fit(&format!("t.csv --na {token} --missing drop"))["mean"],
            json!([4.0, 2.75])
        );
    }
}

#[test]
fn a_column_of_numbers_with_uncertainties_is_an_error() {
    for pattern in
        ["#.1 ± 0.2", "7±2", "# +/- 2", "#.1 (0.2)", "#.5 mg/100 g", "#.25D+00", "CHF #.50", "'#.5"]
    {
        let directory = create_table("mass", pattern);
        directory.assert_fails_with("fit t.csv", "line 2, column 1 (\"mass\"): cannot parse");
        assert_eq!(directory.run_fit("t.csv --label mass")["n_features"], 2);
    }
    for pattern in
        ["10 mg", "# High Street", "# May 2024", "10:#", "#.03.2024", "#th", "#-Jan", "v#.2", "Sample #.1"]
    {
        assert_eq!(
            create_table("group", pattern).run_fit("t.csv")["left_out"],
            json!(["group"]),
            "{pattern}"
        );
    }
}

#[test]
fn integers_are_ambiguous_before_a_text_column_or_as_a_permutation() {
    let postal_codes = "PLZ,Ort,a,b\n8001,Zürich,1.5,2\n3011,Bern,2.5,7\n4051,Basel,4,1\n";
    let permutation: String =
        (0..12).map(|i| format!("{}.5,{},{}.5\n", i % 5, 1 + i * 7 % 12, i % 3)).collect();
    for (text, name) in
        [(postal_codes.into(), "PLZ"), (format!("a,Teilnehmer,b\n{permutation}"), "Teilnehmer")]
    {
        let directory = TestDirectory::from_file("t.csv", text);
        directory.assert_fails_with("fit t.csv", &format!("(\"{name}\") may be a variable"));
        assert_eq!(directory.run_fit(&format!("t.csv --label {name}"))["columns"], json!(["a", "b"]));
    }
}

#[test]
fn integers_of_fixed_length_in_most_columns_are_variables() {
    let rows: String = (1..=12)
        .map(|i| format!("{},{},{}\n", 20_001 + i * 7 % 11, 31_003 + i % 5, 45_001 + i % 3))
        .collect();
    assert_eq!(TestDirectory::from_file("t.csv", format!("u,v,w\n{rows}")).run_fit("t.csv")["n_features"], 3);
}

#[test]
fn numeric_codes_are_missing_values_in_text_and_arrays() {
    let directory = TestDirectory::from_file("t.csv", format!("{SAMPLE_TABLE}99.0,20\n10,-9\n"))
        .with_file("a.npy", create_f64_npy("(3, 1)", [1.0, 99.0, 3.0]));
    directory.assert_fails_with("fit t.csv --na 99", "line 6, column 1 (\"x\"): the value is missing");
    assert_variances(&directory.run_fit("t.csv --na -9,99 --missing drop --ddof 0"), &[4.5, 0.5]);
    assert_eq!(directory.run_fit("a.npy --na 99 --missing drop")["mean"], json!([2.0]));
}

#[test]
fn a_transposed_table_has_its_labels_as_names_and_its_header_as_labels() {
    let text = "gene,size,p,q,r,s\nx,700,9,11,10,10\nnoise,800,NA,1,2,3\ny,900,20,20,17,23\n";
    let directory = TestDirectory::from_file("t.csv", text);
    let fit = directory.run_fit("t.csv --transpose --drop size,noise --ddof 0 --scores s.csv --model m.json");
    assert_variances(&fit, &[4.5, 0.5]);
    assert_eq!(fit["columns"], json!(["x", "y"]));
    let scores = directory.read_file("s.csv");
    assert_eq!(get_column(&scores, "row"), ["p", "q", "r", "s"]);
    assert_close(&parse_column(&scores, "PC1"), &[0.0, 0.0, -3.0, 3.0], 1e-12);
    assert_eq!(directory.run_command("transform m.json t.csv --transpose --drop size").0, scores);
    directory.assert_fails_with(
        "fit t.csv --transpose --drop size",
        "row 1, column 2 (\"noise\"): the value is missing",
    );
}

#[test]
fn arrays_and_sparse_matrices_are_transposed() {
    let directory =
        create_matrix_market_file("coordinate integer general", "2 4 4\n1 1 -1\n1 2 1\n2 3 -3\n2 4 3\n")
            .with_file("a.npy", create_f64_npy("(2, 4)", [9.0, 11.0, 10.0, 10.0, 20.0, 20.0, 17.0, 23.0]));
    for file in ["m.mtx", "a.npy"] {
        assert_variances(&directory.run_fit(&format!("{file} --transpose --ddof 0")), &[4.5, 0.5]);
    }
}

#[test]
fn leading_unnamed_columns_are_an_index() {
    for header in [",,a,b", ",Unnamed: 0,a,b"] {
        let directory = TestDirectory::from_file("t.csv", format!("{header}\n{}", generate_rows("#,7#,", 2)));
        assert_eq!(directory.run_fit("t.csv")["columns"], json!(["a", "b"]));
    }
}
