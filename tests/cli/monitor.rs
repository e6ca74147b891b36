//! `monitor`.

use std::io::{BufRead, BufReader};

use crate::*;

/// 400 rows of [`SAMPLE_TABLE`] as the reference: the component is y, and the residual is x.
fn create_reference_directory() -> TestDirectory {
    TestDirectory::from_file("r.csv", repeat_sample_rows(400, |i| format!("t{i}")))
}

#[test]
fn each_output_row_has_statistics_alarms_and_the_largest_contributor() {
    let directory = create_reference_directory()
        .with_file("new.csv", "name,y,x\nnormal,20,10.5\nhigh,35,10\nshifted,20,14\n");
    let (table, notes) = directory.run_command("monitor --reference r.csv -k 1 new.csv --plot c.svg");
    assert_eq!(get_column(&table, "name"), ["normal", "high", "shifted"]);
    assert_close(&parse_column(&table, "t_squared"), &[0.0, 225.0 / 4.5 * 399.0 / 400.0, 0.0], 1e-10);
    assert_close(&parse_column(&table, "q"), &[0.25, 0.0, 16.0], 1e-10);
    assert_eq!(
        [get_column(&table, "t_squared_alarm"), get_column(&table, "q_alarm")],
        [["0", "1", "0"], ["0", "0", "1"]]
    );
    assert_eq!(get_column(&table, "variable"), ["x", "y", "x"]);
    // The tabulated 0.99 quantile of F(1, 400) is 6.70, and the factor for a new row is 401/400.
    assert_close(&parse_column(&table, "t_squared_limit")[..1], &[6.70 * 401.0 / 400.0], 0.01);
    assert!(notes.contains("alarms in 3 rows: 1 by T², 1 by Q"), "{notes}");
    assert_eq!(directory.read_file("c.svg").matches("class=\"limit\"").count(), 2);
    directory.assert_fails_with("monitor --reference r.csv -k 1 new.csv --confidence 99", "confidence");
}

#[test]
fn a_row_of_a_pipe_is_tested_when_it_arrives() {
    let directory = create_reference_directory();
    let mut child =
        directory.create_command("monitor --reference r.csv -k 1").stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"14,20\n").unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    assert!(line.starts_with("1,") && line.ends_with(",1,x"), "{line}");
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_chart_has_a_bounded_size_and_retains_a_single_alarm() {
    let rows = repeat_sample_rows(50_000, |_| "a".into()) + "b,14,20\n" + &"c,10,20\n".repeat(50_000);
    let directory = create_reference_directory().with_file("new.csv", rows);
    directory.run_command("monitor --reference r.csv -k 1 new.csv -o t.csv --plot c.svg");
    let svg = directory.read_file("c.svg");
    assert!(
        svg.len() < 150_000 && svg.contains("in 1 of 100001 rows") && svg.matches("<circle").count() == 1
    );
}
