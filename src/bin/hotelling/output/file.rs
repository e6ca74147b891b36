//! Output files that are written atomically, and never replace an input.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use same_file::Handle;
use tempfile::{Builder, TempPath};

use super::cleanup::{install_signal_handler, lock_temp_paths};
use crate::data::is_standard_stream;
use crate::terminal;

/// Extensions that name a format. Any other extension selects the output's default format.
const FORMAT_EXTENSIONS: &str = "arff arrow bmp bz2 csv doc docx dta emf eps feather gif gz h5 h5ad hdf5 htm html \
    joblib jpeg jpg json jsonl mat mtx ndjson npy npz ods onnx parquet pdf pickle pkl png pq ps pt rda rdata rds \
    safetensors sav svg svgz tab tex tif tiff toml tsv webp xls xlsx xml xz yaml yml zip zst";

#[derive(Clone, Copy, PartialEq)]
pub enum OutputKind {
    Model,
    Scores,
    Table,
    Figure,
}

pub struct OutputFile {
    path: PathBuf,
    /// The open file, or `None` if `path` is `-`.
    file: Option<File>,
    /// The temporary file and its final path. A device or a pipe is written directly.
    pending_rename: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    pub fn create_file(path: &Path) -> Result<Self> {
        let open_file = || {
            if is_standard_stream(path) {
                return anyhow::Ok((None, None));
            }
            // A duplicate of the descriptor shares its offset and its append mode.
            if let Some(stream) = find_standard_stream(path) {
                return Ok((Some(stream.as_file().try_clone()?), None));
            }
            if is_device_or_pipe(path) || is_descriptor_path(path) {
                return Ok((Some(File::options().append(true).open(path)?), None));
            }
            let target_path = resolve_links(path)?;
            let directory = target_path.parent().context("the path has no parent directory")?;
            let mut temp_paths = lock_temp_paths();
            let temp_file =
                Builder::new().prefix(".hotelling-").make_in(directory, |path| File::create_new(path))?;
            temp_paths.push(temp_file.path().into());
            if let Ok(metadata) = target_path.metadata() {
                ensure!(!metadata.permissions().readonly(), "the file is read-only");
                fs::set_permissions(&temp_file, metadata.permissions())?;
            }
            let (file, temp_path) = temp_file.into_parts();
            Ok((Some(file), Some((temp_path, target_path))))
        };
        let (file, pending_rename) = open_file().with_context(|| describe_write_error(path))?;
        Ok(Self { path: path.into(), file, pending_rename })
    }

    pub fn create_file_with_content(path: &Path, content: &[u8]) -> Result<Self> {
        let mut file = Self::create_file(path)?;
        file.write_bytes(content).map(|()| file)
    }

    pub fn is_terminal(&self) -> bool {
        self.file.as_ref().map_or(io::stdout().is_terminal(), File::is_terminal)
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        // The `ErrorKind` is discarded, because only `BrokenPipe` on standard output must exit with code 0.
        match &mut self.file {
            Some(file) => file
                .write_all(bytes)
                .map_err(|error| anyhow!("{}: {error}", describe_write_error(&self.path))),
            None => print_bytes(bytes),
        }
    }

    pub fn overwrite_start(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.iter_mut().try_for_each(Seek::rewind).with_context(|| describe_write_error(&self.path))?;
        self.write_bytes(bytes)
    }
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        terminal::clear_progress();
    }
    Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?)
}

/// Renames the files to their final paths. A file that is dropped instead has its temporary file removed.
pub fn commit_files(files: Vec<OutputFile>) -> Result<()> {
    let _signal_guard = lock_temp_paths();
    for OutputFile { path, file, pending_rename } in files {
        drop(file);
        if let Some((temp_path, target_path)) = pending_rename {
            temp_path
                .persist(target_path)
                .map_err(|persist_error| persist_error.error)
                .with_context(|| describe_write_error(&path))?;
        }
    }
    Ok(())
}

pub fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Rejects, before the input is read, outputs that cannot be written or would replace an input or each other.
pub fn validate_outputs<'a>(
    outputs: &[(Option<&PathBuf>, OutputKind)],
    input_paths: impl Iterator<Item = &'a PathBuf> + Clone,
) -> Result<()> {
    let outputs: Vec<_> = outputs.iter().filter_map(|&(path, kind)| Some((path?, kind))).collect();
    if !outputs.is_empty() {
        install_signal_handler().context("cannot install the signal handler")?;
    }
    let mut target_paths = Vec::new();
    for (path, kind) in outputs {
        validate_format(path, kind).with_context(|| describe_write_error(path))?;
        if is_standard_stream(path) || is_device_or_pipe(path) {
            continue;
        }
        if let Ok(output_handle) = Handle::from_path(path) {
            let input_handles =
                input_paths.clone().filter(|input_path| !is_device_or_pipe(input_path)).map(|input_path| {
                    if is_standard_stream(input_path) {
                        Handle::stdin()
                    } else {
                        Handle::from_path(input_path)
                    }
                });
            let is_input = input_handles.flatten().any(|input_handle| input_handle == output_handle);
            ensure!(!is_input, "{}: it is also an input", describe_write_error(path));
        }
        if let Some((_, target_path)) = OutputFile::create_file(path)?.pending_rename {
            ensure!(
                !target_paths.contains(&target_path),
                "{}: it is named for two outputs",
                describe_write_error(path)
            );
            target_paths.push(target_path);
        }
    }
    Ok(())
}

fn validate_format(path: &Path, kind: OutputKind) -> Result<()> {
    let valid_extensions: &[&str] = match kind {
        OutputKind::Model => &["json"],
        OutputKind::Scores => &["csv", "tsv", "tab", "npy"],
        OutputKind::Table => &["csv", "tsv", "tab"],
        OutputKind::Figure => &["svg", "png"],
    };
    let extension = get_extension(path);
    let is_format_extension =
        FORMAT_EXTENSIONS.split_whitespace().any(|known_extension| known_extension == extension);
    ensure!(
        !is_format_extension || valid_extensions.contains(&&*extension),
        "the extension is .{extension}, expected .{}",
        valid_extensions.join(" or .")
    );
    ensure!(
        extension != "png" || cfg!(feature = "png"),
        "the extension .png requires a build with `--features png`; use .svg in this build"
    );
    ensure!(
        !is_standard_stream(path) || valid_extensions[0] == "csv",
        "{} is -, expected a file path; standard output accepts only tables",
        if kind == OutputKind::Model { "--model" } else { "--plot" }
    );
    ensure!(!path.is_dir(), "the path is a directory, expected a file");
    Ok(())
}

fn is_device_or_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// Whether `path` names an open file descriptor, whose file must be neither replaced nor truncated.
fn is_descriptor_path(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}

/// Standard output or standard error, if it is redirected to the regular file at `path`.
fn find_standard_stream(path: &Path) -> Option<Handle> {
    let output_handle = path.is_file().then(|| Handle::from_path(path).ok())??;
    [Handle::stdout(), Handle::stderr()].into_iter().flatten().find(|stream| *stream == output_handle)
}

/// The canonical path, so that a link's target is replaced and not the link.
fn resolve_links(path: &Path) -> Result<PathBuf> {
    path.canonicalize().or_else(|_| {
        let path = std::path::absolute(path)?;
        let (directory, name) = path.parent().zip(path.file_name()).context("the path has no file name")?;
        Ok(directory.canonicalize()?.join(name))
    })
}

fn describe_write_error(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
