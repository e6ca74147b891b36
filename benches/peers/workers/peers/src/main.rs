//! Runs one request with a Rust peer. `harness/registry.py` selects the peers of each case.

mod faer_peer;
mod input;
mod linfa_peer;
mod nalgebra_peer;

use protocol::Result;

fn main() -> Result<()> {
    protocol::serve_request(|request| {
        match (request.implementation.as_str(), request.compute_dtype.as_str()) {
            ("faer" | "faer 1 thread", "f32") => faer_peer::run_benchmark::<f32>(request),
            ("faer" | "faer 1 thread", "f64") => faer_peer::run_benchmark::<f64>(request),
            ("nalgebra" | "nalgebra row-major", "f32") => nalgebra_peer::run_benchmark::<f32>(request),
            ("nalgebra" | "nalgebra row-major", "f64") => nalgebra_peer::run_benchmark::<f64>(request),
            ("linfa", _) => linfa_peer::run_benchmark(request),
            (name, dtype) => Err(format!(
                "`implementation` is {name} ({dtype}), expected faer, nalgebra or linfa (f32 or f64)"
            )
            .into()),
        }
    })
}
