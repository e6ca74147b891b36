//! Splits a text stream into chunks of complete lines with known line numbers.

use std::io::{ErrorKind, Read};
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use memchr::{memchr_iter, memchr2_iter, memrchr2};

/// The chunk size, at which a chunk and its parsed values fit in a core's L2 cache.
pub const CHUNK_BYTES: usize = 256 << 10;
/// Bounds the memory that an unclosed quote can consume.
const MAX_ROW_MIB: usize = 32;
pub const ALL_LINES: RangeInclusive<usize> = 1..=usize::MAX;

#[derive(Default)]
pub struct Chunk {
    pub text: Vec<u8>,
    pub previous_line_count: usize,
}

impl Chunk {
    /// The number, from 1, of the line that contains the byte at `offset`.
    pub fn get_line_number(&self, offset: usize) -> usize {
        self.previous_line_count + count_line_ends(&self.text[..offset]) + 1
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadStatus {
    Ready,
    /// The reader returned `WouldBlock`: the text so far must be processed before the next read.
    Paused,
    Finished,
}

pub struct ChunkReader<R> {
    reader: R,
    chunk_bytes: usize,
    /// The lines to read, numbered from 1.
    pub line_range: RangeInclusive<usize>,
    /// The bytes that were read beyond the end of the last chunk.
    remainder: Vec<u8>,
    line_count: usize,
    /// The reader paused after `remainder`, which must be processed before the next read.
    is_pause_pending: bool,
}

impl<R: Read> ChunkReader<R> {
    pub fn new(reader: R, chunk_bytes: usize, line_range: RangeInclusive<usize>) -> Self {
        Self {
            reader,
            chunk_bytes,
            line_range,
            remainder: Vec::new(),
            line_count: 0,
            is_pause_pending: false,
        }
    }

    /// Replaces `chunk` with the next lines, possibly none. `find_boundary` returns the last line
    /// end at which a text may be split.
    pub fn read_chunk(
        &mut self,
        chunk: &mut Chunk,
        find_boundary: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<ReadStatus> {
        let skipped_line_count = self.line_range.start() - 1;
        while self.line_count < skipped_line_count {
            let status = self.read_lines(chunk, skipped_line_count, find_last_line_end)?;
            if status == ReadStatus::Finished && self.remainder.is_empty() {
                break;
            }
        }
        self.read_lines(chunk, *self.line_range.end(), find_boundary)
    }

    fn read_lines(
        &mut self,
        chunk: &mut Chunk,
        last_line_number: usize,
        find_boundary: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<ReadStatus> {
        let text = &mut chunk.text;
        text.clear();
        text.append(&mut self.remainder);
        let (mut status, mut end_offset) = loop {
            let requested_byte_count = self.chunk_bytes.max(text.len());
            text.reserve(requested_byte_count);
            let read_result = match std::mem::take(&mut self.is_pause_pending) {
                true => Err(ErrorKind::WouldBlock.into()),
                false => self.reader.by_ref().take(requested_byte_count as u64).read_to_end(text),
            };
            let status = match read_result {
                Ok(byte_count) if byte_count < requested_byte_count => {
                    break (ReadStatus::Finished, text.len());
                }
                Ok(_) => ReadStatus::Ready,
                Err(error) if error.kind() == ErrorKind::WouldBlock => ReadStatus::Paused,
                Err(error) => return Err(error.into()),
            };
            // A final CR may be the first half of a CRLF.
            match find_boundary(text.strip_suffix(b"\r").unwrap_or(text)) {
                Some(offset) => break (status, offset + 1),
                None if status == ReadStatus::Paused => break (status, 0),
                None => ensure!(
                    text.len() < MAX_ROW_MIB << 20,
                    "line {}: the row is longer than {MAX_ROW_MIB} MiB, or a quote is never closed",
                    self.line_count + 1
                ),
            }
        };
        let mut line_count = count_line_ends(&text[..end_offset]);
        if line_count >= last_line_number.saturating_sub(self.line_count) {
            line_count = last_line_number.saturating_sub(self.line_count);
            let line_ends = memchr2_iter(b'\n', b'\r', text)
                .filter(|&byte_offset| !text[byte_offset..].starts_with(b"\r\n"));
            end_offset = line_ends.take(line_count).last().map_or(0, |offset| offset + 1);
            (self.is_pause_pending, status) = (status == ReadStatus::Paused, ReadStatus::Finished);
        }
        self.remainder.extend(text.drain(end_offset..));
        chunk.previous_line_count = self.line_count;
        self.line_count += line_count;
        Ok(status)
    }
}

pub fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

pub fn find_last_line_end(text: &[u8]) -> Option<usize> {
    memrchr2(b'\n', b'\r', text)
}

/// Counts LF, CRLF and CR as one line end each.
pub fn count_line_ends(text: &[u8]) -> usize {
    let lone_carriage_returns =
        memchr_iter(b'\r', text).filter(|&offset| text.get(offset + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + lone_carriage_returns.count()
}
