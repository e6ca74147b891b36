//! Reads Parquet files in batches of rows. A list of numbers of fixed length, such as an embedding,
//! becomes one column per element.

use std::fs::File;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;

use crate::format::layout::identifiers::ValuePattern;
use crate::format::npy::ScalarType;
use crate::format::table::{Column, ColumnMapping, ColumnType, Rows, make_names_unique, quote_excerpt};

/// Decoded cells per batch: 16 MiB of f64.
const BATCH_CELL_COUNT: usize = 2 << 20;
/// The count of rows sampled to determine list lengths and identifier columns.
const SAMPLE_ROW_COUNT: usize = 256;

/// A primitive column of the schema, and the table columns that it provides.
struct LeafColumn {
    schema_index: usize,
    descriptor: ColumnDescPtr,
    first_column_index: usize,
    column_count: usize,
}

pub struct ParquetTable {
    leaves: Vec<LeafColumn>,
}

impl ParquetTable {
    /// Returns the table and its columns. Nested columns other than lists of numbers are omitted.
    pub fn open_table(file: File, file_name: &str) -> Result<(Self, Vec<Column>)> {
        let reader = SerializedFileReader::new(file)?;
        let group_index =
            reader.metadata().row_groups().iter().position(|row_group| row_group.num_rows() > 0);
        let row_group = reader.get_row_group(group_index.context("the file has no rows")?)?;
        let schema = reader.metadata().file_metadata().schema_descr();
        let (mut leaves, mut columns) = (Vec::new(), Vec::new());
        for (schema_index, descriptor) in schema.columns().iter().enumerate() {
            let (is_list, path) = (descriptor.max_rep_level() > 0, descriptor.path().string());
            let is_numeric = is_numeric(descriptor);
            if descriptor.converted_type() == ConvertedType::INTERVAL
                || descriptor.max_rep_level() > is_numeric.into()
            {
                let type_name = if is_list { "a nested or non-numeric list" } else { "INTERVAL" };
                crate::terminal::print_note(format!(
                    "{file_name}: ignored the column {path}: its type, {type_name}, is not supported"
                ));
                continue;
            }
            let (mut sampled_values, mut list_lengths) = (Vec::new(), vec![0; SAMPLE_ROW_COUNT]);
            read_cells(
                &mut row_group.get_column_reader(schema_index)?,
                descriptor,
                SAMPLE_ROW_COUNT,
                |i, list_index, cell| {
                    list_lengths[i] = list_index + 1;
                    sampled_values
                        .extend(convert_to_number(&cell).filter(|value| !is_list && value.is_finite()));
                    Ok(())
                },
            )?;
            let column_count = if is_list { list_lengths.into_iter().max().unwrap_or(0) } else { 1 };
            leaves.push(LeafColumn {
                schema_index,
                descriptor: descriptor.clone(),
                first_column_index: columns.len(),
                column_count,
            });

            let pattern = ValuePattern::from_values(sampled_values.into_iter());
            let column_type = if is_numeric { ColumnType::Number(pattern) } else { ColumnType::Text };
            let list_name =
                path.trim_end_matches(".element").trim_end_matches(".item").trim_end_matches(".list");
            columns.extend((1..=column_count).map(|element_number| match &*path {
                _ if is_list => Column::new(format!("{list_name}_{element_number}").as_bytes(), column_type),
                // The unnamed index of a pandas data frame.
                "__index_level_0__" => Column::new(b"row", ColumnType::Text),
                name => Column::new(name.as_bytes(), column_type),
            }));
        }
        ensure!(
            !columns.is_empty(),
            "none of the file's {} columns has a supported type",
            schema.num_columns()
        );
        make_names_unique(&mut columns);
        Ok((Self { leaves }, columns))
    }

    /// F32 if every feature is stored in at most that precision, and otherwise F64.
    pub fn get_scalar_type(&self, mapping: &ColumnMapping) -> ScalarType {
        let is_single_precision = |leaf: &LeafColumn| {
            let targets = &mapping.targets[leaf.first_column_index..][..leaf.column_count];
            leaf.descriptor.physical_type() == Type::FLOAT
                || leaf.descriptor.logical_type_ref() == Some(&LogicalType::Float16)
                || targets
                    .iter()
                    .all(|target| target.value_index.is_none_or(|index| index == mapping.feature_count))
        };
        if self.leaves.iter().all(is_single_precision) { ScalarType::F32 } else { ScalarType::F64 }
    }

    /// Calls `visit_batch` with each batch, and with the fraction of the file that precedes it.
    pub fn scan_rows(
        &self,
        file: File,
        (columns, mapping): (&[Column], &ColumnMapping),
        visit_batch: &mut dyn FnMut(&mut Rows, f64) -> Result<()>,
    ) -> Result<()> {
        let reader = SerializedFileReader::new(file)?;
        let total_row_count = reader.metadata().file_metadata().num_rows() as f64;
        let (value_count, label_count) = (mapping.count_values(), mapping.label_count);
        let is_used = |leaf: &&LeafColumn| {
            let targets = &mapping.targets[leaf.first_column_index..][..leaf.column_count];
            targets.iter().any(|target| target.value_index.or(target.label_index).is_some())
        };
        let (mut rows, mut first_row_index) = (Rows::default(), 0);
        for group_index in 0..reader.num_row_groups() {
            let row_group = reader.get_row_group(group_index)?;
            let open_leaf = |leaf: &LeafColumn| row_group.get_column_reader(leaf.schema_index);
            let mut readers =
                self.leaves.iter().filter(is_used).map(open_leaf).collect::<Result<Vec<_>, _>>()?;
            let end_row_index = first_row_index + usize::try_from(row_group.metadata().num_rows())?;
            while first_row_index < end_row_index {
                rows.clear_rows();
                let row_count = BATCH_CELL_COUNT
                    .div_ceil(value_count + 8 * label_count)
                    .min(end_row_index - first_row_index);
                rows.row_count = row_count;
                rows.values.resize(row_count * value_count, f64::NAN);
                let mut labels = vec![Vec::new(); row_count * label_count];
                let create_error = |i: usize, j: usize, cause: &str| {
                    anyhow!(
                        "row {}, column {}: {cause}",
                        first_row_index + i + 1,
                        quote_excerpt(&columns[j].name)
                    )
                };
                for (leaf, reader) in self.leaves.iter().filter(is_used).zip(&mut readers) {
                    let mut list_lengths = vec![0; row_count];
                    read_cells(reader, &leaf.descriptor, row_count, |i, list_index, cell| {
                        list_lengths[i] = list_index + 1;
                        let j = leaf.first_column_index + list_index.min(leaf.column_count - 1);
                        if let Some(value_index) = mapping.targets[j].value_index {
                            let value = convert_to_number(&cell).ok_or_else(|| {
                                let text = quote_excerpt(convert_to_label(cell.clone()));
                                create_error(i, j, &format!("the value is {text}, expected a number"))
                            })?;
                            rows.values[i * value_count + value_index] = value;
                        }
                        if let Some(label_index) = mapping.targets[j].label_index {
                            labels[i * label_count + label_index] = convert_to_label(cell);
                        }
                        Ok(())
                    })?;
                    if let Some(i) =
                        list_lengths.iter().position(|&length| length != 0 && length != leaf.column_count)
                    {
                        let cause = format!(
                            "the list has length {}, expected {}",
                            list_lengths[i], leaf.column_count
                        );
                        return Err(create_error(i, leaf.first_column_index, &cause));
                    }
                }
                for (i, values) in rows.values.chunks_exact_mut(value_count).enumerate() {
                    for (j, target) in mapping.targets.iter().enumerate() {
                        let Some(value_index) = target.value_index else { continue };
                        values[value_index] = mapping
                            .validate_value(value_index, values[value_index])
                            .map_err(|cause| create_error(i, j, &cause.to_string()))?;
                    }
                }
                labels.iter().for_each(|label| rows.labels.push_label(label));
                visit_batch(&mut rows, first_row_index as f64 / total_row_count)?;
                first_row_index += row_count;
            }
        }
        Ok(())
    }
}

fn is_numeric(descriptor: &ColumnDescPtr) -> bool {
    use ConvertedType::{DATE, DECIMAL, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS};
    match (descriptor.logical_type_ref(), descriptor.converted_type()) {
        (Some(LogicalType::Float16), _) | (_, DECIMAL) => true,
        (Some(LogicalType::Timestamp(_) | LogicalType::Time(_) | LogicalType::Unknown), _) => false,
        (_, DATE | TIME_MICROS | TIME_MILLIS | TIMESTAMP_MICROS | TIMESTAMP_MILLIS) => false,
        _ => matches!(descriptor.physical_type(), Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE),
    }
}

/// Reads up to `row_count` rows, and calls `visit_cell` with the row index, the list index and the value of
/// each cell. A null or empty list has no cells.
fn read_cells(
    reader: &mut ColumnReader,
    descriptor: &ColumnDescPtr,
    row_count: usize,
    visit_cell: impl FnMut(usize, usize, Field) -> Result<()>,
) -> Result<()> {
    let convert_int64 = |value: i64| match descriptor.logical_type_ref() {
        Some(LogicalType::Timestamp(timestamp)) => match timestamp.unit {
            TimeUnit::MILLIS => Field::TimestampMillis(value),
            TimeUnit::MICROS => Field::TimestampMicros(value),
            TimeUnit::NANOS => Field::TimestampMicros(value.div_euclid(1000)),
        },
        _ => Field::convert_int64(descriptor, value),
    };
    let convert_bytes = |value| Ok(Field::convert_byte_array(descriptor, value)?);
    let read_arguments = (descriptor, row_count, visit_cell);
    match reader {
        ColumnReader::BoolColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| Ok(Field::Bool(x)))
        }
        ColumnReader::Int32ColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| Ok(Field::convert_int32(descriptor, x)))
        }
        ColumnReader::Int64ColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| Ok(convert_int64(x)))
        }
        ColumnReader::Int96ColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| Ok(Field::convert_int96(descriptor, x)))
        }
        ColumnReader::FloatColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| Ok(Field::Float(x)))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| Ok(Field::Double(x)))
        }
        ColumnReader::ByteArrayColumnReader(reader) => decode_cells(reader, read_arguments, convert_bytes),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            decode_cells(reader, read_arguments, |x| convert_bytes(x.into()))
        }
    }
}

fn decode_cells<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    (descriptor, row_count, mut visit_cell): (
        &ColumnDescPtr,
        usize,
        impl FnMut(usize, usize, Field) -> Result<()>,
    ),
    convert_value: impl Fn(T::T) -> Result<Field>,
) -> Result<()> {
    let (mut definition_levels, mut repetition_levels, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let (_, value_count, level_count) = reader.read_records(
        row_count,
        Some(&mut definition_levels),
        Some(&mut repetition_levels),
        &mut values,
    )?;
    let (mut values, mut started_row_count, mut list_index) = (values.into_iter(), 0, 0);
    for level_index in 0..level_count {
        // Repetition level 0 starts a row. The definition level encodes the depth at which a null occurs.
        let is_row_start = repetition_levels.get(level_index).is_none_or(|&level| level == 0);
        (started_row_count, list_index) =
            if is_row_start { (started_row_count + 1, 0) } else { (started_row_count, list_index + 1) };
        ensure!(
            (1..=row_count).contains(&started_row_count),
            "column {}: the repetition levels give {started_row_count} rows, expected 1 to {row_count}",
            descriptor.path()
        );
        let definition_level = definition_levels.get(level_index).copied().unwrap_or(0);
        if definition_level == descriptor.max_def_level() {
            let Some(value) = values.next() else {
                bail!(
                    "column {} has fewer values than its definition levels declare \
                     (value count: {value_count})",
                    descriptor.path()
                )
            };
            visit_cell(started_row_count - 1, list_index, convert_value(value)?)?;
        } else if definition_level >= descriptor.repeated_ancestor_def_level() {
            visit_cell(started_row_count - 1, list_index, Field::Null)?;
        }
    }
    Ok(())
}

#[inline]
fn convert_to_number(cell: &Field) -> Option<f64> {
    Some(match *cell {
        Field::Double(x) => x,
        Field::Float(x) => x.into(),
        Field::Float16(x) => x.into(),
        Field::Null => f64::NAN,
        Field::Bool(x) => x.into(),
        Field::Byte(x) => x.into(),
        Field::Short(x) => x.into(),
        Field::Int(x) => x.into(),
        Field::Long(x) => x as f64,
        Field::UByte(x) => x.into(),
        Field::UShort(x) => x.into(),
        Field::UInt(x) => x.into(),
        Field::ULong(x) => x as f64,
        Field::Decimal(_) => cell.to_string().parse().ok()?,
        Field::Str(ref text) => text.trim().parse().ok()?,
        _ => return None,
    })
}

fn convert_to_label(cell: Field) -> Vec<u8> {
    match cell {
        Field::Null => Vec::new(),
        Field::Str(text) => text.into(),
        Field::Bytes(bytes) => bytes.data().into(),
        Field::Float(x) => x.to_string().into(),
        Field::Double(x) => x.to_string().into(),
        _ => cell.to_string().into(),
    }
}
