//! The register and cache blocking of each back end, in the terms of BLIS.

use crate::simd::{Backend, MAX_UNROLL_COUNT, Simd};

#[derive(Clone, Copy)]
pub struct BlockSizes {
    /// The row count of the microkernel's tile of C.
    pub mr: usize,
    /// The row count of the tile at the bottom edge of C.
    pub edge_mr: usize,
    /// The width of the tile, in vectors. The tile and one row of B nearly fill the registers.
    pub nr_vectors: usize,
    /// The number of products summed in registers. A panel of B of this depth fits the L1 cache.
    pub kc: usize,
    /// The number of vector registers, which determines how many rows the level-2 kernels fuse.
    pub register_count: usize,
}

impl BlockSizes {
    const AVX512: Self = Self { mr: 8, edge_mr: 4, nr_vectors: 3, kc: 256, register_count: 32 };
    /// Most processors without AVX-512 have 32 KiB of L1 cache, not 48.
    const AVX2: Self = Self { mr: 6, edge_mr: 4, nr_vectors: 2, kc: 128, register_count: 16 };
    /// A portable vector occupies two 128-bit registers, of which AArch64 has 32 and other targets 16.
    const PORTABLE: Self = if cfg!(target_arch = "aarch64") {
        Self { mr: 4, edge_mr: 4, nr_vectors: 3, kc: 256, register_count: 16 }
    } else {
        Self { mr: 2, edge_mr: 2, nr_vectors: 3, kc: 256, register_count: 8 }
    };

    pub const fn from_backend(backend: Backend) -> Self {
        match backend {
            Backend::Avx512 => Self::AVX512,
            Backend::Avx2 => Self::AVX2,
            Backend::Portable => Self::PORTABLE,
        }
    }

    /// The block sizes of `S`, checked against the tile shapes that the macrokernel instantiates.
    pub const fn from_simd<S: Simd>() -> Self {
        let block_sizes = Self::from_backend(S::BACKEND);
        assert!(
            matches!((block_sizes.mr, block_sizes.edge_mr), (8 | 6 | 4, 4) | (2, 2))
                && block_sizes.mr <= MAX_UNROLL_COUNT
        );
        assert!(matches!(block_sizes.nr_vectors, 2 | 3));
        assert!(
            PANEL_BYTES.is_multiple_of(block_sizes.nr_vectors * S::REGISTER_BYTES)
                && BLOCK_DEPTH.is_multiple_of(block_sizes.kc)
        );
        block_sizes
    }
}

/// The width of a packed panel: three cache lines, a multiple of the tile width on every back end.
pub const PANEL_BYTES: usize = 192;

/// The number of rows packed at once: a multiple of every back end's KC.
pub const BLOCK_DEPTH: usize = 256;

/// The largest MR of any back end, in rows. Row counts that are multiples of it fill its register tiles.
pub const MAX_MICROKERNEL_HEIGHT: usize = 8;
