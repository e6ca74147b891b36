//! NIST's Matrix Market format, parsed into compressed sparse rows.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use hotelling::SparseRef;
use rayon::prelude::*;

use super::chunks::{
    ALL_LINES, CHUNK_BYTES, Chunk, ChunkReader, ReadStatus, find_last_line_end, is_line_end,
};
use super::table::{ColumnMapping, Labels, quote_excerpt};

/// The limit of the row count and of the column count. An empty row also uses memory, and a size line of a
/// few bytes can declare any count.
const MAX_DIMENSION: usize = 1 << 28;

/// The entries of one file, with both triangles of a symmetric matrix.
#[derive(Default)]
pub struct CoordinateMatrix {
    pub row_count: usize,
    pub column_count: usize,
    /// The (row, column, value) triplets, sorted by row and column.
    entries: Vec<(u32, u32, f64)>,
}

impl CoordinateMatrix {
    pub fn parse_text(reader: impl Read, is_transposed: bool) -> Result<Self> {
        let (mut chunk_reader, mut chunk) =
            (ChunkReader::new(reader, CHUNK_BYTES, ALL_LINES), Chunk::default());
        let (mut parser, mut status) = (None::<MarketParser>, ReadStatus::Ready);
        while status != ReadStatus::Finished {
            status = chunk_reader.read_chunk(&mut chunk, find_last_line_end)?;
            let mut offset = 0;
            for line in chunk.text.split(|&byte| is_line_end(byte)) {
                match (&mut parser, line.trim_ascii()) {
                    (_, []) => Ok(()),
                    (Some(parser), line) => parser.parse_line(line),
                    (None, banner) => {
                        MarketParser::from_banner(banner).map(|new_parser| parser = Some(new_parser))
                    }
                }
                .with_context(|| format!("line {}", chunk.get_line_number(offset)))?;
                offset += line.len() + 1;
            }
        }
        let MarketParser { mut matrix, declared_entry_count, parsed_entry_count, .. } =
            parser.context("the file is empty")?;
        let declared_entry_count = declared_entry_count.context("the size line is missing")?;
        ensure!(
            parsed_entry_count == declared_entry_count,
            "the file has {} entries fewer than the {declared_entry_count} that its size line declares",
            declared_entry_count - parsed_entry_count
        );
        if is_transposed {
            std::mem::swap(&mut matrix.row_count, &mut matrix.column_count);
            matrix.entries.iter_mut().for_each(|(i, j, _)| std::mem::swap(i, j));
        }
        // The value orders duplicate entries, so that their sum does not depend on the thread count.
        matrix.entries.par_sort_unstable_by_key(|&(i, j, value)| (i, j, value.to_bits()));
        Ok(matrix)
    }
}

#[derive(Default)]
struct MarketParser {
    is_array: bool,
    is_pattern: bool,
    is_integer: bool,
    /// The ratio of entry (j, i) to entry (i, j), if only one triangle is stored.
    symmetry_sign: Option<f64>,
    /// Whether the off-diagonal entries so far are below the diagonal.
    is_lower_triangle: Option<bool>,
    /// `None` before the size line.
    declared_entry_count: Option<u64>,
    parsed_entry_count: u64,
    /// The row and column of an array's next entry.
    next_index: (usize, usize),
    matrix: CoordinateMatrix,
}

impl MarketParser {
    fn from_banner(line: &[u8]) -> Result<Self> {
        let banner = String::from_utf8_lossy(line).to_lowercase();
        let [_, "matrix", format @ ("coordinate" | "array"), field, symmetry] =
            banner.split_whitespace().collect::<Vec<_>>()[..]
        else {
            bail!(
                "expected \"%%MatrixMarket matrix coordinate|array FIELD SYMMETRY\", found {}",
                quote_excerpt(line)
            );
        };
        let is_pattern = field == "pattern" && format == "coordinate" && symmetry != "skew-symmetric";
        ensure!(
            is_pattern || matches!(field, "real" | "double" | "integer"),
            "the field of this {symmetry} {format} matrix is {}, expected real or integer",
            quote_excerpt(field)
        );
        let symmetry_sign = match symmetry {
            "general" => None,
            "symmetric" | "hermitian" => Some(1.0),
            "skew-symmetric" => Some(-1.0),
            _ => bail!(
                "the symmetry is {}, expected general, symmetric or skew-symmetric",
                quote_excerpt(symmetry)
            ),
        };
        Ok(Self {
            is_array: format == "array",
            is_pattern,
            is_integer: field == "integer",
            symmetry_sign,
            ..Self::default()
        })
    }

    fn parse_line(&mut self, line: &[u8]) -> Result<()> {
        if line[0] == b'%' {
            return Ok(());
        }
        let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        if let Some(declared_entry_count) = self.declared_entry_count {
            ensure!(
                self.parsed_entry_count < declared_entry_count,
                "the file has more entries than the {declared_entry_count} that its size line declares"
            );
            self.parse_entry(&mut fields)?;
            self.parsed_entry_count += 1;
        } else {
            self.declared_entry_count = Some(self.parse_size_line(&mut fields)?);
        }
        if let Some(extra_field) = fields.next() {
            bail!(
                "the line has too many fields: found {}, expected the line end",
                quote_excerpt(extra_field)
            );
        }
        Ok(())
    }

    /// Parses the size line, and returns the entry count.
    fn parse_size_line<'a>(&mut self, fields: &mut impl Iterator<Item = &'a [u8]>) -> Result<u64> {
        let row_count = parse_integer(fields.next(), "row count", 1, MAX_DIMENSION)?;
        let column_count = parse_integer(fields.next(), "column count", 1, MAX_DIMENSION)?;
        ensure!(
            self.symmetry_sign.is_none() || row_count == column_count,
            "the symmetric matrix is {row_count} x {column_count}, expected a square one"
        );
        (self.matrix.row_count, self.matrix.column_count) = (row_count, column_count);
        self.next_index = (self.get_first_stored_row(0), 0);
        let first_column_entry_count = (row_count - self.next_index.0) as u64;
        Ok(match self.symmetry_sign {
            _ if !self.is_array => parse_integer(fields.next(), "entry count", 0, usize::MAX)? as u64,
            None => first_column_entry_count * column_count as u64,
            Some(_) => first_column_entry_count * (first_column_entry_count + 1) / 2,
        })
    }

    /// The first row that an array stores of column `j`. A skew-symmetric array omits the diagonal.
    fn get_first_stored_row(&self, j: usize) -> usize {
        self.symmetry_sign.map_or(0, |sign| j + usize::from(sign < 0.0))
    }

    fn parse_entry<'a>(&mut self, fields: &mut impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let (mut i, mut j) = self.next_index;
        if self.is_array {
            let is_last_row = i + 1 == self.matrix.row_count;
            self.next_index =
                if is_last_row { (self.get_first_stored_row(j + 1), j + 1) } else { (i + 1, j) };
        } else {
            i = parse_integer(fields.next(), "row", 1, self.matrix.row_count)? - 1;
            j = parse_integer(fields.next(), "column", 1, self.matrix.column_count)? - 1;
        }
        let field = if self.is_pattern { b"1" } else { fields.next().context("the value is missing")? };
        let is_valid =
            |value: &f64| value.is_finite() && (!self.is_integer || *value == *value as i64 as f64);
        let value = fast_float2::parse(field).ok().filter(is_valid).with_context(|| {
            let expected_type = if self.is_integer { "an integer" } else { "a finite number" };
            format!("the value is {}, expected {expected_type}", quote_excerpt(field))
        })?;
        if value == 0.0 {
            return Ok(());
        }
        self.matrix.entries.push((i as u32, j as u32, value));
        match self.symmetry_sign {
            Some(sign) if i != j => {
                ensure!(
                    *self.is_lower_triangle.get_or_insert(i > j) == (i > j),
                    "the symmetric matrix has entries in both triangles, expected one; declare it general \
                     (row {}, column {} is in the second triangle)",
                    i + 1,
                    j + 1
                );
                self.matrix.entries.push((j as u32, i as u32, sign * value));
            }
            Some(sign) => {
                ensure!(sign > 0.0, "a diagonal entry of a skew-symmetric matrix is {value}, expected 0")
            }
            None => {}
        }
        Ok(())
    }
}

fn parse_integer(field: Option<&[u8]>, name: &str, min: usize, max: usize) -> Result<usize> {
    let field = field.with_context(|| format!("the {name} is missing"))?;
    let value = str::from_utf8(field).ok().and_then(|text| text.parse().ok());
    let value = value.filter(|value| (min..=max).contains(value));
    value.with_context(|| {
        format!("the {name} is {}, expected an integer from {min} to {max}", quote_excerpt(field))
    })
}

/// The selected columns of one or more matrices, stacked vertically.
pub struct SparseRows {
    column_count: usize,
    row_offsets: Vec<usize>,
    column_indices: Vec<usize>,
    values: Vec<f64>,
    pub weights: Vec<f64>,
    pub labels: Labels,
}

impl SparseRows {
    pub fn new(column_count: usize) -> Self {
        let labels = Labels::default();
        Self {
            column_count,
            row_offsets: vec![0],
            column_indices: vec![],
            values: vec![],
            weights: vec![],
            labels,
        }
    }

    /// Appends the rows of `matrix`. Duplicate entries are summed, as in SciPy and MATLAB.
    pub fn append_matrix(&mut self, matrix: &CoordinateMatrix, mapping: &ColumnMapping) -> Result<()> {
        self.row_offsets.reserve(matrix.row_count);
        self.column_indices.reserve(matrix.entries.len());
        self.values.reserve(matrix.entries.len());
        let mut entries_by_index = matrix.entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).peekable();
        let (mut row_entries, mut label_values) = (Vec::new(), vec![0.0; mapping.label_count]);
        for i in 0..matrix.row_count {
            while let Some(entries) = entries_by_index.next_if(|entries| entries[0].0 as usize == i) {
                let (j, value) = (entries[0].1 as usize, entries.iter().map(|entry| entry.2).sum());
                if let Some(value_index) = mapping.targets[j].value_index {
                    let value = mapping.validate_value(value_index, value).map_err(anyhow::Error::msg);
                    row_entries.push((
                        value_index,
                        value.with_context(|| format!("row {}, column {}", i + 1, j + 1))?,
                    ));
                }
                if let Some(label_index) = mapping.targets[j].label_index {
                    label_values[label_index] = value;
                }
            }
            row_entries.sort_unstable_by_key(|&(value_index, _)| value_index);
            if mapping.has_weight {
                let weight = row_entries.pop_if(|(value_index, _)| *value_index == mapping.feature_count);
                self.weights.push(weight.map_or(0.0, |(_, weight)| weight));
            }
            for (value_index, value) in row_entries.drain(..) {
                self.column_indices.push(value_index);
                self.values.push(value);
            }
            self.row_offsets.push(self.values.len());
            label_values
                .iter_mut()
                .for_each(|label| self.labels.push_label(std::mem::take(label).to_string().as_bytes()));
        }
        Ok(())
    }

    pub fn create_view(&self) -> Result<SparseRef<'_, f64>> {
        let row_count = self.row_offsets.len() - 1;
        Ok(SparseRef::from_csr(
            row_count,
            self.column_count,
            &self.row_offsets,
            &self.column_indices,
            &self.values,
        )?)
    }
}
