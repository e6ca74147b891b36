//! Splits delimited text into records and fields, without copying.
//!
//! Quoting follows RFC 4180, leniently: padding around a field is removed, and a quote is special
//! only at the start of a field. A space as the delimiter matches any sequence of spaces.
//!
//! `csv-core` is not used: it scans and copies each byte before the number parser does, which requires
//! 57% more instructions on a table of numbers with six decimals.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;

use super::chunks::{find_last_line_end, is_line_end};

pub const UNCLOSED_QUOTE_MESSAGE: &str =
    "a quote is never closed; pass --no-quotes if quotes are ordinary text";

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Field<'a> {
    pub bytes: &'a [u8],
    pub is_quoted: bool,
}

impl<'a> Field<'a> {
    /// The bytes, with each doubled quote of a quoted field reduced to one.
    pub fn unescape_quotes(self) -> Cow<'a, [u8]> {
        if !(self.is_quoted && self.bytes.contains(&b'"')) {
            return self.bytes.into();
        }
        let mut is_escape = false;
        let bytes = self.bytes.iter().copied().filter(|&byte| {
            is_escape = byte == b'"' && !is_escape;
            !is_escape
        });
        bytes.collect()
    }
}

pub struct Record<'a> {
    /// The offsets of the record in the text, without its line end.
    pub range: Range<usize>,
    pub text: &'a [u8],
    pub fields: Vec<Field<'a>>,
}

impl Record<'_> {
    pub fn count_nonempty_fields(&self) -> usize {
        self.fields.iter().filter(|field| !field.bytes.is_empty()).count()
    }

    /// The field count without trailing empty fields.
    pub fn count_used_fields(&self) -> usize {
        self.fields.iter().rposition(|field| !field.bytes.is_empty()).map_or(0, |last_index| last_index + 1)
    }

    /// Whether the record has `field_count` fields, ignoring trailing empty fields.
    pub fn has_width(&self, field_count: usize) -> bool {
        (self.count_used_fields()..=self.fields.len()).contains(&field_count)
    }

    /// Whether the record starts with `#`, `!` or `%`, and not with a code such as `#DIV/0!` or `#12`.
    pub fn has_comment_marker(&self) -> bool {
        let is_code_byte = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'!' | b'?');
        let is_code = matches!(self.fields[0].bytes, [b'#', code @ ..]
            if !code.is_empty() && code.iter().all(is_code_byte));
        matches!(self.text, [b'#' | b'!' | b'%', ..]) && !is_code
    }
}

pub struct Cursor<'a> {
    text: &'a [u8],
    dialect: Dialect,
    pub offset: usize,
    /// Whether the current record has another field.
    pub has_field: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect, offset: usize) -> Self {
        Self { text, dialect, offset, has_field: offset < text.len() }
    }

    /// Advances `offset` past the line end of a record whose fields have all been read.
    pub fn finish_record(&mut self) {
        self.offset += if self.text[self.offset..].starts_with(b"\r\n") { 2 } else { 1 };
        self.offset = self.offset.min(self.text.len());
        self.has_field = self.offset < self.text.len();
    }

    /// Reads a whole record. Returns `None` at the end of the text, or at an unclosed quote, where
    /// `has_field` stays true.
    pub fn read_record(&mut self) -> Option<Record<'a>> {
        let (start_offset, mut fields) = (self.offset, Vec::new());
        while self.has_field {
            fields.push(self.read_field()?);
        }
        let range = start_offset..self.offset;
        self.finish_record();
        (!fields.is_empty()).then(|| Record { text: &self.text[range.clone()], range, fields })
    }

    /// The remaining records that are not blank.
    pub fn iterate_records(&mut self) -> impl Iterator<Item = Record<'a>> {
        std::iter::from_fn(|| self.read_record()).filter(|record| record.count_used_fields() > 0)
    }

    /// Reads the next field if it is a finite number without padding. This fast path applies to nearly
    /// every cell of a large file, and its bytes are then scanned only once.
    #[inline(always)]
    pub fn read_plain_number(&mut self) -> Option<f64> {
        let remaining_text = &self.text[self.offset..];
        let (value, byte_count) = fast_float2::parse_partial::<f64, _>(remaining_text).ok()?;
        (value.is_finite() && self.is_field_end(*remaining_text.get(byte_count)?)).then(|| {
            self.finish_field(self.offset + byte_count);
            value
        })
    }

    /// Reads the next field, or returns `None` at an unclosed quote.
    pub fn read_field(&mut self) -> Option<Field<'a>> {
        let Dialect { delimiter, has_quotes } = self.dialect;
        let start_offset = self.skip_bytes(self.offset, |byte| byte == b' ' || is_padding(byte, delimiter));
        let is_quoted = has_quotes && self.text.get(start_offset) == Some(&b'"');
        let quoted_end_offset =
            if is_quoted { find_closing_quote(self.text, start_offset)? + 1 } else { start_offset };
        let end_offset = self.skip_bytes(quoted_end_offset, |byte| !self.is_field_end(byte));
        let field = match trim_blanks(&self.text[start_offset..end_offset]) {
            bytes @ [b'"', content @ .., b'"'] if start_offset + bytes.len() == quoted_end_offset => {
                Field { bytes: if trim_blanks(content).is_empty() { &[] } else { content }, is_quoted }
            }
            // An unpaired quote matched the opening quote of a field in a later record.
            bytes if is_quoted && find_last_line_end(bytes).is_some() => return None,
            bytes => Field { bytes, is_quoted: false },
        };
        self.finish_field(end_offset);
        Some(field)
    }

    #[inline(always)]
    fn is_field_end(&self, byte: u8) -> bool {
        byte == self.dialect.delimiter || is_line_end(byte)
    }

    #[inline(always)]
    fn finish_field(&mut self, end_offset: usize) {
        self.has_field = self.text.get(end_offset) == Some(&self.dialect.delimiter);
        self.offset = end_offset + usize::from(self.has_field);
        if self.dialect.delimiter == b' ' {
            self.offset = self.skip_bytes(end_offset, is_blank);
            self.has_field = self.text.get(self.offset).is_some_and(|&byte| !is_line_end(byte));
        }
    }

    fn skip_bytes(&self, start_offset: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
        start_offset + self.text[start_offset..].iter().take_while(|&&byte| is_skipped(byte)).count()
    }
}

impl Dialect {
    /// The last line end outside quotes in `text`, which starts with a record.
    pub fn find_last_record_end(self, text: &[u8]) -> Option<usize> {
        let (mut last_end_offset, mut offset) = (None, 0);
        loop {
            let quote_offset = memchr(b'"', &text[offset..]).filter(|_| self.has_quotes);
            let quote_offset = quote_offset.map_or(text.len(), |distance| offset + distance);
            last_end_offset = find_last_line_end(&text[offset..quote_offset])
                .map(|distance| offset + distance)
                .or(last_end_offset);
            if quote_offset == text.len() {
                return last_end_offset;
            }
            let previous_byte = text[..quote_offset].iter().rfind(|&&byte| !is_padding(byte, self.delimiter));
            let is_opening = previous_byte.is_none_or(|&byte| byte == self.delimiter || is_line_end(byte));
            match if is_opening { find_closing_quote(text, quote_offset) } else { Some(quote_offset) } {
                Some(end_offset) => offset = end_offset + 1,
                None => return last_end_offset,
            }
        }
    }
}

/// Appends `field` to `line`, in quotes if it contains a quote, a line end or a common delimiter.
pub fn write_field(line: &mut Vec<u8>, field: &[u8]) {
    if !field.iter().any(|byte| b",;\t\"\n\r".contains(byte)) && trim_blanks(field).len() == field.len() {
        return line.extend_from_slice(field);
    }
    line.push(b'"');
    line.extend(field.iter().flat_map(|&byte| std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
    line.push(b'"');
}

fn find_closing_quote(text: &[u8], opening_offset: usize) -> Option<usize> {
    let mut offset = opening_offset + 1;
    loop {
        offset += memchr(b'"', &text[offset..])?;
        if text.get(offset + 1) != Some(&b'"') {
            return Some(offset);
        }
        offset += 2;
    }
}

/// Fixed-width exports pad with NUL, and DOS programs end a file with 0x1A.
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | 0 | 0x1a)
}

fn is_padding(byte: u8, delimiter: u8) -> bool {
    is_blank(byte) && byte != delimiter
}

fn trim_blanks(bytes: &[u8]) -> &[u8] {
    let start_offset = bytes.iter().take_while(|&&byte| is_blank(byte)).count();
    let end_offset =
        bytes.iter().rposition(|&byte| !is_blank(byte)).map_or(start_offset, |last_index| last_index + 1);
    &bytes[start_offset..end_offset]
}
