//! The accuracy guarantee as assertions on a model.

use super::*;
use hotelling::{Covariance, Mat, Model, Real};

/// The guaranteed relative error of each variance.
pub fn get_relative_tolerance<T: Real>() -> f64 {
    select_by_type::<T, _>(1e-8, 1e-3)
}

/// The smallest ratio λᵢ/λ₁ to which the guarantee applies.
pub fn get_min_resolvable_ratio<T: Real>() -> f64 {
    select_by_type::<T, _>(1e-16, 1e-8)
}

/// Asserts that, in each row, the first of the entries that tie for the largest magnitude is positive.
pub fn assert_sign_convention<T: Real>(vectors: &Mat<f64>) {
    let tie_tolerance = select_by_type::<T, _>(1e-7, 1e-3);
    for j in 0..vectors.rows() {
        let vector = vectors.row(j);
        // An entry within rounding of the threshold may compare above or below it.
        let has_positive_pivot = |epsilon_offset: f64| {
            let threshold =
                compute_max_abs(vector) * (1.0 - tie_tolerance + epsilon_offset * get_epsilon::<T>());
            vector.iter().find(|entry| entry.abs() >= threshold).is_some_and(|&entry| entry > 0.0)
        };
        assert!(
            has_positive_pivot(-4.0) || has_positive_pivot(4.0),
            "vector {j} violates the sign convention"
        );
    }
}

/// Asserts the data-independent invariants: descending order, orthonormal axes, signs and ratios.
pub fn assert_model_invariants<T: Real>(model: &Model) {
    let (variances, axes) = (model.explained_variance(), widen_matrix(model.components()));
    let is_descending = variances.is_sorted_by(|a, b| a >= b) && variances.iter().all(|&v| v >= 0.0);
    assert!(is_descending, "variances are negative or not descending: {variances:?}");
    assert_eq!((axes.rows(), axes.cols()), (variances.len(), model.n_features()));
    for &error in compute_orthonormality_error(&axes).as_slice() {
        assert_within("orthonormality", error, 0.0, select_by_type::<T, _>(1e-12, 1e-5));
    }
    assert_sign_convention::<T>(&axes);
    let total_variance = model.total_variance();
    let ratios: Vec<f64> = variances
        .iter()
        .map(|v| if total_variance > 0.0 { (v / total_variance).min(1.0) } else { 0.0 })
        .collect();
    assert_close_absolute(model.explained_variance_ratio(), &ratios, 4.0 * f64::EPSILON);
}

impl ExactSolution {
    /// The variance along `axis` attributable to rounding the data to `T`: Σ vᵢ² min(4ε² (μᵢ² + σᵢ²), σᵢ²/1000).
    fn compute_noise_variance<T: Real>(&self, axis: &[f64]) -> f64 {
        let compute_rms = |i: usize| self.mean[i].hypot(self.standard_deviations[i]) / self.scale[i];
        let nonconstant_columns = (0..axis.len()).filter(|&i| self.standard_deviations[i] > 0.0);
        let compute_term = |i: usize| {
            (2.0 * get_epsilon::<T>() * compute_rms(i))
                .powi(2)
                .min(1e-3 * (self.standard_deviations[i] / self.scale[i]).powi(2))
        };
        nonconstant_columns.map(|i| axis[i].powi(2) * compute_term(i)).sum()
    }

    /// Asserts every accuracy guarantee of `fit` for a `model` of data of type `T`.
    pub fn assert_accuracy_guarantee<T: Real>(&self, model: &Model) {
        let (tolerance, min_variance) =
            (get_relative_tolerance::<T>(), get_min_resolvable_ratio::<T>() * self.variances[0]);
        assert_model_invariants::<T>(model);
        for (i, &mean) in self.mean.iter().enumerate() {
            let bound = tolerance * self.standard_deviations[i] + 2.0 * f64::EPSILON * mean.abs();
            assert_within(("mean", i), model.mean()[i], mean, bound);
        }
        assert_close_relative(model.scale(), &self.scale, tolerance);
        let total_variance: f64 = self.variances.iter().sum();
        assert_within("total variance", model.total_variance(), total_variance, tolerance * total_variance);

        let axes = widen_matrix(model.components());
        let (mut min_rank, mut max_rank) = (0, 0);
        for (j, (&actual, &exact_variance)) in
            model.explained_variance().iter().zip(&self.variances).enumerate()
        {
            // Within a factor of four of the noise variance, either classification is accepted.
            let noise_variance = self.compute_noise_variance::<T>(axes.row(j));
            let max_noise_variance = self
                .axes
                .get(j)
                .map_or(noise_variance, |axis| self.compute_noise_variance::<T>(axis).max(noise_variance));
            // The oracle cannot distinguish a variance below its own resolution from zero.
            let resolution = actual.min(1e-32 * self.variances[0]);
            max_rank += usize::from(exact_variance + resolution > noise_variance / 4.0);
            if exact_variance >= min_variance && exact_variance > 4.0 * max_noise_variance {
                min_rank += 1;
                assert_within(("variance", j), actual, exact_variance, tolerance * exact_variance);
                self.assert_axis(j, axes.row(j), tolerance);
            } else {
                assert_within(
                    ("negligible variance", j),
                    actual,
                    exact_variance,
                    min_variance.max(4.0 * max_noise_variance),
                );
            }
        }
        self.assert_error_bounds(model);
        let rank = model.rank();
        assert!((min_rank..=max_rank).contains(&rank), "rank is {rank}, expected {min_rank} to {max_rank}");
    }

    /// Asserts that the projection of `axis` on another exact axis is at most `tolerance` divided by their
    /// relative gap. For a multiple eigenvalue this compares invariant subspaces.
    fn assert_axis(&self, j: usize, axis: &[f64], tolerance: f64) {
        for (i, other_axis) in self.axes.iter().enumerate() {
            let (a, b) = (self.variances[i], self.variances[j]);
            let relative_gap = (a - b).abs() / a.max(b);
            assert_within(
                ("projection of axis", j, "on axis", i),
                compute_dot_product(axis, other_axis) * relative_gap,
                0.0,
                tolerance,
            );
        }
        let span_distance = compute_distance_from_span(axis, self.axes.iter().map(Vec::as_slice));
        // An SVD in f64 also has an angular error of a few ε σ₁/σⱼ.
        let rounding_error = 8.0 * f64::EPSILON * (self.variances[0] / self.variances[j]).sqrt();
        assert_within(
            ("distance of axis", j, "from the row space"),
            span_distance,
            0.0,
            tolerance + rounding_error,
        );
    }

    /// Asserts that each variance lies within the error bound that the model reports.
    pub fn assert_error_bounds(&self, model: &Model) {
        let oracle_error = 1e-29 * self.variances[0];
        for (j, (&actual, &bound)) in
            model.explained_variance().iter().zip(model.variance_error_bounds()).enumerate()
        {
            let exact_variance = self.variances.get(j).copied().unwrap_or(0.0);
            assert_within(("bounded variance", j), actual, exact_variance, bound + oracle_error);
        }
    }
}

/// Asserts that `scores` is the projection of `x` on the model's axes, with a rounding error
/// relative to the centered values, independent of the magnitude of the mean.
pub fn assert_scores<T: Real>(model: &Model, x: &Mat<T>, scores: &Mat<T>) {
    let (row_count, column_count) = (x.rows(), x.cols());
    assert_eq!((scores.rows(), scores.cols()), (row_count, model.n_components()));
    let z: Mat<f64> = build_matrix(row_count, column_count, |i, j| {
        (x[(i, j)].to_f64() - model.mean()[j]) / model.scale()[j]
    });
    let mean_magnitudes: Vec<f64> = (0..column_count)
        .map(|j| (0..row_count).map(|i| z[(i, j)].abs()).sum::<f64>() / row_count as f64)
        .collect();
    let axes = widen_matrix(model.components().transpose());
    let exact_scores = matmul(&z, &axes);
    let score_magnitudes = matmul(
        &map_entries(&z, |_, j, z| z.abs() + mean_magnitudes[j]),
        &map_entries(&axes, |_, _, v| v.abs()),
    );
    let rounding_error = (8.0 + (column_count as f64).sqrt()) * get_epsilon::<T>();
    // Noise components need not be last: one column's rounding noise can exceed another column's variance.
    let has_nonzero_scores = |j: &usize| (0..row_count).any(|i| scores[(i, *j)] != T::ZERO);
    if model.is_whitened() {
        assert_eq!((0..scores.cols()).filter(has_nonzero_scores).count(), model.rank());
    }
    for (j, variance) in model.explained_variance().iter().enumerate() {
        let whitening_factor = match (model.is_whitened(), has_nonzero_scores(&j)) {
            (false, _) => 1.0,
            (true, true) => variance.sqrt().recip(),
            (true, false) => 0.0,
        };
        let compute_error = |i| scores[(i, j)].to_f64() - whitening_factor * exact_scores[(i, j)];
        let compute_bound = |i| {
            whitening_factor * rounding_error * score_magnitudes[(i, j)]
                + select_by_type::<T, _>(1e-300, 1e-44)
        };
        // The model's internal mean may be more precise than `model.mean()`, which offsets all rows equally.
        let projected_mean: f64 =
            (0..column_count).map(|c| (model.mean()[c] / model.scale()[c] * axes[(c, j)]).abs()).sum();
        assert_within(
            ("first score", j),
            compute_error(0),
            0.0,
            compute_bound(0) + whitening_factor * f64::EPSILON * projected_mean,
        );
        (1..row_count).for_each(|i| {
            assert_within(
                ("score", i, j),
                compute_error(i),
                compute_error(0),
                compute_bound(i) + compute_bound(0),
            )
        });
    }
}

/// Asserts an accumulator's mean and covariance up to rounding error, relative to the standard deviations.
pub fn assert_moments<T: Real>(accumulator: &Covariance, ddof: usize, mean: &[f64], covariance: &Mat<f64>) {
    let rounding_error = select_by_type::<T, _>(1e-12, 1e-5);
    let (actual_mean, actual) = (accumulator.mean(), accumulator.covariance(ddof).unwrap());
    let variances: Vec<f64> = (0..mean.len()).map(|j| covariance[(j, j)]).collect();
    assert_close_relative(&accumulator.variances(ddof).unwrap(), &variances, rounding_error);
    for (i, &mean) in mean.iter().enumerate() {
        let bound = rounding_error * variances[i].sqrt();
        assert_within(("mean", i), actual_mean[i], mean, bound + 2.0 * f64::EPSILON * mean.abs());
        for (j, variance) in variances.iter().enumerate() {
            assert_within(("covariance", i, j), actual[(i, j)], covariance[(i, j)], bound * variance.sqrt());
            assert_eq!(actual[(i, j)], actual[(j, i)]);
        }
    }
}
