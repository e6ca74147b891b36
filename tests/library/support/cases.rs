//! Table-driven test runners and floating-point assertions.

use hotelling::{Backend, Real};
use rayon::prelude::*;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Runs `run_test` on every case, prints each failing case, and then panics if any failed.
pub fn run_cases<C: Debug + Clone>(cases: impl IntoIterator<Item = C>, mut run_test: impl FnMut(C)) {
    let mut last_panic = None;
    for case in cases {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| run_test(case.clone()))) {
            eprintln!("    in case {case:?}");
            last_panic = Some(panic);
        }
    }
    if let Some(panic) = last_panic {
        resume_unwind(panic);
    }
}

/// Runs `run_test` on each back end that the CPU supports.
pub fn run_on_each_backend(run_test: impl Fn() + Sync) {
    run_cases(Backend::available(), |backend| backend.install(2, &run_test).unwrap());
}

/// Asserts the same result for any thread count. `Debug` output is exact and, unlike `==`,
/// distinguishes 0 from −0.
pub fn assert_same_bits<R: Debug>(compute_result: impl Fn() -> R + Sync) {
    let (backend, format_bits) = (Backend::current(), || format!("{:?}", compute_result()));
    let serial_bits = backend.install(1, format_bits).unwrap();
    for thread_count in [2, 3, 16] {
        assert!(
            backend.install(thread_count, format_bits).unwrap() == serial_bits,
            "result with {thread_count} threads differs from the serial result"
        );
    }
    let is_nested_result_equal =
        backend.install(3, || (0..2).into_par_iter().all(|_| format_bits() == serial_bits));
    assert!(is_nested_result_equal.unwrap(), "result inside a rayon task differs from the serial result");
}

/// Returns `f64_value` or `f32_value`, according to the element type `T`.
pub fn select_by_type<T: Real, V>(f64_value: V, f32_value: V) -> V {
    if size_of::<T>() == 8 { f64_value } else { f32_value }
}

/// The machine epsilon of `T`.
pub fn get_epsilon<T: Real>() -> f64 {
    T::EPSILON.to_f64()
}

/// Asserts |`actual` − `expected`| ≤ `max_error`. NaN always fails.
#[track_caller]
pub fn assert_within(label: impl Debug, actual: f64, expected: f64, max_error: f64) {
    let error = (actual - expected).abs();
    assert!(
        error <= max_error,
        "{label:?}: actual {actual:e}, expected {expected:e}, error {error:.2e} > {max_error:.2e}"
    );
}

/// Asserts that each entry of `actual` has an absolute error of at most `max_error`.
#[track_caller]
pub fn assert_close_absolute<T: Real>(actual: &[T], expected: &[f64], max_error: f64) {
    assert_eq!(actual.len(), expected.len());
    for (i, (actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert_within(("entry", i), actual.to_f64(), expected, max_error);
    }
}

/// Asserts that each entry of `actual` has a relative error of at most `relative_tolerance`.
#[track_caller]
pub fn assert_close_relative<T: Real>(actual: &[T], expected: &[f64], relative_tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (i, (actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert_within(("entry", i), actual.to_f64(), expected, relative_tolerance * expected.abs());
    }
}
