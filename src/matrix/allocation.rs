//! Allocation that returns `Error::Memory` where the standard collections would abort.

use std::alloc::{Layout, alloc_zeroed};
use std::mem::MaybeUninit;
use std::ops::Range;

use super::Element;
use crate::error::{Error, Result};
use crate::parallel;

/// Up to this size, allocators serve `malloc` from a per-thread cache, but not `calloc`.
const MAX_THREAD_CACHE_BYTES: usize = 1024;

/// Working memory up to this size is not probed: the probe would be a measurable part of the call.
const MAX_UNPROBED_BYTES: usize = 64 << 10;

/// A smaller block is cleared within a thread's wake-up latency. A larger one is mapped to zeroed pages.
const PARALLEL_ZEROING_BYTES: Range<usize> = 2 << 20..32 << 20;
const ZEROING_TASK_BYTES: usize = 256 << 10;

/// The error for a failed allocation of `len` values of `T`.
pub(super) fn create_memory_error<T>(len: usize) -> Error {
    Error::Memory { bytes: len.saturating_mul(size_of::<T>()) }
}

/// A vector of `len` zeros.
#[inline]
pub fn allocate_zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    let layout = Layout::array::<T>(len).map_err(|_| create_memory_error::<T>(len))?;
    if layout.size() <= MAX_THREAD_CACHE_BYTES {
        // `black_box` keeps the compiler from merging the allocation and the fill into `calloc`.
        return Ok(std::iter::repeat_n(std::hint::black_box(T::ZERO_ELEMENT), len).collect());
    }
    // SAFETY: the size is not zero.
    let pointer = unsafe { alloc_zeroed(layout) };
    if pointer.is_null() {
        return Err(create_memory_error::<T>(len));
    }
    #[cfg(all(target_os = "linux", not(miri)))]
    advise_huge_pages(pointer, layout.size());
    // SAFETY: the global allocator returned this block for `len` elements, and all-zero bits are a
    // valid value of every element type.
    Ok(unsafe { Vec::from_raw_parts(pointer.cast(), len, len) })
}

/// A vector of `len` zeros. If its size is in `PARALLEL_ZEROING_BYTES`, where the allocator would reuse a
/// block and clear it serially, it is cleared in parallel.
pub(super) fn allocate_zeros_in_parallel<T: Element>(len: usize) -> Result<Vec<T>> {
    if !PARALLEL_ZEROING_BYTES.contains(&len.saturating_mul(size_of::<T>())) {
        return allocate_zeros(len);
    }
    let mut vector = reserve_vector::<T>(len)?;
    #[cfg(all(target_os = "linux", not(miri)))]
    advise_huge_pages(vector.as_mut_ptr().cast(), len * size_of::<T>());
    let chunks = vector.spare_capacity_mut()[..len].chunks_mut(ZEROING_TASK_BYTES / size_of::<T>());
    parallel::for_each(true, chunks, |chunk| {
        chunk.fill(MaybeUninit::new(T::ZERO_ELEMENT));
        Ok(())
    })?;
    // SAFETY: `for_each` succeeded, so it has initialized every chunk of the first `len` elements.
    unsafe { vector.set_len(len) };
    Ok(vector)
}

/// The fallible form of `Iterator::collect`.
#[inline]
pub fn try_collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut vector = reserve_vector(items.len())?;
    vector.extend(items);
    Ok(vector)
}

/// The fallible form of `Vec::with_capacity`.
#[inline]
fn reserve_vector<T>(capacity: usize) -> Result<Vec<T>> {
    // Up to `MAX_THREAD_CACHE_BYTES`, use the faster allocation that cannot report a failure.
    if capacity.saturating_mul(size_of::<T>()) <= MAX_THREAD_CACHE_BYTES {
        return Ok(Vec::with_capacity(capacity));
    }
    let mut vector = Vec::new();
    vector.try_reserve_exact(capacity).map_err(|_| create_memory_error::<T>(capacity))?;
    Ok(vector)
}

/// The fallible form of `slice::to_vec`.
#[inline]
pub fn try_to_vec<T: Copy>(values: &[T]) -> Result<Vec<T>> {
    let mut vector = reserve_vector(values.len())?;
    vector.extend_from_slice(values);
    Ok(vector)
}

/// Allocates the total working memory of a call, `byte_count`, and frees it without writing to it.
///
/// An allocation failure is then reported before any computation. Also, an allocator that sets its trim
/// threshold by the largest block freed, as glibc's does, keeps the pages mapped between calls.
#[inline]
pub fn probe_allocation(byte_count: usize) -> Result<()> {
    let mut block = Vec::<u8>::new();
    if byte_count > MAX_UNPROBED_BYTES {
        block.try_reserve_exact(byte_count).map_err(|_| Error::Memory { bytes: byte_count })?;
    }
    std::hint::black_box(block);
    Ok(())
}

/// Requests transparent huge pages: faults on 4 KiB pages can cost more than the arithmetic that fills them.
#[cfg(all(target_os = "linux", not(miri)))]
fn advise_huge_pages(pointer: *mut u8, byte_count: usize) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    const MADV_HUGEPAGE: i32 = 14;
    unsafe extern "C" {
        fn madvise(address: *mut std::ffi::c_void, length: usize, advice: i32) -> i32;
    }
    let offset = pointer.align_offset(HUGE_PAGE_BYTES);
    let aligned_length = byte_count.saturating_sub(offset) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if aligned_length > 0 {
        // SAFETY: the range lies within the allocation, and this advice never changes its contents.
        unsafe { madvise(pointer.add(offset).cast(), aligned_length, MADV_HUGEPAGE) };
    }
}
