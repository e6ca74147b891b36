//! Every solver agrees with numpy's SVD, and with the other solvers, on high-dimensional real data.

use crate::support::*;
use hotelling::{Mat, Pca, Real, Solver};

fn assert_solvers_agree<T: Real>(dataset_name: &str, x: &Mat<f64>, solvers: &[Solver]) {
    let (x, expected) =
        (cast_matrix::<T>(x), ReferenceResults::read_file("highdim").get_matrix(dataset_name).into_vec());
    let pca = Pca::new().components(50);
    let axes = widen_matrix(pca.fit(&x).unwrap().components());
    run_cases(solvers, |&solver| {
        run_cases([Layout::RowMajor, Layout::ColumnMajor, Layout::Csr], |layout| {
            let model = FitPath::InMemory(solver, layout).fit_model(&pca, &x, None).unwrap();
            assert_close_relative(model.explained_variance(), &expected, get_relative_tolerance::<T>());
            assert_model_invariants::<T>(&model);
            let actual = widen_matrix(model.components());
            for j in 0..49 {
                let adjacent_pairs = expected[j.max(1) - 1..j + 2].windows(2);
                let relative_gap = adjacent_pairs.map(|pair| 1.0 - pair[1] / pair[0]).fold(1.0, f64::min);
                assert_close_absolute(
                    actual.row(j),
                    axes.row(j),
                    get_relative_tolerance::<T>() / relative_gap,
                );
            }
            let verification = model.verify(&x).unwrap();
            assert!(verification.holds(), "{verification}");
        });
    });
}

fn solvers_match_numpy_on_mnist<T: Real>() {
    let x = parse_numeric_columns(&read_gzip_text(&get_reference_data_path("highdim/mnist_5k.csv.gz")), 784);
    assert_solvers_agree::<T>("mnist", &x, &[Solver::Auto, Solver::Covariance, Solver::MatrixFree]);
}

fn solvers_match_numpy_on_nci60<T: Real>() {
    let file_bytes = std::fs::read(get_reference_data_path("highdim/NCI60data.npy")).unwrap();
    let entries = file_bytes[file_bytes.len() - 64 * 6830 * 8..].as_chunks().0;
    let x = build_matrix(64, 6830, |i, j| f64::from_le_bytes(entries[i * 6830 + j]));
    assert_solvers_agree::<T>("nci60", &x, &[Solver::Auto, Solver::Gram, Solver::MatrixFree]);
}

fn solvers_match_numpy_on_gasoline<T: Real>() {
    assert_solvers_agree::<T>(
        "gasoline",
        &parse_numeric_columns(&read_text(&get_reference_data_path("highdim/gasoline_nir.csv")), 401),
        &SOLVERS,
    );
}

fn solvers_match_numpy_on_reuters<T: Real>() {
    assert_solvers_agree::<T>(
        "reuters",
        &load_matrix_market("reuters_counts"),
        &[Solver::Auto, Solver::Gram, Solver::MatrixFree],
    );
}

test_both_types!(
    #[ignore = "needs HOTELLING_DATA"]
    solvers_match_numpy_on_mnist,
    #[ignore = "needs HOTELLING_DATA"]
    solvers_match_numpy_on_nci60,
    #[ignore = "needs HOTELLING_DATA"]
    solvers_match_numpy_on_gasoline,
    #[ignore = "needs HOTELLING_DATA"]
    solvers_match_numpy_on_reuters,
);
