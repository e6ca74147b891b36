//! The dense eigensolvers on generated matrices.

use super::selection::assert_selections;
use crate::support::*;
use hotelling::{Error, Mat, Real, eigen};
use std::f64::consts::PI;

fn generate_symmetric_matrix(n: usize) -> Mat<f64> {
    let z = generate_normal_matrix(n, n, n as u64);
    map_entries(&z, |i, j, _| z[(i.min(j), i.max(j))])
}

/// A matrix of one of the 21 types that LAPACK's `xCHKST` lists.
fn generate_lapack_matrix<T: Real>(matrix_type: usize, n: usize) -> Mat<T> {
    let (ulp, mut rng) = (get_epsilon::<T>(), SeededRng::new(matrix_type as u64));
    let mut spectrum: Vec<f64> = match matrix_type {
        1 | 2 => vec![(matrix_type - 1) as f64; n],
        4 | 6 | 7 | 9 | 17 | 21 => build_geometric_sequence(n, ulp),
        5 | 10 | 18 => (0..n).map(|i| if i == 0 { 1.0 } else { ulp }).collect(),
        _ => (0..n).map(|i| 1.0 - (1.0 - ulp) * i as f64 / (n.max(2) - 1) as f64).collect(),
    };
    if (3..=12).contains(&matrix_type) {
        spectrum.iter_mut().for_each(|value| *value *= rng.sample_normal().signum());
    }
    let a = match matrix_type {
        1..=7 => build_tridiagonal(&spectrum, &[]),
        13..=15 => generate_symmetric_matrix(n),
        21 => {
            let off_diagonal =
                spectrum.windows(2).map(|pair| (pair[0] * pair[1]).sqrt() * rng.sample_uniform() / 2.0);
            build_tridiagonal(&spectrum, &off_diagonal.collect::<Vec<_>>())
        }
        _ => apply_random_similarity(&build_tridiagonal(&spectrum, &[]), 1),
    };
    let scale = match matrix_type {
        6 | 11 | 14 | 19 => select_by_type::<T, f64>(f64::MAX, f32::MAX.into()).sqrt(),
        7 | 12 | 15 | 20 => select_by_type::<T, f64>(f64::MIN_POSITIVE, f32::MIN_POSITIVE.into()).sqrt(),
        _ => 1.0,
    };
    map_entries(&a, |_, _, entry| entry * scale)
}

fn solves_lapack_test_matrices<T: Real>() {
    run_cases([1, 2, 3, 5, 10, 16, 20, 33, 70, 130], |n| {
        run_cases(1..=21, |matrix_type| {
            drop(assert_dense_methods(&generate_lapack_matrix::<T>(matrix_type, n)))
        });
    });
}

fn selects_eigenpairs_of_lapack_test_matrices<T: Real>() {
    run_cases([10, 33, 130], |n| {
        run_cases(1..=21, |matrix_type| {
            assert_selections(&generate_lapack_matrix::<T>(matrix_type, n), eigen::Options::new())
        });
    });
}

fn solves_block_boundary_orders_on_each_backend<T: Real>() {
    run_cases(BOUNDARY_SIZES.into_iter().chain([127, 128, 129, 257]), |n| {
        let a: Mat<T> = cast_matrix(&generate_symmetric_matrix(n));
        run_on_each_backend(|| drop(assert_dense_methods(&a)));
    });
}

fn solves_large_order<T: Real>() {
    let a: Mat<T> = cast_matrix(&generate_symmetric_matrix(771));
    assert_decomposition(&a, &eigen::decompose(a.view()).unwrap());
}

fn accepts_each_dense_layout<T: Real>() {
    run_cases([6, 70], |n| {
        let a: Mat<T> = cast_matrix(&generate_symmetric_matrix(n));
        run_cases(LAYOUTS, |layout| {
            if let StorageView::Dense(view) = MatrixStorage::new(a.view(), layout).get_view() {
                assert_decomposition(&a, &eigen::decompose(view).unwrap());
            }
        });
    });
}

fn solves_wilkinson_and_glued_wilkinson_matrices<T: Real>() {
    run_cases(
        [(21, 1, 0.0), (101, 1, 0.0), (21, 5, 1e-4), (21, 8, 1e-8), (21, 8, 1e-14), (5, 30, 1e-6)],
        |(order, copy_count, glue_entry)| {
            let diagonal: Vec<f64> =
                (0..order * copy_count).map(|i: usize| (i % order).abs_diff(order / 2) as f64).collect();
            let off_diagonal: Vec<f64> =
                (1..order * copy_count).map(|i| if i % order == 0 { glue_entry } else { 1.0 }).collect();
            assert_tridiagonal::<T>(&diagonal, &off_diagonal);
            assert_dense_methods::<T>(&cast_matrix(&apply_random_similarity(
                &build_tridiagonal(&diagonal, &off_diagonal),
                2,
            )));
        },
    );
}

fn solves_matrices_graded_in_both_directions<T: Real>() {
    run_cases(
        [(12, 1e-30), (60, 1e-30), (60, select_by_type::<T, _>(1e-320, 1e-44))],
        |(n, min_scale_factor)| {
            let mut scale_factors = build_geometric_sequence(n, min_scale_factor);
            for _ in 0..2 {
                assert_tridiagonal::<T>(&scale_factors, &scale_factors[1..]);
                assert_tridiagonal::<T>(&vec![0.0; n], &scale_factors[1..]);
                assert_dense_methods::<T>(&map_entries(&generate_symmetric_matrix(n), |i, j, z| {
                    z * (scale_factors[i].sqrt() * scale_factors[j].sqrt())
                }));
                scale_factors.reverse();
            }
        },
    );
}

fn handles_scales_near_overflow_and_underflow<T: Real>() {
    run_cases(select_by_type::<T, _>([1e304, 1e-300], [1e35, 1e-34]), |scale| {
        run_cases([2, 9, 70], |n| {
            drop(assert_dense_methods::<T>(&map_entries(&generate_symmetric_matrix(n), |_, _, z| z * scale)))
        });
    });
    let overflowing_matrix: Mat<T> = build_matrix(3, 3, |_, _| select_by_type::<T, _>(1e308, 2e38));
    assert_error!(eigen::decompose(overflowing_matrix.view()), Error::Range { .. });
    assert_error!(eigen::values(overflowing_matrix.view()), Error::Range { .. });
}

fn matches_closed_form_eigenvalues<T: Real>() {
    run_cases([2, 7, 64, 150], |n| {
        let order = n as f64;
        let second_difference_spectrum =
            (0..n).map(|i| 2.0 + 2.0 * (PI * (i + 1) as f64 / (order + 1.0)).cos());
        let min_matrix_spectrum =
            (0..n).map(|i| 0.25 / (PI * (i as f64 + 0.5) / (2.0 * order + 1.0)).sin().powi(2));
        let cases: [(Mat<T>, Vec<f64>); 3] = [
            (
                cast_matrix(&build_tridiagonal(&vec![2.0; n], &vec![-1.0; n])),
                second_difference_spectrum.collect(),
            ),
            (build_matrix(n, n, |i, j| (i.min(j) + 1) as f64), min_matrix_spectrum.collect()),
            (build_matrix(n, n, |_, _| 1.0), (0..n).map(|i| if i == 0 { order } else { 0.0 }).collect()),
        ];
        for (a, expected) in cases {
            assert_close_absolute(&assert_dense_methods(&a), &expected, compute_eigenvalue_error_bound(&a));
        }
    });
}

fn solves_matrices_with_zero_blocks<T: Real>() {
    let diagonals: [&[f64]; 6] = [&[0.01, 0.0, 0.0], &[0.0, 0.0, 0.01], &[0.0; 3], &[0.0; 70], &[-2.5], &[]];
    run_cases(diagonals, |diagonal| {
        let mut expected = diagonal.to_vec();
        expected.sort_by(|a, b| b.total_cmp(a));
        let actual = assert_tridiagonal::<T>(diagonal, &vec![0.0; diagonal.len().saturating_sub(1)]);
        assert_close_relative(&actual, &expected, get_epsilon::<T>());
    });
}

fn converges_where_the_shift_stagnates<T: Real>() {
    let edges = [(0, 1), (0, 2), (0, 5), (1, 3), (1, 4), (1, 5), (3, 4), (3, 5), (4, 5)];
    let a: Mat<T> = build_matrix(6, 6, |i, j| f64::from(edges.contains(&(i.min(j), i.max(j)))));
    let expected = [3.35385579, 1.0, -0.47645204, -1.0, -1.0, -1.87740375];
    assert_close_absolute(&assert_dense_methods(&a), &expected, select_by_type::<T, _>(1e-8, 1e-5));
}

fn solves_all_adjacency_matrices_of_order_five<T: Real>() {
    run_cases(0..1 << 10, |edge_mask: usize| {
        let is_adjacent = |min_index: usize, max_index: usize| {
            min_index < max_index && edge_mask >> (max_index * (max_index - 1) / 2 + min_index) & 1 == 1
        };
        assert_dense_methods::<T>(&build_matrix(5, 5, |i, j| f64::from(is_adjacent(i.min(j), i.max(j)))));
    });
}

fn accepts_asymmetry_at_rounding_level<T: Real>() {
    run_cases([4, 70], |n| {
        let a = generate_symmetric_matrix(n);
        let perturbed_matrix: Mat<T> =
            map_entries(&a, |i, j, z| if i < j { z * (1.0 + 2.0 * get_epsilon::<T>()) } else { z });
        assert_decomposition(&cast_matrix::<T>(&a), &eigen::decompose(perturbed_matrix.view()).unwrap());
    });
}

test_both_types!(
    solves_lapack_test_matrices,
    selects_eigenpairs_of_lapack_test_matrices,
    solves_block_boundary_orders_on_each_backend,
    solves_large_order,
    accepts_each_dense_layout,
    solves_wilkinson_and_glued_wilkinson_matrices,
    solves_matrices_graded_in_both_directions,
    handles_scales_near_overflow_and_underflow,
    matches_closed_form_eigenvalues,
    solves_matrices_with_zero_blocks,
    converges_where_the_shift_stagnates,
    solves_all_adjacency_matrices_of_order_five,
    accepts_asymmetry_at_rounding_level,
);
