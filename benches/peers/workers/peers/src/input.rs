//! Conversion of the input from its storage type to the type in which a peer computes.

use std::borrow::Cow;

use half::{bf16, f16};
use protocol::{Pod, Result, RunRequest};
use rayon::prelude::*;

/// A type in which the peers compute.
pub trait Float: Pod + Send + Sync + From<f32> + Into<f64> {
    /// The name of the type in a request.
    const DTYPE: &str;
}

impl Float for f32 {
    const DTYPE: &str = "f32";
}

impl Float for f64 {
    const DTYPE: &str = "f64";
}

/// The elements of the input matrix, in their storage type.
pub enum InputElements<T> {
    Native(Vec<T>),
    /// A function that owns the stored elements and returns a converted copy.
    Convertible(Box<dyn Fn() -> Vec<T>>),
}

impl<T: Float> InputElements<T> {
    /// Reads the input of `request`.
    pub fn read_elements(request: &RunRequest) -> Result<Self> {
        match request.dtype.as_str() {
            dtype if dtype == T::DTYPE => Ok(Self::Native(request.read_input("x")?)),
            "f32" => Self::read_convertible_elements::<f32>(request),
            "f16" => Self::read_convertible_elements::<f16>(request),
            "bf16" => Self::read_convertible_elements::<bf16>(request),
            "u8" => Self::read_convertible_elements::<u8>(request),
            "i8" => Self::read_convertible_elements::<i8>(request),
            "u16" => Self::read_convertible_elements::<u16>(request),
            "i16" => Self::read_convertible_elements::<i16>(request),
            dtype => {
                Err(format!("`dtype` is {dtype}, expected a type that converts losslessly to {}", T::DTYPE)
                    .into())
            }
        }
    }

    fn read_convertible_elements<S: Pod + Sync + Into<f32>>(request: &RunRequest) -> Result<Self> {
        let stored_elements = request.read_input::<S>("x")?;
        Ok(Self::Convertible(Box::new(move || {
            stored_elements.par_iter().map(|&value| T::from(value.into())).collect()
        })))
    }

    /// The elements as `T`. A peer calls this inside its timed region.
    pub fn convert_elements(&self) -> Cow<'_, [T]> {
        match self {
            Self::Native(elements) => Cow::Borrowed(elements),
            Self::Convertible(convert_elements) => Cow::Owned(convert_elements()),
        }
    }
}
