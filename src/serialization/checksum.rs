//! The 64-bit FNV-1a hash of a payload's values, which is the same in every serde format.

use std::borrow::Cow;

/// The parameters of the 64-bit hash, from its specification.
const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

pub struct Fnv1a(u64);

impl Fnv1a {
    fn write_bytes(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
    }
}

/// The hash of `fields`, as 16 hexadecimal digits.
pub fn compute_checksum(fields: &[&dyn Checksum]) -> String {
    let mut hash = Fnv1a(FNV_OFFSET_BASIS);
    fields.iter().for_each(|field| field.update_hash(&mut hash));
    format!("{:016x}", hash.0)
}

/// A value with a fixed byte encoding. The encoding of `std::hash::Hash` may differ between platforms and
/// releases.
pub trait Checksum {
    fn update_hash(&self, hash: &mut Fnv1a);
}

impl Checksum for u64 {
    fn update_hash(&self, hash: &mut Fnv1a) {
        hash.write_bytes(&self.to_le_bytes());
    }
}

impl Checksum for f64 {
    fn update_hash(&self, hash: &mut Fnv1a) {
        self.to_bits().update_hash(hash);
    }
}

impl Checksum for bool {
    fn update_hash(&self, hash: &mut Fnv1a) {
        u64::from(*self).update_hash(hash);
    }
}

impl Checksum for String {
    fn update_hash(&self, hash: &mut Fnv1a) {
        (self.len() as u64).update_hash(hash);
        hash.write_bytes(self.as_bytes());
    }
}

impl<T: Checksum + Clone> Checksum for Cow<'_, [T]> {
    fn update_hash(&self, hash: &mut Fnv1a) {
        (self.len() as u64).update_hash(hash);
        self.iter().for_each(|item| item.update_hash(hash));
    }
}

impl<T: Checksum> Checksum for Option<T> {
    fn update_hash(&self, hash: &mut Fnv1a) {
        self.is_some().update_hash(hash);
        self.iter().for_each(|item| item.update_hash(hash));
    }
}
