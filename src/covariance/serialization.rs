//! The stored form of a [`Covariance`]. The names, order and meaning of its fields are fixed.

use std::borrow::Cow;

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Covariance, Moments};
use crate::error::{BoxError, Result, check_length};
use crate::matrix::{AlignedMatrix, ElementType, allocate_zeros, try_collect};
use crate::operator::ColumnTransform;
use crate::serialization::{
    AddedField, Checksum, Payload, SignConstraint, StoredElementType, check_number, check_numbers,
    deserialize_payload, serialize_payload,
};

/// The factor by which a stored covariance may exceed the product of the two standard deviations, far
/// above its rounding error.
const MAX_CORRELATION: f64 = 1.2;

/// An upper bound on the standard deviation of a column whose variance underflowed.
const MAX_UNDERFLOWED_DEVIATION: f64 = 1e-140;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredCovariance<'a> {
    count: u64,
    weight: f64,
    data_precision: StoredElementType,
    arithmetic_precision: StoredElementType,
    mean: Cow<'a, [f64]>,
    mean_correction: Cow<'a, [f64]>,
    variances: Cow<'a, [f64]>,
    rounding_bounds: Cow<'a, [f64]>,
    /// Row i contains the entries to the right of the diagonal.
    covariances: Cow<'a, [Cow<'a, [f64]>]>,
    #[serde(default)]
    squared_weight_ratio: AddedField<f64>,
}

impl Serialize for Covariance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let moments = self.compute_total_moments().map_err(S::Error::custom)?;
        let (p, lower_triangle) = (self.cols(), moments.get_lower_triangle().view());
        let copy_row = |i: usize| try_collect((i + 1..p).map(|j| lower_triangle[(j, i)])).map(Cow::from);
        let covariances: Result<_> = (0..p).map(copy_row).collect();
        let stored_covariance = StoredCovariance {
            count: moments.row_count,
            weight: moments.total_weight,
            data_precision: moments.element_type.into(),
            arithmetic_precision: moments
                .arithmetic
                .select_value(StoredElementType::F32, StoredElementType::F64),
            mean: Cow::from(&moments.transform.shift),
            mean_correction: Cow::from(&moments.transform.offset),
            variances: Cow::from(&moments.variances),
            rounding_bounds: Cow::from(&moments.error_bounds),
            covariances: covariances.map_err(S::Error::custom)?,
            squared_weight_ratio: AddedField(Some(moments.squared_weight_ratio)),
        };
        serialize_payload(stored_covariance, serializer)
    }
}

/// A corrupted file, or one of a newer format version, is an error.
///
/// ```
/// use hotelling::Covariance;
///
/// let mut shard = Covariance::new(2)?;
/// shard.update_row(&[1.0, 2.0])?;
/// let json = serde_json::to_string(&shard)?;
///
/// let mut total = Covariance::new(2)?;
/// total.merge(&serde_json::from_str(&json)?)?;
/// assert_eq!(total.mean(), [1.0, 2.0]);
/// # Ok::<(), hotelling::BoxError>(())
/// ```
impl<'de> Deserialize<'de> for Covariance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_payload::<StoredCovariance, D>(deserializer)
    }
}

impl Payload for StoredCovariance<'_> {
    const FORMAT: &'static str = "hotelling.covariance";
    const VERSION_1_FIELD_COUNT: usize = 9;
    type Value = Covariance;

    fn list_fields(&self) -> Vec<&dyn Checksum> {
        vec![
            &self.count,
            &self.weight,
            &self.data_precision,
            &self.arithmetic_precision,
            &self.mean,
            &self.mean_correction,
            &self.variances,
            &self.rounding_bounds,
            &self.covariances,
            &self.squared_weight_ratio,
        ]
    }

    fn list_added_fields(&self) -> Vec<(&'static str, bool)> {
        vec![("squared_weight_ratio", self.squared_weight_ratio.0.is_some())]
    }

    fn validate_fields(&self) -> Result<(), BoxError> {
        let (p, weight) = (self.mean.len(), self.weight);
        check_number("weight", weight, SignConstraint::NotNegative)?;
        if let Some(ratio) = self.squared_weight_ratio.0 {
            // `squared_weight_ratio` is 0 until a row of positive weight is added.
            let sign = if weight > 0.0 { SignConstraint::Positive } else { SignConstraint::NotNegative };
            check_number("squared_weight_ratio", ratio, sign)?;
        }
        if p == 0 {
            return Err("mean has 0 columns, expected at least 1".into());
        }
        if self.count == 0 && weight > 0.0 {
            return Err(format!("weight is {weight:?}, expected 0 for a count of 0 rows").into());
        }
        check_numbers("mean", &self.mean, p, SignConstraint::Any)?;
        check_numbers("mean_correction", &self.mean_correction, p, SignConstraint::Any)?;
        check_numbers("variances", &self.variances, p, SignConstraint::NotNegative)?;
        check_numbers("rounding_bounds", &self.rounding_bounds, p, SignConstraint::NotNegative)?;
        check_length("covariances", p, self.covariances.len())?;
        // The Cauchy–Schwarz inequality.
        let deviation_bounds: Vec<_> = (0..p)
            .map(|j| (self.variances[j] + self.rounding_bounds[j]).sqrt() + MAX_UNDERFLOWED_DEVIATION)
            .collect();
        for (i, row) in self.covariances.iter().enumerate() {
            check_numbers("row", row, p - 1 - i, SignConstraint::Any)
                .map_err(|error| format!("in covariances[{i}], {error}"))?;
            if let Some((covariance, j)) = row
                .iter()
                .zip(i + 1..)
                .find(|&(c, j)| c.abs() > MAX_CORRELATION * deviation_bounds[i] * deviation_bounds[j])
            {
                let max_covariance = deviation_bounds[i] * deviation_bounds[j];
                return Err(format!(
                    "columns {i} and {j} have a correlation beyond ±1: their covariance is {covariance:?}, \
                     expected a magnitude of at most {max_covariance:?}"
                )
                .into());
            }
        }
        Ok(())
    }

    fn into_value(self) -> Result<Covariance> {
        // `validate_fields` found p (p − 1)/2 covariances, so this allocation is proportional to the file's
        // size.
        let p = self.mean.len();
        let mut lower_triangle = AlignedMatrix::create_zeros(p, p)?;
        for (i, row) in self.covariances.iter().enumerate() {
            lower_triangle.row_mut(i)[i] = self.variances[i];
            row.iter().zip(i + 1..).for_each(|(&c, j)| lower_triangle.row_mut(j)[i] = c);
        }
        // Version 1 has no squared weights. This effective sample size is exact for unweighted rows, and a
        // lower bound after `decay`.
        let estimate_ratio = || 1.0 / self.weight.min(self.count as f64).max(1.0);
        let element_type = ElementType::from(self.data_precision);
        Covariance::from_moments(Moments {
            row_count: self.count,
            total_weight: self.weight,
            squared_weight_ratio: self.squared_weight_ratio.0.unwrap_or_else(estimate_ratio),
            element_type,
            transform: ColumnTransform {
                shift: self.mean.into_owned(),
                offset: self.mean_correction.into_owned(),
                scale: allocate_zeros(p)?,
            },
            variances: self.variances.into_owned(),
            lower_triangle: Some(lower_triangle),
            error_bounds: self.rounding_bounds.into_owned(),
            arithmetic: ElementType::from(self.arithmetic_precision).get_precision(),
        })
    }
}
