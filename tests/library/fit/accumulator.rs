//! `Covariance`: batches, merges, decay and summation error.

use crate::support::*;
use approx::assert_relative_eq;
use hotelling::{Covariance, Error, Mat, MatRef, Pca, Real, Weighted};
use std::ops::ControlFlow;

/// The observable state of `accumulator`: row count, weight, mean and covariance.
fn get_state(accumulator: &Covariance) -> (u64, f64, Vec<f64>, Mat<f64>) {
    (accumulator.count(), accumulator.weight(), accumulator.mean(), accumulator.covariance(0).unwrap())
}

fn moments_match_two_pass_at_block_boundaries<T: Real>() {
    let extra_shapes =
        [(20_001, 3), (9001, 16), (9001, 49), (2303, 95), (2305, 97), (700, 301), (2, 49), (3, 97)];
    run_cases(list_boundary_shapes().chain(extra_shapes), |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, 1);
        let (mean, covariance) = compute_two_pass_moments(&widen_matrix(x.view()));
        run_cases(LAYOUTS, |layout| {
            let storage = MatrixStorage::new(x.view(), layout);
            run_on_each_backend(|| {
                let mut accumulator = Covariance::new(column_count).unwrap();
                with_view!(storage, |data| accumulator.update(data)).unwrap();
                assert_eq!((accumulator.count(), accumulator.weight()), (row_count as u64, row_count as f64));
                assert_moments::<T>(&accumulator, 1, &mean, &covariance);
            });
        });
    });
}

fn moments_are_independent_of_batch_size<T: Real>() {
    run_cases([(101, 7), (101, 40), (1500, 40)], |(row_count, column_count)| {
        let x: Mat<T> = map_entries(&generate_well_conditioned(row_count, column_count, 2), |_, _, z| {
            z + select_by_type::<T, _>(1e8, 1e4)
        });
        let (exact, covariance) = (DEFAULT_PROBLEM.solve_exactly(&x), DEFAULT_PROBLEM.compute_covariance(&x));
        run_cases([1, 2, 10, 32, 100, 700], |batch_size| {
            let mut accumulator = Covariance::new(column_count).unwrap();
            for start in (0..row_count).step_by(batch_size) {
                accumulator.update(x.view().row_range(start..start)).unwrap();
                accumulator.update(x.view().row_range(start..row_count.min(start + batch_size))).unwrap();
            }
            assert_eq!(accumulator.count(), row_count as u64);
            assert_moments::<T>(&accumulator, 1, &exact.mean, &covariance);
            exact.assert_accuracy_guarantee::<T>(&Pca::new().fit_covariance(&accumulator).unwrap());
        });
        for accumulator in build_accumulators(&x) {
            assert_moments::<T>(&accumulator, 1, &exact.mean, &covariance);
        }
    });
}

#[test]
fn rank_and_accuracy_of_f32_rows_are_independent_of_batch_size() {
    let (row_count, column_count) = (20_000, 100);
    let expected = build_geometric_sequence(column_count, 1e-6);
    let x: Mat<f32> = cast_matrix(&generate_with_spectrum(row_count, column_count, &expected, 1));
    run_cases([1, 200, 257, 5000, row_count], |batch_size| {
        let mut accumulator = Covariance::new(column_count).unwrap();
        for start in (0..row_count).step_by(batch_size) {
            accumulator.update(x.view().row_range(start..row_count.min(start + batch_size))).unwrap();
        }
        let model = Pca::new().fit_covariance(&accumulator).unwrap();
        assert_eq!(model.rank(), column_count);
        // Rounding the generated data to `f32` causes a relative error near 1e-7 in the smallest variance.
        assert_close_relative(model.explained_variance(), &expected, 1e-5);
    });
}

#[test]
fn cancelled_update_leaves_state_unchanged() {
    let x = generate_well_conditioned::<f64>(20_000, 20, 1);
    let mut accumulator = accumulate_rows(x.view().row_range(0..30)).with_progress(|progress| {
        if progress.fraction > 0.3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let expected = get_state(&accumulator);
    run_cases([Layout::RowMajor, Layout::ColumnMajor, Layout::Csr], |layout| {
        let storage = MatrixStorage::new(x.view(), layout);
        assert_error!(with_view!(storage, |data| accumulator.update(data)), Error::Cancelled);
        assert_eq!(get_state(&accumulator), expected);
    });
}

#[test]
fn accepts_mixed_element_types() {
    let x_f32 = generate_well_conditioned::<f32>(300, 5, 3);
    let x_f64 = widen_matrix(x_f32.view());
    let mut accumulator = accumulate_rows(x_f32.view().row_range(0..100));
    accumulator.update(x_f64.view().row_range(100..299)).unwrap();
    accumulator.update_row(x_f32.row(299)).unwrap();
    let (mean, covariance) = compute_two_pass_moments(&x_f64);
    assert_moments::<f32>(&accumulator, 1, &mean, &covariance);
}

#[test]
fn empty_accumulator_is_merge_identity() {
    let nonempty_accumulator = accumulate_rows(generate_well_conditioned::<f64>(30, 4, 4).view());
    let (mut left_accumulator, mut right_accumulator) =
        (nonempty_accumulator.clone(), Covariance::new(4).unwrap());
    left_accumulator.merge(&right_accumulator).unwrap();
    right_accumulator.merge(&Covariance::new(4).unwrap()).unwrap();
    right_accumulator.merge(&nonempty_accumulator).unwrap();
    for merged_accumulator in [left_accumulator, right_accumulator] {
        assert_eq!(merged_accumulator.count(), 30);
        assert_moments::<f64>(
            &merged_accumulator,
            1,
            &nonempty_accumulator.mean(),
            &nonempty_accumulator.covariance(1).unwrap(),
        );
    }
}

#[test]
fn constant_column_has_zero_correlation() {
    let x: Mat<f64> =
        map_entries(&generate_well_conditioned(50, 3, 5), |_, j, z| if j == 1 { 0.1 } else { z });
    let accumulator = accumulate_rows(x.view());
    assert_eq!(accumulator.variances(1).unwrap()[1], 0.0);
    let correlation = accumulator.correlation().unwrap();
    assert_eq!([correlation[(0, 1)], correlation[(1, 2)], correlation[(0, 0)]], [0.0, 0.0, 1.0]);
    assert!(correlation.as_slice().iter().all(|r| r.abs() <= 1.0));
}

#[test]
fn identical_f32_rows_have_zero_variance_at_27_million_rows() {
    let pixel = [180.0f32, 220.0, 241.0];
    let batch = Mat::from_vec(pixel.repeat(100_000), 100_000, 3).unwrap();
    let batch_fit = Pca::new().fit_batches(|sink| Ok((0..270).try_for_each(|_| sink.push(&batch))?));
    let in_memory_fit = Pca::new().fit(MatRef::from_strided(&pixel, 27_000_000, 3, 0, 1).unwrap());
    for model in [batch_fit.unwrap(), in_memory_fit.unwrap()] {
        assert_eq!((model.n_samples(), model.rank()), (27_000_000, 0));
        assert_eq!(model.mean(), [180.0, 220.0, 241.0]);
        assert_eq!(model.explained_variance(), [0.0; 3]);
    }
}

/// Repeating the rows changes neither the mean nor the covariance with divisor n.
fn summation_error_is_bounded_for_large_row_counts<T: Real>() {
    run_cases([(3, 3000), (34, 200)], |(column_count, repeat_count)| {
        let x: Mat<T> = map_entries(&generate_well_conditioned(1000, column_count, 6), |_, _, z| z + 200.0);
        let repeated_rows =
            Mat::from_vec(x.as_slice().repeat(repeat_count), 1000 * repeat_count, column_count).unwrap();
        let problem = Problem { ddof: 0, ..DEFAULT_PROBLEM };
        assert_moments::<T>(
            &accumulate_rows(repeated_rows.view()),
            0,
            &problem.solve_exactly(&x).mean,
            &problem.compute_covariance(&x),
        );
    });
}

#[test]
fn merged_row_count_exceeds_u32_without_overflow() {
    let x: Mat<f64> = map_entries(&generate_well_conditioned(100, 4, 7), |_, _, z| z + 1e6);
    let mut accumulator = accumulate_rows(x.view());
    for _ in 0..40 {
        accumulator.merge(&accumulator.clone()).unwrap();
    }
    let problem = Problem { ddof: 0, ..DEFAULT_PROBLEM };
    let model = problem.build_pca().fit_covariance(&accumulator).unwrap();
    assert_eq!((accumulator.count(), model.n_samples()), (100 << 40, 100 << 40));
    problem.solve_exactly(&x).assert_accuracy_guarantee::<f64>(&model);

    // Above 2⁶⁴ rows the count must not wrap around.
    for _ in 0..30 {
        let previous_count = accumulator.count();
        let merge_result = accumulator.merge(&accumulator.clone());
        assert!(
            accumulator.count() >= previous_count,
            "count is {}, expected at least {previous_count}; merge returned {merge_result:?}",
            accumulator.count()
        );
    }
}

#[test]
fn decay_equals_weighting_previous_rows() {
    let x: Mat<f64> = map_entries(&generate_well_conditioned(90, 5, 8), |i, _, z| z + 1e7 + i as f64 / 10.0);
    run_cases([0.0, 0.5, 0.99, 1.0], |decay_factor: f64| {
        let mut accumulator = Covariance::new(5).unwrap();
        for start in (0..90).step_by(9) {
            accumulator.decay(decay_factor).unwrap();
            accumulator.update(x.view().row_range(start..start + 8)).unwrap();
            accumulator.update_row(x.row(start + 8)).unwrap();
        }
        let weights: Vec<f64> = (0..90).map(|i| decay_factor.powi(9 - i / 9)).collect();
        let problem = Problem { weights: Some(&weights), ..DEFAULT_PROBLEM };
        assert_relative_eq!(accumulator.weight(), weights.iter().sum(), max_relative = 1e-14);
        assert_moments::<f64>(
            &accumulator,
            1,
            &problem.solve_exactly(&x).mean,
            &problem.compute_covariance(&x),
        );
    });
}

#[test]
fn decay_eliminates_old_rows_with_large_mean() {
    let x = generate_well_conditioned::<f64>(40, 3, 9);
    let mut accumulator = accumulate_rows(map_entries::<f64>(&x, |_, _, z| 1e12 + 1e6 * z).view());
    for _ in 0..200 {
        accumulator.decay(0.5).unwrap();
        accumulator.update(&x).unwrap();
    }
    let problem = Problem { ddof: 0, ..DEFAULT_PROBLEM };
    problem
        .solve_exactly(&x)
        .assert_accuracy_guarantee::<f64>(&problem.build_pca().fit_covariance(&accumulator).unwrap());

    let mut accumulator = Covariance::new(1).unwrap();
    for (value, decay_factor) in [(1e15, 1e-40), (0.1, 1.0), (0.3, 1.0)] {
        accumulator.update_row(&[value]).unwrap();
        accumulator.decay(decay_factor).unwrap();
    }
    assert_close_relative(&accumulator.mean(), &[0.2], 1e-15);
}

fn rejected_batch_leaves_state_unchanged<T: Real>() {
    run_cases([(20, 3), (30_000, 9), (3000, 50), (600, 300)], |(row_count, column_count)| {
        let valid_batch = generate_well_conditioned::<T>(row_count, column_count, 10);
        let invalid_batch: Mat<T> = map_entries(&widen_matrix(valid_batch.view()), |i, j, z| {
            if (i, j) == (row_count - 1, 2) { f64::NAN } else { z }
        });
        let mut weights = vec![1.0; row_count];
        weights[row_count - 1] = -1.0;
        let (mut accumulator, mut reference_accumulator) =
            (accumulate_rows(valid_batch.view()), accumulate_rows(valid_batch.view()));

        assert_error!(
            accumulator.update(&invalid_batch),
            Error::NotFinite { row, col: 2 } if row == row_count - 1
        );
        assert_error!(
            accumulator.update_row(invalid_batch.row(row_count - 1)),
            Error::NotFinite { col: 2, .. }
        );
        assert_error!(accumulator.update(Weighted::new(&valid_batch, &weights)), Error::Weight { .. });
        assert_error!(
            accumulator.update(valid_batch.view().col_range(0..2)),
            Error::Columns { found: 2, .. }
        );
        assert_error!(accumulator.merge(&Covariance::new(2).unwrap()), Error::Columns { found: 2, .. });
        for decay_factor in [-0.1, 1.1, f64::NAN] {
            assert_error!(accumulator.decay(decay_factor), Error::Parameter { .. });
        }
        assert_error!(
            accumulator.update(map_entries::<f64>(&widen_matrix(valid_batch.view()), |_, _, z| z * 1e200)),
            Error::Range { .. }
        );

        accumulator.update(&valid_batch).unwrap();
        reference_accumulator.update(&valid_batch).unwrap();
        assert!(get_state(&accumulator) == get_state(&reference_accumulator));
    });
}

test_both_types!(
    moments_match_two_pass_at_block_boundaries,
    moments_are_independent_of_batch_size,
    summation_error_is_bounded_for_large_row_counts,
    rejected_batch_leaves_state_unchanged,
);
