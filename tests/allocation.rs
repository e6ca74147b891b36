//! Allocation counts and peak memory, measured by a counting allocator with a configurable limit.
#![allow(unsafe_code)]

#[allow(dead_code, unused_imports)]
#[path = "library/support/mod.rs"]
mod support;

use hotelling::{
    Backend, Covariance, Error, Mat, MatRef, MissingPolicy, Pca, Real, Rotation, Solver, SparseRef, Weighted,
    eigen,
};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use support::{
    SeededRng, assert_close_relative, build_matrix, build_nonuniform_weights, generate_well_conditioned,
    run_cases, select_by_type,
};

const MIB: usize = 1 << 20;
const THREAD_COUNT: usize = 2;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);
/// An allocation of 1 MiB or more fails if `LIVE_BYTES` would exceed this limit.
static LIMIT_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The allocations of at least `MIN_LARGE_ALLOCATION_BYTES`: their count, sizes, and the index that fails.
static LARGE_ALLOCATION_COUNT: AtomicUsize = AtomicUsize::new(0);
static LARGE_ALLOCATION_SIZES: [AtomicUsize; 1 << 14] = [const { AtomicUsize::new(0) }; _];
static FAILING_ALLOCATION_INDEX: AtomicUsize = AtomicUsize::new(usize::MAX);

/// A size above that of every fixed-size buffer that is allocated infallibly.
const MIN_LARGE_ALLOCATION_BYTES: usize = 32 << 10;

thread_local!(static ALLOCATION_COUNT: Cell<usize> = const { Cell::new(0) });

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: every request is forwarded to the system allocator unchanged, or fails with a null pointer.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATION_COUNT.set(ALLOCATION_COUNT.get() + 1);
        let byte_count = layout.size();
        if byte_count >= MIB && LIVE_BYTES.load(Relaxed) + byte_count > LIMIT_BYTES.load(Relaxed) {
            return std::ptr::null_mut();
        }
        if byte_count >= MIN_LARGE_ALLOCATION_BYTES {
            let index = LARGE_ALLOCATION_COUNT.fetch_add(1, Relaxed);
            LARGE_ALLOCATION_SIZES[index % LARGE_ALLOCATION_SIZES.len()].store(byte_count, Relaxed);
            if index == FAILING_ALLOCATION_INDEX.load(Relaxed) {
                return std::ptr::null_mut();
            }
        }
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc` for `layout`.
        let pointer = unsafe { System.alloc(layout) };
        if !pointer.is_null() {
            PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(byte_count, Relaxed) + byte_count, Relaxed);
        }
        pointer
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `pointer` was returned by `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Serializes the tests, because the allocator's counters are global. Resets the limits, which a test
/// that panicked may have left set.
fn lock_allocator_counters() -> MutexGuard<'static, ()> {
    static COUNTER_LOCK: Mutex<()> = Mutex::new(());
    let guard = COUNTER_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    LIMIT_BYTES.store(usize::MAX, Relaxed);
    FAILING_ALLOCATION_INDEX.store(usize::MAX, Relaxed);
    guard
}

/// Asserts that `operation` succeeds with a peak allocation of at most `max_bytes` bytes.
#[track_caller]
fn assert_peak_memory<R>(max_bytes: usize, operation: impl FnOnce() -> hotelling::Result<R> + Send) {
    let peak_bytes = Backend::current().install(THREAD_COUNT, || {
        let initial_bytes = LIVE_BYTES.load(Relaxed);
        PEAK_BYTES.store(initial_bytes, Relaxed);
        operation().unwrap();
        PEAK_BYTES.load(Relaxed) - initial_bytes
    });
    let peak_bytes = peak_bytes.unwrap();
    assert!(
        peak_bytes <= max_bytes,
        "peak is {} KiB, expected at most {} KiB",
        peak_bytes >> 10,
        max_bytes >> 10
    );
}

/// Runs `operation` with an allocation limit of `available_bytes` above the current usage.
fn run_with_memory_limit<R>(available_bytes: usize, operation: impl FnOnce() -> R) -> R {
    LIMIT_BYTES.store(LIVE_BYTES.load(Relaxed) + available_bytes, Relaxed);
    let result = operation();
    LIMIT_BYTES.store(usize::MAX, Relaxed);
    result
}

/// Uniform noise plus three dominant directions (a spiked covariance model).
fn generate_spiked_data<T: Real>(row_count: usize, column_count: usize) -> Mat<T> {
    let mut rng = SeededRng::new(1);
    build_matrix(row_count, column_count, |i, j| {
        rng.sample_uniform() + ((i >> (j % 3) & 1) * (1 + j % 3)) as f64
    })
}

/// The memory limit of a direct fit in bytes: five square matrices, 16 MiB per thread, and the components.
fn compute_memory_limit(row_count: usize, column_count: usize, k: usize) -> usize {
    8 * (5 * row_count.min(column_count).pow(2) + k * column_count) + 16 * MIB * THREAD_COUNT
}

fn single_row_transform_does_not_allocate<T: Real>() {
    let _guard = lock_allocator_counters();
    run_cases([(6, 2), (100, 33), (768, 64), (5000, 3)], |(column_count, k)| {
        let x = generate_well_conditioned::<T>(70, column_count, 1);
        let model = Pca::new().components(k).standardize(true).whiten(true).fit(&x).unwrap();
        let (row, mut scores) = (x.view().row_range(5..6), vec![T::ZERO; k]);
        let initial_allocation_count = ALLOCATION_COUNT.get();
        model.transform_into(row, &mut scores).unwrap();
        assert_eq!(ALLOCATION_COUNT.get(), initial_allocation_count);
        assert_eq!(scores, model.transform_row(x.row(5)).unwrap());
    });
}

/// Each matrix exceeds the memory limit, so a copy of it fails the test.
fn direct_fits_do_not_copy_data<T: Real>() {
    let _guard = lock_allocator_counters();
    let tall_matrix = generate_spiked_data::<T>(select_by_type::<T, _>(60_000, 120_000), 100);
    run_cases([(false, 100), (true, 10)], |(is_wide, k)| {
        let x = if is_wide { tall_matrix.view().transpose() } else { tall_matrix.view() };
        let (pca, weights) = (Pca::new().components(k).standardize(true), build_nonuniform_weights(x.rows()));
        let max_bytes = compute_memory_limit(x.rows(), x.cols(), k);
        assert_peak_memory(max_bytes, || pca.fit(x));
        assert_peak_memory(max_bytes, || pca.fit(Weighted::new(x, &weights)));
        let (model, mut scores) = (pca.fit(x).unwrap(), vec![T::ZERO; x.rows() * k]);
        assert_peak_memory(max_bytes, || model.transform_into(x, &mut scores));
        assert_peak_memory(max_bytes, || model.reconstruction_error(x));
    });
}

#[test]
fn fits_do_not_copy_incomplete_data() {
    let _guard = lock_allocator_counters();
    let mut x = generate_spiked_data::<f64>(100_000, 30);
    x.as_mut_slice().iter_mut().step_by(101).for_each(|entry| *entry = f64::NAN);
    run_cases([MissingPolicy::Mean, MissingPolicy::Iterative], |policy| {
        let pca = Pca::new().components(3).with_missing_policy(policy);
        assert_peak_memory(size_of_val(x.as_slice()) / 2, || pca.fit(&x)?.t_squared(&x));
    });
}

#[test]
fn square_fit_allocates_at_most_five_matrices() {
    let _guard = lock_allocator_counters();
    let x = generate_spiked_data::<f64>(1600, 1500);
    assert_peak_memory(compute_memory_limit(1600, 1500, 1500), || Pca::new().fit(&x));
}

#[test]
fn batch_refinement_memory_is_independent_of_row_count() {
    let _guard = lock_allocator_counters();
    let batch = support::generate_with_spectrum(5000, 40, &support::build_geometric_sequence(40, 1e-14), 2);
    assert_peak_memory(compute_memory_limit(5000, 40, 40), || {
        Pca::new().fit_batches(|sink| Ok((0..60).try_for_each(|_| sink.push(&batch))?))
    });
}

#[test]
#[ignore = "slow"]
fn refinement_of_nearly_all_variances_allocates_at_most_five_matrices() {
    let _guard = lock_allocator_counters();
    let (row_count, column_count) = (1600, 1500);
    // One direction has 1e12 times the variance of all others, in every column.
    let x: Mat<f64> = support::map_entries(&generate_spiked_data(row_count, column_count), |i, _, x| {
        x + 1e4 * (i % 7) as f64
    });
    let max_bytes = compute_memory_limit(row_count, column_count, column_count);
    assert_peak_memory(max_bytes, || Pca::new().fit(&x));
    assert_peak_memory(max_bytes, || Pca::new().fit_batches(|sink| Ok(sink.push(&x)?)));
}

#[test]
fn iteration_over_batches_allocates_no_square_matrix() {
    let _guard = lock_allocator_counters();
    let (order, pca) = (4000, Pca::new().components(3));
    let (x, max_bytes) = (generate_spiked_data::<f64>(100, order), order * order * size_of::<f64>() / 4);
    assert_peak_memory(max_bytes, || pca.fit_batches(|sink| Ok((0..3).try_for_each(|_| sink.push(&x))?)));
    assert_peak_memory(max_bytes, || pca.fit_column_batches(|sink| Ok(sink.push(x.view().transpose())?)));
}

#[test]
fn matrix_free_memory_is_linear_in_dimensions() {
    let _guard = lock_allocator_counters();
    let pca = Pca::new().components(3).solver(Solver::MatrixFree);
    let compute_max_bytes = |row_count: usize, column_count: usize| {
        8 * 40 * 3 * (row_count + column_count) + 4 * MIB * THREAD_COUNT
    };
    let dense_matrix = generate_spiked_data::<f32>(3000, 3000);
    assert_peak_memory(compute_max_bytes(3000, 3000), || pca.fit(&dense_matrix));

    // One entry per row; the dense equivalent would need 20 GB.
    let n = 50_000;
    let offsets: Vec<usize> = (0..=n).collect();
    let values: Vec<f64> = (0..n).map(|i| 1.0 / (1 + i) as f64).collect();
    let sparse_matrix = SparseRef::from_csr(n, n, &offsets, &offsets[..n], &values).unwrap();
    assert_peak_memory(compute_max_bytes(n, n), || {
        Pca::new().components(3).fit(sparse_matrix)?.transform(sparse_matrix)
    });
}

fn eigensolver_workspace_is_at_most_four_matrices<T: Real>() {
    let _guard = lock_allocator_counters();
    let (n, x) = (1100, generate_spiked_data::<f64>(1100, 1100));
    let a: Mat<T> = build_matrix(n, n, |i, j| x[(i, j)] + x[(j, i)]);
    let matrix_bytes = n * n * size_of::<T>();
    run_cases([eigen::Method::Auto, eigen::Method::Ql], |method| {
        assert_peak_memory(4 * matrix_bytes + matrix_bytes, || {
            eigen::Options::new().method(method).decompose(a.view())
        });
    });
    assert_peak_memory(4 * matrix_bytes, || eigen::values(a.view()));
}

#[test]
fn rejects_unallocatable_sizes() {
    let _guard = lock_allocator_counters();
    run_cases([10_000_000, 1 << 32, usize::MAX], |column_count| {
        assert_error!(Covariance::new(column_count), Error::Memory { .. })
    });

    // A dense f64 matrix of this order needs 8 TB.
    let n = 1_000_000;
    let (offsets, ones): (Vec<usize>, _) = ((0..=n).collect(), vec![1.0; n]);
    let sparse_matrix = SparseRef::from_csr(n, n, &offsets, &offsets[..n], &ones).unwrap();
    run_cases(support::SOLVERS, |solver| {
        assert_error!(
            run_with_memory_limit(1024 * MIB, || Pca::new().solver(solver).fit(sparse_matrix)),
            Error::Memory { .. }
        );
    });
    assert_error!(
        run_with_memory_limit(1024 * MIB, || eigen::tridiagonal(&ones, &ones[1..])),
        Error::Memory { .. }
    );
    let empty_matrix = SparseRef::<f64>::from_csr(3, 1 << 50, &[0; 4], &[], &[]).unwrap();
    assert_error!(Pca::new().fit(empty_matrix), Error::Memory { .. });

    // A view with zero strides needs no storage for any shape, but its scores need an allocation.
    let build_broadcast_view =
        |row_count, column_count| MatRef::from_strided(&[1.0], row_count, column_count, 0, 0).unwrap();
    let model = Pca::new().fit(generate_well_conditioned::<f64>(9, 4, 3)).unwrap();
    run_cases([1 << 50, 1 << 57], |row_count| {
        assert_error!(model.transform(build_broadcast_view(row_count, 4)), Error::Memory { .. });
        assert_error!(model.inverse_transform(build_broadcast_view(row_count, 4)), Error::Memory { .. });
        assert_error!(model.t_squared(build_broadcast_view(row_count, 4)), Error::Memory { .. });
    });
}

/// An allocation failure at any stage of a fit returns an error instead of aborting.
#[test]
fn allocation_failure_returns_memory_error() {
    let _guard = lock_allocator_counters();
    let x: Mat<f64> = generate_spiked_data(620, 600);
    run_cases([(Solver::Covariance, 600), (Solver::Gram, 600), (Solver::MatrixFree, 3)], |(solver, k)| {
        let pca = Pca::new().solver(solver).components(k);
        let expected = pca.fit(&x).unwrap();
        let mut fit_results = (0..64).map(|mebibytes| run_with_memory_limit(mebibytes * MIB, || pca.fit(&x)));
        let model = fit_results.find(|result| !matches!(result, Err(Error::Memory { .. }))).unwrap().unwrap();
        assert_close_relative(model.explained_variance(), expected.explained_variance(), 1e-8);
    });
}

/// Fails one large allocation of `operation` per run. An infallible allocation aborts the test.
///
/// An allocation is skipped as a loop repetition if its size and the two preceding sizes have already
/// occurred in that order.
fn assert_each_failure_is_memory_error<R>(operation: impl Fn() -> hotelling::Result<R> + Sync) {
    let run_with_failure = |index| {
        LARGE_ALLOCATION_COUNT.store(0, Relaxed);
        FAILING_ALLOCATION_INDEX.store(index, Relaxed);
        let result = operation().map(drop);
        FAILING_ALLOCATION_INDEX.store(usize::MAX, Relaxed);
        result
    };
    let fail_each_allocation = || {
        run_with_failure(usize::MAX).unwrap();
        let sizes: Vec<_> = LARGE_ALLOCATION_SIZES[..LARGE_ALLOCATION_COUNT.load(Relaxed)]
            .iter()
            .map(|size| size.load(Relaxed))
            .collect();
        assert!(
            !sizes.is_empty(),
            "`operation` makes no allocation of at least {MIN_LARGE_ALLOCATION_BYTES} bytes"
        );
        let mut size_sequences = HashSet::new();
        for index in
            (0..sizes.len()).filter(|&index| size_sequences.insert(&sizes[index.saturating_sub(2)..=index]))
        {
            assert_error!(run_with_failure(index), Error::Memory { .. });
        }
    };
    Backend::current().install(1, fail_each_allocation).unwrap();
}

#[test]
#[ignore = "slow"]
fn each_allocation_that_scales_with_input_is_fallible() {
    let _guard = lock_allocator_counters();
    let large_dimension = 2 * MIN_LARGE_ALLOCATION_BYTES / size_of::<f64>();
    run_cases([(large_dimension, 6), (6, large_dimension), (100, 90)], |(row_count, column_count)| {
        // The small variances need refinement, and the large mean densifies sparse columns.
        let x = support::generate_with_spectrum(
            row_count,
            column_count,
            &support::build_geometric_sequence(5, 1e-14),
            1,
        );
        let x: Mat<f64> =
            support::map_entries(&x, |_, j, x| if j % 4 == 3 { 0.0 } else { x + (j % 4) as f64 });
        run_cases([support::Layout::RowMajor, support::Layout::Csr, support::Layout::Csc], |layout| {
            let storage = support::MatrixStorage::new(x.view(), layout);
            run_cases([Solver::Auto, Solver::MatrixFree], |solver| {
                let pca = Pca::new().solver(solver).components(4);
                with_view!(storage, |data| {
                    assert_each_failure_is_memory_error(|| pca.fit(data));
                    assert_each_failure_is_memory_error(|| {
                        match row_count < column_count && solver == Solver::Auto {
                            true => pca.fit_column_batches(|sink| Ok(sink.push(data)?)),
                            false => pca.fit_batches(|sink| Ok(sink.push(data)?)),
                        }
                    });
                });
            });
        });
    });
}

#[test]
fn each_large_allocation_of_model_and_accumulator_is_fallible() {
    let _guard = lock_allocator_counters();
    let large_dimension = 2 * MIN_LARGE_ALLOCATION_BYTES / size_of::<f64>();
    run_cases([(large_dimension, 6), (6, large_dimension), (100, 90)], |(row_count, column_count)| {
        let x = generate_spiked_data::<f64>(row_count, column_count);
        let model = Pca::new().components(3).fit(&x).unwrap().with_missing_policy(MissingPolicy::Iterative);
        let incomplete_data: Mat<f64> = support::map_entries(&x, |i, j, x| if i == j { f64::NAN } else { x });
        run_cases([support::Layout::RowMajor, support::Layout::Csr], |layout| {
            for matrix in [&x, &incomplete_data] {
                let storage = support::MatrixStorage::new(matrix.view(), layout);
                with_view!(storage, |data| assert_each_failure_is_memory_error(|| {
                    // A copy has no cached projections, so each run makes the same allocations.
                    let model = model.align_signs(&model)?;
                    model.inverse_transform(model.transform(data)?.view())?;
                    model.log_likelihood(data)?;
                    model.row_cos2(data)?;
                    model.compute_t_squared_contributions(data)?;
                    model.impute_missing(data)?;
                    model.verify(data)
                }));
            }
        });
        assert_each_failure_is_memory_error(|| {
            if column_count < large_dimension {
                let mut accumulator = Covariance::new(column_count)?;
                accumulator.update(&x)?;
                accumulator.correlation()?;
                Pca::new()
                    .components(3)
                    .fit_covariance(&accumulator)?
                    .compute_control_limits(&accumulator, 0.99)?;
            }
            model.rotate_loadings(Rotation::Promax)?.transform(&x)
        });
    });
}

test_both_types!(
    single_row_transform_does_not_allocate,
    direct_fits_do_not_copy_data,
    eigensolver_workspace_is_at_most_four_matrices
);
