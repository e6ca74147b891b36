//! Each line is data, the header, or skipped for a structural reason. An ambiguous line is an error
//! that names an option that resolves it.

use crate::*;

fn create_table(text: impl AsRef<[u8]>) -> TestDirectory {
    TestDirectory::from_file("t.csv", text)
}

#[test]
fn skipped_lines_are_reported() {
    let body = generate_rows("p#,", 2);
    for (suffix, expected_note) in [
        ("Total,1,1\n", "line 14 (\"Total,1,1\") as a summary"),
        ("MEAN:,1,1\nMax,2,2\n", "and 1 more, each as a summary"),
        ("\n,,\n", "line 14 (\"\") and 1 more, each as blank"),
        ("# checked twice\n", "as a comment"),
        ("name,a,b\n", "as a repeated header"),
        ("\u{feff}name,a,b\n", "as a repeated header"),
        ("Copyright nobody\n", "as a footer"),
        ("\nSource: census,,\nUpdated today,,\n", "and 1 more, each as a footer"),
        ("!table_end\n", "as a comment"),
        ("---+---+---\n", "as a horizontal rule"),
    ] {
        for options in ["", "--missing mean"] {
            let (tables, notes) = create_table(format!("name,a,b\n{body}{suffix}"))
                .run_command(&format!("fit t.csv {options}"));
            assert!(tables.contains("(12 rows") && notes.contains(expected_note), "{suffix}: {notes}");
        }
    }
}

#[test]
fn a_row_equal_to_the_column_sums_is_never_skipped() {
    let doubling_rows: String = (0..12).map(|i| format!("{},{}\n", 1 << i, 3 << i)).collect();
    assert_eq!(
        create_table(format!("a,b\n{doubling_rows}")).run_fit_with_suggested_option("--summary-rows keep")["n_samples"],
        12
    );
    assert_eq!(
        create_table("sector,a,b\nEnergy,1,2\nTech,2,1\nConsumer,3,3\n").run_fit("t.csv")["n_samples"],
        3
    );
}

#[test]
fn labels_that_resemble_summaries_are_data_inside_the_table() {
    let text = "name,a,b\nMax,1,2\nTotal Energies,2,1\n,5,5\nSummit,3,3\nMax,1,1\nEve,4,4\n";
    assert_eq!(create_table(text).run_fit("t.csv")["n_samples"], 6);
}

#[test]
fn ambiguous_lines_name_an_option_that_resolves_them() {
    let (body, wavelengths) = (generate_rows("p#,", 3), "nm,400,500,600,700,800\n");
    for (text, option, row_count) in [
        (format!("name,a,b,c\n{body}Total,1,2,3\n{body}"), "--summary-rows skip", 24),
        (format!("name,a,b,c\n{body}Max,1,2,3\n"), "--summary-rows keep", 13),
        (format!("name,a,b,c\n{body}Total (n = 12),1,2,3\n"), "--lines 1-13", 12),
        (format!("name,a,b,c\n{body},1,2,3\n"), "--lines 1-13", 12),
        (format!("name,a,b,c\n{body}\nSecond table\nname,a,b,c\n{body}"), "--lines 1-14", 12),
        (format!("name,a,b,c\n{body}name,d,e,f\n{body}"), "--lines 1-13", 12),
        (format!("name,a,b,c\n{body}Source: census,,,\n"), "--lines 1-13", 12),
        (format!("u,v\n1,2\n3,4\n\nname,a,b,c\n{body}"), "--lines 5-", 12),
        (format!("name,a,b,c\n{body}\",1,2,3\n\",2,3,4\n"), "--no-quotes", 14),
        (format!("name,a,b,c\n{body}\",1,2,3\n"), "--no-quotes", 13),
        (format!("probe,1043,877,2210\n{body}"), "--header 1", 12),
        (format!("probe,1043,877,2210\n{body}"), "--header 0", 13),
        (format!("name,a,b,c\ngroup,x,x,y\n{body}"), "--header 1 --lines 3-", 12),
        (format!("Price,Open,Open,Close\nTicker,A,B,C\nDate,,,\n{body}"), "--header 2 --lines 4-", 12),
        (format!("name,a,b,c,d,e\n{wavelengths}{}", generate_rows("p#,", 5)), "--header 1 --lines 3-", 12),
        (format!("compound,0.1,1,10\n{body}"), "--header 1", 12),
        (format!("land,2019,2020,2021\n{body}land,2022,2023,2024\n{body}"), "--lines 1-13", 12),
        (format!("name,a,b,c\n{body}North Total,1,2,3\n{body}"), "--summary-rows skip", 24),
        (format!("name,a,b,c\n{body}Column mean,1,2,3\n"), "--summary-rows skip", 12),
        (format!("name,a,b,c\n{body}Mean,1,2,3\nCV,1,1,1\n"), "--lines 1-13", 12),
        (format!("a,b,c\nmm,,\n{}", generate_rows("", 3)), "--header 1 --lines 3-", 12),
        (format!(",2019,2020,2021\n{body}\n,2022,2023,2024\n{body}"), "--lines 1-14", 12),
        (format!("Sample,3.5,1.5,2.5\n{body}"), "--header 1", 12),
        ("x\n10,25\n10,21\n12,61\n".into(), "--decimal comma", 3),
    ] {
        println!("{text}");
        assert_eq!(create_table(text).run_fit_with_suggested_option(option)["n_samples"], row_count);
    }
}

#[test]
fn a_last_row_without_its_label_is_ambiguous_in_any_label_column() {
    let trailing_labels = generate_rows("", 3).replace('\n', ",p\n");
    for text in [
        format!("a,b,c,name\n{trailing_labels}1,2,3,\n"),
        format!(",name,a,b,c\n{},,1,2,3\n", generate_rows(",p#,", 3)),
        format!("id,a,b,c\n{}NA,1,2,3\n", generate_rows("#,", 3)),
        format!("name,a,b,c\n{},1,2,3\n,2,1,1\n", generate_rows("p#,", 3).replace("p4", "")),
    ] {
        assert_eq!(create_table(text).run_fit_with_suggested_option("--lines 1-13")["n_samples"], 12);
    }
    let sparse_labels = format!("remark,a,b\nchecked,4.5,3.5\n{}", generate_rows(",", 2));
    assert_eq!(create_table(sparse_labels).run_fit("t.csv")["n_samples"], 13);
}

#[test]
fn a_last_row_equal_to_the_rounded_column_means_is_ambiguous() {
    let directory = create_table("name,a,b,c\np,1,2,3\nq,2,1,5\nr,1,5,2\nØ,1.33,2.67,3.33\n");
    assert_eq!(directory.run_fit_with_suggested_option("--lines 1-4")["n_samples"], 3);
    assert_eq!(directory.run_fit_with_suggested_option("--summary-rows keep")["n_samples"], 4);
}

#[test]
fn a_numeric_header_inside_the_range_of_integer_rows_is_ambiguous() {
    for header in ["451,552,653", "450,520,680", "412,443,490,555,670"] {
        let format_row = |i: usize| {
            let values = (0..header.split(',').count())
                .map(|j| (301 + (i * i * 37 + j * j * 91 + i * j * 53) % 499).to_string());
            values.collect::<Vec<_>>().join(",") + "\n"
        };
        let directory = create_table(format!("{header}\n{}", (1..=12).map(format_row).collect::<String>()));
        assert_eq!(directory.run_fit_with_suggested_option("--header 1")["n_samples"], 12);
    }
}

#[test]
fn a_last_line_with_only_a_label_is_not_imputed_by_default() {
    let directory = create_table(format!("name,a,b\n{}Source: census,,\n", generate_rows("p#,", 2)));
    for (option, row_count) in [("--lines 1-13", 12), ("--summary-rows keep", 13)] {
        directory.assert_fails_with("fit t.csv --missing mean", option);
        assert_eq!(directory.run_fit(&format!("t.csv --missing mean {option}"))["n_samples"], row_count);
    }
}

#[test]
fn a_label_with_a_comment_marker_is_not_skipped() {
    let directory =
        create_table(format!("name,a,b\n{}# 13,1,NA\n", generate_rows("@ #,", 2).replace('@', "#")));
    directory.assert_fails_with("fit t.csv", "line 14, column 3 (\"b\"): the value is missing");
    create_table("a,b\n1,2\n3,5\n#NV,4\n").assert_fails_with("fit t.csv", "cannot parse \"#NV\"");
}

#[test]
fn metadata_blocks_and_size_lines_precede_the_table() {
    let (body, word_rows) = (generate_rows("p#,", 3), generate_rows("word# ", 3).replace(',', " "));
    let metadata = "!title,Moss\n!type,RNA,RNA,RNA\n!channels,1,1,1\n!table_begin\n";
    for text in [format!("{metadata}name,a,b,c\n{body}!table_end\n"), format!("12 3\n{word_rows}")] {
        let fit = create_table(text).run_fit("t.csv");
        assert_eq!((&fit["n_samples"], &fit["n_features"]), (&json!(12), &json!(3)));
    }
}

#[test]
fn a_horizontal_rule_below_the_name_of_a_single_column_is_skipped() {
    assert_eq!(create_table("y\n-----\n1\n3\n").run_fit("t.csv")["mean"], json!([2.0]));
}

#[test]
fn a_line_range_selects_one_of_two_tables() {
    let directory = create_table(format!("u,v\n1,\"2\n3,4\n\n{SAMPLE_TABLE}the end,\"\n"));
    assert_variances(&directory.run_fit("t.csv --lines 5-9 --ddof 0"), &[4.5, 0.5]);
    let fit = directory.run_fit("t.csv --header 5 --lines 8-9");
    assert_eq!((&fit["columns"], &fit["mean"]), (&json!(["x", "y"]), &json!([10.0, 20.0])));
    directory.assert_fails_with("fit t.csv --lines 20-", "--lines selects no text");
}

#[test]
fn a_row_of_empty_cells_is_imputed_in_a_table_without_labels() {
    let directory = create_table("x,y\n9,20\n,\n11,20\n,\n");
    assert_eq!(directory.run_fit("t.csv --missing mean")["n_samples"], 3);
    assert_eq!(directory.run_fit("t.csv")["n_samples"], 2);
}

#[test]
fn the_number_format_is_checked_on_every_row() {
    let integer_rows = "1;2\n3;5\n".repeat(1500);
    for (text, option, expected_last_value) in [
        (format!("a;b\n{integer_rows}4.512;1\n"), "--decimal point", 4.512),
        (format!("a;b\n1,5;1\n{integer_rows}4.512;1\n"), "--decimal comma", 4512.0),
        (format!("a;b\n{integer_rows}4.512;1\n").replace(';', "\t"), "--decimal comma", 4512.0),
        ("a\tb\n1.250\t33\n950\t42\n".into(), "--decimal point", 950.0),
    ] {
        let directory = create_table(text);
        let mean = directory.run_fit_with_suggested_option(option)["mean"][0].as_f64().unwrap();
        let scores = directory.run_command(&format!("fit t.csv {option} --columns a --scores -")).0;
        assert_close(&[parse_column(&scores, "PC1").last().unwrap() + mean], &[expected_last_value], 1e-9);
    }
    let unambiguous_fractions = format!("a;b\n{integer_rows}4.51;1\n0.5;1\n").replace(';', "\t");
    assert_eq!(create_table(unambiguous_fractions).run_fit("t.csv")["n_samples"], 3002);
    assert_eq!(
        create_table("a\tb\n1.250\t2.500\n1.750\t3.500\n").run_fit("t.csv")["mean"],
        json!([1.5, 3.0])
    );
}
