//! Identifies a file's format from its first bytes.

use std::fmt;

use anyhow::{Result, bail};

/// The length of the inspected prefix, which exceeds the license comments at the start of an ARFF file.
pub const SIGNATURE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum FileFormat {
    Delimited,
    Npy,
    MatrixMarket,
    Parquet,
    Workbook,
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Delimited => "delimited text",
            Self::Npy => "a .npy array",
            Self::MatrixMarket => "a Matrix Market file",
            Self::Parquet => "a Parquet file",
            Self::Workbook => "a workbook",
        })
    }
}

const UNSUPPORTED_SIGNATURES: [(&[u8], &str); 13] = [
    (b"ARROW1\0", "an Arrow (Feather) file"),
    (b"\xff\xff\xff\xff", "an Arrow stream"),
    (b"\x89HDF", "an HDF5 file"),
    (b"MATLAB 5", "a MATLAB file"),
    (b"MATLAB 7", "a MATLAB file"),
    (b"SQLite format", "an SQLite database"),
    (b"$FL2", "an SPSS file"),
    (b"<stata_dta>", "a Stata file"),
    (b"RDX3\n", "an R data file"),
    (b"X\n\0\0\0", "an R data file"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh9", "compressed with bzip2"),
];

/// Identifies the format of a file that starts with `bytes`, and with `text` after decoding.
pub fn detect_format(bytes: &[u8], text: &[u8]) -> Result<FileFormat> {
    let text = String::from_utf8_lossy(text).trim_start().to_lowercase();
    let first_statement = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('%'));
    let json_start = text.strip_prefix(['{', '[']).map(str::trim_start);
    let description = match bytes {
        _ if bytes.starts_with(super::npy::MAGIC) => return Ok(FileFormat::Npy),
        // Text before the banner, such as a terminal's color code, does not change the format.
        _ if text.starts_with("%%matrixmarket") || text.contains("%%matrixmarket matrix ") => {
            return Ok(FileFormat::MatrixMarket);
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => return Ok(FileFormat::Parquet),
        // The name of a zip archive's first member starts at offset 30.
        [b'P', b'K', 3, 4, rest @ ..]
            if memchr::memmem::find(&rest[..rest.len().min(128)], b".npy").is_some() =>
        {
            "a NumPy .npz archive"
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => return Ok(FileFormat::Workbook),
        // A little-endian header length precedes the JSON header.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "a safetensors file",
        _ if let Some((_, name)) =
            UNSUPPORTED_SIGNATURES.iter().find(|(magic, _)| bytes.starts_with(magic)) =>
        {
            name
        }
        _ if first_statement.is_some_and(|line| line.starts_with("@relation")) => "an ARFF file",
        _ if json_start
            .is_some_and(|rest| rest.starts_with(['"', '{', '[', '-']) || is_json_array(&text)) =>
        {
            "JSON or JSON Lines"
        }
        _ if first_statement.is_some_and(is_libsvm_row) => "a LIBSVM file",
        _ => return Ok(FileFormat::Delimited),
    };
    bail!("the file is {description}, expected delimited text, .xlsx, Parquet, .npy or Matrix Market")
}

fn is_json_array(text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    // R prints the header of a matrix as `[,1] [,2]`.
    first_line.contains(',')
        && !first_line.starts_with("[,")
        && first_line.chars().all(|c| "[], .+-e0123456789".contains(c))
}

/// Whether `line` is a target, followed by pairs such as `3:0.25`.
fn is_libsvm_row(line: &str) -> bool {
    let is_pair = |field: &str| {
        field
            .split_once(':')
            .is_some_and(|(index, value)| index.parse::<u32>().is_ok() && value.parse::<f64>().is_ok())
    };
    line.split(' ').count() > 2
        && line.split(' ').skip(1).all(is_pair)
        && !line.starts_with(char::is_alphabetic)
}
