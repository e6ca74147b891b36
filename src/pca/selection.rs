//! The number of components that a fit keeps.

use super::ComponentCriterion;
use crate::error::{Error, Result, check_component_count};

/// The component count assumed for a variance fraction, before any variance is known.
const ASSUMED_COMPONENT_COUNT: usize = 50;

#[derive(Clone, Copy, Debug)]
pub enum ComponentSelection {
    All,
    Count(usize),
    Fraction(f64),
    /// The driver computes all components, and the criterion then truncates its model.
    Criterion(ComponentCriterion),
}

impl ComponentSelection {
    /// Returns the maximum component count of a fit of `row_count` × `column_count` data.
    pub fn validate_for_shape(self, row_count: u64, column_count: usize) -> Result<usize> {
        let max_count =
            usize::try_from(row_count).map_or(column_count, |row_count| row_count.min(column_count));
        match self {
            _ if column_count == 0 => Err(Error::NoColumns),
            _ if row_count == 0 => Err(Error::NoRows),
            Self::Count(k) => check_component_count(k, max_count).map(|()| k),
            Self::Fraction(value) if !(value > 0.0 && value <= 1.0) => {
                Err(Error::Parameter { name: "variance_fraction", value, expected: "above 0 and at most 1" })
            }
            _ => Ok(max_count),
        }
    }

    /// The component count to plan for, at most `max_count`, before any variance is known.
    pub fn estimate_component_count(self, max_count: usize) -> usize {
        match self {
            Self::Fraction(fraction) if fraction < 1.0 => max_count.min(ASSUMED_COMPONENT_COUNT),
            _ => max_count,
        }
    }
}
