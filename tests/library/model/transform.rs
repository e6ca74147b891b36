//! Scores, their inverse and the statistics of rows, against scalar reference loops.

use crate::support::*;
use hotelling::{Mat, Pca, Real};

fn scores_match_reference_at_block_boundaries<T: Real>() {
    let shapes =
        list_boundary_shapes().map(|(row_count, column_count)| (row_count, column_count, column_count));
    let multiblock_shapes = [(300, 257, 1), (61, 515, 10), (70, 300, 49), (9001, 20, 3)];
    let narrow_shapes =
        [(131, 2, 1), (257, 7, 2), (100, 15, 4), (99, 31, 8), (203, 67, 16), (6, 5, 2), (120_001, 5, 1)];
    // A large mean is subtracted before the product; a small mean is subtracted after it.
    let attach_means = |shape| [select_by_type::<T, _>(1e8, 1e4), 0.5].map(|mean| (shape, mean));
    run_cases(
        shapes.chain(multiblock_shapes).chain(narrow_shapes).flat_map(attach_means),
        |((row_count, column_count, k), mean)| {
            let x: Mat<T> = map_entries(&generate_well_conditioned(row_count, column_count, 1), |_, j, z| {
                z + mean * (j % 2) as f64
            });
            let model = Pca::new()
                .components(k)
                .standardize(column_count % 2 == 0)
                .whiten(column_count % 3 == 0)
                .fit(&x)
                .unwrap();
            let x =
                x.view().row_range(0..if k < column_count { row_count } else { column_count + 3 }).to_mat();
            run_on_each_backend(|| {
                run_cases(LAYOUTS, |layout| {
                    let mut scores = vec![T::from_f64(f64::NAN); x.rows() * k];
                    with_view!(MatrixStorage::new(x.view(), layout), |data| model
                        .transform_into(data, &mut scores))
                    .unwrap();
                    assert_scores(&model, &x, &Mat::from_vec(scores, x.rows(), k).unwrap());
                });
                let single_row_scores = (0..x.rows()).flat_map(|i| model.transform_row(x.row(i)).unwrap());
                assert_scores(&model, &x, &Mat::from_vec(single_row_scores.collect(), x.rows(), k).unwrap());
            });
        },
    );
}

fn inverse_transform_of_all_components_reconstructs_data<T: Real>() {
    run_cases(list_boundary_shapes(), |(row_count, column_count)| {
        let x = generate_well_conditioned::<T>(row_count, column_count, 2);
        let pca = Pca::new().standardize(column_count % 2 == 1).whiten(column_count % 3 == 1);
        let (model, scores) = pca.fit_transform(&x).unwrap();
        assert!(model == pca.fit(&x).unwrap());
        let expected = widen_matrix(x.view()).into_vec();
        run_on_each_backend(|| {
            run_cases([Layout::RowMajor, Layout::Reversed], |layout| {
                let storage = MatrixStorage::new(scores.view(), layout);
                let StorageView::Dense(scores) = storage.get_view() else { unreachable!() };
                let reconstruction = model.inverse_transform(scores).unwrap();
                assert_close_absolute(
                    reconstruction.as_slice(),
                    &expected,
                    100.0 * get_epsilon::<T>() * compute_max_abs(&expected),
                );
            });
        });
    });
}

#[test]
fn transform_accepts_both_element_types_and_empty_input() {
    let x_f32: Mat<f32> = map_entries(&generate_well_conditioned(500, 40, 3), |_, _, z| z + 1e4);
    let x_f64 = widen_matrix(x_f32.view());
    for model in [Pca::new().fit(&x_f32).unwrap(), Pca::new().fit(&x_f64).unwrap()] {
        assert_scores(&model, &x_f32, &model.transform(&x_f32).unwrap());
        assert_scores(&model, &x_f64, &model.transform(&x_f64).unwrap());
        let empty_scores = model.transform(x_f32.view().row_range(0..0)).unwrap();
        assert_eq!((empty_scores.rows(), empty_scores.cols()), (0, 40));
        assert_eq!(model.inverse_transform(empty_scores.view()).unwrap().rows(), 0);
    }
}

/// The reconstruction error must stay accurate when it is far below ‖z‖², where ‖z‖² − ‖y‖² cancels.
fn row_statistics_are_accurate_for_small_residuals<T: Real>() {
    run_cases([(40, 6), (3001, 50), (1003, 13)], |(row_count, column_count)| {
        let mut variances = vec![select_by_type::<T, _>(1e-12, 1e-5); column_count];
        variances[..3].copy_from_slice(&[9.0, 4.0, 1.0]);
        let x: Mat<T> =
            map_entries(&generate_with_spectrum(row_count, column_count, &variances, 4), |_, j, z| {
                z + j as f64
            });
        let model = Pca::new().components(3).fit(&x).unwrap();
        let (axes, z) = (
            widen_matrix(model.components()),
            map_entries(&widen_matrix(x.view()), |_, j, x| x - model.mean()[j]),
        );
        let compute_error = |i| compute_distance_from_span(z.row(i), (0..3).map(|j| axes.row(j))).powi(2);
        let compute_t_squared = |i| {
            (0..3)
                .map(|j| compute_dot_product(z.row(i), axes.row(j)).powi(2) / model.explained_variance()[j])
                .sum()
        };
        let relative_tolerance = select_by_type::<T, _>(1e-7, 1e-2);
        assert_close_relative(&[model.noise_variance()], &[variances[3]], relative_tolerance);
        run_cases(LAYOUTS, |layout| {
            with_view!(MatrixStorage::new(x.view(), layout), |data| {
                assert_close_relative(
                    &model.reconstruction_error(data).unwrap(),
                    &(0..row_count).map(compute_error).collect::<Vec<_>>(),
                    relative_tolerance,
                );
                assert_close_relative(
                    &model.t_squared(data).unwrap(),
                    &(0..row_count).map(compute_t_squared).collect::<Vec<_>>(),
                    get_relative_tolerance::<T>(),
                );
            });
        });
    });
}

fn statistics_of_degenerate_data_are_finite<T: Real>() {
    // The first row is the mean, one column is constant, and the rank is 1.
    let x: Mat<T> = build_matrix(3, 3, |i, j| [0.0, 1.0, -1.0][i] * j as f64 + 5.0);
    run_cases([false, true], |standardize| {
        let model = Pca::new().standardize(standardize).fit(&x).unwrap();
        let row_statistics = [model.row_cos2(&x), model.row_contributions(&x), model.residuals(&x)]
            .map(|table| widen_matrix(table.unwrap().view()));
        for table in row_statistics.into_iter().chain([
            model.correlations(),
            model.variable_cos2(),
            model.variable_contributions(),
        ]) {
            assert!(table.as_slice().iter().all(|entry| entry.is_finite()), "{table:?}");
        }
        assert_close_absolute(&model.t_squared(&x).unwrap(), &[0.0, 1.0, 1.0], 10.0 * get_epsilon::<T>());
    });
}

test_both_types!(
    scores_match_reference_at_block_boundaries,
    inverse_transform_of_all_components_reconstructs_data,
    row_statistics_are_accurate_for_small_residuals,
    statistics_of_degenerate_data_are_finite,
);
