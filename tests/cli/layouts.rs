//! Tables in common export formats give the original table's result, or a message that names the cause.

use crate::*;

/// The bank notes with each line's fields rewritten; the header is line 0.
fn rewrite_banknotes(rewrite_line: impl Fn(usize, &[&str]) -> String) -> String {
    let fields = BANKNOTES.lines().map(|line| line.split(',').collect::<Vec<_>>());
    fields.enumerate().map(|(i, fields)| rewrite_line(i, &fields) + "\n").collect()
}

#[test]
fn bank_notes_give_the_same_fit_in_every_layout() {
    let (header, body) = BANKNOTES.split_once('\n').unwrap();
    let german_csv = BANKNOTES.replace(',', ";").replace('.', ",");
    let quote_fields = |fields: &[&str]| format!("\"{}\"", fields.join("\",\""));
    let format_index = |i: usize, first_name: &str| if i == 0 { first_name.into() } else { format!("{i},") };
    let total_row = "42979.2,26024.3,25991.3,1883.5,2130.1,28096.7";
    let tables_with_header = [
        ("decimal commas", german_csv.clone()),
        ("tabs and decimal commas", german_csv.replace(';', "\t")),
        ("quoted decimal commas", rewrite_banknotes(|_, fields| quote_fields(fields).replace('.', ","))),
        ("semicolons and points", BANKNOTES.replace(',', ";")),
        ("pipe delimiters", BANKNOTES.replace(',', " | ")),
        (
            "aligned",
            rewrite_banknotes(|_, fields| fields.iter().map(|field| format!("{field:>12}")).collect()),
        ),
        ("padded", BANKNOTES.replace(',', ", ")),
        ("byte-order mark", format!("\u{feff}{}", BANKNOTES.replace('\n', "\r\n"))),
        ("CR", BANKNOTES.replace('\n', "\r")),
        ("no last line end", BANKNOTES.trim_end().into()),
        ("quotes", rewrite_banknotes(|_, fields| quote_fields(fields))),
        ("blank rows", BANKNOTES.replace('\n', "\n\n  \n,,,,,,\n")),
        ("trailing commas", BANKNOTES.replace('\n', ",\n")),
        ("trailing commas in the body", format!("{header}\n{}", body.replace('\n', ",\n"))),
        ("title", format!("Bank notes, 1988\n\n{BANKNOTES}")),
        ("padded title", format!("Bank notes,,,,,,\nRows,200,,,,,\n{BANKNOTES}")),
        ("comments", format!("# Exported 2015-07-24\n# a, b, c, d, e, f, g\n{BANKNOTES}")),
        ("separator line", format!("sep=;\n{german_csv}")),
        ("groups", format!(",Size,Size,Size,Margin,Margin,Size\n{BANKNOTES}")),
        ("units", format!("{header}\n,mm,mm,mm,mm,mm,mm\n{body}")),
        ("repeated header", BANKNOTES.replacen("counterfeit", &format!("{header}\ncounterfeit"), 1)),
        ("write.csv", rewrite_banknotes(|i, fields| format_index(i, "\"\",") + &fields.join(","))),
        (
            "write.table",
            rewrite_banknotes(|i, fields| (format_index(i, "") + &quote_fields(fields)).replace(',', " ")),
        ),
        (
            "pandas' to_string",
            rewrite_banknotes(|i, fields| {
                i.checked_sub(1).map_or(String::new(), |index| format!("{index} ")) + &fields.join(" ")
            }),
        ),
        ("savetxt", format!("# {}", rewrite_banknotes(|_, fields| fields[1..].join(" ")))),
        ("totals", format!("{BANKNOTES}Total,{total_row}\n")),
        ("means", format!("{BANKNOTES}Mean,214.9,130.12,129.96,9.418,10.65,140.48\n")),
        ("comment", BANKNOTES.replacen("counterfeit", "# second batch\ncounterfeit", 1)),
        ("dashes for units", format!("{header}\n,-,-,-,-,-,-\n{body}")),
    ];
    let tables_without_header = [
        ("no header", body.into()),
        ("no header, decimal commas", german_csv.split_once('\n').unwrap().1.into()),
        ("title and no header", format!("Bank notes\n{body}")),
    ];
    let expected = TestDirectory::from_file("t.csv", BANKNOTES).run_fit("t.csv");
    let assert_same_fit = |layout_name: &str, bytes: Vec<u8>, keys: &[&str]| {
        println!("{layout_name}");
        let fit = TestDirectory::from_file("t.csv", bytes).run_fit("t.csv");
        keys.iter().for_each(|&key| assert_eq!(fit[key], expected[key]));
    };
    let keys = ["columns", "n_samples", "mean", "explained_variance", "components"];
    tables_with_header
        .into_iter()
        .for_each(|(layout_name, text)| assert_same_fit(layout_name, text.into(), &keys));
    tables_without_header
        .into_iter()
        .for_each(|(layout_name, text): (_, String)| assert_same_fit(layout_name, text.into(), &keys[1..]));
    let utf16 = format!("\u{feff}{BANKNOTES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_same_fit("UTF-16", utf16, &keys);
}

#[test]
fn formatted_numbers_keep_their_values() {
    for (text, expected_mean) in [
        ("a,b\n\"1,000\",$2.50\n\"3,000\",\"$1,000.50\"\n", [2000.0, 501.5]),
        ("a;b\n1.000,5;10 %\n2\u{a0}999,5;30%\n", [2000.0, 0.2]),
        ("a\tb\n(5)\t1'000\n−3\t+1.5E3\n", [-4.0, 1250.0]),
        ("a\tb\n1,00,000\t2.5\n12,34,000\t3.5\n", [667_000.0, 3.0]),
        ("a;b\n1,250;1,000\n1,750;2,000\n", [1.5, 1.5]),
        ("Report\n\na,b\n-----\n1,2\n3,4\n", [2.0, 3.0]),
        ("a, b\n1, 2\n3, 4\n", [2.0, 3.0]),
        ("a\tb\n4\t1\t2\n17\t3\t4\n", [2.0, 3.0]),
    ] {
        assert_close(
            &get_numbers(&TestDirectory::from_file("t.csv", text).run_fit("t.csv")["mean"]),
            &expected_mean,
            1e-12,
        );
    }
}

#[test]
fn numbers_in_labels_and_titles_are_not_data() {
    for text in [
        "when,x,y\n12 Jan 2024 10:00,1,2\n13 Jan 2024 10:00,3,4\n",
        "12 Jan 2024 10:00,1,2\n13 Jan 2024 10:00,3,4\n",
        "tags;x;y\na,1000,2000,b;1;2\nc,3000,4000,d;3;4\n",
        "tags,x,y\na;1000;2000;b,1,2\nc;3000;4000;d,3,4\n",
        "Bank notes, 1988\nx,y\n1,2\n3,4\n",
        "Operator,none\nMode,fast\nScans,3\n\nx,y\n1,2\n3,4\n",
    ] {
        assert_eq!(
            TestDirectory::from_file("t.csv", text).run_fit("t.csv")["mean"],
            json!([2.0, 3.0]),
            "{text}"
        );
    }
}

#[test]
fn an_ambiguous_decimal_mark_is_an_error() {
    let directory = TestDirectory::from_file("t.csv", "a;b\n1.250;1\n1.750;2\n");
    directory
        .assert_fails_with("fit t.csv", "line 2, column 1 (\"a\"): \"1.250\" may contain a decimal mark");
    assert_eq!(directory.run_fit("t.csv --decimal point")["mean"], json!([1.5, 1.5]));
    assert_eq!(directory.run_fit("t.csv --decimal comma")["mean"], json!([1500.0, 1.5]));
}

#[test]
fn a_numeric_line_is_a_header_only_if_it_differs_from_the_rows() {
    let wavelengths: Vec<_> = (0..10).map(|j| format!("{}", 900.0 + 1.7 * f64::from(j))).collect();
    for (text, first_name, row_count) in [
        (format!("0,1,2\n{}", generate_rows("", 3)), "0", 12),
        (format!(",0,1\n{}", generate_rows("#,", 2)), "0", 12),
        (format!("land,2019,2020\n{}", generate_rows("land #,", 2)), "2019", 12),
        (format!("{}\n{}", wavelengths.join(","), generate_rows("", 10)), "900", 12),
        (format!("gene,0,6,12\n{}", generate_rows("g#,", 3).replace(".5", "e-2")), "0", 12),
        (format!("1.5,2.5,7.5\n{}", generate_rows("", 3)), "V1", 13),
        ("0,1,2\n3,4,5\n6,7,9\n".into(), "V1", 3),
        ("1990,2001\n1985,2003\n1970,1999\n".into(), "V1", 3),
    ] {
        let fit = TestDirectory::from_file("t.csv", &text).run_fit("t.csv");
        assert_eq!(
            (&fit["columns"][0], &fit["n_samples"]),
            (&json!(first_name), &json!(row_count)),
            "{text}"
        );
    }
}

#[test]
fn options_override_the_detected_layout() {
    let directory = TestDirectory::from_file("t.csv", "5,7\n1,2\n3,5\n")
        .with_file("colons.txt", "a:b\n1:2\n3:5\n")
        .with_file("latin.csv", b"L\xe4nge,b\n1,2\n3,5\n");
    assert_eq!(directory.run_fit("t.csv --header 1")["columns"], json!(["5", "7"]));
    assert_eq!(directory.run_fit("colons.txt --delimiter :")["mean"], json!([2.0, 3.5]));
    assert_eq!(directory.run_fit("latin.csv")["mean"], json!([2.0, 3.5]));
    assert_eq!(directory.run_fit("latin.csv --encoding windows-1252")["columns"][0], "Länge");
    directory.assert_fails_with("fit latin.csv --header 0", "line 1, column 1");
    directory.assert_fails_with("fit t.csv --header 9", "--header is 9");
}

#[test]
fn duplicate_and_missing_names_are_made_unique() {
    let fit = TestDirectory::from_file("t.csv", "a,a,,b,empty\n1,2,3,4,\n2,4,1,1,\n").run_fit("t.csv");
    assert_eq!(fit["columns"], json!(["a", "a.2", "V3", "b"]));
    assert_eq!(fit["left_out"], json!(["empty"]));
}

#[test]
fn parse_errors_report_line_and_column() {
    let table_with_units = (0..20).fold("a,b\n".to_owned(), |text, i| format!("{text}1,{i}.5 kg\n"));
    let table_with_late_number = format!("a,b\n{}1,2\n", "1,\n2,\n".repeat(2000));
    for (text, expected_message) in [
        ("a,b\n1,x\n2,3\n", "line 2, column 2 (\"b\"): cannot parse \"x\""),
        ("n,a\np,x\nq,1\nr,2\n", "line 2, column 2 (\"a\"): cannot parse \"x\""),
        ("1,x,2\n2,3,4\n5,6,1\n", "line 1, column 2 (\"V2\"): cannot parse \"x\""),
        ("a,b\n1,2\n3,1e999\n", "line 3, column 2 (\"b\"): the value is infinite"),
        ("a;b\n1,5;2,5\n2,5;3.5\n", "line 3, column 2 (\"b\"): cannot parse \"3.5\" as a number with"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "line 4 (\"7,8\") has 2 fields, expected 3"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 (\"5,6,7\") has 3 fields, expected 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1 (\"a,b\") has 2 fields, but the rows have 4"),
        ("1,2\n3,5,1\n4,4,4\n", "line 1 (\"1,2\") has 2 fields, expected 3"),
        ("n;a;b\np;1_0,55;1_0,25\nq;2_0,75;2_0,50\n", "line 1 (\"n;a;b\")"),
        ("n;a\np;1_0,55\nq;2_0,75\n", "line 1 (\"n;a\")"),
        ("a,b,c\n1,2\n3,4\n", "has 3 fields, but the rows have 2"),
        ("n,a\nx,1\n\"y,2\nz,3\n", "line 3: a quote is never closed"),
        ("n,a\nx,1\n\"y,2\n\"z\",3\n", "line 3: a quote is never closed"),
        (&table_with_late_number, "line 4002, column 2 (\"b\"): the column is empty in the first rows"),
        (&table_with_units, "line 2, column 2 (\"b\"): cannot parse \"0.5 kg\""),
        ("a,b\n", "no row of numbers"),
        ("\n\n", "the file is empty"),
        ("PK\x03\x04", "a zip archive"),
    ] {
        TestDirectory::from_file("t.csv", text).assert_fails_with("fit t.csv", expected_message);
    }
    let compressed_bytes = compress_gzip(BANKNOTES);
    TestDirectory::from_file("t.gz", &compressed_bytes[..compressed_bytes.len() / 2])
        .assert_fails_with("fit t.gz", "t.gz: ");
    TestDirectory::from_file("t.csv", "1".repeat(33 << 20))
        .assert_fails_with("fit t.csv", "longer than 32 MiB");
    TestDirectory::new().assert_fails_with("fit .", "the path is a directory");
}
