//! The means of the observed entries, against closed forms.

use super::*;
use hotelling::{Error, MatRef, ObservedMeans, Weighted};

/// Entry (i, j) is `base` + j + i, or NaN in odd rows. For m = `even_row_count`, the even row indices have
/// the mean m − 1, and with weight i the mean 2 (2m − 1) / 3.
#[test]
fn matches_closed_form_for_any_split_and_weights() {
    let (even_row_count, column_count) = (500, 400);
    run_cases([0.0, 1e12], |base| {
        let compute_entry = |i: usize, j: usize| if i % 2 == 1 { f64::NAN } else { base + (i + j) as f64 };
        let x: Mat<f64> = build_matrix(2 * even_row_count, column_count, compute_entry);
        let assert_means = |actual: &ObservedMeans, offset: f64| {
            let expected: Vec<_> = (0..column_count).map(|j| base + j as f64 + offset).collect();
            assert_close_relative(&actual.iter_means().collect::<Vec<_>>(), &expected, 8.0 * f64::EPSILON);
        };
        let [mut accumulator, mut shard, mut weighted_accumulator] =
            [(); 3].map(|()| ObservedMeans::new(column_count).unwrap());
        accumulator.add_rows(x.view().row_range(0..1)).unwrap();
        accumulator.add_rows(x.view().row_range(1..900)).unwrap();
        shard.add_rows(x.view().row_range(900..2 * even_row_count)).unwrap();
        let (means, weights): (Vec<_>, Vec<_>) = shard.iter_means().zip(shard.iter_weights()).unzip();
        accumulator.merge_means(&means, &weights).unwrap();
        assert_means(&accumulator, (even_row_count - 1) as f64);
        assert!(accumulator.iter_weights().all(|weight| weight == even_row_count as f64));

        let weights: Vec<_> = (0..2 * even_row_count).map(|i| 1e300 * i as f64).collect();
        weighted_accumulator.add_rows(Weighted::new(&x, &weights)).unwrap();
        assert_means(&weighted_accumulator, 2.0 * (2 * even_row_count - 1) as f64 / 3.0);
    });
}

/// A value of negligible weight does not affect the mean, and a NaN of large weight does not cancel the
/// weight of an implicit zero.
#[test]
fn is_accurate_with_very_unequal_weights() {
    let x = Mat::from_vec(vec![1e17, 0.0, 1.0, f64::NAN, 1.0, 0.0], 3, 2).unwrap();
    run_cases([Layout::RowMajor, Layout::Csr, Layout::Csc], |layout| {
        let (storage, mut accumulator) =
            (MatrixStorage::new(x.view(), layout), ObservedMeans::new(2).unwrap());
        with_view!(storage, |data| accumulator.add_rows(Weighted::new(data, &[1e-40, 1e17, 1.0]))).unwrap();
        assert_eq!(accumulator.iter_means().collect::<Vec<_>>(), [1.0, 0.0]);
        assert_eq!(accumulator.iter_weights().collect::<Vec<_>>(), [1e17, 1.0]);
    });
}

#[test]
fn rejects_invalid_input_and_preserves_means() {
    let mut accumulator = ObservedMeans::new(2).unwrap();
    accumulator.add_rows(MatRef::from_row_major(&[1.0, f64::NAN], 1, 2).unwrap()).unwrap();
    let nonfinite_rows = MatRef::from_row_major(&[2.0, 3.0, 4.0, f64::INFINITY], 2, 2).unwrap();
    assert_error!(accumulator.add_rows(nonfinite_rows), Error::NotFinite { row: 1, col: 1 });
    assert_error!(accumulator.add_rows(nonfinite_rows.col_range(0..1)), Error::Columns { .. });
    assert_error!(accumulator.merge_means(&[1.0], &[1.0]), Error::Length { .. });
    assert_error!(accumulator.merge_means(&[1.0, 2.0], &[1.0, -1.0]), Error::Parameter { .. });
    let mut large_accumulator = accumulator.clone();
    large_accumulator.merge_means(&[1.0, 1e308], &[1e308, 1.0]).unwrap();
    assert_error!(
        large_accumulator.merge_means(&[1.0, 0.0], &[1e308, 0.0]),
        Error::Range { index: Some(0), .. }
    );
    assert_error!(
        large_accumulator.merge_means(&[1.0, -1e308], &[0.0, 1.0]),
        Error::Range { index: Some(1), .. }
    );
    assert!(accumulator.iter_means().eq([1.0, 0.0]) && accumulator.iter_weights().eq([1.0, 0.0]));
}
