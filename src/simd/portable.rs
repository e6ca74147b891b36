//! The back end on `wide`: NEON, WebAssembly, and x86 without AVX2.

use wide::bytemuck::cast;
use wide::{f32x8, f64x4, i16x16, i32x8};

use super::{Backend, Simd};
use crate::real::Real;

#[derive(Clone, Copy)]
pub struct Portable;

macro_rules! impl_lanewise_methods {
    ($($method:ident($($a:ident),*) $body:expr;)*) => {$(
        #[inline(always)]
        fn $method<T: Real>(self, $($a: f64x4),*) -> f64x4 {
            if T::IS_F64 {
                return $body;
            }
            $(let $a: f32x8 = cast($a);)*
            cast($body)
        }
    )*};
}

#[inline(always)]
fn convert_element<T: Real, U: Real>(value: T) -> U {
    if U::IS_F64 { U::from_f64(value.to_f64()) } else { U::from_f32(value.to_f32()) }
}

/// The start of `source` as `N` values of `U`, with zeros after its end.
#[inline(always)]
fn load_array<T: Real, U: Real, const N: usize>(source: &[T]) -> [U; N] {
    match source.first_chunk::<N>() {
        Some(chunk) => std::array::from_fn(|i| convert_element(chunk[i])),
        None => std::array::from_fn(|i| source.get(i).map_or(U::ZERO, |&x| convert_element(x))),
    }
}

/// The inverse of `load_array`.
#[inline(always)]
fn store_array<T: Real, U: Real, const N: usize>(lanes: [U; N], target: &mut [T]) {
    match target.first_chunk_mut::<N>() {
        Some(chunk) => *chunk = load_array(&lanes),
        None => target.iter_mut().zip(lanes).for_each(|(x, lane)| *x = convert_element(lane)),
    }
}

impl Simd for Portable {
    type Register = f64x4;
    const REGISTER_BYTES: usize = 32;
    const BACKEND: Backend = Backend::Portable;

    #[inline(never)]
    fn run_with_features<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    impl_lanewise_methods! {
        add(a, b) a + b;
        sub(a, b) a - b;
        mul(a, b) a * b;
        div(a, b) a / b;
        max(a, b) a.fast_max(b);
        abs(a) a.abs();
        sqrt(a) a.sqrt();
        mul_add(a, b, c) a.mul_add(b, c);
    }

    #[inline(always)]
    fn broadcast_scalar<T: Real>(self, value: T) -> f64x4 {
        if T::IS_F64 { f64x4::splat(value.to_f64()) } else { cast(f32x8::splat(value.to_f32())) }
    }

    #[inline(always)]
    fn load_register<T: Real>(self, source: &[T]) -> f64x4 {
        if T::IS_F64 { cast(load_array::<T, f64, 4>(source)) } else { cast(load_array::<T, f32, 8>(source)) }
    }

    #[inline(always)]
    fn store_register<T: Real>(self, a: f64x4, target: &mut [T]) {
        if T::IS_F64 { store_array(a.to_array(), target) } else { store_array::<T, f32, 8>(cast(a), target) }
    }

    #[inline(always)]
    fn sum_lanes<T: Real>(self, a: f64x4) -> T {
        // The sum is explicit, since `wide` does not specify the order of its reduction.
        if T::IS_F64 {
            let x = a.to_array();
            return T::from_f64((x[0] + x[2]) + (x[1] + x[3]));
        }
        let x: [f32; 8] = cast(a);
        T::from_f32(((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7])))
    }

    #[inline(always)]
    fn interleave_lanes<T: Real>(self, a: f64x4, b: f64x4) -> [f64x4; 2] {
        if T::IS_F64 {
            return [a.interleave_low(b), a.interleave_high(b)];
        }
        let (a, b): (f32x8, f32x8) = (cast(a), cast(b));
        cast([a.interleave_low(b), a.interleave_high(b)])
    }

    #[inline(always)]
    fn widen_floats(self, a: f64x4) -> [f64x4; 2] {
        cast(load_array::<f32, f64, 8>(&cast::<_, [f32; 8]>(a)))
    }

    #[inline(always)]
    fn widen_integers(self, a: f64x4) -> [f64x4; 2] {
        cast(cast::<_, [i32; 8]>(a).map(f64::from))
    }

    #[inline(always)]
    fn round_to_pairs(self, low: f64x4, high: f64x4) -> f64x4 {
        let (low, high) = (cast::<_, f32x8>(low).round_int(), cast::<_, f32x8>(high).round_int());
        cast((low & i32x8::splat(0xffff)) | (high << 16))
    }

    #[inline(always)]
    fn multiply_add_pairs(self, a: f64x4, b: f64x4, sum: f64x4) -> f64x4 {
        cast(cast::<_, i32x8>(sum) + cast::<_, i16x16>(a).dot(cast(b)))
    }

    #[inline(always)]
    fn narrow_floats(self, halves: [f64x4; 2]) -> f64x4 {
        cast(load_array::<f64, f32, 8>(&cast::<_, [f64; 8]>(halves)))
    }
}
