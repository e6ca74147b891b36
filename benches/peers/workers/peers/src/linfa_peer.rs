//! linfa's PCA. It accepts only f64, so its time includes the conversion of other types.

use linfa::{DatasetBase, traits::Fit};
use linfa_reduction::Pca;
use ndarray::{ArrayView2, ShapeBuilder};
use protocol::{Result, RunOutput, RunRequest, RunResponse};

use crate::input::InputElements;

pub fn run_benchmark(request: &RunRequest) -> Result<RunResponse> {
    let input = InputElements::<f64>::read_elements(request)?;
    let (seconds, model) = request.measure_time(|| -> Result<Pca<f64>> {
        let elements = input.convert_elements();
        let x = ArrayView2::from_shape(request.shape.strides(request.strides), &elements)?;
        Ok(Pca::params(request.k).fit(&DatasetBase::from(x))?)
    });
    let model = model?;
    let components: Vec<f64> = model.components().iter().copied().collect();
    request
        .write_output(seconds, RunOutput::from_eigenpairs(&model.explained_variance().to_vec(), &components))
}
