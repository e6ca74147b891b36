//! Adversarial inputs whose density selects the sparse SYRK, over several blocks and partitions.

use crate::support::*;
use hotelling::{Mat, Pca, Real, Solver};

/// About 4% of the entries are positive, and every eleventh row and column is empty.
fn generate_sparse(row_count: usize, column_count: usize) -> Mat<f64> {
    map_entries(&generate_normal_matrix(row_count, column_count, 1), |i, j, z| {
        if i % 11 == 5 || j % 11 == 5 { 0.0 } else { (z - 1.9 + 0.6 * f64::from(i % 4 == j % 4)).max(0.0) }
    })
}

fn is_accurate_on_adversarial_inputs<T: Real>() {
    let inputs: [(&str, Problem, EntryMap); 7] =
        [
            ("two values", DEFAULT_PROBLEM, |_, _, x| if x > 0.0 { 0.7 } else { 0.0 }),
            ("heavy tails", STANDARDIZED_PROBLEM, |_, _, x| (6.0 * x).exp_m1()),
            ("mixed scales", DEFAULT_PROBLEM, |_, j, x| x * [1e2, 1.0, 1e-1][j % 3]),
            ("large mean", DEFAULT_PROBLEM, |_, j, x| {
                x + if j == 3 { select_by_type::<T, _>(1e9, 1e4) } else { 0.0 }
            }),
            // Means just below and above four standard deviations, the threshold for densifying a column.
            ("nearly dense columns", DEFAULT_PROBLEM, |i, j, x| {
                if j < 3 { 0.3 * f64::from(i % (16 + j) > 0) } else { x }
            }),
            ("constant column", STANDARDIZED_PROBLEM, |_, j, x| if j == 2 { 0.1 } else { x }),
            ("extreme magnitude", Problem { center: false, ..DEFAULT_PROBLEM }, |_, _, x| {
                x * select_by_type::<T, _>(1e140, 1e-25)
            }),
        ];
    run_cases(
        [(2501, 37, Solver::Covariance), (37, 2501, Solver::Gram)],
        |(row_count, column_count, direct_solver)| {
            let (base_data, weights) =
                (generate_sparse(row_count, column_count), build_nonuniform_weights(row_count));
            run_cases(inputs, |(_, problem, map_entry)| {
                let x: Mat<T> = map_entries(&base_data, map_entry);
                run_cases([false, true], |is_weighted| {
                    let problem = Problem { weights: is_weighted.then_some(&weights), ..problem };
                    let exact = problem.solve_exactly(&x);
                    run_cases(
                        [(direct_solver, 37), (direct_solver, 3), (Solver::MatrixFree, 9)],
                        |(solver, k)| {
                            run_cases([Layout::Csr, Layout::Csc], |layout| {
                                let pca = problem.build_pca().components(k);
                                let model =
                                    FitPath::InMemory(solver, layout).fit_model(&pca, &x, problem.weights);
                                exact.assert_accuracy_guarantee::<T>(&model.unwrap());
                            });
                        },
                    );
                });
            });
        },
    );
}

#[test]
fn is_independent_of_thread_count() {
    let x = generate_sparse(12_000, 300);
    run_cases([Layout::Csr, Layout::Csc], |layout| {
        let storage = MatrixStorage::new(x.view(), layout);
        let StorageView::Sparse(data) = storage.get_view() else {
            panic!("layout is {layout:?}, expected a sparse layout")
        };
        run_cases([Solver::Covariance, Solver::MatrixFree], |solver| {
            assert_same_bits(|| Pca::new().components(3).solver(solver).fit(data).unwrap());
        });
    });
}

test_both_types!(is_accurate_on_adversarial_inputs);
