//! The selection of the back end: detected, or forced for one pool of threads.

use std::cell::Cell;

use super::Simd;
use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::x86::{Avx2, Avx512};
use crate::error::{Error, Result};
use crate::parallel::{ErasedOperation, run_erased};

/// An instruction set that the kernels are compiled for.
///
/// The widest set that the processor supports is selected at run time, with no compiler flag. Force one
/// only to test it, to benchmark it, or to get bit-identical results on different x86 processors.
///
/// ```
/// # use hotelling::Backend;
/// let installed_backend = Backend::Portable.install(1, Backend::current)?;
/// assert_eq!(installed_backend, Backend::Portable);
/// # Ok::<(), hotelling::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
    /// AVX2 with FMA.
    Avx2,
    /// The compile target's baseline, through the `wide` crate.
    Portable,
}

impl Backend {
    const ALL_BACKENDS: [Self; 3] = [Self::Avx512, Self::Avx2, Self::Portable];

    /// The back ends that this processor can run, fastest first.
    pub fn available() -> Vec<Self> {
        Self::ALL_BACKENDS.into_iter().filter(|backend| backend.detect_token().is_some()).collect()
    }

    /// The back end that calls from this thread use.
    pub fn current() -> Self {
        match BackendToken::get_current() {
            #[cfg(target_arch = "x86_64")]
            BackendToken::Avx512(_) => Self::Avx512,
            #[cfg(target_arch = "x86_64")]
            BackendToken::Avx2(_) => Self::Avx2,
            BackendToken::Portable(_) => Self::Portable,
        }
    }

    /// Runs `operation` in a new rayon pool of `thread_count` threads (0 for one per core) that use this
    /// back end.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the processor lacks the instructions, or the threads cannot be started.
    pub fn install<R: Send>(self, thread_count: usize, operation: impl FnOnce() -> R + Send) -> Result<R> {
        let token = self.detect_token().ok_or(Error::Unsupported {
            reason: "this processor lacks the instructions of the requested `Backend`",
        })?;
        run_erased(operation, |operation| token.run_in_new_pool(thread_count, operation))
            .ok_or(Error::Unsupported { reason: "cannot start the `thread_count` threads of the pool" })
    }

    fn detect_token(self) -> Option<BackendToken> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Avx512::detect_features().map(BackendToken::Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Avx2::detect_features().map(BackendToken::Avx2),
            _ => (self == Self::Portable).then_some(BackendToken::Portable(Portable)),
        }
    }
}

/// A back end, with the proof that the processor supports it.
#[derive(Clone, Copy)]
pub enum BackendToken {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    Portable(Portable),
}

thread_local! {
    static CURRENT_TOKEN: Cell<Option<BackendToken>> = const { Cell::new(None) };
}

impl BackendToken {
    #[inline]
    pub fn get_current() -> Self {
        CURRENT_TOKEN.get().unwrap_or_else(Self::detect_and_cache)
    }

    /// Does not call `operation` if the threads cannot be started.
    fn run_in_new_pool(self, thread_count: usize, operation: &mut ErasedOperation) {
        let run_worker = |thread: rayon::ThreadBuilder| {
            CURRENT_TOKEN.set(Some(self));
            thread.run();
        };
        // Scoped, so that no thread outlives the call.
        let builder = rayon::ThreadPoolBuilder::new().num_threads(thread_count);
        _ = builder.build_scoped(run_worker, |pool| pool.install(operation));
    }

    #[cold]
    fn detect_and_cache() -> Self {
        let token = Backend::ALL_BACKENDS
            .into_iter()
            .find_map(Backend::detect_token)
            .unwrap_or(Self::Portable(Portable));
        CURRENT_TOKEN.set(Some(token));
        token
    }
}

/// The lane count of a vector of `T` on the current back end.
#[inline]
pub fn get_lane_count<T>() -> usize {
    match BackendToken::get_current() {
        #[cfg(target_arch = "x86_64")]
        BackendToken::Avx512(s) => s.get_lane_count::<T>(),
        #[cfg(target_arch = "x86_64")]
        BackendToken::Avx2(s) => s.get_lane_count::<T>(),
        BackendToken::Portable(s) => s.get_lane_count::<T>(),
    }
}
