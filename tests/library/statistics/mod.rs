//! Fits of incomplete data, and the criteria for the component count.

mod criteria;
mod missing_errors;
mod missing_values;
mod observed_means;

use crate::support::*;
use hotelling::{Mat, MissingPolicy, Pca, Real};

const IMPUTING_POLICIES: [MissingPolicy; 2] = [MissingPolicy::Mean, MissingPolicy::Iterative];

/// `rank` factors of decreasing variance, noise of standard deviation `noise_deviation`,
/// and unequal column means.
fn generate_factor_data(
    row_count: usize,
    column_count: usize,
    rank: usize,
    noise_deviation: f64,
) -> Mat<f64> {
    let loadings =
        map_entries(&generate_normal_matrix(rank, column_count, 1), |c, _, z| z / (1.0 + c as f64).sqrt());
    let signal = matmul(&generate_normal_matrix(row_count, rank, 2), &loadings);
    map_entries(&generate_normal_matrix(row_count, column_count, 3), |i, j, z| {
        signal[(i, j)] + noise_deviation * z + (j % 4) as f64
    })
}

/// Replaces each entry by NaN with probability `missing_fraction`.
fn remove_entries<T: Real>(x: &Mat<f64>, missing_fraction: f64) -> Mat<T> {
    let mut rng = SeededRng::new(4);
    map_entries(x, |_, _, value| if rng.sample_uniform() < missing_fraction { f64::NAN } else { value })
}

fn build_iterative_pca(k: usize) -> Pca {
    Pca::new().components(k).with_missing_policy(MissingPolicy::Iterative)
}

/// Loads `incomplete/{name}.csv` from the reference data, with NaN for each field that is not a number.
fn load_incomplete_table(name: &str, header_line_count: usize) -> Mat<f64> {
    let text = read_text(&get_reference_data_path(&format!("incomplete/{name}.csv")));
    let parse_fields = |line: &str| line.split(',').map(|field| field.parse().unwrap_or(f64::NAN)).collect();
    let parsed_rows: Vec<Vec<f64>> = text.lines().skip(header_line_count).map(parse_fields).collect();
    build_matrix(parsed_rows.len(), parsed_rows[0].len(), |i, j| parsed_rows[i][j])
}
