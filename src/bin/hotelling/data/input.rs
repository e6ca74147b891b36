//! One input file: its format, its columns, and a pass over its rows.

use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::SpooledTempFile;

use super::batch::BatchValues;
use super::request::InputRequest;
use super::source::{Source, describe_temp_file_error};
use super::workbook::convert_sheet_to_csv;
use crate::format::chunks::{CHUNK_BYTES, ReadStatus};
use crate::format::delimited::TableReader;
use crate::format::layout::Layout;
use crate::format::market::CoordinateMatrix;
use crate::format::npy::{Array, ScalarType};
use crate::format::signature::FileFormat;
use crate::format::table::{
    Column, ColumnMapping, ColumnType, Labels, Rows, create_unnamed_columns, quote_excerpt,
};
use crate::terminal;

/// The size as f64 of the rows that are resident at a time, and the size limit of an in-memory temporary
/// array.
const WINDOW_BYTES: usize = 32 << 20;
/// With fewer rows in a batch, the memory traffic of the covariance matrix dominates the update time.
const MIN_BATCH_ROW_COUNT: usize = 512;

pub enum InputTable {
    Delimited(Layout),
    Array(Array),
    Sparse(CoordinateMatrix),
    #[cfg(feature = "parquet")]
    Parquet(super::parquet::ParquetTable),
}

pub struct Input {
    pub source: Source,
    pub table: InputTable,
    pub columns: Vec<Column>,
    pub has_header: bool,
    /// The header of a transposed table. It is the last of `columns`.
    pub row_names: Labels,
    /// The items of `--drop` and `--label` that were applied before transposition.
    pub applied_specs: Vec<String>,
}

pub enum InputBatch<'a> {
    /// The features in their stored type, without labels.
    Mapped(BatchValues<'a>),
    /// Rows converted to f64. NaN marks a missing value.
    Converted(&'a mut Rows),
}

impl Input {
    pub fn open_path(path: &Path, request: &InputRequest) -> Result<Self> {
        let mut source = Source::open_path(path, request.input_args.encoding, request.can_stream())?;
        let mut layout_options = request.create_layout_options();
        let is_workbook = source.format == FileFormat::Workbook;
        ensure!(
            is_workbook || request.input_args.sheet.is_none() || request.input_args.files.len() > 1,
            "--sheet is {}, but the file is {}, not a workbook",
            quote_excerpt(request.input_args.sheet.as_deref().unwrap_or_default()),
            source.format
        );
        if is_workbook {
            source = convert_workbook(&source, request.input_args.sheet.as_deref())?;
            (layout_options.delimiter, layout_options.ignores_quotes) = (Some(b','), false);
        }
        let is_delimited = source.format == FileFormat::Delimited;
        ensure!(
            is_delimited || request.input_args.lines.is_none(),
            "--lines applies only to delimited text and workbooks, but the file is {}",
            source.format
        );

        let mut input = match source.format {
            FileFormat::Delimited | FileFormat::Workbook => {
                let layout = Layout::detect_layout(source.open_text()?, &layout_options)?;
                layout.notes.iter().for_each(|note| terminal::print_note(format!("{}: {note}", source.name)));
                let (columns, has_header) = (layout.columns.clone(), layout.header_line.is_some());
                Self { has_header, ..Self::new(source, InputTable::Delimited(layout), columns) }
            }
            FileFormat::Npy => {
                let array =
                    Array::parse_header(&source.read_prefix()?, source.open_file()?.metadata()?.len())?;
                let feature_count = request.model.map(|saved_model| saved_model.model.n_features());
                let is_one_row = array.is_vector && feature_count == Some(array.row_count);
                Self::from_array(
                    source,
                    if request.is_transposed || is_one_row { array.transpose_axes() } else { array },
                )?
            }
            FileFormat::MatrixMarket => {
                ensure!(
                    request.input_args.na.is_empty(),
                    "--na is {}, but a sparse matrix has no missing values",
                    quote_excerpt(request.input_args.na.join(","))
                );
                let matrix = CoordinateMatrix::parse_text(source.open_text()?, request.is_transposed)?;
                let columns = create_unnamed_columns(matrix.column_count)?;
                Self::new(source, InputTable::Sparse(matrix), columns)
            }
            #[cfg(feature = "parquet")]
            FileFormat::Parquet => {
                let (table, columns) =
                    super::parquet::ParquetTable::open_table(source.open_file()?, &source.name)?;
                Self { has_header: true, ..Self::new(source, InputTable::Parquet(table), columns) }
            }
            #[cfg(not(feature = "parquet"))]
            FileFormat::Parquet => {
                anyhow::bail!("reading Parquet requires a build with `--features parquet`")
            }
        };
        if request.is_transposed && !matches!(input.table, InputTable::Array(_) | InputTable::Sparse(_)) {
            input = input.transpose_table(request)?;
        }
        if let Some(path) = &request.input_args.column_names {
            input
                .load_column_names(path, request)
                .with_context(|| format!("--column-names {}", path.display()))?;
        }
        Ok(input)
    }

    fn new(source: Source, table: InputTable, columns: Vec<Column>) -> Self {
        Self {
            source,
            table,
            columns,
            has_header: false,
            row_names: Labels::default(),
            applied_specs: Vec::new(),
        }
    }

    pub fn from_array(source: Source, array: Array) -> Result<Self> {
        let mut columns = create_unnamed_columns(array.column_count)?;
        for column in &mut columns {
            if let ColumnType::Number(pattern) = &mut column.column_type {
                pattern.is_integer = matches!(array.scalar_type, ScalarType::I64 | ScalarType::U64);
            }
        }
        Ok(Self::new(source, InputTable::Array(array), columns))
    }

    /// The narrowest type that the library reads and that represents the features.
    pub fn get_scalar_type(&self, mapping: &ColumnMapping) -> ScalarType {
        match &self.table {
            InputTable::Array(array) if matches!(array.scalar_type, ScalarType::F16 | ScalarType::F32) => {
                array.scalar_type
            }
            // An integer type cannot represent the NaN that replaces a code of `--na`.
            InputTable::Array(array)
                if array.scalar_type.get_byte_size() <= 2 && !mapping.missing_tokens.has_codes() =>
            {
                array.scalar_type
            }
            #[cfg(feature = "parquet")]
            InputTable::Parquet(table) => table.get_scalar_type(mapping),
            _ => ScalarType::F64,
        }
    }

    /// One pass over a dense file. An array of `mapped_type` is not converted if `mapping` allows.
    /// Errors of the file are prefixed with its name.
    pub fn scan_rows(
        &self,
        mapping: &ColumnMapping,
        mapped_type: Option<ScalarType>,
        visit_batch: &mut dyn FnMut(InputBatch) -> Result<()>,
    ) -> Result<()> {
        let mut is_visitor_error = false;
        let mut visit_batch = |batch: InputBatch| visit_batch(batch).inspect_err(|_| is_visitor_error = true);
        let scan_result = match &self.table {
            InputTable::Delimited(layout) => self.scan_text(layout, mapping, &mut visit_batch),
            InputTable::Array(array) => self.scan_array(*array, mapping, mapped_type, &mut visit_batch),
            InputTable::Sparse(_) => unreachable!("sparse data is in memory"),
            #[cfg(feature = "parquet")]
            InputTable::Parquet(table) => {
                table.scan_rows(self.source.open_file()?, (&self.columns, mapping), &mut |rows, fraction| {
                    self.source.report_progress(fraction);
                    visit_batch(InputBatch::Converted(rows))
                })
            }
        };
        if is_visitor_error { scan_result } else { scan_result.with_context(|| self.source.name.clone()) }
    }

    fn scan_text(
        &self,
        layout: &Layout,
        mapping: &ColumnMapping,
        visit_batch: &mut dyn FnMut(InputBatch) -> Result<()>,
    ) -> Result<()> {
        let mut reader = TableReader::new(self.source.open_text()?, layout, mapping, CHUNK_BYTES);
        let min_row_count = count_window_rows(mapping.count_values()).min(MIN_BATCH_ROW_COUNT);
        let mut rows = Rows::default();
        loop {
            match reader.read_rows(&mut rows)? {
                ReadStatus::Finished => break,
                ReadStatus::Ready if rows.row_count < min_row_count => continue,
                _ => visit_batch(InputBatch::Converted(&mut rows))?,
            }
            rows.clear_rows();
        }
        reader
            .finish_table()?
            .iter()
            .for_each(|note| terminal::print_note(format!("{}: {note}", self.source.name)));
        visit_batch(InputBatch::Converted(&mut rows))
    }

    fn scan_array(
        &self,
        array: Array,
        mapping: &ColumnMapping,
        mapped_type: Option<ScalarType>,
        visit_batch: &mut dyn FnMut(InputBatch) -> Result<()>,
    ) -> Result<()> {
        let mapped_column_range =
            mapping.find_contiguous_features().filter(|_| mapped_type == Some(array.scalar_type));
        let mut rows = Rows::default();
        for row_range in split_into_windows(0..array.row_count, array.column_count) {
            self.source.report_progress(row_range.start as f64 / array.row_count as f64);
            let window = self.source.read_window(array.locate_rows(row_range.clone()))?;
            if let Some(values) = mapped_column_range
                .clone()
                .and_then(|column_range| BatchValues::from_bytes(array, &window, column_range))
            {
                visit_batch(InputBatch::Mapped(values))?;
            } else {
                array.convert_rows(
                    (&window, row_range),
                    (&self.columns, mapping),
                    |i| self.row_names.get_label(i),
                    &mut rows,
                )?;
                visit_batch(InputBatch::Converted(&mut rows))?;
            }
        }
        Ok(())
    }
}

fn count_window_rows(column_count: usize) -> usize {
    WINDOW_BYTES.div_ceil(column_count * size_of::<f64>())
}

pub fn split_into_windows(
    row_range: Range<usize>,
    column_count: usize,
) -> impl Iterator<Item = Range<usize>> {
    let window_row_count = count_window_rows(column_count);
    row_range
        .clone()
        .step_by(window_row_count)
        .map(move |start| start..row_range.end.min(start + window_row_count))
}

pub fn convert_workbook(source: &Source, sheet: Option<&str>) -> Result<Source> {
    let mut bytes = Vec::new();
    source.open_bytes()?.read_to_end(&mut bytes)?;
    Ok(Source::from_bytes(source.name.clone(), FileFormat::Delimited, convert_sheet_to_csv(&bytes, sheet)?))
}

/// Collects rows into a temporary array, which moves from memory to a file as it grows.
pub struct ArrayWriter {
    pub array: Array,
    file: SpooledTempFile,
    buffer: Vec<u8>,
}

impl ArrayWriter {
    pub fn new(column_count: usize, scalar_type: ScalarType) -> Self {
        Self {
            array: Array::new(0, column_count, scalar_type),
            file: SpooledTempFile::new(WINDOW_BYTES),
            buffer: Vec::new(),
        }
    }

    pub fn append_rows(&mut self, rows: &Rows) -> Result<()> {
        self.array.row_count += rows.row_count;
        self.buffer.resize(rows.values.len() * self.array.scalar_type.get_byte_size(), 0);
        self.array.scalar_type.encode_values(&rows.values, &mut self.buffer);
        self.file.write_all(&self.buffer).with_context(describe_temp_file_error)
    }

    pub fn into_source(self, name: &str) -> Source {
        Source::from_spooled_file(name.into(), self.file)
    }
}
