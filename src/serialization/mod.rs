//! The parts of the stored formats that models and accumulators share: the envelope with its format name,
//! version and checksum, and the validation of fields. docs/storage.md specifies the formats.
//!
//! A version only appends fields to a payload, so one type reads all versions.

mod checksum;
mod envelope;
mod fields;

use serde::Serialize;
use serde::de::DeserializeOwned;
// Linked only for its `float_roundtrip` feature: see Cargo.toml.
use serde_json as _;

pub use checksum::{Checksum, Fnv1a};
pub use envelope::{deserialize_payload, serialize_payload};
pub use fields::StoredElementType;
pub(crate) use fields::define_stored_enum;
pub use fields::{AddedField, SignConstraint, check_number, check_numbers};

use crate::error::{BoxError, Result};

/// The stored fields of one type.
pub trait Payload: Serialize + DeserializeOwned {
    const FORMAT: &str;
    /// The number of leading fields that version 1 has.
    const VERSION_1_FIELD_COUNT: usize;
    type Value;

    /// All fields, in their stored order.
    fn list_fields(&self) -> Vec<&dyn Checksum>;

    /// The name of each field that version 2 added, and whether it is present.
    fn list_added_fields(&self) -> Vec<(&'static str, bool)>;

    /// Checks the invariants on which the rest of the crate relies.
    fn validate_fields(&self) -> Result<(), BoxError>;

    /// Builds the value from validated fields, and derives the fields that are absent.
    fn into_value(self) -> Result<Self::Value>;
}
