//! Progress reporting and cancellation.

use crate::support::*;
use hotelling::{Backend, Error, MatRef, Pca, Progress, Solver};
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

const FIT_PATHS: [FitPath; 5] = [
    FitPath::InMemory(Solver::Covariance, Layout::RowMajor),
    FitPath::InMemory(Solver::Gram, Layout::ColumnMajor),
    FitPath::InMemory(Solver::MatrixFree, Layout::RowMajor),
    FitPath::InMemory(Solver::MatrixFree, Layout::Csr),
    FitPath::Batches(50),
];

#[test]
fn progress_callback_does_not_change_result() {
    let x = generate_ill_conditioned(200, 120, 20);
    run_cases(FIT_PATHS, |fit_path| {
        let (pca, progress_log) = attach_progress_log(Pca::new().components(12), usize::MAX);
        assert!(
            fit_path.fit_model(&pca, &x, None).unwrap()
                == fit_path.fit_model(&Pca::new().components(12), &x, None).unwrap()
        );
        let progress_log = progress_log.lock().unwrap();
        assert!(
            progress_log.len() >= 2
                && progress_log.iter().all(|report| (0.0..=1.0).contains(&report.fraction)),
            "{progress_log:?}"
        );
    });
}

#[test]
fn callback_cancels_at_any_report() {
    let x = generate_ill_conditioned(200, 120, 20);
    run_cases(FIT_PATHS, |fit_path| {
        let (pca, progress_log) = attach_progress_log(Pca::new().components(12), usize::MAX);
        fit_path.fit_model(&pca, &x, None).unwrap();
        let report_count = progress_log.lock().unwrap().len();
        run_cases(
            (1..=report_count).step_by(report_count.div_ceil(20)).chain([report_count]),
            |cancel_at_report| {
                let (pca, progress_log) = attach_progress_log(Pca::new().components(12), cancel_at_report);
                assert_error!(fit_path.fit_model(&pca, &x, None), Error::Cancelled);
                assert_eq!(
                    progress_log.lock().unwrap().len(),
                    cancel_at_report,
                    "the fit continued after cancellation at report {cancel_at_report}"
                );
            },
        );
    });
}

#[test]
fn callback_cancels_source_of_small_batches() {
    let ((pca, _), row, mut push_count) =
        (attach_progress_log(Pca::new().components(12), 5), generate_normal_matrix(1, 20, 1), 0);
    let result =
        pca.fit_batches(|sink| Ok((0..1000).try_for_each(|_| sink.push(&row).map(|()| push_count += 1))?));
    assert_error!(result, Error::Cancelled);
    assert!(push_count < 5, "{push_count} batches were read, expected fewer than the 5 reports");
}

#[test]
fn long_pass_reports_intermediate_progress() {
    let row = generate_well_conditioned::<f32>(1, 2_000_063, 2);
    let x = MatRef::from_strided(row.as_slice(), 2_000_000, 64, 1, 1).unwrap();
    let is_intermediate = |progress: Progress| progress.fraction > 0.0 && progress.fraction < 1.0;
    let pca = Pca::new().progress(move |progress| {
        if is_intermediate(progress) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    assert_error!(pca.fit(x), Error::Cancelled);
}

/// A rayon thread that waits inside the callback runs other tasks of the same fit.
#[test]
fn callback_that_uses_thread_pool_does_not_deadlock() {
    const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(600);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let (x, callback_data) =
            (generate_well_conditioned::<f64>(30_000, 40, 3), generate_well_conditioned::<f64>(6000, 40, 4));
        let model = Pca::new().components(8).fit(&callback_data).unwrap();
        let pca = Pca::new().components(3).progress(move |_| {
            model.transform(&callback_data).unwrap();
            ControlFlow::Continue(())
        });
        let fit_paths = [FIT_PATHS[0], FIT_PATHS[2], FitPath::Batches(10_000)];
        let fit_each_path =
            || fit_paths.repeat(3).iter().all(|fit_path| fit_path.fit_model(&pca, &x, None).is_ok());
        sender.send(Backend::current().install(7, fit_each_path).unwrap()).unwrap();
    });
    assert_eq!(receiver.recv_timeout(DEADLOCK_TIMEOUT), Ok(true));
}
