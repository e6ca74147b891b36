//! Matrix views and the methods of a fitted model.

mod construction;
mod element_types;
mod imputation;
mod monitoring;
mod residual_norms;
mod rotation;
mod sparse_statistics;
mod transform;
mod verify;
mod views;
