//! The processor's peak rate of fused multiply-adds, which benchmarks compare against.

use std::hint::black_box;
use std::time::Instant;

use crate::real::Real;
use crate::simd::{Simd, dispatch_simd};

/// The step count per trial: several milliseconds, so that the timer's resolution is negligible.
const STEP_COUNT: usize = 1 << 21;

/// The number of independent dependency chains: more than the FMA latency times the number of FMA pipes.
const CHAIN_COUNT: usize = 12;

/// The number of trials. The maximum rate is reported, since other processes only lower the rate.
const TRIAL_COUNT: usize = 20;

/// The flops per second of fused multiply-adds on registers, on all threads of the current pool.
pub fn measure_fma_peak<T: Real>() -> f64 {
    let run_chains = || {
        dispatch_simd!(|s| {
            let factor = s.splat(black_box(T::from_f64(0.5)));
            let mut sums = black_box([s.splat(T::ONE); CHAIN_COUNT]);
            for _ in 0..STEP_COUNT {
                for sum in &mut sums {
                    *sum = sum.mul_add(factor, factor);
                }
            }
            black_box(sums).len() * STEP_COUNT * s.get_lane_count::<T>() * 2
        })
    };
    let measure_rate = |_| {
        let start_time = Instant::now();
        let flop_count: f64 = rayon::broadcast(|_| run_chains() as f64).iter().sum();
        flop_count / start_time.elapsed().as_secs_f64()
    };
    (0..TRIAL_COUNT).map(measure_rate).fold(0.0, f64::max)
}
