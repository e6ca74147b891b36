//! Any sequence of batches, single rows, decays and merges gives the weighted covariance.
#![no_main]

use hotelling::{Covariance, Real, Weighted};
use hotelling_fuzz::{FuzzInput, run_fuzz_case, support::*, with_view};

fn check_input<T: Real>(input: &mut FuzzInput) {
    let (row_count, column_count) =
        input.choose_option(&[(12, 1), (12, 3), (40, 5), (300, 2), (30, 17), (600, 33)]);
    let mut steps = vec![];
    for _ in 0..input.read_index(8) {
        steps.push((
            input.read_index(256) * row_count / 256,
            input.read_index(4),
            input.choose_option(&LAYOUTS),
            input.read_bool(),
        ));
    }
    steps.push((row_count, 0, Layout::RowMajor, false));
    steps.sort_by_key(|step| step.0);
    let x = input.generate_data::<T>(row_count, column_count);

    let mut weights = vec![1.0; row_count];
    let (mut accumulator, mut start_row) = (Covariance::new(column_count).unwrap(), 0);
    for (end_row, operation_index, layout, use_shard) in steps {
        let mut shard = Covariance::new(column_count).unwrap();
        let target_accumulator = if use_shard { &mut shard } else { &mut accumulator };
        let storage = MatrixStorage::new(x.view().row_range(start_row..end_row), layout);
        match operation_index {
            1 => (start_row..end_row).for_each(|i| target_accumulator.update_row(x.row(i)).unwrap()),
            2 => {
                weights[start_row..end_row].copy_from_slice(&input.generate_weights(end_row - start_row));
                with_view!(storage, |batch| target_accumulator
                    .update(Weighted::new(batch, &weights[start_row..end_row])))
                .unwrap();
            }
            _ => with_view!(storage, |batch| target_accumulator.update(batch)).unwrap(),
        }
        if use_shard {
            accumulator.merge(&shard).unwrap();
        }
        if operation_index == 3 {
            let decay_factor = input.choose_option(&[0.5, 0.0, 0.9, 1.0]);
            accumulator.decay(decay_factor).unwrap();
            weights[..end_row].iter_mut().for_each(|weight| *weight *= decay_factor);
        }
        start_row = end_row;
    }

    let problem = Problem { ddof: 0, weights: Some(&weights), ..DEFAULT_PROBLEM };
    let exact_solution = problem.solve_exactly(&x);
    assert_moments::<T>(&accumulator, 0, &exact_solution.mean, &problem.compute_covariance(&x));
    exact_solution
        .assert_error_bounds(&problem.build_pca().components(1).fit_covariance(&accumulator).unwrap());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run_fuzz_case(bytes, [check_input::<f32>, check_input::<f64>]));
