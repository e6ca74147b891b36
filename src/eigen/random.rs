//! Random start vectors.
//!
//! xoshiro256++ (Blackman and Vigna, 2021) and its seeding by SplitMix64 have a published output
//! stream. Only their raw 64-bit words are used, so no distribution code of `rand` affects a result.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// A seeded source of random vectors.
pub struct RandomVectorGenerator(Xoshiro256PlusPlus);

impl RandomVectorGenerator {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Switches to a stream that depends on the current state and on `stream_index`.
    pub fn select_stream(&mut self, stream_index: u64) {
        *self = Self::new(self.0.next_u64() ^ stream_index);
    }

    /// Fills `vector` with entries uniform on [−√3, √3], which have variance 1.
    pub fn fill_vector(&mut self, vector: &mut [f64]) {
        let scale = 3.0_f64.sqrt() / (1_u64 << 63) as f64;
        vector.iter_mut().for_each(|x| *x = self.0.next_u64().cast_signed() as f64 * scale);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values come from a separate implementation of the published algorithms. A change
    /// here changes the bits of every iterative result.
    #[test]
    fn generates_reference_start_vectors() {
        let (mut generator, mut vector) = (RandomVectorGenerator::new(0), [0.0; 3]);
        generator.fill_vector(&mut vector);
        assert_eq!(vector, [1.1243617102213657, 1.324115764415207, 1.2457505498425328]);
        generator.select_stream(5);
        generator.fill_vector(&mut vector);
        assert_eq!(vector, [0.060551836058433034, 0.027132141726450214, 1.5900430365744167]);
    }
}
