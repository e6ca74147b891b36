//! Files written by other programs, from the directory that `HOTELLING_DATA` names.

use crate::*;

fn get_data_directory() -> PathBuf {
    std::env::var_os("HOTELLING_DATA").expect("HOTELLING_DATA must be set to the data directory").into()
}

fn copy_reference_file(name: &str) -> TestDirectory {
    TestDirectory::from_file("input", fs::read(get_data_directory().join(name)).unwrap())
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn real_data_gives_the_variances_of_an_svd() {
    // From NumPy: svd(x - x.mean(0))**2 / (n - 1).
    for (name, options, expected_variances) in [
        ("highdim/mnist_5k.csv.gz", "--label 785", [337853.374482, 248167.912932]),
        ("highdim/NCI60data.npy", "", [633.215594601, 352.927814599]),
        ("highdim/gasoline_nir.csv", "--drop octane", [0.0441557358563, 0.00689916109939]),
        ("matrixmarket/reuters_counts.mtx", "", [23.3925386109, 20.2727915419]),
        ("matrixmarket/494_bus.mtx", "", [1826183.63547, 820440.393683]),
    ] {
        let directory = copy_reference_file(name);
        let fit = directory.run_fit(&format!("input -k 2 --model m.json {options}"));
        assert_close(
            &get_numbers(&fit["explained_variance"]),
            &expected_variances,
            1e-9 * expected_variances[1],
        );
        directory.run_command(&format!("verify m.json input {options}"));
    }
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn arrays_saved_by_numpy_are_read() {
    let integer_types = [8, 16, 32, 64].map(|bits| [format!("int{bits}"), format!("uint{bits}")]);
    for element_type in integer_types.concat().into_iter().chain(["float32".into(), "float64".into()]) {
        for memory_order in ['c', 'f'] {
            let fit =
                copy_reference_file(&format!("npy/npyio/data_{element_type}_2x3_{memory_order}order.npy"))
                    .run_fit("input");
            // Each file stores 0, 1, 2, 3, 4, 5 in its `memory_order`.
            let expected_mean = if memory_order == 'f' { [0.5, 2.5, 4.5] } else { [1.5, 2.5, 3.5] };
            assert_close(&get_numbers(&fit["mean"]), &expected_mean, 1e-6);
        }
    }
    for name in ["npy/numpy/python3.npy", "npy/numpy/win64python2.npy"] {
        assert_eq!(get_numbers(&copy_reference_file(name).run_fit("input")["mean"]), [1.0]);
    }
    copy_reference_file("npy/npyio/nans_inf.npy").assert_fails_with("fit input", "row 1, column 1");
    copy_reference_file("npy/ndarray-npy/example_f64_big_endian_fortran.npy")
        .assert_fails_with("fit input", "3 dimensions");
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn tennessee_eastman_fault_4_raises_alarms_and_names_its_sensor() {
    let directory = copy_reference_file("process/d04_te.dat.gz")
        .with_file("d00", fs::read(get_data_directory().join("process/d00.dat.gz")).unwrap());
    let (table, notes) = directory
        .run_command("monitor --reference d00 --transpose-reference --standardize -k 11 input --plot p.svg");
    // From NumPy and SciPy. The fault starts at row 161.
    for (name, expected_limit, expected_alarm_count) in
        [("t_squared", 25.690202412564158, 70.0), ("q", 41.68762460849497, 797.0)]
    {
        assert_close(&parse_column(&table, &format!("{name}_limit"))[..1], &[expected_limit], 1e-7);
        assert_eq!(
            parse_column(&table, &format!("{name}_alarm"))[160..].iter().sum::<f64>(),
            expected_alarm_count
        );
    }
    assert!(notes.contains("V51 contributes most"), "{notes}");
    assert_figure_is_current(&directory.read_file("p.svg"), "monitor.svg");
}

#[test]
#[ignore = "needs HOTELLING_DATA"]
fn the_bfi_questionnaire_gives_the_component_count_and_the_varimax_loadings_of_r() {
    let directory = copy_reference_file("incomplete/bfi.csv");
    let expected_loadings =
        fs::read_to_string(get_data_directory().join("rotation/bfi_varimax.csv")).unwrap();
    let options = "--standardize --select parallel --rotate varimax --variables v.csv --plot p.svg";
    let fit = directory.run_fit(&format!("input --missing drop {options}"));
    assert_eq!((&fit["n_samples"], &fit["n_components"]), (&json!(2436), &json!(5)));
    let variables = directory.read_file("v.csv");
    for factor in ["RC1", "RC2", "RC3", "RC4", "RC5"] {
        assert_close(
            &parse_column(&variables, &format!("loading_{factor}")),
            &parse_column(&expected_loadings, factor),
            1e-5,
        );
    }
    // With all rows, NumPy gives a sixth variance of 1.113 and its threshold as 1.095.
    let fit = directory.run_fit(&format!("input --missing iterative {options}"));
    assert_eq!((&fit["n_samples"], &fit["n_components"]), (&json!(2800), &json!(6)));
    assert_close(&get_numbers(&fit["selection"]["thresholds"])[5..6], &[1.095], 0.01);
    assert_figure_is_current(&directory.read_file("p.svg"), "questionnaire.svg");
    assert_eq!(directory.run_fit("input --standardize --missing drop --select minka")["n_components"], 24);
}
