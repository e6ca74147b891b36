//! The distribution of work over the caller's rayon pool.
//!
//! No result depends on the thread count: tasks either write disjoint outputs, or are summed along
//! a tree that depends only on the problem's shape.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::error::Result;

/// Reading one element from memory on all threads takes the time of about this many multiply-adds.
pub const MEMORY_BOUND_COST_PER_ELEMENT: f64 = 32.0;

/// The cost in multiply-adds, about 150 µs, that amortizes waking another thread.
const MIN_PARALLEL_COST: f64 = 6e6;

/// The partition count is √(cost / `PARTITION_COST_UNIT`): as the cost increases, the relative overhead of
/// the partitions decreases, while their count increases for load balance.
const PARTITION_COST_UNIT: f64 = 1.5e6;

/// The maximum partition count, high enough to balance the load of a large machine.
const MAX_PARTITION_COUNT: usize = 256;

/// Whether an operation of `cost` multiply-adds is faster on multiple threads.
pub fn should_parallelize(cost: f64) -> bool {
    cost >= MIN_PARALLEL_COST
}

pub fn get_thread_count(is_parallel: bool) -> usize {
    if is_parallel { rayon::current_num_threads() } else { 1 }
}

/// Runs `operation` on a thread of the pool, where a fork costs far less than on an external thread.
pub fn run_in_pool<R: Send>(is_parallel: bool, operation: impl FnOnce() -> R + Send) -> R {
    if get_thread_count(is_parallel) == 1 {
        return operation();
    }
    #[inline(never)]
    fn enter_pool(operation: &mut ErasedOperation) {
        rayon::scope(|_| operation());
    }
    run_erased(operation, enter_pool).expect("`rayon::scope` calls `operation` before it returns")
}

pub type ErasedOperation<'a> = dyn FnMut() + Send + 'a;

/// Passes `operation` to `run_operation` type-erased, so that rayon's generic code is compiled once.
/// Returns the result if `operation` was called.
pub fn run_erased<R: Send>(
    operation: impl FnOnce() -> R + Send,
    run_operation: impl FnOnce(&mut ErasedOperation),
) -> Option<R> {
    let (mut operation, mut result) = (Some(operation), None);
    run_operation(&mut || result = operation.take().map(|operation| operation()));
    result
}

/// Runs `tasks` from a shared queue, in order. Each participating thread has a separate scratch buffer.
pub fn for_each_with<Task, Scratch>(
    is_parallel: bool,
    mut tasks: impl Iterator<Item = Task> + Send,
    create_scratch: impl Fn() -> Result<Scratch> + Sync,
    run_task: impl Fn(&mut Scratch, Task) -> Result<()> + Sync,
) -> Result<()> {
    let drain_queue = |pop_task: &mut dyn FnMut() -> Option<Task>| {
        let Some(mut task) = pop_task() else { return Ok(()) };
        let mut scratch = create_scratch()?;
        loop {
            run_task(&mut scratch, task)?;
            let Some(next_task) = pop_task() else { return Ok(()) };
            task = next_task;
        }
    };
    let worker_count = get_thread_count(is_parallel).min(tasks.size_hint().1.unwrap_or(usize::MAX));
    if worker_count <= 1 {
        return drain_queue(&mut || tasks.next());
    }
    let queue = Mutex::new(tasks);
    let pop_task = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    run_on_workers(worker_count, &|| drain_queue(&mut || pop_task()))
}

/// Runs `tasks` from a shared queue, in order.
pub fn for_each<Task>(
    is_parallel: bool,
    tasks: impl Iterator<Item = Task> + Send,
    run_task: impl Fn(Task) -> Result<()> + Sync,
) -> Result<()> {
    for_each_with(is_parallel, tasks, || Ok(()), |(), task| run_task(task))
}

/// Runs `operation` on the calling thread and on `worker_count - 1` others.
fn run_on_workers(worker_count: usize, operation: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
    let mut results: Vec<_> = (1..worker_count).map(|_| Ok(())).collect();
    rayon::in_place_scope(|scope| {
        for result in &mut results {
            scope.spawn(|_| *result = operation());
        }
        operation()
    })?;
    results.into_iter().collect()
}

/// Splits `range` into `partition_count` partitions, a power of two, calls `map_range` on each, and
/// combines the results with `reduce_pair`.
pub fn map_reduce<R: Send>(
    range: Range<usize>,
    partition_count: usize,
    map_range: &(dyn Fn(Range<usize>) -> Result<R> + Sync),
    reduce_pair: &(dyn Fn(R, R) -> R + Sync),
) -> Result<R> {
    if partition_count <= 1 {
        return map_range(range);
    }
    let midpoint = range.start + range.len() / 2;
    let map_reduce_half = |range| map_reduce(range, partition_count / 2, map_range, reduce_pair);
    let (left_result, right_result) =
        rayon::join(|| map_reduce_half(range.start..midpoint), || map_reduce_half(midpoint..range.end));
    Ok(reduce_pair(left_result?, right_result?))
}

/// The partition count for [`map_reduce`] of an operation of `cost` multiply-adds.
pub fn choose_partition_count(cost: f64, max_partition_count: usize) -> usize {
    let partition_count =
        if should_parallelize(cost) { (cost / PARTITION_COST_UNIT).sqrt() as usize } else { 1 };
    1 << partition_count.min(max_partition_count).clamp(1, MAX_PARTITION_COUNT).ilog2()
}

/// `range` in consecutive chunks of `chunk_size`; the last may be shorter.
#[inline]
pub fn chunk_range(
    range: Range<usize>,
    chunk_size: usize,
) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator + Clone {
    let Range { start, end } = range;
    (0..range.len().div_ceil(chunk_size))
        .map(move |i| start + i * chunk_size..end.min(start + (i + 1) * chunk_size))
}
