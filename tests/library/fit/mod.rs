//! Fitting: accuracy, options, batches, the accumulator, block boundaries, determinism and errors.

mod accumulator;
mod adversarial_inputs;
mod batches;
mod boundaries;
mod determinism;
mod errors;
mod identities;
mod integers;
mod near_constant_columns;
mod noise;
mod options;
mod partitions;
mod progress;
mod published;
mod real_data;
mod reduced_precision;
mod references;
mod sparse;
mod spectra;
mod weights;
mod wide_data;
