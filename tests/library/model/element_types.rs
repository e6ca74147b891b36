//! Data of an 8-bit or 16-bit element type gives the results of the same values in `f64`.

use crate::support::*;
use hotelling::{Covariance, Data, Element, Mat, MatRef, Pca, Real, SparseRef};

/// Compares each entry point on `x` with the oracle for `x_f64`. `T` selects the accuracy guarantee.
fn assert_matches_oracle<T: Real>(x: impl Data<Element = f32>, x_f64: &Mat<f64>) {
    let (exact_solution, tolerance) = (DEFAULT_PROBLEM.solve_exactly(x_f64), get_relative_tolerance::<T>());
    let pca = Pca::new().components(x_f64.cols().min(3));
    run_cases(SOLVERS, |solver| {
        exact_solution.assert_accuracy_guarantee::<T>(&pca.clone().solver(solver).fit(&x).unwrap())
    });
    exact_solution.assert_accuracy_guarantee::<T>(&pca.fit_batches(|sink| Ok(sink.push(&x)?)).unwrap());
    let mut accumulator = Covariance::new(x_f64.cols()).unwrap();
    accumulator.update(&x).unwrap();
    exact_solution.assert_accuracy_guarantee::<T>(&pca.fit_covariance(&accumulator).unwrap());

    let model = pca.fit(&x).unwrap();
    assert!(model.verify(&x).unwrap().holds());
    assert_scores(&model, &cast_matrix::<f32>(x_f64), &model.transform(&x).unwrap());
    assert_close_absolute(&model.t_squared(&x).unwrap(), &model.t_squared(x_f64).unwrap(), tolerance);
    let (actual, expected) =
        (model.reconstruction_error(&x).unwrap(), model.reconstruction_error(x_f64).unwrap());
    assert_close_absolute(&actual, &expected, tolerance * model.total_variance());
}

/// `encode_value` maps [−1, 1] onto the range of `E`.
fn assert_each_layout<E: Element<Score = f32> + Into<f64>, T: Real>(encode_value: fn(f64) -> E) {
    run_on_each_backend(|| {
        run_cases([(70, 1), (37, 5), (90, 35), (9, 50), (3, 1100)], |(row_count, column_count)| {
            let normal_samples = generate_normal_matrix(row_count, column_count, 1);
            let x = Mat::from_fn(row_count, column_count, |i, j| {
                encode_value((0.6 * normal_samples[(i, j)] + 0.3 * normal_samples[(i, 0)]).clamp(-1.0, 1.0))
            })
            .unwrap();
            let x_f64 = Mat::from_fn(row_count, column_count, |i, j| x[(i, j)].into()).unwrap();
            assert_matches_oracle::<T>(&x, &x_f64);
            assert_matches_oracle::<T>(x.view().transpose().to_mat().view().transpose(), &x_f64);
            let repeated_elements: Vec<_> = x.view().iter().flat_map(|element| [element; 2]).collect();
            assert_matches_oracle::<T>(
                MatRef::from_strided(
                    &repeated_elements,
                    row_count,
                    column_count,
                    2 * column_count as isize,
                    2,
                )
                .unwrap(),
                &x_f64,
            );

            // Every third entry is stored.
            let list_stored_indices = || (0..row_count * column_count).filter(|index| index % 3 == 0);
            let offsets: Vec<_> = (0..=row_count).map(|i| (i * column_count).div_ceil(3)).collect();
            let indices: Vec<_> = list_stored_indices().map(|index| index % column_count).collect();
            let values: Vec<_> = list_stored_indices().map(|index| x.as_slice()[index]).collect();
            let masked_data =
                map_entries(&x_f64, |i, j, value| if (i * column_count + j) % 3 == 0 { value } else { 0.0 });
            assert_matches_oracle::<T>(
                SparseRef::from_csr(row_count, column_count, &offsets, &indices, &values).unwrap(),
                &masked_data,
            );

            let model = Pca::new().fit(&x).unwrap();
            assert_eq!(model.element_type(), E::TYPE);
            let scores = model.transform_row(x.row(1)).unwrap();
            assert_close_absolute(
                &scores,
                &model.transform_row(x_f64.row(1)).unwrap(),
                1e-5 * model.total_variance().sqrt(),
            );
        })
    });
}

#[test]
fn integers_meet_f64_guarantee() {
    assert_each_layout::<u8, f64>(|x| (127.5 * (x + 1.0)) as u8);
    assert_each_layout::<i8, f64>(|x| (128.0 * x) as i8);
    assert_each_layout::<u16, f64>(|x| (32767.5 * (x + 1.0)) as u16);
    assert_each_layout::<i16, f64>(|x| (32768.0 * x) as i16);
}

#[cfg(feature = "half")]
#[test]
fn half_precision_meets_f32_guarantee() {
    assert_each_layout::<_, f32>(half::f16::from_f64);
    assert_each_layout::<_, f32>(half::bf16::from_f64);
}

#[cfg(feature = "half")]
#[test]
fn reports_index_of_non_finite_half_precision_entry() {
    let mut x = Mat::from_fn(40, 20, |i, j| half::f16::from_f32((i * j % 7) as f32)).unwrap();
    let model = Pca::new().components(2).fit(&x).unwrap();
    run_cases([half::f16::NAN, half::f16::NEG_INFINITY], |value| {
        x[(33, 17)] = value;
        assert_error!(Pca::new().fit(&x), hotelling::Error::NotFinite { row: 33, col: 17 });
        assert_error!(model.transform(&x), hotelling::Error::NotFinite { row: 33, col: 17 });
    });
}
