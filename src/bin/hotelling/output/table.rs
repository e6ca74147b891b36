//! Writes delimited text, with labels as bytes and numbers in their shortest exact form.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::file::{OutputFile, get_extension};
use crate::format::fields::write_field;
use crate::terminal::escape_controls;

/// The count of cells that one task formats: about 300 KB of text.
const TASK_CELL_COUNT: usize = 1 << 14;
/// The count of tasks whose text is in memory at a time.
const TASKS_PER_BLOCK: usize = 16;

pub struct TableWriter {
    pub file: OutputFile,
    delimiter: u8,
    column_count: usize,
    /// The header, which is written with the first rows, so that an error in a small input prints nothing.
    pending_header: Vec<u8>,
}

impl TableWriter {
    pub fn new(path: &Path, column_names: &[impl AsRef<[u8]>]) -> Result<Self> {
        let delimiter = if matches!(&*get_extension(path), "tsv" | "tab") { b'\t' } else { b',' };
        let file = OutputFile::create_file(path)?;
        let mut header = LineBuffer { text: Vec::new(), delimiter, is_terminal: file.is_terminal() };
        column_names.iter().for_each(|name| header.push_label(name.as_ref()));
        header.finish_line();
        Ok(Self { file, delimiter, column_count: column_names.len(), pending_header: header.text })
    }

    /// Formats the rows in parallel with `format_row`, and writes them in order.
    pub fn write_rows(
        &mut self,
        row_count: usize,
        format_row: impl Fn(usize, &mut LineBuffer) + Sync,
    ) -> Result<()> {
        self.file.write_bytes(&std::mem::take(&mut self.pending_header))?;
        let (delimiter, is_terminal) = (self.delimiter, self.file.is_terminal());
        let task_row_count = TASK_CELL_COUNT.div_ceil(self.column_count);
        let format_task = |&first_row_index: &usize| {
            let mut buffer = LineBuffer { text: Vec::new(), delimiter, is_terminal };
            for i in first_row_index..row_count.min(first_row_index + task_row_count) {
                format_row(i, &mut buffer);
                buffer.finish_line();
            }
            buffer.text
        };
        let first_row_indices: Vec<_> = (0..row_count).step_by(task_row_count).collect();
        for block in first_row_indices.chunks(TASKS_PER_BLOCK) {
            let texts: Vec<_> = block.par_iter().map(format_task).collect();
            texts.iter().try_for_each(|text| self.file.write_bytes(text))?;
        }
        Ok(())
    }
}

pub struct LineBuffer {
    text: Vec<u8>,
    delimiter: u8,
    is_terminal: bool,
}

impl LineBuffer {
    pub fn push_number(&mut self, number: impl zmij::Float) {
        self.text.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
        self.text.push(self.delimiter);
    }

    /// Appends `label`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula.
    pub fn push_label(&mut self, label: &[u8]) {
        let escaped_label = self.is_terminal.then(|| escape_controls(&String::from_utf8_lossy(label)));
        let label = escaped_label.as_ref().map_or(label, String::as_bytes);
        let is_formula = matches!(label.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..])
            && !fast_float2::parse(label).is_ok_and(f64::is_finite);
        if is_formula {
            write_field(&mut self.text, &[b"'", label].concat());
        } else {
            write_field(&mut self.text, label);
        }
        self.text.push(self.delimiter);
    }

    fn finish_line(&mut self) {
        self.text.pop();
        self.text.push(b'\n');
    }
}
