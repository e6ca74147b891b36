//! Standard error: notes, errors and the progress bar.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use hotelling::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// A shorter run shows no progress bar, which would only flicker.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(300);
/// The resolution of the progress position, finer than the bar and its percentage.
const PROGRESS_STEP_COUNT: u64 = 1000;

/// The progress bar, hidden unless standard error is a terminal.
static PROGRESS_BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}% {wide_msg}");
    ProgressBar::new(PROGRESS_STEP_COUNT)
        .with_style(style.expect("the template is valid").progress_chars("=> "))
});

fn is_progress_visible() -> bool {
    !PROGRESS_BAR.is_hidden() && PROGRESS_BAR.elapsed() > PROGRESS_BAR_DELAY
}

pub fn update_progress(describe_activity: impl FnOnce() -> String, fraction: f64) {
    if is_progress_visible() {
        PROGRESS_BAR.set_position((fraction * PROGRESS_STEP_COUNT as f64) as u64);
        PROGRESS_BAR.set_message(escape_controls(&describe_activity()));
    }
}

pub fn report_stage(progress: Progress) -> ControlFlow<()> {
    update_progress(|| progress.stage.to_string(), progress.fraction);
    ControlFlow::Continue(())
}

/// Removes the progress bar permanently, before results are printed.
pub fn clear_progress() {
    PROGRESS_BAR.finish_and_clear();
}

pub fn print_diagnostic(level: &str, message: &str) {
    // A failed write to standard error cannot be reported.
    let write_message = || drop(writeln!(io::stderr(), "{level}: {}", escape_controls(message)));
    if is_progress_visible() { PROGRESS_BAR.suspend(write_message) } else { write_message() }
}

/// Prints `message` once, even if several passes over the data produce it.
pub fn print_note(message: String) {
    static PRINTED_NOTES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if PRINTED_NOTES.lock().unwrap_or_else(PoisonError::into_inner).insert(message.clone()) {
        print_diagnostic("note", &message);
    }
}

/// Whether `c` controls a terminal, changes the text direction, or is invalid in XML.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

pub fn escape_controls(text: &str) -> String {
    let mut escaped_text = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) { escaped_text.extend(c.escape_default()) } else { escaped_text.push(c) }
    }
    escaped_text
}
