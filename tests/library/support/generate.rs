//! Seeded data and matrices.

use super::{build_matrix, map_entries, select_by_type, transpose_matrix};
use hotelling::{Mat, Real};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::f64::consts::TAU;

/// A seeded pseudorandom number generator.
pub struct SeededRng(Xoshiro256PlusPlus);

impl SeededRng {
    /// Creates a generator from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A uniform sample from [0, 1).
    pub fn sample_uniform(&mut self) -> f64 {
        self.0.random()
    }

    /// A uniform sample from `0..upper_bound`.
    pub fn sample_index(&mut self, upper_bound: usize) -> usize {
        self.0.random_range(0..upper_bound)
    }

    /// A standard normal sample, by the Box–Muller transform.
    pub fn sample_normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.sample_uniform()).ln()).sqrt() * (TAU * self.sample_uniform()).cos()
    }
}

/// Independent standard normal entries.
pub fn generate_normal_matrix(row_count: usize, column_count: usize, seed: u64) -> Mat<f64> {
    let mut rng = SeededRng::new(seed);
    build_matrix(row_count, column_count, |_, _| rng.sample_normal())
}

/// Well-conditioned data: correlated columns of several scales, with means of the same order.
pub fn generate_well_conditioned<T: Real>(row_count: usize, column_count: usize, seed: u64) -> Mat<T> {
    let (independent_columns, factors) =
        (generate_normal_matrix(row_count, column_count, seed), generate_normal_matrix(row_count, 3, !seed));
    map_entries(&independent_columns, |i, j, z| {
        (z + 0.5 * factors[(i, j % 3)]) * (1.0 + (j % 7) as f64 / 4.0) + (j % 5) as f64 - 1.5
    })
}

/// Count data with about 90% zeros.
pub fn generate_sparse_counts<T: Real>(row_count: usize, column_count: usize, seed: u64) -> Mat<T> {
    map_entries(&generate_normal_matrix(row_count, column_count, seed), |i, j, z| {
        (2.0 * z - 2.0 + f64::from(i % 4 == j % 4)).floor().max(0.0)
    })
}

/// The geometric sequence of `n` values from 1 to `last_value`.
pub fn build_geometric_sequence(n: usize, last_value: f64) -> Vec<f64> {
    (0..n).map(|i| last_value.powf(i as f64 / (n.max(2) - 1) as f64)).collect()
}

/// QX for a dense orthogonal Q: a product of sweeps of Givens rotations determined by `seed`.
fn apply_random_rotations(x: &Mat<f64>, seed: u64) -> Mat<f64> {
    let mut rng = SeededRng::new(seed);
    let mut rotated_rows: Vec<Vec<f64>> = (0..x.rows()).map(|i| x.row(i).to_vec()).collect();
    for _ in 0..2 * x.rows().max(1).ilog2() + 4 {
        (1..rotated_rows.len()).for_each(|i| rotated_rows.swap(i, rng.sample_index(i + 1)));
        for [upper_row, lower_row] in rotated_rows.as_chunks_mut().0 {
            let (sin, cos) = (TAU * rng.sample_uniform()).sin_cos();
            for (x, y) in upper_row.iter_mut().zip(lower_row) {
                (*x, *y) = (cos * *x - sin * *y, sin * *x + cos * *y);
            }
        }
    }
    build_matrix(x.rows(), x.cols(), |i, j| rotated_rows[i][j])
}

/// QAQᵀ: dense, exactly symmetric, and with A's eigenvalues up to rounding.
pub fn apply_random_similarity(a: &Mat<f64>, seed: u64) -> Mat<f64> {
    let rotated_matrix = apply_random_rotations(&transpose_matrix(&apply_random_rotations(a, seed)), seed);
    map_entries(&rotated_matrix, |i, j, _| rotated_matrix[(i.min(j), i.max(j))])
}

/// The symmetric tridiagonal matrix of `diagonal` and `off_diagonal`, which is padded with zeros.
pub fn build_tridiagonal(diagonal: &[f64], off_diagonal: &[f64]) -> Mat<f64> {
    build_matrix(diagonal.len(), diagonal.len(), |i, j| match i.abs_diff(j) {
        0 => diagonal[i],
        1 => off_diagonal.get(i.min(j)).copied().unwrap_or(0.0),
        _ => 0.0,
    })
}

/// Zero-mean data whose principal variances (divisor n − 1) are `variances` padded with zeros, up
/// to rounding.
pub fn generate_with_spectrum(
    row_count: usize,
    column_count: usize,
    variances: &[f64],
    seed: u64,
) -> Mat<f64> {
    assert!(variances.len() < row_count && variances.len() <= column_count);
    let n = row_count as f64;
    let get_singular_value =
        |j: usize| variances.get(j).map_or(0.0, |variance| (variance * (n - 1.0)).sqrt());
    let diagonal =
        build_matrix(column_count, row_count - 1, |j, i| if i == j { get_singular_value(j) } else { 0.0 });
    let x = apply_random_rotations(&transpose_matrix(&apply_random_rotations(&diagonal, seed)), !seed);
    // Append a zero row, and reflect the last unit vector onto the vector of ones.
    let column_sums: Vec<f64> =
        (0..column_count).map(|j| (0..row_count - 1).map(|i| x[(i, j)]).sum()).collect();
    build_matrix(row_count, column_count, |i, j| {
        if i < row_count - 1 {
            x[(i, j)] - column_sums[j] / (n - n.sqrt())
        } else {
            column_sums[j] / n.sqrt()
        }
    })
}

/// Data whose `rank` variances decay from 1 to 10⁻¹⁴, so that every solver requires refinement passes.
pub fn generate_ill_conditioned(row_count: usize, column_count: usize, rank: usize) -> Mat<f64> {
    generate_with_spectrum(row_count, column_count, &build_geometric_sequence(rank, 1e-14), 1)
}

/// A spectrum's name, and a function that computes its i-th largest eigenvalue.
pub type Spectrum = (&'static str, fn(f64) -> f64);

/// Adversarial spectra for an iterative solver. The multiplicities exceed any Lanczos block size.
pub const SPECTRA: [Spectrum; 9] = [
    ("harmonic", |i| 100.0 / (1.0 + i)),
    ("double eigenvalues", |i| 1.0 / (1.0 + (i / 2.0).floor())),
    ("multiple largest eigenvalue", |i| if i < 19.0 { 2.0 } else { 10.0 / i }),
    ("multiple third eigenvalue", |i| {
        if i < 2.0 {
            5.0 - i
        } else if i < 21.0 {
            1.0
        } else {
            19.0 / i
        }
    }),
    ("tightly clustered", |i| if i < 12.0 { 1.0 - 1e-7 * i } else { 6.0 / i }),
    ("nearly flat", |i| 1.0 - 1e-5 * i),
    ("flat", |_| 1.0),
    ("rank three", |i| (3.0 - i).max(0.0)),
    ("zero", |_| 0.0),
];

/// The `n` largest values of a spectrum.
pub fn evaluate_spectrum((_, compute_eigenvalue): Spectrum, n: usize) -> Vec<f64> {
    (0..n).map(|i| compute_eigenvalue(i as f64)).collect()
}

/// A row count at which a matrix of 35 columns spans several blocks and, in f32, exceeds the
/// threshold of 2·10⁷ multiply-adds from which the library computes in f32.
pub fn get_large_row_count<T: Real>() -> usize {
    select_by_type::<T, _>(1100, 16_400)
}

/// Weights below and above 1. Every fifth weight is zero.
pub fn build_nonuniform_weights(row_count: usize) -> Vec<f64> {
    (0..row_count).map(|i| [0.75, 1.0, 0.0, 6.5, 0.1][i % 5]).collect()
}

/// Sizes below and above every lane count, register tile size and panel width of the kernels.
pub const BOUNDARY_SIZES: [usize; 28] =
    [1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 65, 95, 96, 97, 193];

/// Each of [`BOUNDARY_SIZES`] as the column count, with row counts around multiples of the block size 256.
pub fn list_boundary_shapes() -> impl Iterator<Item = (usize, usize)> + Clone {
    [255, 256, 257, 511, 513, 1025, 2047].into_iter().cycle().zip(BOUNDARY_SIZES)
}
