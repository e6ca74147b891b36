//! Passes over random partitions, merged in a random order and passed as serialized messages.

use super::{LAYOUTS, MatrixStorage, SeededRng};
use hotelling::{Error, Mat, Pass, PassResult, Real, Result, Weighted};

/// The maximum partition count of one pass.
const MAX_PARTITION_COUNT: usize = 5;

/// The serialization format of a [`Pass`] or a [`PassResult`].
#[derive(Clone, Copy, Debug)]
pub enum MessageFormat {
    /// The value is moved without serialization.
    Unserialized,
    /// The postcard binary format.
    Postcard,
    /// JSON text.
    Json,
}

impl MessageFormat {
    /// Serializes and deserializes `message`.
    #[cfg(feature = "serde")]
    pub fn round_trip_message<M: serde::Serialize + serde::de::DeserializeOwned>(self, message: M) -> M {
        match self {
            Self::Unserialized => message,
            Self::Postcard => postcard::from_bytes_exact(&postcard::to_vec(&message).unwrap()).unwrap(),
            Self::Json => serde_json::from_str(&serde_json::to_string(&message).unwrap()).unwrap(),
        }
    }

    /// Returns `message` unchanged, because serialization requires the `serde` feature.
    #[cfg(not(feature = "serde"))]
    pub fn round_trip_message<M>(self, message: M) -> M {
        message
    }
}

/// Runs `pass` on partitions of the rows or the columns, in random sizes and layouts. One partition is empty.
pub fn process_random_partitions<T: Real>(
    pass: &Pass,
    x: &Mat<T>,
    weights: Option<&[f64]>,
    splits_columns: bool,
    rng: &mut SeededRng,
) -> Result<PassResult> {
    let dimension = if splits_columns { x.cols() } else { x.rows() };
    let mut boundaries: Vec<_> = (0..rng.sample_index(MAX_PARTITION_COUNT - 1))
        .map(|_| rng.sample_index(dimension + 1))
        .chain([0, dimension])
        .collect();
    boundaries.push(boundaries[0]);
    boundaries.sort_unstable();
    // JSON is slow for large messages.
    let formats = [MessageFormat::Unserialized, MessageFormat::Postcard, MessageFormat::Json];
    let format = formats[rng.sample_index(if x.as_slice().len() < 1000 { 3 } else { 2 })];
    let (pass, mut results) = (format.round_trip_message(pass.clone()), vec![]);
    for &[start, end] in boundaries.array_windows() {
        let (row_range, col_range) =
            if splits_columns { (0..x.rows(), start..end) } else { (start..end, 0..x.cols()) };
        let block = x.view().row_range(row_range.clone()).col_range(col_range);
        let storage = MatrixStorage::new(block, LAYOUTS[rng.sample_index(LAYOUTS.len())]);
        let result = with_view!(storage, |data| match (weights, splits_columns) {
            (Some(weights), true) => pass.process_column_batch(Weighted::new(data, weights), start),
            (None, true) => pass.process_column_batch(data, start),
            (Some(weights), false) => pass.process_batch(Weighted::new(data, &weights[start..end])),
            (None, false) => pass.process_batch(data),
        });
        results.push(result.map_err(|error| match error {
            Error::NotFinite { row, col } => Error::NotFinite { row: row_range.start + row, col },
            Error::Weight { row, value } => Error::Weight { row: row_range.start + row, value },
            error => error,
        })?);
    }
    loop {
        let result = format.round_trip_message(results.swap_remove(rng.sample_index(results.len())));
        match results.len() {
            0 => return Ok(result),
            remaining_count => results[rng.sample_index(remaining_count)].merge_result(result)?,
        }
    }
}
