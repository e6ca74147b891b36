//! The bytes of one input: a file, a temporary copy, or a pipe.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use memmap2::{Mmap, MmapOptions};
use tempfile::{SpooledData, SpooledTempFile};

use super::pipe::Pipe;
use crate::format::signature::{FileFormat, SIGNATURE_BYTES, detect_format};
use crate::terminal;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// The read buffer size, at which system calls are cheap relative to decompression.
const READ_BUFFER_BYTES: usize = 64 << 10;

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn describe_path(path: &Path) -> String {
    if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() }
}

enum Storage {
    /// A file that is reopened for each pass, so that there can be more files than file descriptors.
    Path(PathBuf),
    /// An anonymous file, which the operating system removes on any process exit.
    TempFile(File),
    Memory(Vec<u8>),
    Pipe(RefCell<Pipe>),
}

pub struct Source {
    pub name: String,
    pub format: FileFormat,
    storage: Storage,
    is_gzip: bool,
    encoding: Option<&'static Encoding>,
}

impl Source {
    /// With `is_single_pass`, delimited text in a pipe is read as it arrives, without a copy.
    pub fn open_path(path: &Path, encoding: Option<&'static Encoding>, is_single_pass: bool) -> Result<Self> {
        let storage = if is_standard_stream(path) {
            ensure!(
                !io::stdin().is_terminal(),
                "the stream is a terminal, expected a pipe or a FILE argument"
            );
            open_pipe(io::stdin(), encoding, is_single_pass)?
        } else {
            let metadata = path.metadata()?;
            ensure!(!metadata.is_dir(), "the path is a directory, expected a file");
            if metadata.is_file() {
                Storage::Path(path.into())
            } else {
                open_pipe(File::open(path)?, encoding, is_single_pass)?
            }
        };
        let mut source = Self {
            name: describe_path(path),
            format: FileFormat::Delimited,
            storage,
            is_gzip: false,
            encoding,
        };
        if !matches!(source.storage, Storage::Pipe(_)) {
            source.is_gzip = source.read_prefix()?.starts_with(GZIP_MAGIC);
            source.format = detect_prefix_format(&source.read_prefix()?, encoding)?;
        }
        // These formats need random access.
        if source.is_gzip && matches!(source.format, FileFormat::Npy | FileFormat::Parquet) {
            let storage = copy_to_temp_file(source.open_bytes()?)?;
            (source.storage, source.is_gzip) = (storage, false);
        }
        Ok(source)
    }

    pub fn from_bytes(name: String, format: FileFormat, bytes: Vec<u8>) -> Self {
        Self { name, format, storage: Storage::Memory(bytes), is_gzip: false, encoding: None }
    }

    /// Wraps `file`, which contains the elements of an array without a header.
    pub fn from_spooled_file(name: String, file: SpooledTempFile) -> Self {
        let storage = match file.into_inner() {
            SpooledData::InMemory(cursor) => Storage::Memory(cursor.into_inner()),
            SpooledData::OnDisk(file) => Storage::TempFile(file),
        };
        Self { storage, ..Self::from_bytes(name, FileFormat::Npy, Vec::new()) }
    }

    pub fn open_file(&self) -> io::Result<File> {
        match &self.storage {
            Storage::Path(path) => File::open(path),
            Storage::TempFile(file) => file.try_clone().and_then(|mut file| file.rewind().map(|()| file)),
            Storage::Memory(_) | Storage::Pipe(_) => {
                Err(io::Error::other(format!("{} is a pipe or a memory buffer, expected a file", self.name)))
            }
        }
    }

    pub fn report_progress(&self, fraction: f64) {
        terminal::update_progress(|| format!("reading {}", self.name), fraction);
    }

    /// The decompressed bytes.
    pub fn open_bytes(&self) -> io::Result<Box<dyn Read + '_>> {
        let file = match &self.storage {
            Storage::Memory(bytes) => return Ok(Box::new(&bytes[..])),
            Storage::Pipe(pipe) => {
                pipe.borrow_mut().start_pass();
                return Ok(Box::new(ClosureReader(|target: &mut [u8]| pipe.borrow_mut().read_bytes(target))));
            }
            _ => self.open_file()?,
        };
        let (file_byte_count, mut offset) = (file.metadata()?.len(), 0);
        let reader = ClosureReader(move |target: &mut [u8]| {
            self.report_progress(offset as f64 / file_byte_count as f64);
            (&file).read(target).inspect(|byte_count| offset += byte_count)
        });
        Ok(match self.is_gzip {
            true => Box::new(MultiGzDecoder::new(BufReader::with_capacity(READ_BUFFER_BYTES, reader))),
            false => Box::new(reader),
        })
    }

    /// The decompressed bytes, in UTF-8 if the encoding is known.
    pub fn open_text(&self) -> io::Result<Box<dyn Read + '_>> {
        match self.storage {
            Storage::Pipe(_) => self.open_bytes(),
            _ => Ok(Box::new(decode_text(self.open_bytes()?, self.encoding))),
        }
    }

    pub fn read_prefix(&self) -> io::Result<Vec<u8>> {
        let mut prefix = Vec::new();
        self.open_bytes()?.take(SIGNATURE_BYTES as u64).read_to_end(&mut prefix)?;
        Ok(prefix)
    }

    /// The concatenation of `ranges`, which have equal lengths. One range of a file is mapped: its
    /// pages are resident from their first use until the window is dropped.
    #[allow(unsafe_code)]
    pub fn read_window(&self, ranges: impl ExactSizeIterator<Item = Range<usize>>) -> io::Result<ByteWindow> {
        let (range_count, mut ranges) = (ranges.len(), ranges.peekable());
        let first_range = ranges.peek().cloned().unwrap_or_default();
        let copy_ranges = |reader: &mut dyn SeekableRead| {
            let mut buffer = AlignedBytes::default();
            for (target, range) in
                buffer.resize_bytes(range_count * first_range.len()).chunks_mut(first_range.len()).zip(ranges)
            {
                reader.seek(SeekFrom::Start(range.start as u64))?;
                reader.read_exact(target)?;
            }
            Ok(ByteWindow::Copied(buffer))
        };
        match &self.storage {
            Storage::Memory(bytes) => copy_ranges(&mut Cursor::new(bytes)),
            _ if range_count > 1 => copy_ranges(&mut self.open_file()?),
            _ => {
                let (file, mut options) = (self.open_file()?, MmapOptions::new());
                let file_byte_count = file.metadata()?.len();
                if file_byte_count < first_range.end as u64 {
                    return Err(io::Error::other(format!(
                        "{} was truncated to {file_byte_count} bytes while it was read, expected at least {}",
                        self.name, first_range.end
                    )));
                }
                options.offset(first_range.start as u64).len(first_range.len());
                // SAFETY: the map is read-only and inside the file, and this command never writes to an
                // input. That no other process changes an input is a documented condition of use.
                let map_result = unsafe { options.map(&file) };
                let describe_error =
                    |error| format!("cannot map {} bytes of {}: {error}", first_range.len(), self.name);
                map_result.map(ByteWindow::Mapped).map_err(|error| io::Error::other(describe_error(error)))
            }
        }
    }
}

trait SeekableRead: Read + Seek {}

impl<R: Read + Seek> SeekableRead for R {}

struct ClosureReader<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ClosureReader<F> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.0(target)
    }
}

/// A buffer that is aligned for every element type.
#[derive(Default)]
pub struct AlignedBytes {
    words: Vec<u64>,
    byte_count: usize,
}

impl AlignedBytes {
    pub fn resize_bytes(&mut self, byte_count: usize) -> &mut [u8] {
        self.words.resize(byte_count.div_ceil(size_of::<u64>()), 0);
        self.byte_count = byte_count;
        &mut bytemuck::cast_slice_mut(&mut self.words)[..byte_count]
    }
}

pub enum ByteWindow {
    Mapped(Mmap),
    Copied(AlignedBytes),
}

impl Deref for ByteWindow {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Copied(buffer) => &bytemuck::cast_slice(&buffer.words)[..buffer.byte_count],
        }
    }
}

fn decode_text<R: Read>(
    reader: R,
    encoding: Option<&'static Encoding>,
) -> encoding_rs_io::DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(reader)
}

fn detect_prefix_format(prefix: &[u8], encoding: Option<&'static Encoding>) -> Result<FileFormat> {
    let mut text = Vec::new();
    decode_text(prefix, encoding).read_to_end(&mut text)?;
    detect_format(prefix, &text)
}

fn open_pipe(
    reader: impl Read + Send + 'static,
    encoding: Option<&'static Encoding>,
    is_single_pass: bool,
) -> Result<Storage> {
    let (mut reader, mut prefix) = (BufReader::with_capacity(READ_BUFFER_BYTES, reader), Vec::new());
    reader.by_ref().take(SIGNATURE_BYTES as u64).read_until(b'\n', &mut prefix)?;
    let is_text = !prefix.starts_with(GZIP_MAGIC)
        && detect_prefix_format(&[&prefix, reader.buffer()].concat(), encoding)? == FileFormat::Delimited;
    let reader = Cursor::new(prefix).chain(reader);
    if is_single_pass && is_text {
        return Ok(Storage::Pipe(Pipe::spawn_reader(decode_text(reader, encoding))?.into()));
    }
    copy_to_temp_file(reader)
}

fn copy_to_temp_file(mut reader: impl Read) -> Result<Storage> {
    let file = tempfile::tempfile().and_then(|mut file| io::copy(&mut reader, &mut file).map(|_| file));
    file.map(Storage::TempFile).with_context(describe_temp_file_error)
}

pub fn describe_temp_file_error() -> String {
    format!("cannot create a temporary copy in {}", tempfile::env::temp_dir().display())
}
