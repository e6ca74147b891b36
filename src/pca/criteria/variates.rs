//! Seeded normal and chi variates.

use crate::eigen::RandomVectorGenerator;

/// An independent stream of variates.
pub struct VariateGenerator {
    uniform_generator: RandomVectorGenerator,
    /// The second result of the polar method.
    cached_normal: Option<f64>,
}

impl VariateGenerator {
    pub fn new(seed: u64, stream_index: u64) -> Self {
        let mut uniform_generator = RandomVectorGenerator::new(seed);
        uniform_generator.select_stream(stream_index);
        Self { uniform_generator, cached_normal: None }
    }

    /// A uniform variate on [−1, 1].
    fn sample_uniform(&mut self) -> f64 {
        let mut value = [0.0];
        self.uniform_generator.fill_vector(&mut value);
        value[0] * (1.0 / 3.0_f64.sqrt())
    }

    /// A standard normal variate, by Marsaglia's polar method.
    pub fn sample_normal(&mut self) -> f64 {
        if let Some(normal) = self.cached_normal.take() {
            return normal;
        }
        loop {
            let (x, y) = (self.sample_uniform(), self.sample_uniform());
            let squared_radius = x * x + y * y;
            if squared_radius > 0.0 && squared_radius < 1.0 {
                let factor = (-2.0 * squared_radius.ln() / squared_radius).sqrt();
                self.cached_normal = Some(y * factor);
                return x * factor;
            }
        }
    }

    /// The norm of `dof` standard normal variates, for an integer `dof` of at least 1. Its square is twice a
    /// gamma variate of shape `dof` / 2, which is drawn by Marsaglia and Tsang's rejection method.
    pub fn sample_chi(&mut self, dof: f64) -> f64 {
        if dof < 2.0 {
            return self.sample_normal().abs();
        }
        let shifted_shape = dof / 2.0 - 1.0 / 3.0;
        loop {
            let normal = self.sample_normal();
            let scaled_normal = normal / (3.0 * shifted_shape.sqrt());
            // 1 − v + ln v for v = (1 + `scaled_normal`)³, with less cancellation for a large `dof`.
            let log_ratio = 3.0 * (scaled_normal.ln_1p() - scaled_normal)
                - scaled_normal * scaled_normal * (3.0 + scaled_normal);
            if scaled_normal > -1.0
                && self.sample_uniform().abs().ln() < normal * normal / 2.0 + shifted_shape * log_ratio
            {
                return (2.0 * (1.0 + scaled_normal).powi(3)).sqrt() * shifted_shape.sqrt();
            }
        }
    }
}
