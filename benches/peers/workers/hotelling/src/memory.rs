//! An allocator that counts bytes while enabled, and otherwise costs one atomic load.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
};

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK_BYTES: AtomicIsize = AtomicIsize::new(0);

/// The peak heap usage of `call` in bytes, excluding its result.
pub fn measure_working_bytes<R>(call: impl FnOnce() -> R) -> usize {
    LIVE_BYTES.store(0, Relaxed);
    PEAK_BYTES.store(0, Relaxed);
    IS_COUNTING.store(true, Relaxed);
    let result = std::hint::black_box(call());
    let bytes_with_result = LIVE_BYTES.load(Relaxed);
    drop(result);
    IS_COUNTING.store(false, Relaxed);
    (PEAK_BYTES.load(Relaxed) - (bytes_with_result - LIVE_BYTES.load(Relaxed))).max(0) as usize
}

fn record_allocation(byte_delta: isize) {
    if IS_COUNTING.load(Relaxed) {
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(byte_delta, Relaxed) + byte_delta, Relaxed);
    }
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: every call is forwarded to the system allocator with its arguments unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc_zeroed`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record_allocation(new_size as isize - layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc::realloc`. `System` allocated `pointer`.
        unsafe { System.realloc(pointer, layout, new_size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record_allocation(-(layout.size() as isize));
        // SAFETY: the caller upholds the contract of `GlobalAlloc::dealloc`. `System` allocated `pointer`.
        unsafe { System.dealloc(pointer, layout) }
    }
}
