//! `fit`: published results, each option, and data sets of several files and batches.

use crate::*;

#[test]
fn bank_note_variances_match_haerdle_and_simar() {
    let fit = TestDirectory::from_file("notes.csv", BANKNOTES).run_fit("notes.csv --ddof 0");
    let published_variances = [2.985, 0.931, 0.242, 0.194, 0.085, 0.035];
    assert_close(&get_numbers(&fit["explained_variance"]), &published_variances, 5e-4);
    assert_eq!(fit["columns"], json!(["Length", "Left", "Right", "Bottom", "Top", "Diagonal"]));
    assert_eq!(fit["left_out"], json!(["Status"]));
}

#[test]
fn standardized_arrests_match_prcomp() {
    let directory = TestDirectory::from_file("a.csv", ARRESTS);
    let fit = directory.run_fit("a.csv --standardize -k 2 --scores s.csv");
    assert_close(&get_numbers(&fit["explained_variance_ratio"]), &[0.6201, 0.2474], 5e-5);
    assert_close(&get_numbers(&fit["mean"]), &[7.788, 170.76, 65.54, 21.232], 1e-12);
    let first_component = [0.5358995, 0.5831836, 0.2781909, 0.5434321];
    assert_close(&get_numbers(&fit["components"][0]), &first_component, 5e-8);
    let table = directory.read_file("s.csv");
    assert!(table.starts_with("State,PC1,PC2\nAlabama,"));
    assert_close(&parse_scores(&table, 1)[0], &[0.9756604, -1.1220012], 5e-8);
}

#[test]
fn tables_are_written_to_stdout_and_notes_to_stderr() {
    let (tables, notes) =
        TestDirectory::from_file("a.csv", ARRESTS).run_command("fit a.csv --standardize -k 2");
    assert!(tables.contains("\nMurder     0.5359  -0.4182\n"), "{tables}");
    assert_eq!(notes, "note: columns excluded as labels: State\n");
}

#[test]
fn options_are_passed_to_the_library() {
    let directory = TestDirectory::from_file("c.csv", SAMPLE_TABLE);
    assert_variances(&directory.run_fit("c.csv"), &[6.0, 2.0 / 3.0]);
    assert_variances(&directory.run_fit("c.csv --ddof 0 --variance 0.85"), &[4.5]);
    assert_variances(&directory.run_fit("c.csv --ddof 0 --no-center --columns x"), &[100.5]);
    let whitened_scores = parse_scores(&directory.run_command("fit c.csv --ddof 0 --whiten --scores -").0, 0);
    assert_close(&whitened_scores[3], &[2f64.sqrt(), 0.0], 1e-12);
    directory.assert_fails_with("fit c.csv -k 3", "3");
}

#[test]
fn columns_are_selected_by_name_number_or_range() {
    let directory = TestDirectory::from_file("t.csv", "id,a-b,\"c,d\",e\n1,2,3,5\n2,4,1,1\n3,9,2,2\n");
    for (options, expected_columns) in [
        ("--columns e,a-b", json!(["e", "a-b"])),
        ("--columns c,d --columns ID", json!(["c,d", "id"])),
        ("--columns 2-4 --drop e", json!(["a-b", "c,d"])),
        ("--drop 1,3", json!(["a-b", "e"])),
        ("--label id", json!(["a-b", "c,d", "e"])),
    ] {
        assert_eq!(directory.run_fit(&format!("t.csv {options}"))["columns"], expected_columns);
    }
    assert!(directory.run_command("fit t.csv --label id -k 1 --scores -").0.starts_with("id,PC1\n1,"));
    directory.assert_fails_with("fit t.csv --drop f", "no column \"f\"; the columns are id, a-b");
    directory.assert_fails_with("fit t.csv --columns e,4", "\"e\" is selected twice");
    directory.assert_fails_with("fit t.csv --drop 1-4", "no numeric column remains");
}

#[test]
fn a_weight_counts_as_repeated_rows() {
    let directory = TestDirectory::from_file("w.csv", "x,n,y\n9,3,20\n11,3,20\n10,1,17\n10,1,23\n50,0,50\n")
        .with_file("invalid.csv", "x,n\n1,1\n2,-1\n")
        .with_file("missing.csv", "x,n\n1,1\n2,\n");
    assert_variances(&directory.run_fit("w.csv --weights n --ddof 0"), &[2.25, 0.75]);
    directory
        .assert_fails_with("fit invalid.csv --weights n", "line 3, column 2 (\"n\"): the weight is negative");
    directory.assert_fails_with("fit missing.csv --weights n --missing mean", "the weight is missing");
}

#[test]
fn missing_values_are_an_error_unless_dropped_or_imputed() {
    for token in ["", "NA", "NaN", "#N/A", "null"] {
        let directory = TestDirectory::from_file("m.csv", format!("{SAMPLE_TABLE}{token},20\n"));
        let expected_message = "m.csv: line 6, column 1 (\"x\"): the value is missing; pass --missing drop";
        directory.assert_fails_with("fit m.csv", expected_message);
        assert_variances(&directory.run_fit("m.csv --ddof 0 --missing drop"), &[4.5, 0.5]);
        assert_variances(&directory.run_fit("m.csv --ddof 0 --missing mean"), &[3.6, 0.4]);
    }
    let directory = TestDirectory::from_file("m.csv", "n,x,y\na,1,\nb,2,3\nc,,4\nd,4,3\n");
    let (table, notes) = directory.run_command("fit m.csv --missing drop -k 1 --scores -");
    assert_eq!(table, "n,PC1\nb,-1.0\nd,1.0\n");
    assert_eq!(notes.matches("rows excluded for missing values: 2").count(), 1);
    TestDirectory::from_file("m.csv", "x,y\n1,\n,2\n")
        .assert_fails_with("fit m.csv --missing drop", "every row has a missing value");
}

#[test]
fn several_files_are_one_data_set() {
    let directory = TestDirectory::from_file("a.csv", "x,y\n9,20\n11,20\n")
        .with_file("reordered.tsv.gz", compress_gzip("Y\tz\tx\n17\t1\t10\n23\t2\t10\n"))
        .with_file("headerless.csv", "10,17\n10,23\n")
        .with_file("other.csv", "x,z\n1,2\n")
        .with_file("wider.csv", "1,2,3\n");
    assert_variances(&directory.run_fit("a.csv reordered.tsv.gz --ddof 0"), &[4.5, 0.5]);
    assert_variances(&directory.run_fit("a.csv headerless.csv --ddof 0"), &[4.5, 0.5]);
    assert!(directory.run_command("fit a.csv reordered.tsv.gz").1.contains("not in the first file: z"));
    directory.assert_fails_with("fit a.csv other.csv", "other.csv: there is no column \"y\"");
    directory.assert_fails_with("fit a.csv wider.csv", "wider.csv: the file has 3 columns");
    directory.assert_fails_with("fit a.csv absent.csv", "absent.csv: ");
}

#[test]
fn standard_input_can_be_read_twice() {
    let directory = TestDirectory::new();
    for input in [
        SAMPLE_TABLE.into(),
        compress_gzip(SAMPLE_TABLE),
        [compress_gzip(&SAMPLE_TABLE[..9]), compress_gzip(&SAMPLE_TABLE[9..])].concat(),
    ] {
        let table = directory.run_with_stdin("fit -k 1 --scores -", &input);
        assert_close(&parse_scores(&table, 0).concat(), &[0.0, 0.0, -3.0, 3.0], 1e-12);
    }
    directory.assert_fails_with("fit", "standard input: the file is empty");
    directory.assert_fails_with("fit - -", "expected at most once");
}

#[test]
fn row_order_is_preserved_for_any_thread_count() {
    // The labels contain line terminators and quotes, which are not chunk boundaries.
    let create_label = |i| match i % 3 {
        0 => format!("\"row {i},\n\"\"quoted\"\"\""),
        _ => format!("row {i} is 5\" long"),
    };
    let row_count = 400_000;
    let directory = TestDirectory::from_file("long.csv", repeat_sample_rows(row_count, create_label));
    let run_with_thread_count = |thread_count| {
        let mut command = directory.create_command("fit long.csv --ddof 0 --json --scores s.tsv");
        assert_success(command.env("RAYON_NUM_THREADS", thread_count).output().unwrap()).0
    };
    let fit = run_with_thread_count("1");
    assert_eq!(fit, run_with_thread_count("3"));
    assert_variances(&serde_json::from_str(&fit).unwrap(), &[4.5, 0.5]);

    let table = directory.read_file("s.tsv");
    assert_eq!(table.matches("row ").count(), row_count);
    for (i, row) in table.split("row ").skip(1).enumerate() {
        assert!(row.starts_with(&i.to_string()));
        let score = row.split('\t').nth(1).unwrap().parse().unwrap();
        assert_close(&[score], &[[0.0, 0.0, -3.0, 3.0][i % 4]], 1e-9);
    }
}

#[test]
fn an_error_in_a_later_chunk_has_the_exact_line_number() {
    let text = repeat_sample_rows(400_000, |_| "\"two\nlines\"".into()) + "last,1,invalid\n";
    for text in [text.replace('\n', "\r\n"), text.replace('\n', "\r"), text] {
        let expected_message = "t.csv: line 800002, column 3 (\"y\"): cannot parse \"invalid\"";
        TestDirectory::from_file("t.csv", text).assert_fails_with("fit t.csv", expected_message);
    }
}

#[test]
fn wide_data_needs_no_covariance_matrix() {
    // A covariance matrix of these columns would require 320 GB.
    let format_row = |value: &str| vec![value; 200_000].join(",") + "\n";
    let directory = TestDirectory::from_file("w.csv", format_row("1") + &format_row("2") + &format_row("3"));
    assert_variances(&directory.run_fit("w.csv -k 1"), &[200_000.0]);
}

#[test]
fn variables_and_row_statistics_have_their_closed_forms() {
    let directory = TestDirectory::from_file("c.csv", "x,y\n2,1\n-2,-1\n1,2\n-1,-2\n");
    // The covariance matrix is [2.5, 2; 2, 2.5], with eigenvalues 4.5 and 0.5 along the diagonals.
    let variables =
        directory.run_command("fit c.csv --ddof 0 -k 1 --variables - --scores s.csv --row-statistics").0;
    assert!(variables.starts_with("variable,loading_PC1,correlation_PC1,cos2_PC1,contribution_PC1\nx,"));
    assert_close(&parse_scores(&variables, 1)[1], &[1.5, 0.9f64.sqrt(), 0.9, 50.0], 1e-12);
    let scores = directory.read_file("s.csv");
    assert!(scores.starts_with("PC1,t_squared,q,cos2_PC1\n"));
    assert_close(&parse_scores(&scores, 0)[0], &[4.5f64.sqrt(), 1.0, 0.5, 0.9], 1e-12);
}

#[test]
fn the_tables_have_titles_and_a_bounded_size() {
    let format_row = |i: usize| {
        (0..200).map(|j| ((i * j * j + i * i) % 211).to_string()).collect::<Vec<_>>().join(",") + "\n"
    };
    let tables = TestDirectory::from_file("t.csv", (1..150).map(format_row).collect::<String>())
        .run_command("fit t.csv -k 128")
        .0;
    assert!(
        ["Variances", "\nEigenvectors", "\nLoadings", "8 of 128 components"]
            .iter()
            .all(|title| tables.contains(title))
    );
    assert!(tables.lines().count() < 100 && tables.lines().all(|line| line.len() < 120), "{tables}");
}

#[test]
fn a_completion_script_lists_the_options() {
    assert!(TestDirectory::new().run_command("completions bash").0.contains("--plot-type"));
}

#[test]
fn iterative_imputation_recovers_a_value_on_a_line() {
    let directory = TestDirectory::from_file("t.csv", "x,y\n1,2\n2,4\n4,NA\n5,10\n")
        .with_file("empty.csv", "x,y\n1,\n2,\n");
    let fit = directory.run_fit("t.csv --missing iterative -k 1 --model m.json --scores s.csv --plot p.svg");
    assert_close(&get_numbers(&fit["mean"]), &[3.0, 6.0], 1e-6);
    assert_eq!(
        directory.run_command("transform m.json t.csv --missing iterative").0,
        directory.read_file("s.csv")
    );
    directory.run_command("verify m.json t.csv --missing iterative");
    directory.assert_fails_with("fit t.csv --missing iterative", "requires -k or --select");
    directory.assert_fails_with(
        "fit empty.csv --missing mean --columns x,y",
        "column \"y\" has no observed value",
    );
}
