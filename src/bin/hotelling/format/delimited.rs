//! Reads the rows of a delimited table on all cores, in memory that is independent of the file size.
//!
//! Two buffers of chunks alternate: while the thread pool parses one, the calling thread collects
//! the rows of the other and refills it with text. A record that is not a plain data row is deferred
//! to the calling thread, which classifies it in file order. The batches depend only on the text, so
//! every thread count gives bitwise identical results.

use std::io::Read;

use anyhow::Result;
use rayon::prelude::*;

use super::chunks::{Chunk, ChunkReader, ReadStatus};
use super::fields::Cursor;
use super::layout::{Layout, LineClassifier};
use super::record::RecordParser;
use super::table::{ColumnMapping, Rows};

/// The count of parallel tasks per buffer. It is fixed, so that batches do not depend on the thread count.
const CHUNKS_PER_BUFFER: usize = 16;

#[derive(Default)]
struct ParseTask {
    chunk: Chunk,
    rows: Rows,
    /// For each deferred record, the count of rows before it and its offset in the chunk.
    deferred_records: Vec<(usize, usize)>,
    /// The offset of the last of `rows`.
    last_row_offset: usize,
}

impl ParseTask {
    fn parse_chunk(&mut self, layout: &Layout, mapping: &ColumnMapping) {
        let text = &self.chunk.text[..];
        let mut cursor = Cursor::new(text, layout.dialect, 0);
        if !cursor.has_field {
            return;
        }
        let mut parser = RecordParser::new(layout, mapping, text);
        while cursor.has_field {
            let record_offset = cursor.offset;
            let is_plain_row = parser.parse_record(&mut cursor).unwrap_or(false);
            let record_text = &text[record_offset..cursor.offset];
            if is_plain_row && layout.header_text.as_deref() != Some(record_text) {
                parser.push_row(&mut self.rows);
                self.last_row_offset = record_offset;
                cursor.finish_record();
            } else {
                self.deferred_records.push((self.rows.row_count, record_offset));
                cursor = Cursor::new(text, layout.dialect, record_offset);
                if cursor.read_record().is_none() {
                    break;
                }
            }
        }
    }

    /// Moves the parsed and the deferred rows to `rows`, in file order.
    fn collect_rows(&mut self, classifier: &mut LineClassifier, rows: &mut Rows) -> Result<()> {
        let deferred_records =
            self.deferred_records.drain(..).map(|(end_row_index, offset)| (end_row_index, Some(offset)));
        let (mut start_row_index, mut last_row_offset, previous_value_count) = (0, 0, rows.values.len());
        for (end_row_index, offset) in deferred_records.chain([(self.rows.row_count, None)]) {
            if start_row_index < end_row_index {
                classifier.begin_data_rows(rows)?;
                rows.append_rows(&self.rows, start_row_index..end_row_index);
                (start_row_index, last_row_offset) = (end_row_index, self.last_row_offset);
            }
            let previous_row_count = rows.row_count;
            offset.map_or(Ok(()), |offset| classifier.process_record(&self.chunk, offset, rows))?;
            last_row_offset =
                offset.filter(|_| rows.row_count > previous_row_count).unwrap_or(last_row_offset);
        }
        classifier.check_last_row(&rows.values[previous_value_count..], &self.chunk, last_row_offset);
        self.rows.clear_rows();
        self.chunk.text.clear();
        Ok(())
    }
}

pub struct TableReader<'a, R> {
    layout: &'a Layout,
    mapping: &'a ColumnMapping,
    classifier: LineClassifier<'a>,
    chunk_reader: ChunkReader<R>,
    unparsed_tasks: [ParseTask; CHUNKS_PER_BUFFER],
    parsed_tasks: [ParseTask; CHUNKS_PER_BUFFER],
}

impl<'a, R: Read> TableReader<'a, R> {
    pub fn new(reader: R, layout: &'a Layout, mapping: &'a ColumnMapping, chunk_bytes: usize) -> Self {
        Self {
            layout,
            mapping,
            classifier: LineClassifier::new(layout, mapping),
            chunk_reader: ChunkReader::new(reader, chunk_bytes, layout.data_lines.clone()),
            unparsed_tasks: Default::default(),
            parsed_tasks: Default::default(),
        }
    }

    /// Appends rows to `rows`. Unless the status is `Ready`, these are all the rows read so far.
    pub fn read_rows(&mut self, rows: &mut Rows) -> Result<ReadStatus> {
        let status = self.advance_pipeline(rows, ReadStatus::Ready)?;
        if status != ReadStatus::Ready {
            self.advance_pipeline(rows, status)?;
            self.advance_pipeline(rows, status)?;
        }
        Ok(status)
    }

    /// Checks the end of the table, and returns the notes about skipped lines.
    pub fn finish_table(self) -> Result<Vec<String>> {
        self.classifier.finish_table()
    }

    /// Parses one buffer, and collects the other, which it refills while `status` is `Ready`.
    fn advance_pipeline(&mut self, rows: &mut Rows, mut status: ReadStatus) -> Result<ReadStatus> {
        let Self { layout, mapping, classifier, chunk_reader, unparsed_tasks, parsed_tasks } = self;
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                let tasks = unparsed_tasks.par_iter_mut().with_max_len(1);
                tasks.for_each(|task| task.parse_chunk(layout, mapping));
            });
            for task in parsed_tasks.iter_mut() {
                task.collect_rows(classifier, rows)?;
                if status == ReadStatus::Ready {
                    status = chunk_reader
                        .read_chunk(&mut task.chunk, |text| layout.dialect.find_last_record_end(text))?;
                }
            }
            anyhow::Ok(())
        })?;
        std::mem::swap(unparsed_tasks, parsed_tasks);
        Ok(status)
    }
}
