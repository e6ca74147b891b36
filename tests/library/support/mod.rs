//! Generators, oracles and assertions shared by the tests and the fuzz targets.

/// Expands each generic function `name` into the tests `name::f32` and `name::f64`.
#[macro_export]
macro_rules! test_both_types {
    ($($(#[$attribute:meta])* $name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn f32() {
                super::$name::<f32>();
            }

            #[test]
            $(#[$attribute])*
            fn f64() {
                super::$name::<f64>();
            }
        }
    )+};
}

/// Asserts that a result is an error that matches a pattern.
#[macro_export]
macro_rules! assert_error {
    ($result:expr, $pattern:pat $(if $guard:expr)?) => {
        match $result.err() {
            Some($pattern) $(if $guard)? => {}
            other => panic!("expected {}, actual {other:?}", stringify!($pattern $(if $guard)?)),
        }
    };
}

/// Evaluates `$body` with `$data` bound to the dense or sparse view of a [`MatrixStorage`] matrix.
#[macro_export]
macro_rules! with_view {
    ($storage:expr, |$data:ident| $body:expr) => {
        match $storage.get_view() {
            $crate::support::StorageView::Dense($data) => $body,
            $crate::support::StorageView::Sparse($data) => $body,
        }
    };
}

mod accuracy;
mod algebra;
mod cases;
mod double_double;
mod eigenpairs;
mod files;
mod fit_paths;
mod generate;
mod oracle;
mod partitions;
mod residuals;

pub use {
    accuracy::*, algebra::*, cases::*, eigenpairs::*, files::*, fit_paths::*, generate::*, oracle::*,
    partitions::*, residuals::*,
};
