//! Under a limit on the address space, the command exits with code 0, or with code 1 and an error message.

use crate::arrays::create_npy;
use crate::*;

fn run_with_memory_limit(directory: &TestDirectory, limit_mebibytes: usize, args: &str) -> Output {
    directory.run_shell(&format!("ulimit -v {}; RAYON_NUM_THREADS=2 $0 {args}", limit_mebibytes << 10))
}

#[test]
fn an_array_that_cannot_be_mapped_is_read_in_row_or_column_batches() {
    // Entry (i, j) of the 400 × 100,000 matrix is i mod 2 + j mod 2, so each variance is 1/4.
    let element_bytes: Vec<u8> =
        (0..400u32).flat_map(|i| [[0, 1], [1, 2]][i as usize % 2].repeat(50_000)).collect();
    let directory =
        TestDirectory::from_file("a.npy", create_npy("|u1", "False", "(400, 100000)", &element_bytes));
    for (options, expected_variance) in [("", 25_000.0), ("--transpose", 100.0)] {
        let output =
            run_with_memory_limit(&directory, 250, &format!("fit a.npy -k 1 --ddof 0 --json {options}"));
        let fit: Value = serde_json::from_str(&assert_success(output).0).unwrap();
        assert_close(
            &get_numbers(&fit["explained_variance"]),
            &[expected_variance],
            1e-8 * expected_variance,
        );
    }
}

#[test]
fn fit_above_memory_limit_exits_with_error() {
    let directory = TestDirectory::from_file(
        "m.mtx",
        "%%MatrixMarket matrix coordinate real general\n50000 20000 1\n1 1 1\n",
    );
    for (args, expected_message) in [("fit m.mtx", "GB of memory"), ("fit m.mtx -k 19000", "cannot allocate")]
    {
        let output = run_with_memory_limit(&directory, 400, args);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && stderr.contains(expected_message) && stderr.contains("-k"),
            "{args}: {}, expected exit code 1, {expected_message:?} and \"-k\" in {stderr:?}",
            output.status
        );
    }
}
