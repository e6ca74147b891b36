//! Compresses simulated `f32` embeddings to the fewest dimensions that retain 95% of their variance.
//!
//! `cargo run --example embeddings`

use hotelling::{MatRef, Pca, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const EMBEDDING_DIMENSION: usize = 384;

/// Each embedding is a random combination of 128 topic vectors with decreasing weights.
fn simulate_embeddings(embedding_count: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let topics: Vec<f32> = (0..128 * EMBEDDING_DIMENSION).map(|_| rng.random_range(-1.0..1.0)).collect();
    let mut elements = vec![0.0; embedding_count * EMBEDDING_DIMENSION];
    for embedding in elements.chunks_mut(EMBEDDING_DIMENSION) {
        for (topic_index, topic) in topics.chunks(EMBEDDING_DIMENSION).enumerate() {
            let weight = rng.random_range(-1.0..1.0) / (topic_index + 3) as f32;
            embedding.iter_mut().zip(topic).for_each(|(x, topic_entry)| *x += weight * topic_entry);
        }
    }
    elements
}

fn main() -> Result<()> {
    let elements = simulate_embeddings(10_000);
    let embeddings = MatRef::from_row_major(&elements, 10_000, EMBEDDING_DIMENSION)?;
    let (training_set, test_set) = (embeddings.row_range(0..8000), embeddings.row_range(8000..10_000));

    let model = Pca::new().variance_fraction(0.95).fit(training_set)?;
    let scores = model.transform(test_set)?;
    println!("{EMBEDDING_DIMENSION} dimensions reduced to {}", scores.cols());

    let reconstruction = model.inverse_transform(scores.view())?;
    let (mut squared_error, mut squared_norm) = (0.0, 0.0);
    for (&x, &y) in elements[8000 * EMBEDDING_DIMENSION..].iter().zip(reconstruction.as_slice()) {
        squared_error += f64::from(x - y).powi(2);
        squared_norm += f64::from(x).powi(2);
    }
    println!(
        "relative squared reconstruction error on the test set: {:.1}%",
        100.0 * squared_error / squared_norm
    );
    Ok(())
}
