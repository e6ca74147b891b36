//! The pipeline that fits a model to data.
//!
//! ```text
//! source → column moments → ScaledProblem → Plan → solve → assess → Accept | Refine | Escalate → Model
//! ```

mod back_projection;
mod batch_buffer;
mod batches;
mod build_model;
mod correction;
mod covariance_matrix;
mod data_operator;
mod direct;
mod driver;
mod error_bounds;
mod integer_gram;
mod iterative;
mod layout;
mod operation;
mod partitions;
mod pass;
mod pass_result;
mod plan;
mod probe;
mod problem;
mod refinement;

pub use batches::{BatchSource, Sink, fit_batches, read_batches, read_row_batches};
pub use covariance_matrix::fit_covariance_matrix;
pub use driver::{fit_in_memory, fit_moments};
pub use layout::Side;
pub use partitions::fit_partitions;
pub use pass::Pass;
pub use pass_result::PassResult;
pub use plan::{Solver, count_guarded_vectors, get_max_first_pass_order};
pub use problem::{ColumnScaling, Preprocessing};
