//! PCA of the Swiss bank notes, with the divisor n as in Härdle and Simar's textbook.
//!
//! `cargo run --example banknote`

use hotelling::{BoxError, MatRef, Pca};

fn main() -> Result<(), BoxError> {
    // Each line after the header has a status, then six measurements.
    let lines = include_str!("../data/banknote.csv").lines().skip(1);
    let fields = lines.flat_map(|line| line.split(',').skip(1));
    let measurements = fields.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let banknotes = MatRef::from_row_major(&measurements, measurements.len() / 6, 6)?;

    let (model, scores) = Pca::new().ddof(0).fit_transform(banknotes)?;
    println!("{model}\n");

    for (status, row_range) in [("genuine", 0..100), ("counterfeit", 100..200)] {
        let [pc1_mean, pc2_mean] =
            [0, 1].map(|j| row_range.clone().map(|i| scores[(i, j)]).sum::<f64>() / 100.0);
        println!("the mean {status} note has PC1 = {pc1_mean:.2}, PC2 = {pc2_mean:.2}");
    }
    Ok(())
}
