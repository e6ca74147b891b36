//! QL and divide and conquer meet LAPACK's error bounds on residuals and orthogonality.
#![no_main]

use hotelling::Real;
use hotelling_fuzz::{FuzzInput, run_fuzz_case, support::*};

fn check_input<T: Real>(input: &mut FuzzInput) {
    let matrix_order = input.read_index(12) + input.choose_option(&[0, 0, 0, 12, 24, 60]);
    assert_dense_methods(&input.generate_symmetric_matrix::<T>(matrix_order));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run_fuzz_case(bytes, [check_input::<f32>, check_input::<f64>]));
