//! The envelope around a payload.
//!
//! The format and the version are checked as they are read, before a payload that may have other fields.
//! The keys are in alphabetical order, so sorting them keeps `format` and `format_version` first.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Payload;
use super::checksum::compute_checksum;

const CURRENT_VERSION: u32 = 2;

const ENVELOPE_KEYS: [&str; 4] = ["format", "format_version", "payload", "payload_checksum"];

#[derive(Serialize)]
struct Envelope<P> {
    format: &'static str,
    format_version: u32,
    payload: P,
    payload_checksum: String,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum EnvelopeKey {
    Format,
    FormatVersion,
    Payload,
    PayloadChecksum,
    #[serde(other)]
    Unknown,
}

/// Validates `payload` first, so that no file is written that could not be read.
pub fn serialize_payload<P: Payload, S: Serializer>(payload: P, serializer: S) -> Result<S::Ok, S::Error> {
    payload.validate_fields().map_err(S::Error::custom)?;
    let payload_checksum = compute_checksum(&payload.list_fields());
    Envelope { format: P::FORMAT, format_version: CURRENT_VERSION, payload, payload_checksum }
        .serialize(serializer)
}

pub fn deserialize_payload<'de, P: Payload, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<P::Value, D::Error> {
    let envelope =
        deserializer.deserialize_struct("Envelope", &ENVELOPE_KEYS, EnvelopeVisitor::<P>(PhantomData))?;
    let Envelope { format, format_version, payload, payload_checksum } = envelope;
    let create_corruption_error =
        |cause: &dyn fmt::Display| D::Error::custom(format!("the stored {format} is corrupted: {cause}"));
    for (field_name, is_present) in payload.list_added_fields() {
        match (format_version, is_present) {
            (1, true) => {
                return Err(create_corruption_error(&format!(
                    "format version 1 has no field `{field_name}`"
                )));
            }
            (2.., false) => return Err(D::Error::missing_field(field_name)),
            _ => {}
        }
    }
    payload.validate_fields().map_err(|cause| create_corruption_error(&cause))?;
    let expected_checksum = compute_checksum(&payload.list_fields());
    if payload_checksum != expected_checksum {
        return Err(create_corruption_error(&format!(
            "payload_checksum is {payload_checksum:?}, expected {expected_checksum:?}; \
             the payload was edited, or its numbers were rounded"
        )));
    }
    payload.into_value().map_err(D::Error::custom)
}

fn check_format<P: Payload, E: de::Error>(format: String) -> Result<&'static str, E> {
    if format == P::FORMAT {
        Ok(P::FORMAT)
    } else {
        Err(E::custom(format!("the format is {format:?}, expected {:?}", P::FORMAT)))
    }
}

fn check_version<E: de::Error>(version: u32) -> Result<u32, E> {
    match version {
        1..=CURRENT_VERSION => Ok(version),
        _ => Err(E::custom(format!(
            "the format version is {version}, but this release of hotelling reads versions 1 to {CURRENT_VERSION}"
        ))),
    }
}

/// Builds the envelope from the deserialized values of its keys.
fn assemble_envelope<P, E: de::Error>(
    format: Option<&'static str>,
    format_version: Option<u32>,
    payload: Option<P>,
    payload_checksum: Option<String>,
) -> Result<Envelope<P>, E> {
    let [format_key, version_key, payload_key, checksum_key] = ENVELOPE_KEYS;
    Ok(Envelope {
        format: format.ok_or_else(|| E::missing_field(format_key))?,
        format_version: format_version.ok_or_else(|| E::missing_field(version_key))?,
        payload: payload.ok_or_else(|| E::missing_field(payload_key))?,
        payload_checksum: payload_checksum.ok_or_else(|| E::missing_field(checksum_key))?,
    })
}

struct EnvelopeVisitor<P>(PhantomData<P>);

impl<'de, P: Payload> Visitor<'de> for EnvelopeVisitor<P> {
    type Value = Envelope<P>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored model or covariance")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut format, mut version, mut payload, mut checksum) = (None, None, None, None);
        while let Some(key) = map.next_key()? {
            match key {
                EnvelopeKey::Format => format = Some(check_format::<P, _>(map.next_value()?)?),
                EnvelopeKey::FormatVersion => version = Some(check_version(map.next_value()?)?),
                EnvelopeKey::Payload => payload = Some(map.next_value()?),
                EnvelopeKey::PayloadChecksum => checksum = Some(map.next_value()?),
                EnvelopeKey::Unknown => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        assemble_envelope(format, version, payload, checksum)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let format = sequence.next_element()?.map(check_format::<P, _>).transpose()?;
        let version = sequence.next_element()?.map(check_version).transpose()?;
        let payload = match version {
            Some(1) => sequence.next_element_seed(Version1Seed(PhantomData))?,
            _ => sequence.next_element()?,
        };
        assemble_envelope(format, version, payload, sequence.next_element()?)
    }
}

/// Reads a version 1 payload from a format without field names, which does not store the field count.
struct Version1Seed<P>(PhantomData<P>);

impl<'de, P: Payload> DeserializeSeed<'de> for Version1Seed<P> {
    type Value = P;

    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<P, D::Error> {
        P::deserialize(LeadingFieldsDeserializer { inner, field_count: P::VERSION_1_FIELD_COUNT })
    }
}

/// Reads only the first `field_count` fields of a struct.
struct LeadingFieldsDeserializer<D> {
    inner: D,
    field_count: usize,
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for LeadingFieldsDeserializer<D> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_struct(name, &fields[..self.field_count], visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
