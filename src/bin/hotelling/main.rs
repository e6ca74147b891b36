//! The `hotelling` command: principal component analysis of files, with tables and figures.
//!
//! `format` parses bytes into rows, `data` joins files into one data set that can be read in passes,
//! `output` and `figure` write results, and `commands` calls the library between them.

mod analysis;
mod args;
mod commands;
mod data;
mod figure;
mod format;
mod memory;
mod output;
mod saved_model;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let command = args::Command::parse();
    let command_result = memory::start_thread_pool().and_then(|()| commands::run_command(&command));
    terminal::clear_progress();
    match command_result {
        Err(error) if !is_broken_pipe(&error) => {
            terminal::print_diagnostic("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whether a reader such as `head` has closed standard output.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
