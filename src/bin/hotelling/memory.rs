//! Memory limits: the size of a full decomposition, and an error instead of an abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

use anyhow::{Result, ensure};

/// A dense eigendecomposition of order m, with refinement, requires up to this many m × m matrices.
const WORKING_MATRIX_COUNT: usize = 5;
/// Address space that must remain in addition to a mapped array, for the solver and the threads.
const RESERVED_ADDRESS_SPACE_BYTES: usize = 512 << 20;

/// The system allocator, except that a failed allocation exits the process with status 1.
struct ExitingAllocator;

#[global_allocator]
static ALLOCATOR: ExitingAllocator = ExitingAllocator;

// SAFETY: every method forwards its arguments to `System` and returns its result, or does not return.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for ExitingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the contract of `alloc`.
        check_allocation(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the contract of `alloc_zeroed`.
        check_allocation(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the contract of `realloc`, and `System` allocated `pointer`.
        check_allocation(unsafe { System.realloc(pointer, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the contract of `dealloc`, and `System` allocated `pointer`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[inline]
fn check_allocation(pointer: *mut u8, byte_count: usize) -> *mut u8 {
    if pointer.is_null() { exit_out_of_memory(byte_count) } else { pointer }
}

/// Reports the failed allocation and exits. Allocates nothing, because memory may be exhausted.
#[cold]
fn exit_out_of_memory(byte_count: usize) -> ! {
    crate::output::cleanup::remove_temp_files_without_blocking();
    let hint = "pass a smaller -k, or raise the memory limit";
    // If standard error is closed, only the exit status reports the failure.
    drop(writeln!(std::io::stderr(), "error: cannot allocate {byte_count} bytes; {hint}"));
    std::process::exit(1)
}

/// Rejects a decomposition into all components that cannot fit in memory.
pub fn check_full_decomposition(row_count: usize, column_count: usize) -> Result<()> {
    let component_count = row_count.min(column_count);
    let required_bytes = (component_count as f64)
        * (WORKING_MATRIX_COUNT * component_count + column_count) as f64
        * size_of::<f64>() as f64;
    // A small decomposition skips the system calls that read the limits.
    if required_bytes < RESERVED_ADDRESS_SPACE_BYTES as f64 {
        return Ok(());
    }
    let limits = [
        read_limit("/proc/meminfo", "MemAvailable:").map(|kibibytes| kibibytes << 10),
        read_limit("/sys/fs/cgroup/memory.max", ""),
        read_address_space_limit(),
    ];
    let available_bytes = limits.into_iter().flatten().min().unwrap_or(usize::MAX) as f64;
    ensure!(
        required_bytes <= available_bytes,
        "all {component_count} components of {column_count} columns need about {:.1} GB of memory, \
         and {:.1} GB is available; pass -k to compute only the first components",
        required_bytes / 1e9,
        available_bytes / 1e9
    );
    Ok(())
}

/// Whether `ulimit -v` allows mapping `byte_count` bytes at once.
pub fn can_memory_map(byte_count: usize) -> bool {
    let limit = read_address_space_limit().unwrap_or(usize::MAX);
    byte_count <= limit / 8 || byte_count <= limit.saturating_sub(RESERVED_ADDRESS_SPACE_BYTES) / 2
}

fn read_address_space_limit() -> Option<usize> {
    read_limit("/proc/self/limits", "Max address space")
}

/// The number after `prefix` in a Linux status file. `None` if it is unlimited or unknown.
fn read_limit(path: &str, prefix: &str) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(prefix))?.split_whitespace().next()?.parse().ok()
}

/// glibc reserves 64 MiB of address space for each thread's arena. Under `ulimit -v`, one arena per GiB
/// leaves the remaining address space available for the data.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn limit_malloc_arenas() {
    if let Some(Ok(arena_count)) = read_address_space_limit().map(|limit| (limit >> 30).max(1).try_into()) {
        // SAFETY: `mallopt` takes no pointer, and no other thread is running yet.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arena_count) };
    }
}

/// Starts the thread pool now, because rayon panics if it cannot start one on demand.
pub fn start_thread_pool() -> Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_malloc_arenas();
    rayon::ThreadPoolBuilder::new().build_global().map_err(|error| {
        anyhow::anyhow!("cannot start the thread pool: {error}; set RAYON_NUM_THREADS to a smaller count")
    })
}
