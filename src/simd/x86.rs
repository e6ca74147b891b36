//! The AVX-512 and AVX2 back ends.

use core::arch::x86_64::*;

use super::{Backend, Simd};
use crate::real::Real;

/// With `HAS_VNNI`, the processor also supports the fused integer dot product.
#[derive(Clone, Copy)]
pub struct Avx512<const HAS_VNNI: bool = false>(());

#[derive(Clone, Copy)]
pub struct Avx2<const HAS_VNNI: bool = false>(());

impl Avx512 {
    pub fn detect_features() -> Option<Self> {
        let is_supported = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        Avx2::detect_features().filter(|_| is_supported).map(|_| Self(()))
    }

    #[inline]
    pub fn detect_vnni(self) -> Option<Avx512<true>> {
        is_x86_feature_detected!("avx512vnni").then_some(Avx512(()))
    }
}

impl Avx2 {
    pub fn detect_features() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }

    #[inline]
    pub fn detect_vnni(self) -> Option<Avx2<true>> {
        is_x86_feature_detected!("avxvnni").then_some(Avx2(()))
    }
}

/// The methods that differ between the two instruction sets only in the names of their intrinsics.
macro_rules! impl_shared_methods {
    ($features:literal, $vnni_features:literal, $as_f32:ident, $as_f64:ident; $($method:ident($($a:ident),*) $f64:ident $f32:ident;)*) => {
        #[inline(always)]
        fn run_with_features<R>(self, kernel: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            fn call_kernel<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            #[target_feature(enable = $features, enable = $vnni_features)]
            fn call_vnni_kernel<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            // SAFETY: `self` exists, so `detect_features` succeeded, and `detect_vnni` if `HAS_VNNI`.
            unsafe { if const { HAS_VNNI } { call_vnni_kernel(kernel) } else { call_kernel(kernel) } }
        }
        $(
            #[inline(always)]
            fn $method<T: Real>(self, $($a: Self::Register),*) -> Self::Register {
                // SAFETY: `self` proves the instruction set.
                unsafe { if T::IS_F64 { $f64($($a),*) } else { $as_f64($f32($($as_f32($a)),*)) } }
            }
        )*
    };
}

impl<const HAS_VNNI: bool> Simd for Avx512<HAS_VNNI> {
    type Register = __m512d;
    const REGISTER_BYTES: usize = 64;
    const BACKEND: Backend = Backend::Avx512;

    impl_shared_methods! {
        "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma", "avx512vnni", _mm512_castpd_ps, _mm512_castps_pd;
        add(a, b) _mm512_add_pd _mm512_add_ps;
        sub(a, b) _mm512_sub_pd _mm512_sub_ps;
        mul(a, b) _mm512_mul_pd _mm512_mul_ps;
        div(a, b) _mm512_div_pd _mm512_div_ps;
        max(a, b) _mm512_max_pd _mm512_max_ps;
        abs(a) _mm512_abs_pd _mm512_abs_ps;
        sqrt(a) _mm512_sqrt_pd _mm512_sqrt_ps;
        mul_add(a, b, c) _mm512_fmadd_pd _mm512_fmadd_ps;
    }

    #[inline(always)]
    fn broadcast_scalar<T: Real>(self, value: T) -> __m512d {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if T::IS_F64 {
                _mm512_set1_pd(value.to_f64())
            } else {
                _mm512_castps_pd(_mm512_set1_ps(value.to_f32()))
            }
        }
    }

    #[inline(always)]
    fn load_register<T: Real>(self, source: &[T]) -> __m512d {
        // SAFETY: `self` proves the instruction set. The length or the mask keeps it within `source`.
        unsafe {
            // From main memory, masked loads have a lower throughput than unmasked loads.
            if size_of_val(source) >= Self::REGISTER_BYTES {
                return _mm512_loadu_pd(source.as_ptr().cast());
            }
            _mm512_castps_pd(_mm512_maskz_loadu_ps(get_word_mask(source), source.as_ptr().cast()))
        }
    }

    #[inline(always)]
    fn store_register<T: Real>(self, a: __m512d, target: &mut [T]) {
        let mask = get_word_mask(target);
        // SAFETY: `self` proves the instruction set, and the mask keeps the access within `target`.
        unsafe { _mm512_mask_storeu_ps(target.as_mut_ptr().cast(), mask, _mm512_castpd_ps(a)) }
    }

    #[inline(always)]
    fn sum_lanes<T: Real>(self, a: __m512d) -> T {
        // SAFETY: `self` proves the instruction set, which includes AVX2.
        let (avx2, low, high) =
            unsafe { (Avx2::<false>(()), _mm512_castpd512_pd256(a), _mm512_extractf64x4_pd::<1>(a)) };
        avx2.sum_lanes(avx2.add::<T>(low, high))
    }

    #[inline(always)]
    fn interleave_lanes<T: Real>(self, a: __m512d, b: __m512d) -> [__m512d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if T::IS_F64 {
                let low_indices = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
                let high_indices = _mm512_add_epi64(low_indices, _mm512_set1_epi64(4));
                return [
                    _mm512_permutex2var_pd(a, low_indices, b),
                    _mm512_permutex2var_pd(a, high_indices, b),
                ];
            }
            let (a, b) = (_mm512_castpd_ps(a), _mm512_castpd_ps(b));
            let low_indices = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high_indices = _mm512_add_epi32(low_indices, _mm512_set1_epi32(8));
            [
                _mm512_castps_pd(_mm512_permutex2var_ps(a, low_indices, b)),
                _mm512_castps_pd(_mm512_permutex2var_ps(a, high_indices, b)),
            ]
        }
    }

    #[inline(always)]
    fn widen_floats(self, a: __m512d) -> [__m512d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let a = _mm512_castpd_ps(a);
            [_mm512_cvtps_pd(_mm512_castps512_ps256(a)), _mm512_cvtps_pd(_mm512_extractf32x8_ps::<1>(a))]
        }
    }

    #[inline(always)]
    fn widen_integers(self, a: __m512d) -> [__m512d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let a = _mm512_castpd_si512(a);
            [
                _mm512_cvtepi32_pd(_mm512_castsi512_si256(a)),
                _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64::<1>(a)),
            ]
        }
    }

    #[inline(always)]
    fn round_to_pairs(self, low: __m512d, high: __m512d) -> __m512d {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let low = _mm512_and_si512(_mm512_cvtps_epi32(_mm512_castpd_ps(low)), _mm512_set1_epi32(0xffff));
            let high = _mm512_slli_epi32::<16>(_mm512_cvtps_epi32(_mm512_castpd_ps(high)));
            _mm512_castsi512_pd(_mm512_or_si512(low, high))
        }
    }

    #[inline(always)]
    fn multiply_add_pairs(self, a: __m512d, b: __m512d, sum: __m512d) -> __m512d {
        // SAFETY: `self` proves the instruction set, including VNNI if `HAS_VNNI` is set.
        unsafe {
            let (a, b, sum) = (_mm512_castpd_si512(a), _mm512_castpd_si512(b), _mm512_castpd_si512(sum));
            _mm512_castsi512_pd(if HAS_VNNI {
                _mm512_dpwssd_epi32(sum, a, b)
            } else {
                _mm512_add_epi32(sum, _mm512_madd_epi16(a, b))
            })
        }
    }

    #[inline(always)]
    fn narrow_floats(self, [low, high]: [__m512d; 2]) -> __m512d {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let low = _mm512_castps256_ps512(_mm512_cvtpd_ps(low));
            _mm512_castps_pd(_mm512_insertf32x8::<1>(low, _mm512_cvtpd_ps(high)))
        }
    }
}

/// One bit for each of the first sixteen 4-byte words of `slice`.
#[inline(always)]
fn get_word_mask<T>(slice: &[T]) -> u16 {
    ((1u32 << (size_of_val(slice) / 4).min(16)) - 1) as u16
}

impl<const HAS_VNNI: bool> Avx2<HAS_VNNI> {
    /// All ones in each 4-byte word that `slice`, which is shorter than a vector, covers.
    #[inline(always)]
    fn get_word_mask<T>(self, slice: &[T]) -> __m256i {
        let word_count = (size_of_val(slice) / 4) as i32;
        // SAFETY: `self` proves the instruction set.
        unsafe {
            _mm256_cmpgt_epi32(_mm256_set1_epi32(word_count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
        }
    }
}

impl<const HAS_VNNI: bool> Simd for Avx2<HAS_VNNI> {
    type Register = __m256d;
    const REGISTER_BYTES: usize = 32;
    const BACKEND: Backend = Backend::Avx2;
    const GROUP_BYTES: usize = 16;

    impl_shared_methods! {
        "avx2,fma", "avxvnni", _mm256_castpd_ps, _mm256_castps_pd;
        add(a, b) _mm256_add_pd _mm256_add_ps;
        sub(a, b) _mm256_sub_pd _mm256_sub_ps;
        mul(a, b) _mm256_mul_pd _mm256_mul_ps;
        div(a, b) _mm256_div_pd _mm256_div_ps;
        max(a, b) _mm256_max_pd _mm256_max_ps;
        sqrt(a) _mm256_sqrt_pd _mm256_sqrt_ps;
        mul_add(a, b, c) _mm256_fmadd_pd _mm256_fmadd_ps;
    }

    #[inline(always)]
    fn abs<T: Real>(self, a: __m256d) -> __m256d {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm256_andnot_pd(self.broadcast_scalar(-T::ZERO), a) }
    }

    #[inline(always)]
    fn broadcast_scalar<T: Real>(self, value: T) -> __m256d {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if T::IS_F64 {
                _mm256_set1_pd(value.to_f64())
            } else {
                _mm256_castps_pd(_mm256_set1_ps(value.to_f32()))
            }
        }
    }

    #[inline(always)]
    fn load_register<T: Real>(self, source: &[T]) -> __m256d {
        // SAFETY: `self` proves the instruction set. The length or the mask keeps it within `source`.
        unsafe {
            if size_of_val(source) >= Self::REGISTER_BYTES {
                return _mm256_loadu_pd(source.as_ptr().cast());
            }
            // Conversions between `f32` and `f64` read half vectors, for which a mask is slow.
            if size_of_val(source) == Self::GROUP_BYTES {
                return _mm256_zextpd128_pd256(_mm_loadu_pd(source.as_ptr().cast()));
            }
            _mm256_castps_pd(_mm256_maskload_ps(source.as_ptr().cast(), self.get_word_mask(source)))
        }
    }

    #[inline(always)]
    fn store_register<T: Real>(self, a: __m256d, target: &mut [T]) {
        let (byte_count, mut address) = (size_of_val(target), target.as_mut_ptr());
        // SAFETY: `self` proves the instruction set. The sizes of the stores sum to at most `byte_count`.
        unsafe {
            if byte_count >= Self::REGISTER_BYTES {
                return _mm256_storeu_pd(address.cast(), a);
            }
            // On AMD a masked store takes up to 12 cycles, so each bit of `byte_count` has its own store.
            let mut remaining_lanes = _mm256_castpd256_pd128(a);
            if byte_count & 16 != 0 {
                _mm_storeu_pd(address.cast(), remaining_lanes);
                (remaining_lanes, address) = (_mm256_extractf128_pd::<1>(a), address.byte_add(16));
            }
            if byte_count & 8 != 0 {
                address.cast::<f64>().write_unaligned(_mm_cvtsd_f64(remaining_lanes));
                (remaining_lanes, address) =
                    (_mm_unpackhi_pd(remaining_lanes, remaining_lanes), address.byte_add(8));
            }
            if byte_count & 4 != 0 {
                address.cast::<f32>().write(_mm_cvtss_f32(_mm_castpd_ps(remaining_lanes)));
            }
        }
    }

    #[inline(always)]
    fn sum_lanes<T: Real>(self, a: __m256d) -> T {
        // SAFETY: `self` proves the instruction set.
        T::from_f64(unsafe {
            let (low, high) = (_mm256_castpd256_pd128(a), _mm256_extractf128_pd::<1>(a));
            if T::IS_F64 {
                let two_lane_sums = _mm_add_pd(low, high);
                _mm_cvtsd_f64(_mm_add_sd(two_lane_sums, _mm_unpackhi_pd(two_lane_sums, two_lane_sums)))
            } else {
                let four_lane_sums = _mm_add_ps(_mm_castpd_ps(low), _mm_castpd_ps(high));
                let two_lane_sums = _mm_add_ps(four_lane_sums, _mm_movehl_ps(four_lane_sums, four_lane_sums));
                f64::from(_mm_cvtss_f32(_mm_add_ss(two_lane_sums, _mm_movehdup_ps(two_lane_sums))))
            }
        })
    }

    #[inline(always)]
    fn interleave_lanes<T: Real>(self, a: __m256d, b: __m256d) -> [__m256d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if T::IS_F64 {
                return [_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)];
            }
            let (a, b) = (_mm256_castpd_ps(a), _mm256_castpd_ps(b));
            [_mm256_castps_pd(_mm256_unpacklo_ps(a, b)), _mm256_castps_pd(_mm256_unpackhi_ps(a, b))]
        }
    }

    #[inline(always)]
    fn interleave_groups(self, a: __m256d, b: __m256d) -> [__m256d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b)] }
    }

    #[inline(always)]
    fn widen_floats(self, a: __m256d) -> [__m256d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let a = _mm256_castpd_ps(a);
            [_mm256_cvtps_pd(_mm256_castps256_ps128(a)), _mm256_cvtps_pd(_mm256_extractf128_ps::<1>(a))]
        }
    }

    #[inline(always)]
    fn widen_integers(self, a: __m256d) -> [__m256d; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let a = _mm256_castpd_si256(a);
            [
                _mm256_cvtepi32_pd(_mm256_castsi256_si128(a)),
                _mm256_cvtepi32_pd(_mm256_extracti128_si256::<1>(a)),
            ]
        }
    }

    #[inline(always)]
    fn round_to_pairs(self, low: __m256d, high: __m256d) -> __m256d {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let low = _mm256_and_si256(_mm256_cvtps_epi32(_mm256_castpd_ps(low)), _mm256_set1_epi32(0xffff));
            let high = _mm256_slli_epi32::<16>(_mm256_cvtps_epi32(_mm256_castpd_ps(high)));
            _mm256_castsi256_pd(_mm256_or_si256(low, high))
        }
    }

    #[inline(always)]
    fn multiply_add_pairs(self, a: __m256d, b: __m256d, sum: __m256d) -> __m256d {
        // SAFETY: `self` proves the instruction set, including VNNI if `HAS_VNNI` is set.
        unsafe {
            let (a, b, sum) = (_mm256_castpd_si256(a), _mm256_castpd_si256(b), _mm256_castpd_si256(sum));
            _mm256_castsi256_pd(if HAS_VNNI {
                _mm256_dpwssd_avx_epi32(sum, a, b)
            } else {
                _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
            })
        }
    }

    #[inline(always)]
    fn narrow_floats(self, [low, high]: [__m256d; 2]) -> __m256d {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm256_castps_pd(_mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low))) }
    }
}
