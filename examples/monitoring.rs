//! Monitors simulated sensors with a model that tracks their slow drift.
//!
//! T² detects a reading that is extreme within the principal subspace. The reconstruction error, Q,
//! detects one that violates the correlation structure, and its residuals identify the sensor.
//!
//! `cargo run --example monitoring`

use hotelling::{Covariance, MatRef, Pca, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const SENSOR_COUNT: usize = 8;

/// Each statistic raises a false alarm for about one reading in 10,000.
const CONFIDENCE_LEVEL: f64 = 0.9999;

/// Each reading is linear in load and temperature, with a noise level for each sensor. The load is an
/// outlier at time 1234, and sensor 5 is biased at time 1717.
fn read_sensors(time: u32, rng: &mut impl RngExt) -> [f64; SENSOR_COUNT] {
    let load = if time == 1234 { 5.0 } else { rng.random_range(-1.0..1.0) };
    let temperature = rng.random_range(-1.0..1.0) + f64::from(time) / 1000.0;
    std::array::from_fn(|j| {
        let (sin, cos) = (j as f64).sin_cos();
        let bias = if (time, j) == (1717, 5) { 0.8 } else { 0.0 };
        let noise = 0.02 * (1 + j) as f64 * rng.random_range(-1.0..1.0);
        100.0 + load * cos + temperature * sin + bias + noise
    })
}

fn main() -> Result<()> {
    let (mut rng, mut accumulator) = (Xoshiro256PlusPlus::seed_from_u64(1), Covariance::new(SENSOR_COUNT)?);
    for time in 0..200 {
        accumulator.update_row(&read_sensors(time, &mut rng))?;
    }
    let pca = Pca::new().components(2);
    let mut model = pca.fit_covariance(&accumulator)?;
    for start_time in (200..2000).step_by(100) {
        // Aligned signs keep the scores comparable across refits.
        model = pca.fit_covariance(&accumulator)?.align_signs(&model)?;
        let control_limits = model.compute_control_limits(&accumulator, CONFIDENCE_LEVEL)?;
        accumulator.decay(0.8)?;
        for time in start_time..start_time + 100 {
            let reading = read_sensors(time, &mut rng);
            let row = MatRef::from_row_major(&reading, 1, SENSOR_COUNT)?;
            let (t_squared, q) = (model.t_squared(row)?[0], model.reconstruction_error(row)?[0]);
            if q > control_limits.q {
                let residuals = model.residuals(row)?.into_vec();
                let faulty_sensor =
                    (0..SENSOR_COUNT).max_by(|&i, &j| residuals[i].abs().total_cmp(&residuals[j].abs()));
                println!("time {time}: Q = {q:.3}, check sensor {}", faulty_sensor.unwrap_or_default());
            } else if t_squared > control_limits.t_squared {
                let scores = model.transform_row(&reading)?;
                println!("time {time}: T² = {t_squared:.1}, with scores {scores:.1?}");
            } else {
                accumulator.update_row(&reading)?;
            }
        }
    }
    Ok(())
}
