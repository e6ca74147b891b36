//! Decodes fuzzer bytes into matrices. The assertions are those of the library's tests.

// The support module tests for the library's `serde` feature, which this package lacks.
#[allow(unexpected_cfgs)]
#[path = "../../tests/library/support/mod.rs"]
pub mod support;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hotelling::{Backend, Mat, Real};
use support::{build_matrix, select_by_type};

/// The number of distinct entries of a large matrix: a prime, so that no small dimension divides it.
const ENTRY_PERIOD: usize = 509;

/// A decoder of fuzzer bytes. After the input is exhausted, every read returns the first option.
pub struct FuzzInput<'a>(std::slice::Iter<'a, u8>);

/// A fuzz target's body for one element type.
pub type CheckFn = fn(&mut FuzzInput);

/// Runs one of two checks, for f32 and for f64, on the back end that `bytes` selects.
pub fn run_fuzz_case(bytes: &[u8], check_functions: [CheckFn; 2]) {
    let mut input = FuzzInput(bytes.iter());
    let (check_input, backend) =
        (input.choose_option(&check_functions), input.choose_option(&Backend::available()));
    if backend == Backend::current() {
        check_input(&mut input);
    } else {
        backend.install(1, || check_input(&mut input)).unwrap();
    }
}

impl FuzzInput<'_> {
    /// A hash of the unread bytes.
    pub fn compute_hash(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(self.0.as_slice())
    }

    /// An index in `0..upper_bound`, where `upper_bound` is at most 256.
    pub fn read_index(&mut self, upper_bound: usize) -> usize {
        self.0.next().map_or(0, |&byte| usize::from(byte) % upper_bound)
    }

    /// One element of `options`.
    pub fn choose_option<V: Copy>(&mut self, options: &[V]) -> V {
        options[self.read_index(options.len())]
    }

    /// A boolean.
    pub fn read_bool(&mut self) -> bool {
        self.read_index(2) == 1
    }

    /// An integer from −128 to 127. The small range makes ties and linear dependence likely.
    pub fn read_integer(&mut self) -> f64 {
        f64::from(self.read_index(256) as u8 as i8)
    }

    /// A power of ten with an exponent in ±`max_exponent`; 1 for half of the inputs.
    pub fn read_magnitude(&mut self, max_exponent: f64) -> f64 {
        if self.read_bool() { 10f64.powf(self.read_integer() / 128.0 * max_exponent) } else { 1.0 }
    }

    /// Data in which each column has its own scale and mean, and may be nearly collinear with the
    /// previous one. Some matrices are mostly zeros, have integer values, or have means so large
    /// that only a few digits of the variation remain.
    pub fn generate_data<T: Real>(&mut self, row_count: usize, column_count: usize) -> Mat<T> {
        let (digit_count, global_scale) =
            (select_by_type::<T, _>(8.0, 4.0), self.read_magnitude(select_by_type::<T, _>(100.0, 20.0)));
        let [is_sparse, is_integer, has_extreme_mean] = [(); 3].map(|()| self.read_index(6) == 5);
        let mean_exponent = if has_extreme_mean { 2.0 * digit_count } else { digit_count };
        let mut read_column_parameters = || {
            [
                self.read_magnitude(digit_count / 2.0),
                self.read_integer() * self.read_magnitude(mean_exponent),
                self.read_magnitude(digit_count).min(1.0),
            ]
        };
        let column_parameters: Vec<[f64; 3]> = (0..column_count).map(|_| read_column_parameters()).collect();
        // A large matrix repeats its first `ENTRY_PERIOD` entries.
        let entries: Vec<f64> =
            (0..(row_count * column_count).min(ENTRY_PERIOD)).map(|_| self.read_integer()).collect();
        let mut previous_entry = 0.0;
        build_matrix(row_count, column_count, |i, j| {
            let [column_scale, mean, independent_fraction] = column_parameters[j];
            previous_entry = independent_fraction * entries[(i * column_count + j) % ENTRY_PERIOD]
                + if j > 0 { (1.0 - independent_fraction) * previous_entry } else { 0.0 };
            match previous_entry + mean {
                _ if is_sparse && entries[(i * column_count + j) % ENTRY_PERIOD] < 100.0 => 0.0,
                value if is_integer => value.round(),
                value => value * column_scale * global_scale,
            }
        })
    }

    /// A weight for each row. The first two are 1, so that the total exceeds any `ddof` below 2.
    pub fn generate_weights(&mut self, row_count: usize) -> Vec<f64> {
        (0..row_count)
            .map(|i| if i < 2 { 1.0 } else { self.choose_option(&[1.0, 0.0, 2.0, 0.1, 1e-6, 1e6]) })
            .collect()
    }

    /// A symmetric matrix with entries of very different magnitudes: banded or dense, optionally rotated.
    pub fn generate_symmetric_matrix<T: Real>(&mut self, n: usize) -> Mat<T> {
        let (bandwidth, should_rotate) = (self.choose_option(&[1, 0, 2, n]), self.read_bool());
        let (global_scale, shift) =
            (self.read_magnitude(select_by_type::<T, _>(250.0, 20.0)), self.read_integer());
        let max_exponent = select_by_type::<T, _>(30.0, 12.0);
        let lower_triangle = build_matrix::<f64>(n, n, |i, j| {
            if j <= i && i - j <= bandwidth {
                self.read_integer() * self.read_magnitude(max_exponent)
            } else {
                0.0
            }
        });
        let a = build_matrix(n, n, |i, j| lower_triangle[(i.max(j), i.min(j))] + shift * f64::from(i == j));
        support::map_entries(
            &if should_rotate { support::apply_random_similarity(&a, 1) } else { a },
            |_, _, entry| entry * global_scale,
        )
    }
}
