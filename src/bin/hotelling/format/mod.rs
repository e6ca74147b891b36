//! Parsers from bytes to rows of numbers. This module performs no file I/O and imports no other module
//! of the binary, so that the fuzz targets can compile it unchanged.

pub mod chunks;
pub mod delimited;
pub mod fields;
pub mod layout;
pub mod market;
pub mod npy;
pub mod number;
mod record;
pub mod signature;
pub mod table;
