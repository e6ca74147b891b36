//! Workbooks written by openpyxl, xlwt and odfpy: see `fixtures/generate.py`.

use crate::*;

#[test]
fn a_sheet_follows_the_rules_of_delimited_text() {
    let directory = TestDirectory::from_file("w.xlsx", include_bytes!("fixtures/one_sheet.xlsx"));
    assert_variances(&directory.run_fit("w.xlsx --ddof 0"), &[4.5, 0.5]);
    let (scores, notes) = directory.run_command("fit w.xlsx --scores -");
    assert!(
        scores.contains("\nMüller,2024-01-03,") && notes.contains("line 8 (\"Total,,40,80\") as a summary"),
        "scores: {scores}\nnotes: {notes}"
    );
}

#[test]
fn one_of_several_sheets_must_be_selected() {
    let directory = TestDirectory::from_file("w.xlsx", include_bytes!("fixtures/two_sheets.xlsx"));
    directory.assert_fails_with("fit w.xlsx", "pass --sheet with one of: Data, Sheet");
    directory.assert_fails_with("fit w.xlsx --sheet Other", "--sheet is \"Other\", expected one of");
    assert_variances(&directory.run_fit("w.xlsx --sheet data --ddof 0"), &[4.5, 0.5]);
    directory.assert_fails_with("fit w.xlsx --sheet 2", "line 3, column 2 (\"b\"): cannot parse \"#DIV/0!\"");
}

#[test]
fn xls_and_ods_scores_equal_xlsx_scores() {
    let read_scores =
        |file_bytes: &[u8]| TestDirectory::from_file("w", file_bytes).run_command("fit w --scores -").0;
    let expected_scores = read_scores(include_bytes!("fixtures/one_sheet.xlsx"));
    assert_eq!(read_scores(include_bytes!("fixtures/one_sheet.xls")), expected_scores);
    assert_eq!(read_scores(include_bytes!("fixtures/one_sheet.ods")), expected_scores);
}
