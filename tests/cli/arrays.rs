//! `.npy` and Matrix Market input.

use crate::*;

const SAMPLE_ROW_MAJOR: [u8; 8] = [9, 20, 11, 20, 10, 17, 10, 23];
const SAMPLE_COLUMN_MAJOR: [u8; 8] = [9, 11, 10, 10, 20, 20, 17, 23];

pub fn create_npy(type_string: &str, fortran_order: &str, shape: &str, element_bytes: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{type_string}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), element_bytes].concat()
}

pub fn create_f64_npy(shape: &str, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    create_npy("<f8", "False", shape, &values.into_iter().flat_map(f64::to_le_bytes).collect::<Vec<_>>())
}

pub fn create_matrix_market_file(matrix_type: &str, body: &str) -> TestDirectory {
    TestDirectory::from_file("m.mtx", format!("%%MatrixMarket matrix {matrix_type}\n% a comment\n{body}"))
}

#[test]
fn every_element_type_layout_and_byte_order_is_read() {
    let encode_little_endian = |type_code: &str, value: u8| match type_code {
        "f2" => half::f16::from(value).to_le_bytes().to_vec(),
        "f4" => f32::from(value).to_le_bytes().to_vec(),
        "f8" => f64::from(value).to_le_bytes().to_vec(),
        _ => u64::from(value).to_le_bytes()[..type_code[1..].parse().unwrap()].to_vec(),
    };
    for type_code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"] {
        for (fortran_order_flag, values) in [("False", SAMPLE_ROW_MAJOR), ("True", SAMPLE_COLUMN_MAJOR)] {
            for byte_order in ['<', '>'] {
                let mut elements = values.map(|value| encode_little_endian(type_code, value));
                elements.iter_mut().filter(|_| byte_order == '>').for_each(|bytes| bytes.reverse());
                let file_bytes = create_npy(
                    &format!("{byte_order}{type_code}"),
                    fortran_order_flag,
                    "(4, 2)",
                    &elements.concat(),
                );
                let fit = TestDirectory::from_file("a.npy", file_bytes).run_fit("a.npy --ddof 0");
                assert_close(&get_numbers(&fit["explained_variance"]), &[4.5, 0.5], 1e-6);
                assert_close(&get_numbers(&fit["mean"]), &[10.0, 20.0], 1e-6);
            }
        }
    }
    let signed_integer_directory =
        TestDirectory::from_file("a.npy", create_npy("|i1", "False", "(2L,)", &[255, 253]));
    assert_eq!(get_numbers(&signed_integer_directory.run_fit("a.npy")["mean"]), [-2.0]);
}

#[test]
fn an_array_accepts_table_options() {
    let rows = [[7., 9., 20., 3.], [7., 11., 20., 3.], [8., 10., 17., 1.], [8., 10., 23., 1.]];
    let file_bytes = create_f64_npy("(4, 4)", rows.concat());
    let directory = TestDirectory::from_file("a.npy.gz", compress_gzip(&file_bytes));
    assert_variances(&directory.run_fit("a.npy.gz --ddof 0 --columns 2-3"), &[4.5, 0.5]);
    assert_variances(&directory.run_fit("a.npy.gz --ddof 0 --drop 1 --weights 4"), &[2.25, 0.75]);
    let table = directory.run_with_stdin("fit --label 1 --drop 4 -k 1 --scores -", &file_bytes);
    assert!(table.starts_with("V1,PC1\n7,") && table.ends_with("\n8,3.0\n"), "{table}");
}

#[test]
fn an_array_of_several_windows_is_read_completely_and_its_errors_are_located() {
    let iterate_values = || SAMPLE_ROW_MAJOR.into_iter().map(f64::from).cycle().take(4_400_000);
    let file_bytes = create_f64_npy("(2200001, 2)", iterate_values().chain([10.0, f64::NAN]));
    let directory = TestDirectory::from_file("a.npy", file_bytes)
        .with_file("b.npy", create_f64_npy("(2200000, 2)", iterate_values()));
    assert_variances(&directory.run_fit("b.npy --ddof 0"), &[4.5, 0.5]);
    assert_variances(&directory.run_fit("a.npy --ddof 0 --missing drop"), &[4.5, 0.5]);
    directory.assert_fails_with("fit a.npy", "a.npy: row 2200001, column 2 (\"V2\"): the value is missing");

    let columns = [0, 1].map(|j| iterate_values().skip(j).step_by(2).chain([f64::NAN]));
    let element_bytes: Vec<_> = columns.into_iter().flatten().flat_map(f64::to_le_bytes).collect();
    let directory =
        TestDirectory::from_file("f.npy", create_npy("<f8", "True", "(2200001, 2)", &element_bytes));
    assert_variances(&directory.run_fit("f.npy --ddof 0 --missing drop"), &[4.5, 0.5]);
    directory.assert_fails_with("fit f.npy", "f.npy: row 2200001, column 1 (\"V1\"): the value is missing");
}

#[test]
fn a_wide_array_needs_no_covariance_matrix() {
    let values = [1.0, 2.0, 3.0].into_iter().flat_map(|value| std::iter::repeat_n(value, 200_000));
    let directory = TestDirectory::from_file("a.npy", create_f64_npy("(3, 200000)", values));
    assert_variances(&directory.run_fit("a.npy -k 1"), &[200_000.0]);
    assert_variances(&directory.run_fit("a.npy a.npy -k 1"), &[160_000.0]);
}

#[test]
fn invalid_arrays_are_rejected() {
    for (file_bytes, expected_message) in [
        (create_f64_npy("(2, 2)", [1.0; 3]), "has 24 bytes of data, expected 32"),
        (create_f64_npy("(4294967296, 4294967296)", []), "overflows 64 bits"),
        (create_f64_npy("(0, 3)", []), "is empty"),
        (create_f64_npy("(1, 1, 1)", [1.0]), "3 dimensions"),
        (create_f64_npy("(2, 1)", [1.0, f64::INFINITY]), "row 2, column 1 (\"V1\"): the value is infinite"),
        (create_npy("<c16", "False", "(1,)", &[0; 16]), "the element type is \"<c16\""),
        (create_npy("|O", "False", "(1,)", &[]), "the element type is \"|O\""),
        (create_f64_npy("(1,)", [1.0])[..40].to_vec(), "truncated"),
    ] {
        TestDirectory::from_file("a.npy", file_bytes).assert_fails_with("fit a.npy", expected_message);
    }
}

#[test]
fn matrix_market_files_equal_their_dense_tables() {
    for (matrix_type, body, dense_table) in [
        ("coordinate real general", "3 2 4\n3 2 1.5\n1 1 2\n3 2 1\n2 1 -1\n", "2,0\n-1,0\n0,2.5"),
        ("coordinate pattern symmetric", "3 3 2\r\n1 1\r\n3 2\r\n", "1,0,0\n0,0,1\n0,1,0"),
        ("coordinate integer skew-symmetric", "2 2 1\n2 1 4\n", "0,-4\n4,0"),
        ("array real general", "3 2\n1\n2\n4\n0\n7\n3\n", "1,0\n2,7\n4,3"),
        ("array real symmetric", "2 2\n1\n2\n5\n", "1,2\n2,5"),
        ("array real skew-symmetric", "3 3\n1\n2\n4\n", "0,-1,-2\n1,0,-4\n2,4,0"),
    ] {
        let directory = create_matrix_market_file(matrix_type, body).with_file("d.csv", dense_table);
        let (sparse_fit, dense_fit) = (directory.run_fit("m.mtx"), directory.run_fit("d.csv"));
        assert_variances(&sparse_fit, &get_numbers(&dense_fit["explained_variance"]));
        assert_close(&get_numbers(&sparse_fit["mean"]), &get_numbers(&dense_fit["mean"]), 1e-12);
    }
}

#[test]
fn sparse_files_are_concatenated_and_accept_table_options() {
    let body = "4 3 8\n1 1 -1\n2 1 1\n3 3 -3\n4 3 3\n1 2 3\n2 2 3\n3 2 1\n4 2 1\n";
    let directory = create_matrix_market_file("coordinate real general", body).with_file("d.csv", "1,2,3\n");
    assert_variances(&directory.run_fit("m.mtx m.mtx --columns 3,1"), &[36.0 / 7.0, 4.0 / 7.0]);
    assert_variances(&directory.run_fit("m.mtx --weights 2 --ddof 0"), &[2.25, 0.75]);
    let table = directory.run_command("fit m.mtx --label 2 -k 1 --scores -").0;
    assert_close(&parse_scores(&table, 0).concat(), &[3., 0., 3., 0., 1., -3., 1., 3.], 1e-12);
    directory.assert_fails_with("fit m.mtx d.csv", "m.mtx is sparse and d.csv is dense; sparse and dense");
}

#[test]
fn invalid_matrix_market_files_are_rejected() {
    for (body, expected_message) in [
        ("2 2 1\n3 1 1\n", "line 4: the row is \"3\", expected an integer from 1 to 2"),
        ("2 2 1\n1 0 1\n", "line 4: the column is \"0\""),
        ("2 2 1\n1 1 nan\n", "line 4: the value is \"nan\", expected a finite number"),
        ("2 2 1\n1 1\n", "line 4: the value is missing"),
        ("2 2 1\n1 1 1 1\n", "line 4: the line has too many fields"),
        ("2 2 1\n1 1 1\n2 2 1\n", "line 5: the file has more entries"),
        ("2 2 99999999999\n1 1 1\n", "99999999998 entries fewer"),
        ("99999999999 2 0\n", "line 3: the row count"),
        ("2 99999999 0\n", "the column count is 99999999"),
        ("", "size line is missing"),
    ] {
        create_matrix_market_file("coordinate real general", body)
            .assert_fails_with("fit m.mtx", expected_message);
    }
    create_matrix_market_file("coordinate complex general", "")
        .assert_fails_with("fit m.mtx", "expected real or integer");
    create_matrix_market_file("coordinate real symmetric", "2 3 0\n")
        .assert_fails_with("fit m.mtx", "expected a square one");
    create_matrix_market_file("coordinate real symmetric", "2 2 2\n2 1 3\n1 2 3\n")
        .assert_fails_with("fit m.mtx", "line 5: the symmetric matrix has entries in both triangles");
    create_matrix_market_file("coordinate real skew-symmetric", "2 2 1\n1 1 3\n")
        .assert_fails_with("fit m.mtx", "a diagonal entry");
    create_matrix_market_file("coordinate integer general", "2 2 1\n1 1 0.5\n")
        .assert_fails_with("fit m.mtx", "expected an integer");
}

#[test]
fn a_matrix_market_file_is_not_a_table_if_text_precedes_its_banner() {
    let text = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 4\n2 2 6\n";
    let directory = TestDirectory::from_file("color.mtx", format!("\x1b[0m\x1b[32m{text}"))
        .with_file("title.mtx", format!("Exported matrix\n{text}"));
    assert_eq!(directory.run_fit("color.mtx")["mean"], json!([2.0, 3.0]));
    directory.assert_fails_with("fit title.mtx", "line 1: expected \"%%MatrixMarket matrix");
}

#[test]
fn an_f32_array_remains_f32_under_every_option() {
    let values = [9.0, 20.0, 1.0, 11.0, 20.0, 1.0, 10.0, 17.0, 1.0, 10.0, 23.0, 1.0].map(f32::to_le_bytes);
    let directory = TestDirectory::from_file("a.npy", create_npy("<f4", "False", "(4, 3)", &values.concat()));
    for options in [
        "",
        "a.npy",
        "--label 3",
        "--weights 3",
        "--columns 2,1",
        "--missing drop",
        "--missing mean",
        "--transpose",
    ] {
        directory.run_command(&format!("fit a.npy -k 1 --scores s.npy --model m.json {options}"));
        assert!(directory.read_file("m.json").contains("\"f32\""), "{options}");
        assert!(
            fs::read(directory.get_path("s.npy")).unwrap()[10..].starts_with(b"{'descr': '<f4'"),
            "{options}"
        );
    }
}

#[test]
fn small_element_types_are_passed_to_the_library_unconverted() {
    use hotelling::ElementType::{F16, I8, I16, U8, U16};
    for (type_code, element_type) in [("|u1", U8), ("|i1", I8), ("<u2", U16), ("<i2", I16), ("<f2", F16)] {
        let element_bytes: Vec<u8> = (40..52).take(6 * type_code[2..].parse::<usize>().unwrap()).collect();
        let directory =
            TestDirectory::from_file("a.npy", create_npy(type_code, "False", "(3, 2)", &element_bytes));
        for options in ["", "--transpose", "--columns 2,1"] {
            directory.run_command(&format!("fit a.npy --model m.json {options}"));
            let model: hotelling::Model = serde_json::from_str(&directory.read_file("m.json")).unwrap();
            assert_eq!(model.element_type(), element_type, "{options}");
        }
    }
}

#[test]
fn integers_that_f64_cannot_resolve_are_rejected() {
    let create_integer_npy = |step: i64| {
        create_npy(
            "<i8",
            "False",
            "(3,)",
            &[0, 1, 2].map(|i| ((1i64 << 60) + i * step).to_le_bytes()).concat(),
        )
    };
    TestDirectory::from_file("a.npy", create_integer_npy(1))
        .assert_fails_with("fit a.npy", "less than f64 resolves");
    assert_variances(
        &TestDirectory::from_file("a.npy", create_integer_npy(1 << 40)).run_fit("a.npy"),
        &[2f64.powi(80)],
    );
    let text = "x\n9007199254740993000\n9007199254740993001\n";
    TestDirectory::from_file("t.csv", text).assert_fails_with("fit t.csv", "less than f64 resolves");
}

#[test]
fn errors_identify_unsupported_formats() {
    let npz = [b"PK\x03\x04", &[0; 26][..], b"arr_0.npy"].concat();
    for (content, format_name) in [
        (&npz[..], ".npz"),
        (b"\x40\0\0\0\0\0\0\0{\"weight\"", "safetensors"),
        (b"1 1:0.5 7:2\n0 2:1\n", "LIBSVM"),
        (b"ARROW1\0\0", "Arrow"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"{\"id\": 0, \"embedding\": [0.1, 0.2, 0.3]}\n", "JSON Lines"),
        (b"[0.1, 0.2, 0.3]\n[0.4, 0.5, 0.6]\n", "JSON Lines"),
        (b"% pebbles\n@RELATION pebbles\n@data\n1,2\n", "ARFF"),
    ] {
        TestDirectory::from_file("input", content).assert_fails_with("fit input", format_name);
    }
}
