//! `--annotations` and `--column-names`.

use crate::arrays::create_f64_npy;
use crate::*;

const LABELED_SAMPLE_TABLE: &str = "name,x,y\np,9,20\nq,11,20\nr,10,17\ns,10,23\n";

#[test]
fn annotations_are_joined_by_row_name() {
    for annotations in [
        "group\tname\nd\ts\nz\textra\na\tp\nc\tr\n",
        "sample,group\ns,d\nr,c\np,a\n",
        "Samples, 2024\nExported,today\n,name,group,\n,s,d,\n,r,c,\n,p,a,\n",
        "sep=;\nsample;group\ns;d\nr;c\np;a\n",
        "group\n\"s\",d\n\"r\",c\n\"p\",a\n",
    ] {
        let directory =
            TestDirectory::from_file("t.csv", LABELED_SAMPLE_TABLE).with_file("a.txt", annotations);
        let (scores, notes) = directory.run_command("fit t.csv --annotations a.txt --scores -");
        assert!(
            scores.starts_with("name,group,PC1,PC2\n") && notes.contains("without an annotation: 1"),
            "scores: {scores}\nnotes: {notes}"
        );
        assert_eq!(get_column(&scores, "group"), ["a", "", "c", "d"]);
    }
}

#[test]
fn annotations_are_joined_by_position_before_rows_are_dropped() {
    let directory = TestDirectory::from_file("t.csv", "x\n1\nNA\n3\n")
        .with_file("site.txt", "a\nb\nc\n")
        .with_file("header.txt", "site\r\na\r\nb\r\nc\r\n");
    for file_name in ["site.txt", "header.txt"] {
        let scores = directory
            .run_command(&format!("fit t.csv --missing drop --annotations {file_name} --scores -"))
            .0;
        assert_eq!(scores, "site,PC1\na,-1.0\nc,1.0\n");
    }
}

#[test]
fn alternating_group_labels_allow_a_join_by_position() {
    let table = "group,x,y\na,9,20\nb,11,20\na,10,17\nb,10,23\n";
    for (annotations, expected_sites) in [
        ("site,depth\np,1\nq,2\nr,3\ns,4\n", ["p", "q", "r", "s"]),
        ("group,site\na,p\nb,q\na,r\nb,s\n", ["p", "q", "r", "s"]),
        ("group,site\nb,q\na,p\n", ["p", "q", "p", "q"]),
    ] {
        let directory = TestDirectory::from_file("t.csv", table).with_file("a.csv", annotations);
        let scores = directory.run_command("fit t.csv --annotations a.csv --scores -").0;
        assert_eq!(get_column(&scores, "site"), expected_sites);
    }
}

#[test]
fn annotations_that_do_not_match_are_rejected() {
    for (annotations, expected_message) in [
        ("id,group\nw,1\nx,1\ny,2\nz,2\n", "no value of its column 1 is a row name"),
        ("name,group\np,1\np,2\n", "the row name \"p\" occurs twice"),
        ("a\nb\n", "the file has 2 lines, expected 4"),
        ("name,group\np,1\nq,1\nr\n", "line 4 (\"r\") has 1 fields, expected 2"),
    ] {
        let directory =
            TestDirectory::from_file("t.csv", LABELED_SAMPLE_TABLE).with_file("a.txt", annotations);
        directory.assert_fails_with("fit t.csv --annotations a.txt", expected_message);
        directory.assert_fails_with("fit t.csv --annotations a.txt --scores a.txt", "it is also an input");
    }
}

#[test]
fn column_names_are_read_from_a_file() {
    let directory = TestDirectory::from_file("a.npy", create_f64_npy("(2, 2)", [1.0, 2.0, 4.0, 3.0]));
    for names in ["u\nv\n", "u,v\n", "name\nu\nv\n", "u\tsymbol\ttype\nv\tsymbol\ttype\n"] {
        fs::write(directory.get_path("names.txt"), names).unwrap();
        assert_eq!(directory.run_fit("a.npy --column-names names.txt")["columns"], json!(["u", "v"]));
    }
    directory
        .with_file("names.txt", "a\nb\nc\nd\n")
        .assert_fails_with("fit a.npy --column-names names.txt", "4 names, expected 2");
}
