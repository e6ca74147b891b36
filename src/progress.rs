//! Progress reports and cancellation.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};

use crate::error::{Error, Result};

/// The state of a running computation.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The current stage. A stage may be skipped or repeated.
    pub stage: Stage,
    /// The completed fraction of that stage, from 0 to 1. It stays 0 while the total is unknown.
    pub fraction: f64,
}

/// A stage of a computation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading the data for its means and its covariance or Gram matrix.
    Accumulating,
    /// Solving the dense eigenproblem.
    Decomposing,
    /// Iterating towards the leading components.
    Iterating,
    /// Reading the data again for its small variances.
    Refining,
    /// Computing scores or statistics of rows with a fitted model.
    Transforming,
    /// Checking a model against its data.
    Verifying,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub type ProgressFn<'a> = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync + 'a;

/// The caller's callback, if there is one, as options store it. It is ignored in comparisons.
#[derive(Clone, Default)]
pub struct SharedCallback(pub Option<Arc<ProgressFn<'static>>>);

impl SharedCallback {
    pub fn get_reporter(&self) -> ProgressReporter<'_> {
        ProgressReporter(self.0.as_deref().map(|callback| callback as &ProgressFn))
    }
}

impl PartialEq for SharedCallback {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for SharedCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(callback)" } else { "None" })
    }
}

/// The caller's callback, if there is one.
#[derive(Clone, Copy, Default)]
pub struct ProgressReporter<'a>(pub Option<&'a ProgressFn<'a>>);

impl<'a> ProgressReporter<'a> {
    pub fn report_progress(self, stage: Stage, fraction: f64) -> Result<()> {
        let progress = Progress { stage, fraction: fraction.clamp(0.0, 1.0) };
        match self.0 {
            Some(callback) if callback(progress).is_break() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    /// A counter of `total_count` units of work, which tasks on any thread may advance.
    pub fn create_counter(self, stage: Stage, total_count: usize) -> ProgressCounter<'a> {
        let (completed_count, state) = (AtomicUsize::new(0), AtomicU8::new(STATE_IDLE));
        ProgressCounter { reporter: self, stage, total_count, completed_count, state }
    }
}

/// The states of a [`ProgressCounter`].
const STATE_IDLE: u8 = 0;
const STATE_REPORTING: u8 = 1;
const STATE_CANCELLED: u8 = 2;

pub struct ProgressCounter<'a> {
    reporter: ProgressReporter<'a>,
    stage: Stage,
    total_count: usize,
    completed_count: AtomicUsize,
    state: AtomicU8,
}

impl ProgressCounter<'_> {
    /// Adds `unit_count` units and reports the total, unless a report is in progress.
    ///
    /// It never blocks: a callback that uses rayon may run tasks of the same computation while it waits.
    pub fn add_progress(&self, unit_count: usize) -> Result<()> {
        if self.reporter.0.is_none() {
            return Ok(());
        }
        self.completed_count.fetch_add(unit_count, SeqCst);
        loop {
            match self.state.compare_exchange(STATE_IDLE, STATE_REPORTING, SeqCst, SeqCst) {
                Err(STATE_CANCELLED) => return Err(Error::Cancelled),
                Err(_) => return Ok(()),
                Ok(_) => {}
            }
            let reported_count = self.completed_count.load(SeqCst);
            let report_result = self
                .reporter
                .report_progress(self.stage, reported_count as f64 / self.total_count.max(1) as f64);
            self.state.store(if report_result.is_ok() { STATE_IDLE } else { STATE_CANCELLED }, SeqCst);
            // Of the reports that were skipped during this one, only the final one is delivered afterwards.
            let is_final_pending =
                reported_count < self.total_count && self.completed_count.load(SeqCst) >= self.total_count;
            if report_result.is_err() || !is_final_pending {
                return report_result;
            }
        }
    }
}
