//! Linear algebra kernels, each written once for `f32`, `f64` and all back ends.
//!
//! All blocked matrix products use one microkernel. Products with a few vectors are
//! memory-bound, and have dedicated kernels. No kernel depends on means, scales or weights: an operand
//! that needs them implements [`PackSource`].

mod block_sizes;
mod copy;
mod decode;
mod dot_axpy;
mod gemm;
mod gemm_skinny;
mod gemv;
mod level1;
#[allow(unsafe_code)]
mod microkernel;
mod orthogonal;
mod panels;
mod peak;
mod prefetch;
mod sparse_syrk;
mod spmm;
mod symm;
mod syrk;

pub use block_sizes::{BLOCK_DEPTH, BlockSizes, MAX_MICROKERNEL_HEIGHT};
pub use copy::{copy_entries, copy_lower_to_upper, copy_matrix};
pub use decode::decode_matrix;
pub use dot_axpy::{FUSED_VECTOR_COUNT, FusedDotAxpy};
pub use gemm::{UpdateMode, gemm, gemm_with_prefetch};
pub use gemm_skinny::{gemm_nt_skinny, gemm_nt_skinny_with_prefetch};
pub use gemv::gemv;
pub use level1::{add_matrices, axpy, compute_max_abs, dot, rot, scal};
pub use microkernel::{FloatKernel, IntegerKernel, SyrkKernel};
pub use orthogonal::{apply_givens_sequence, apply_householder_sequence};
pub use panels::{PackSource, PackedPanels, STATISTIC_COUNT};
pub use peak::measure_fma_peak;
pub use prefetch::{MAX_SHORT_STRIDE, PrefetchCursor};
pub use sparse_syrk::{SPARSE_UPDATE_COST, SparseEntry, sparse_syrk};
pub use spmm::{SPMM_TASKS_PER_THREAD, STRIP_WIDTH, StripRow};
pub use symm::{SYMV_ROW_COUNT, partition_triangle, symm, syr2_symv};
pub use syrk::{SyrkSchedule, allocate_syrk_output, syrk};
