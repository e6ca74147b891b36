//! The squared residual of a dense row is accurate whether or not ‖z‖² − ‖y‖² cancels.

use crate::support::*;
use hotelling::{Mat, Pca, Real};

/// Every third row lies in the span of the components, except for an offset of norm `SPAN_DISTANCE` along a
/// discarded axis.
fn assert_residual_accuracy_near_span<T: Real>(tolerance: f64) {
    const SPAN_DISTANCE: f64 = 1e-2;
    let (k, x) = (12, generate_normal_matrix(300, 41, 1));
    let full_model = Pca::new().fit(&x).unwrap();
    let (model, axes, mean) = (full_model.truncate(k).unwrap(), full_model.components(), full_model.mean());
    let test_rows: Mat<T> = map_entries(&x, |i, j, value| match i % 3 {
        0 => mean[j] + 5.0 * axes[(i % k, j)] + SPAN_DISTANCE * axes[(k, j)],
        _ => value,
    });
    let compute_squared_residual = |i: usize| {
        let centered: Vec<_> = test_rows.row(i).iter().zip(mean).map(|(x, mean)| x.to_f64() - mean).collect();
        compute_distance_from_span(&centered, (0..k).map(|c| axes.row_as_slice(c).unwrap())).powi(2)
    };
    let actual = model.reconstruction_error(&test_rows).unwrap();
    assert_close_relative(&actual, &(0..300).map(compute_squared_residual).collect::<Vec<_>>(), tolerance);
    // A row's result does not depend on the adjacent rows.
    assert_eq!(model.reconstruction_error(test_rows.view().row_range(1..300)).unwrap(), actual[1..]);
}

#[test]
fn squared_residuals_are_accurate_for_rows_near_the_span() {
    run_on_each_backend(|| {
        assert_residual_accuracy_near_span::<f64>(1e-11);
        assert_residual_accuracy_near_span::<f32>(1e-3);
    });
}
