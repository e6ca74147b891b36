//! The protocol between the harness and the Rust workers. A worker reads one [`RunRequest`] from a JSON
//! file, loads its arrays, times one operation, and prints a [`RunResponse`] as JSON.

use std::{
    fs::{self, File},
    hint::black_box,
    io::Read,
    path::{Path, PathBuf},
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

pub use bytemuck::Pod;
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The exit status of a worker whose first call exceeds the timeout, as in `timeout(1)`.
const TIMEOUT_EXIT_STATUS: i32 = 124;
/// Shorter calls are repeated within one sample, so that the cost of reading the clock is negligible.
const MIN_SAMPLE_SECONDS: f64 = 2e-3;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Fit,
    FitTransform,
    Transform,
    TransformInto,
    InverseTransform,
    Residuals,
    TSquared,
    ReconstructionError,
    LogLikelihood,
    Decompose,
    Values,
    Top,
    Smallest,
    Tridiagonal,
}

/// The fields of `Case` and `RunConfig` in the harness, where they are documented.
#[derive(Deserialize)]
pub struct RunRequest {
    pub implementation: String,
    pub operation: Operation,
    pub interface: String,
    pub shape: (usize, usize),
    pub strides: (usize, usize),
    pub cols: usize,
    pub k: usize,
    pub dtype: String,
    pub compute_dtype: String,
    pub layout: String,
    pub standardize: bool,
    pub whiten: bool,
    pub uncentered: bool,
    pub weighted: bool,
    pub minka: bool,
    pub fraction: Option<f64>,
    pub batch: Option<usize>,
    pub imputation: Option<String>,
    pub solver: String,
    pub leaf_order: Option<usize>,
    pub backend: Option<String>,
    pub sampling_seconds: f64,
    timeout_seconds: f64,
    best_peer_seconds: f64,
    input_directory: PathBuf,
    reference_directory: PathBuf,
    output_path: PathBuf,
    checked_rows: Vec<usize>,
}

/// The result of an operation, flattened. The parts that an operation does not compute are empty.
#[derive(Default)]
pub struct RunOutput {
    /// Variances or eigenvalues.
    pub eigenvalues: Vec<f64>,
    /// Components or eigenvectors, concatenated.
    pub eigenvectors: Vec<f64>,
    /// The checked rows of a row-wise result, concatenated.
    pub result_rows: Vec<f64>,
}

impl RunOutput {
    /// The output of a fit or an eigensolver.
    pub fn from_eigenpairs<T: Copy + Into<f64>>(eigenvalues: &[T], eigenvectors: &[T]) -> Self {
        let widen_slice = |numbers: &[T]| numbers.iter().map(|&number| number.into()).collect();
        Self {
            eigenvalues: widen_slice(eigenvalues),
            eigenvectors: widen_slice(eigenvectors),
            result_rows: vec![],
        }
    }
}

/// The measurements of a request. Its [`RunOutput`] is written to a file.
#[derive(Serialize)]
pub struct RunResponse {
    pub seconds: f64,
    pub memory_bytes: Option<usize>,
    pub solver: Option<String>,
    /// The lengths of `RunOutput::eigenvalues` and `RunOutput::eigenvectors`.
    output_lengths: [usize; 2],
}

/// Calls `run_benchmark` with the request in the file named by argument 1, and prints the response.
pub fn serve_request(run_benchmark: impl FnOnce(&RunRequest) -> Result<RunResponse>) -> Result<()> {
    let request_path = std::env::args().nth(1).ok_or("argument 1 is missing, expected a request file")?;
    let request = serde_json::from_slice(&fs::read(request_path)?)?;
    println!("{}", serde_json::to_string(&run_benchmark(&request)?)?);
    Ok(())
}

impl RunRequest {
    /// Reads an array of the input matrix: `x`, `offsets` or `indices`.
    pub fn read_input<T: Pod>(&self, array_name: &str) -> Result<Vec<T>> {
        read_array(&self.input_directory.join(array_name))
    }

    /// Reads an array stored with the reference result: the weights, or a part of the shared model.
    pub fn read_reference<T: Pod>(&self, array_name: &str) -> Result<Vec<T>> {
        read_array(&self.reference_directory.join(array_name))
    }

    /// The rows that the harness checks, from a row-wise result with `column_count` columns.
    pub fn select_checked_rows<T: Into<f64>>(
        &self,
        column_count: usize,
        get_entry: impl Fn(usize, usize) -> T,
    ) -> RunOutput {
        let get_entry = &get_entry;
        let get_row = |&i: &usize| (0..column_count).map(move |j| get_entry(i, j).into());
        RunOutput {
            result_rows: self.checked_rows.iter().flat_map(get_row).collect(),
            ..RunOutput::default()
        }
    }

    /// Returns the minimum time of `call` in seconds, and its first result. `harness/timing.py`
    /// implements the same loop for Python.
    pub fn measure_time<R>(&self, mut call: impl FnMut() -> R) -> (f64, R) {
        let (first_result, mut min_seconds) = self.run_with_timeout(|| {
            let start_time = Instant::now();
            (call(), start_time.elapsed().as_secs_f64())
        });
        let (mut total_seconds, mut sample_count) = (min_seconds, 1);
        while !self.should_stop_sampling(min_seconds, total_seconds, sample_count) {
            let call_count = (MIN_SAMPLE_SECONDS / min_seconds.max(1e-8)).ceil();
            let start_time = Instant::now();
            for _ in 0..call_count as usize {
                black_box(black_box(&mut call)());
            }
            let elapsed_seconds = start_time.elapsed().as_secs_f64();
            min_seconds = min_seconds.min(elapsed_seconds / call_count);
            total_seconds += elapsed_seconds;
            sample_count += 1;
        }
        (min_seconds, first_result)
    }

    fn should_stop_sampling(&self, min_seconds: f64, total_seconds: f64, sample_count: usize) -> bool {
        let is_slower_than_best =
            sample_count >= 2 && total_seconds > 0.05 && min_seconds > 2.0 * self.best_peer_seconds;
        is_slower_than_best
            || total_seconds >= self.sampling_seconds * if sample_count >= 3 { 1.0 } else { 5.0 }
    }

    /// Exits the process if `call` exceeds `timeout_seconds`.
    fn run_with_timeout<R>(&self, call: impl FnOnce() -> R) -> R {
        let timeout = Duration::from_secs_f64(self.timeout_seconds);
        // Dropping the sender on return disconnects the channel, which terminates the watchdog thread.
        let (_sender, receiver) = mpsc::channel::<()>();
        thread::spawn(move || {
            if receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                process::exit(TIMEOUT_EXIT_STATUS);
            }
        });
        call()
    }

    /// Writes `output` to `output_path`, and returns the response that describes it.
    pub fn write_output(&self, seconds: f64, output: RunOutput) -> Result<RunResponse> {
        let RunOutput { eigenvalues, eigenvectors, result_rows } = output;
        let output_lengths = [eigenvalues.len(), eigenvectors.len()];
        fs::write(
            &self.output_path,
            bytemuck::cast_slice(&[eigenvalues, eigenvectors, result_rows].concat()),
        )?;
        Ok(RunResponse { seconds, memory_bytes: None, solver: None, output_lengths })
    }
}

/// Reads a headerless native-endian array into a `Vec`, with the default alignment and page size.
fn read_array<T: Pod>(path: &Path) -> Result<Vec<T>> {
    let mut file = File::open(path)?;
    let mut elements = vec![T::zeroed(); file.metadata()?.len() as usize / size_of::<T>()];
    file.read_exact(bytemuck::cast_slice_mut(&mut elements))?;
    Ok(elements)
}
