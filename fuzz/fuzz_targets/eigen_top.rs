//! Lanczos computes the same largest and smallest eigenvalues as the dense solver, with small residuals.
#![no_main]

use hotelling::Real;
use hotelling::eigen::{self, Method, Options, Selection};
use hotelling_fuzz::{FuzzInput, run_fuzz_case, support::*};

fn check_input<T: Real>(input: &mut FuzzInput) {
    let matrix_order = 1 + input.read_index(120);
    let (k, seed) = (1 + input.read_index(matrix_order.min(24)), input.read_index(256) as u64);
    let a = input.generate_symmetric_matrix::<T>(matrix_order);
    let expected_values = eigen::values(widen_matrix(a.view()).view()).unwrap();
    let options = Options::new().method(Method::Lanczos).seed(seed);
    assert_largest_eigenpairs(&a, &options.top(a.view(), k).unwrap(), &expected_values[..k]);

    // The smallest eigenvectors are the worst-case initial vectors for the largest eigenpairs.
    let smallest_pairs = options.compute_selected(a.view(), Selection::Smallest(k)).unwrap();
    let error_bound = get_relative_tolerance::<T>() * compute_max_abs(&expected_values)
        + compute_eigenvalue_error_bound(&a);
    assert_close_absolute(smallest_pairs.values(), &expected_values[matrix_order - k..], error_bound);
    let restarted_pairs = options.with_initial_vectors(smallest_pairs.vectors()).top(a.view(), k).unwrap();
    assert_largest_eigenpairs(&a, &restarted_pairs, &expected_values[..k]);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run_fuzz_case(bytes, [check_input::<f32>, check_input::<f64>]));
