//! The types of payload fields, and their validation.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Checksum, Fnv1a};
use crate::error::{BoxError, check_length};
use crate::matrix::ElementType;

/// A field that version 1 does not have. It is stored as a `T`, and is `None` only after reading
/// that version. It requires `#[serde(default)]`.
pub struct AddedField<T>(pub Option<T>);

impl<T> Default for AddedField<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Serialize> Serialize for AddedField<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().expect("a serialized `AddedField` must not be `None`").serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AddedField<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self(Some(value)))
    }
}

impl<T: Checksum> Checksum for AddedField<T> {
    fn update_hash(&self, hash: &mut Fnv1a) {
        self.0.iter().for_each(|value| value.update_hash(hash));
    }
}

/// Defines the stored form of an enum, with conversions in both directions. The order of the listed variants
/// is part of the format. An unlisted variant, given after `else`, is stored as the variant after `=>`.
macro_rules! define_stored_enum {
    ($stored:ident for $original:ident { $($variant:ident),* } $(else $unlisted:ident => $substitute:ident)?) => {
        #[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $stored {
            $($variant),*
        }

        impl From<$original> for $stored {
            fn from(value: $original) -> Self {
                match value {
                    $($original::$variant => Self::$variant,)*
                    $($original::$unlisted => Self::$substitute,)?
                }
            }
        }

        impl From<$stored> for $original {
            fn from(value: $stored) -> Self {
                match value {
                    $($stored::$variant => Self::$variant),*
                }
            }
        }

        impl $crate::serialization::Checksum for $stored {
            fn update_hash(&self, hash: &mut $crate::serialization::Fnv1a) {
                (*self as u64).update_hash(hash);
            }
        }
    };
}
pub(crate) use define_stored_enum;

define_stored_enum!(StoredElementType for ElementType { F32, F64, U8, I8, U16, I16, F16, Bf16 });

/// The constraint on a stored number, in addition to being finite.
#[derive(Clone, Copy)]
pub enum SignConstraint {
    Any,
    NotNegative,
    /// Positive and normal, so that its reciprocal is finite.
    Positive,
}

pub fn check_number(field_name: &str, value: f64, sign: SignConstraint) -> Result<(), BoxError> {
    let (min_value, expected) = match sign {
        SignConstraint::Any => (f64::MIN, "finite"),
        SignConstraint::NotNegative => (0.0, "finite and not negative"),
        SignConstraint::Positive => (f64::MIN_POSITIVE, "finite and positive"),
    };
    match (min_value..=f64::MAX).contains(&value) {
        true => Ok(()),
        false => Err(format!("{field_name} is {value:?}, but must be {expected}").into()),
    }
}

pub fn check_numbers(
    field_name: &'static str,
    values: &[f64],
    expected_length: usize,
    sign: SignConstraint,
) -> Result<(), BoxError> {
    check_length(field_name, expected_length, values.len())?;
    values.iter().enumerate().try_for_each(|(index, &value)| {
        check_number("", value, sign).map_err(|message| format!("{field_name}[{index}]{message}").into())
    })
}
