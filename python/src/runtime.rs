//! Runs a job without the GIL, on a bounded number of threads, until it returns or a signal is received.
//!
//! No job uses rayon's global pool, whose threads do not exist in a forked child. A small job runs
//! on the calling thread. A large one runs in a pool of this module, while the calling thread
//! polls for signals.

use std::cell::LazyCell;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hotelling::{Pca, Progress};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::convert_serialization_error;

/// Multiply-adds (about 150 µs) below which a job is too short to amortize waking a pool.
const MAX_INLINE_COST: f64 = 6e6;

/// The latency of Ctrl-C that polling adds. Each poll acquires the GIL once.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Rayon never frees the few kilobytes that register a calling thread, so the count of such threads is
/// bounded. Further threads run all their jobs in a pool.
const MAX_INLINE_THREAD_COUNT: usize = 256;

/// The parameters that select a job's thread pool.
#[derive(Clone, Copy)]
pub struct JobOptions {
    /// scikit-learn's `n_jobs`.
    pub n_jobs: Option<isize>,
    /// An estimate of the job's multiply-adds.
    pub cost: f64,
}

/// A job's cancellation flag. It is absent for a job that runs on the calling thread.
pub struct JobContext {
    /// Set when a signal handler has raised an exception.
    is_cancelled: Option<Arc<AtomicBool>>,
}

impl JobContext {
    /// A progress callback that stops its computation after a signal.
    pub fn build_callback(&self) -> Option<impl Fn(Progress) -> ControlFlow<()> + Send + Sync + use<>> {
        let is_cancelled = self.is_cancelled.clone()?;
        Some(move |_| match is_cancelled.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        })
    }

    /// Returns `pca` with the callback of [`Self::build_callback`].
    pub fn attach_callback(&self, pca: Pca) -> Pca {
        match self.build_callback() {
            Some(callback) => pca.progress(callback),
            None => pca,
        }
    }
}

/// Runs `job` with the GIL released.
///
/// # Errors
/// The exception of a signal handler, or `RuntimeError` if `job` panics or a thread cannot start.
pub fn run_job<R: Send>(
    py: Python<'_>,
    job_options: JobOptions,
    job: impl FnOnce(&JobContext) -> R + Send,
) -> PyResult<R> {
    if job_options.cost < MAX_INLINE_COST && can_run_inline() {
        return py.detach(|| catch_panic(|| job(&JobContext { is_cancelled: None })));
    }
    let pool = acquire_pool(py, job_options.n_jobs, job_options.n_jobs.is_none())?;
    run_in_pool(py, &pool, |context, _| job(context), |_, request: Infallible| match request {})
}

/// Runs `decode` on `bytes` as a job.
///
/// # Errors
/// `ValueError` if `decode` fails, or an error of [`run_job`].
pub fn run_decode_job<'a, R: Send, E: std::fmt::Display + Send>(
    py: Python<'_>,
    bytes: &'a [u8],
    decode: fn(&'a [u8]) -> Result<R, E>,
) -> PyResult<R> {
    let job_options = JobOptions { n_jobs: None, cost: bytes.len() as f64 };
    run_job(py, job_options, |_| decode(bytes))?.map_err(convert_serialization_error)
}

/// Runs `job` in a pool. Each (request, reply channel) that it sends runs `handle_request` on the calling
/// thread.
///
/// The pool is never shared: `job` blocks a thread while it waits for a reply, which may depend on
/// other jobs.
///
/// # Errors
/// The exception of a signal handler, the first error of `handle_request`, or `RuntimeError` if `job`
/// panics or a thread cannot start.
pub fn run_with_requests<Request: Send, Reply: Send, R: Send>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    job: impl FnOnce(&JobContext, &Sender<(Request, Sender<Reply>)>) -> R + Send,
    handle_request: impl Fn(Python<'_>, Request) -> PyResult<Reply> + Sync,
) -> PyResult<R> {
    let pool = acquire_pool(py, n_jobs, false)?;
    run_in_pool(py, &pool, job, |py, (request, reply_sender)| {
        // `send` fails only if `job` no longer waits for the reply. Its result then reports the error.
        _ = reply_sender.send(handle_request(py, request)?);
        Ok(())
    })
}

fn run_in_pool<Request: Send, R: Send>(
    py: Python<'_>,
    pool: &ThreadPool,
    job: impl FnOnce(&JobContext, &Sender<Request>) -> R + Send,
    handle_request: impl Fn(Python<'_>, Request) -> PyResult<()> + Sync,
) -> PyResult<R> {
    let is_cancelled = Arc::new(AtomicBool::new(false));
    let context = JobContext { is_cancelled: Some(Arc::clone(&is_cancelled)) };
    let mut output = None;
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            let output = &mut output;
            // `sender` is dropped when the job returns. After an error, the scope waits for the job to stop.
            scope.spawn(move |_| *output = Some(catch_panic(|| job(&context, &sender))));
            loop {
                let status = match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                    Ok(request) => Python::attach(|py| handle_request(py, request)),
                    Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals()),
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                };
                if status.is_err() {
                    is_cancelled.store(true, Ordering::Relaxed);
                    return status;
                }
            }
        })
    })?;
    output.expect("the scope has waited for the job")
}

fn catch_panic<R>(job: impl FnOnce() -> R) -> PyResult<R> {
    catch_unwind(AssertUnwindSafe(job)).map_err(|payload| {
        let formatted_message = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted_message.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        PyRuntimeError::new_err(format!("internal error in hotelling: {message}"))
    })
}

/// Whether the calling thread is the only worker of a thread-local pool. Any parallel section of an
/// inline job then runs serially on this thread, and does not use the global pool.
fn can_run_inline() -> bool {
    static INLINE_THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static THREAD_LOCAL_POOL: LazyCell<Option<ThreadPool>> = const { LazyCell::new(|| {
            let is_allowed = INLINE_THREAD_COUNT.fetch_add(1, Ordering::Relaxed) < MAX_INLINE_THREAD_COUNT;
            is_allowed.then(|| ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().ok())?
        }) };
    }
    THREAD_LOCAL_POOL.try_with(|pool| pool.is_some()).unwrap_or(false)
}

/// A pool with the thread count that `n_jobs` specifies.
///
/// Concurrent calls with `can_share` use one pool, so that together they do not oversubscribe the
/// CPUs. If `can_share` is false or the thread count is 1, each call has exclusive use of a pool.
fn acquire_pool(py: Python<'_>, n_jobs: Option<isize>, can_share: bool) -> PyResult<Arc<ThreadPool>> {
    struct CachedPool {
        pool: Arc<ThreadPool>,
        is_shared: bool,
    }
    /// The ID of the process that started the pools, and the pools. Both locking and `os.fork` require
    /// the GIL, so a child never inherits the mutex locked.
    static POOL_CACHE: Mutex<(u32, Vec<CachedPool>)> = Mutex::new((0, Vec::new()));

    let threads_module = py.import("hotelling_pca._threads")?;
    let thread_count: usize = threads_module.call_method1("get_thread_count", (n_jobs,))?.extract()?;
    let (process_id, pools) = &mut *POOL_CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if *process_id != std::process::id() {
        // The parent's threads do not exist in a child, and dropping their pool could block on its locks.
        std::mem::forget(std::mem::take(pools));
        *process_id = std::process::id();
    }
    let is_shared = can_share && thread_count > 1;
    let is_available = |cached_pool: &&CachedPool| {
        (cached_pool.pool.current_num_threads(), cached_pool.is_shared) == (thread_count, is_shared)
            && (is_shared || Arc::strong_count(&cached_pool.pool) == 1)
    };
    if let Some(cached_pool) = pools.iter().find(is_available) {
        return Ok(Arc::clone(&cached_pool.pool));
    }
    let builder =
        ThreadPoolBuilder::new().num_threads(thread_count).thread_name(|i| format!("hotelling-{i}"));
    let pool = builder
        .build()
        .map_err(|error| PyRuntimeError::new_err(format!("cannot start {thread_count} threads: {error}")))?;
    Ok(Arc::clone(&pools.push_mut(CachedPool { pool: Arc::new(pool), is_shared }).pool))
}
