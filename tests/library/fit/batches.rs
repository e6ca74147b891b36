//! `fit_batches`: pass counts, source errors, and sources that change between passes.

use crate::support::*;
use hotelling::{Error, Mat, Model, Pca, Real, Result};

#[test]
fn makes_extra_passes_only_for_small_variances() {
    let (well_conditioned, ill_conditioned) =
        (generate_well_conditioned(200, 6, 2), generate_ill_conditioned(200, 6, 6));
    assert_eq!(fit_and_count_passes(&Pca::new(), &[&well_conditioned]).1, 1);
    let (model, pass_count) = fit_and_count_passes(&Pca::new(), &[&ill_conditioned]);
    assert!((2..=5).contains(&pass_count), "pass_count is {pass_count}, expected 2 to 5");
    DEFAULT_PROBLEM.solve_exactly(&ill_conditioned).assert_accuracy_guarantee::<f64>(&model.unwrap());
}

#[test]
fn rejects_source_that_changes_between_passes() {
    let x = generate_ill_conditioned(200, 6, 6);
    let fit_changing_source = |later_data: Mat<f64>| fit_and_count_passes(&Pca::new(), &[&x, &later_data]).0;
    run_cases([0, 199], |row_count| {
        assert_error!(fit_changing_source(x.view().row_range(0..row_count).to_mat()), Error::SourceChanged)
    });
    assert_error!(fit_changing_source(generate_well_conditioned(200, 6, 3)), Error::SourceChanged);
    assert_error!(
        fit_changing_source(generate_well_conditioned(200, 5, 3)),
        Error::SourceChanged | Error::Columns { .. }
    );
}

#[test]
fn propagates_source_error() {
    let x = generate_ill_conditioned(200, 6, 6);
    run_cases([1, 2], |failing_pass_number| {
        let mut pass_count = 0;
        let result = Pca::new().fit_batches(|sink| {
            pass_count += 1;
            sink.push(&x)?;
            if pass_count == failing_pass_number { Err("read failed".into()) } else { Ok(()) }
        });
        assert_error!(result, Error::Source(cause) if cause.to_string() == "read failed");
    });
}

#[test]
fn rejects_invalid_batches_with_global_row_index() {
    let x = generate_well_conditioned::<f64>(30, 4, 4);
    assert_error!(Pca::new().fit_batches(|_| Ok(())), Error::NoRows);
    let mismatched_fit = Pca::new().fit_batches(|sink| {
        sink.push(&x)?;
        Ok(sink.push(x.view().col_range(0..3))?)
    });
    assert_error!(mismatched_fit, Error::Columns { expected: 4, found: 3 });
    let mut weights = vec![1.0; 30];
    weights[23] = -1.0;
    assert_error!(
        FitPath::Batches(7).fit_model(&Pca::new(), &x, Some(&weights)),
        Error::Weight { row: 23, .. }
    );
}

fn accepts_short_empty_and_mixed_layout_batches<T: Real>() {
    let x: Mat<T> = cast_matrix(&generate_with_spectrum(
        101,
        9,
        &build_geometric_sequence(9, get_min_resolvable_ratio::<T>()),
        5,
    ));
    let exact = DEFAULT_PROBLEM.solve_exactly(&x);
    run_cases([1, 10, 100], |batch_size| {
        let model = Pca::new().fit_batches(|sink| {
            for (start, layout) in (0..101).step_by(batch_size).zip(LAYOUTS.into_iter().cycle()) {
                sink.push(x.view().row_range(start..start))?;
                let storage =
                    MatrixStorage::new(x.view().row_range(start..101.min(start + batch_size)), layout);
                with_view!(storage, |batch| sink.push(batch))?;
            }
            Ok(())
        });
        exact.assert_accuracy_guarantee::<T>(&model.unwrap());
    });
}

test_both_types!(accepts_short_empty_and_mixed_layout_batches);

/// Fits `x` in batches of 7 rows or columns, which are concatenated before they are multiplied.
fn fit_small_batches<T: Real>(x: &Mat<T>, splits_columns: bool) -> Result<Model> {
    let (pca, outer_major) =
        (Pca::new().components(3), if splits_columns { x.view().transpose() } else { x.view() });
    let list_batches = || {
        (0..outer_major.rows()).step_by(7).map(|i| outer_major.row_range(i..outer_major.rows().min(i + 7)))
    };
    match splits_columns {
        true => pca.fit_column_batches(|sink| Ok(list_batches().try_for_each(|x| sink.push(x.transpose()))?)),
        false => pca.fit_batches(|sink| Ok(list_batches().try_for_each(|x| sink.push(x))?)),
    }
}

#[test]
fn small_batches_are_accurate_above_buffer_capacity() {
    run_cases([(60_001, 19, false), (19, 60_001, true)], |(row_count, column_count, splits_columns)| {
        let x: Mat<f32> = generate_well_conditioned(row_count, column_count, 4);
        let model = fit_small_batches(&x, splits_columns).unwrap();
        assert_eq!(model.element_type(), hotelling::ElementType::F32);
        DEFAULT_PROBLEM.solve_exactly(&widen_matrix(x.view())).assert_accuracy_guarantee::<f32>(&model);
    });
}

#[test]
fn small_batches_report_nan_index() {
    let x: Mat<f64> =
        map_entries(
            &generate_normal_matrix(50, 50, 5),
            |i, j, x| if (i, j) == (31, 24) { f64::NAN } else { x },
        );
    run_cases([false, true], |splits_columns| {
        assert_error!(fit_small_batches(&x, splits_columns), Error::NotFinite { row: 31, col: 24 })
    });
}
