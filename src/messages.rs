//! The serde forms of matrices inside passes and their results.
//!
//! These are messages between processes of one release, not stored formats. They are checked so
//! that a corrupted message is an error.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A `Mat<f64>` as (row count, column count, entries).
pub mod matrix {
    use super::*;
    use crate::matrix::Mat;

    pub fn serialize<S: Serializer>(matrix: &Mat<f64>, serializer: S) -> Result<S::Ok, S::Error> {
        (matrix.rows(), matrix.cols(), matrix.as_slice()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mat<f64>, D::Error> {
        let (row_count, column_count, entries) = Deserialize::deserialize(deserializer)?;
        Mat::from_vec(entries, row_count, column_count).map_err(D::Error::custom)
    }
}

/// An optional lower triangle as its rows, without the diagonal.
pub mod lower_triangle {
    use super::*;
    use crate::error::check_length;
    use crate::matrix::AlignedMatrix;

    pub fn serialize<S: Serializer>(
        triangle: &Option<AlignedMatrix<f64>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let rows = triangle
            .as_ref()
            .map(|triangle| (0..triangle.cols()).map(|i| &triangle.row(i)[..i]).collect::<Vec<_>>());
        rows.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<AlignedMatrix<f64>>, D::Error> {
        let build_matrix = |rows: Vec<Vec<f64>>| {
            rows.iter()
                .enumerate()
                .try_for_each(|(i, row)| check_length("a row of the lower triangle", i, row.len()))?;
            let mut triangle = AlignedMatrix::create_zeros(rows.len(), rows.len())?;
            rows.iter().enumerate().for_each(|(i, row)| triangle.row_mut(i)[..i].copy_from_slice(row));
            Ok::<_, crate::Error>(triangle)
        };
        Option::deserialize(deserializer)?.map(build_matrix).transpose().map_err(D::Error::custom)
    }
}
