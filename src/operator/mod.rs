//! The centered, scaled and weighted data Z as a linear operator. Z is never materialized.

mod blocking;
mod column_transform;
mod cross_product;
mod epilogue;
mod normal_equations;
mod packing;
mod products;
mod projector;
mod residual;
mod sparse;
mod subspace;
mod view;

pub use column_transform::{ColumnTransform, MAX_DEFERRED_MEAN_SQUARE_RATIO};
pub use cross_product::{
    Arithmetic, CrossProductSums, compute_column_statistics, compute_cross_product,
    estimate_cross_product_cost,
};
pub use epilogue::{ProductBlock, add_squared_row_norms};
pub use normal_equations::apply_normal_equations;
pub use products::{matmul, premultiply_data};
pub use projector::Projector;
pub use residual::sum_squared_residuals;
pub use subspace::SubspaceProjection;
pub use view::CenteredView;
