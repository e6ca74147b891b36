//! Spectral embedding (Laplacian eigenmaps): parameterizes a curved surface with the eigenvectors of the
//! smallest eigenvalues of its neighborhood graph's Laplacian.
//!
//! Run with `cargo run --release --example spectral_embedding`.

use hotelling::eigen::{self, Selection};
use hotelling::{Error, SparseRef};

/// The surface is the Swiss roll manifold, sampled on a grid with unit spacing along both axes.
const GRID_LENGTH: usize = 70;
const GRID_WIDTH: usize = 40;

/// Points at less than this distance are neighbors. The windings of the spiral are 2π apart.
const NEIGHBOR_RADIUS: f64 = 1.5;

fn main() -> Result<(), Error> {
    let grid_points: Vec<[f64; 2]> =
        (0..GRID_LENGTH * GRID_WIDTH).map(|i| [(i / GRID_WIDTH) as f64, (i % GRID_WIDTH) as f64]).collect();
    let points: Vec<[f64; 3]> = grid_points.iter().map(|&position| map_to_swiss_roll(position)).collect();

    // The Laplacian L = D − W in CSR form: −1 for each neighbor, and their count on the diagonal.
    let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for (i, point) in points.iter().enumerate() {
        let is_neighbor = |&j: &usize| compute_distance(point, &points[j]) < NEIGHBOR_RADIUS;
        let neighbor_indices: Vec<usize> = (0..points.len()).filter(is_neighbor).collect();
        values.extend(
            neighbor_indices.iter().map(|&j| if j == i { (neighbor_indices.len() - 1) as f64 } else { -1.0 }),
        );
        indices.extend(neighbor_indices);
        offsets.push(indices.len());
    }
    let laplacian = SparseRef::from_csr(points.len(), points.len(), &offsets, &indices, &values)?;

    // The eigenvalues are descending. The last is 0, with a constant eigenvector. The eigenvectors of the
    // other two are the coordinates of the embedding.
    let eigenpairs = eigen::compute_selected_of(&laplacian, Selection::Smallest(3))?;
    println!("eigenvalues: {:.6?}", eigenpairs.values());
    println!("matrix-vector products: {}", eigenpairs.get_statistics().product_count);
    let (_, eigenvectors) = eigenpairs.into_parts();
    for (axis, axis_name, coordinates) in
        [(0, "length", eigenvectors.row(1)), (1, "width", eigenvectors.row(0))]
    {
        let positions: Vec<f64> = grid_points.iter().map(|position| position[axis]).collect();
        let correlation = compute_correlation(coordinates, &positions).abs();
        println!("correlation of coordinate {} with the grid's {axis_name}: {correlation:.3}", axis + 1);
    }
    Ok(())
}

/// Maps a grid point onto the spiral r = θ, whose arc length is about θ²/2.
fn map_to_swiss_roll([length, width]: [f64; 2]) -> [f64; 3] {
    let angle = (2.0 * length + 25.0).sqrt();
    [angle * angle.cos(), width, angle * angle.sin()]
}

fn compute_distance(a: &[f64; 3], b: &[f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

/// Pearson's correlation of `positions` with `unit_vector`, whose mean is zero.
fn compute_correlation(unit_vector: &[f64], positions: &[f64]) -> f64 {
    let mean = positions.iter().sum::<f64>() / positions.len() as f64;
    let norm = positions.iter().map(|position| (position - mean).powi(2)).sum::<f64>().sqrt();
    unit_vector.iter().zip(positions).map(|(x, position)| x * (position - mean)).sum::<f64>() / norm
}
