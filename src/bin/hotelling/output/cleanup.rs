//! Removes temporary output files when a signal or a failed allocation terminates the process.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

static TEMP_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The paths to remove. While the lock is held, a signal does not terminate the process.
pub fn lock_temp_paths() -> MutexGuard<'static, Vec<PathBuf>> {
    TEMP_PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files if the lock is free. The calling thread may hold the lock itself.
pub fn remove_temp_files_without_blocking() {
    if let Ok(paths) = TEMP_PATHS.try_lock() {
        remove_files(&paths);
    }
}

fn remove_files(paths: &[PathBuf]) {
    // A file that was already renamed or removed is not an error.
    paths.iter().for_each(|path| drop(std::fs::remove_file(path)));
}

/// Starts a thread that removes the files on SIGINT, SIGTERM or SIGHUP, and then runs the signal's default
/// handler, which terminates the process.
#[cfg(unix)]
pub fn install_signal_handler() -> io::Result<()> {
    let signals =
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(signals)?;
    let handle_signal = move || {
        if let Some(signal) = signals.forever().next() {
            let paths = lock_temp_paths();
            remove_files(&paths);
            drop(signal_hook::low_level::emulate_default_handler(signal));
        }
    };
    std::thread::Builder::new().spawn(handle_signal).map(drop)
}

#[cfg(not(unix))]
pub fn install_signal_handler() -> io::Result<()> {
    Ok(())
}

/// Whether `signal` is ignored. `nohup` and background jobs ignore a signal, and a handler would override
/// that disposition.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zero bits are a valid `sigaction`. With a null action, the call only writes the
    // current action to `action`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
