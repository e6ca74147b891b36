//! Boundary cases in which rounding or underflow could produce an undetected wrong result.

use approx::assert_relative_eq;
use hotelling::{Covariance, Error, MatRef, Pca, Solver, SparseRef, Weighted};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

#[test]
fn rejects_total_weight_within_rounding_of_ddof() {
    for row_count in 2..100 {
        let (entries, weights): (Vec<_>, _) =
            ((0..row_count).map(f64::from).collect(), vec![1.0 / f64::from(row_count); row_count as usize]);
        let x = Weighted::new(MatRef::from_row_major(&entries, entries.len(), 1).unwrap(), &weights);
        assert!(matches!(Pca::new().fit(x), Err(Error::TooFewRows { .. })), "row_count is {row_count}");
        let variance = Pca::new().ddof(0).fit(x).unwrap().explained_variance()[0];
        assert_relative_eq!(variance, f64::from(row_count * row_count - 1) / 12.0, max_relative = 1e-13);
    }
}

#[test]
fn decayed_accumulator_fits_after_column_becomes_constant() {
    let mut accumulator = Covariance::new(2).unwrap();
    for step in 0..9000 {
        accumulator.update_row(&[f64::from(step % 2), f64::from(step.min(10))]).unwrap();
        accumulator.decay(0.9).unwrap();
        if step > 1000 && step % 37 == 0 {
            // The two values have the weights 1 and 0.9.
            let model = Pca::new().ddof(0).fit_covariance(&accumulator).unwrap();
            assert_relative_eq!(model.explained_variance()[0], 0.9 / (1.9 * 1.9), max_relative = 1e-12);
        }
    }
}

#[test]
fn covariance_matrix_rank_may_exceed_sample_count() {
    let identity: Vec<_> = (0..25).map(|index| f64::from(index % 6 == 0)).collect();
    let model =
        Pca::new().fit_covariance_matrix(MatRef::from_row_major(&identity, 5, 5).unwrap(), None, 3).unwrap();
    assert_relative_eq!(model.explained_variance(), &[1.0; 3][..], max_relative = 1e-14);
    assert_relative_eq!(model.noise_variance(), 1.0, max_relative = 1e-14);
}

#[test]
fn zero_weight_row_may_contain_sentinel_value() {
    let entries = [2e-3, 0.0, -2e-3, 0.0, f64::MIN, f64::MIN, 0.0, 1e-7, 0.0, -1e-7];
    let x = Weighted::new(MatRef::from_row_major(&entries, 5, 2).unwrap(), &[1.0, 1.0, 0.0, 1.0, 1.0]);
    for solver in [Solver::Covariance, Solver::Gram, Solver::MatrixFree] {
        let model = Pca::new().ddof(0).solver(solver).fit(x).unwrap();
        assert_relative_eq!(
            model.explained_variance(),
            &[2e-6, 5e-15][..],
            epsilon = 0.0,
            max_relative = 1e-8
        );
    }
}

#[test]
fn sparse_noise_variance_is_accurate_with_dominant_column() {
    // Orthogonal columns about their means, of variances 1e16, 1/2 and 1/2.
    let (offsets, indices) = ([0u32, 2, 4, 6, 8], [0, 1, 0, 1, 0, 2, 0, 2]);
    let values = [1.7e9 + 1e8, 1.0, 1.7e9 + 1e8, -1.0, 1.7e9 - 1e8, 1.0, 1.7e9 - 1e8, -1.0];
    let x = SparseRef::from_csr(4, 3, &offsets, &indices, &values).unwrap();
    let model = Pca::new().ddof(0).components(1).fit(x).unwrap();
    assert_relative_eq!(model.noise_variance(), 0.5, max_relative = 1e-8);
}

#[test]
#[ignore = "slow"]
fn large_f32_fit_with_flat_spectrum_has_full_rank() {
    // By the Marchenko–Pastur law the smallest variance is near 1% of the largest, far above noise.
    let (row_count, column_count, mut rng) = (6500, 4200, Xoshiro256PlusPlus::seed_from_u64(1));
    let entries: Vec<_> = (0..row_count * column_count).map(|_| rng.random::<f32>()).collect();
    let model = Pca::new().fit(MatRef::from_row_major(&entries, row_count, column_count).unwrap()).unwrap();
    assert_eq!(model.rank(), column_count);
}
