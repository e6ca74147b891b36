//! Benchmarks of fitting, and of the methods of a fitted model.

use hotelling::{
    ComponentCriterion, Covariance, Data, Element, Mat, MatRef, MissingPolicy, Model, Pca, Real, Solver,
    Weighted,
};
use protocol::{Operation, Result, RunOutput, RunRequest, RunResponse};

use crate::measure_call;

/// Measures a fit of `x`, or a method of the shared model on `x`.
pub fn measure_unbatched_pca<D: Data + Copy>(request: &RunRequest, x: D) -> Result<RunResponse> {
    match request.operation {
        Operation::Fit if request.weighted => {
            let weights = request.read_reference("weights")?;
            measure_fit(request, |pca| pca.fit(Weighted::new(x, &weights)))
        }
        Operation::Fit => measure_fit(request, |pca| pca.fit(x)),
        Operation::FitTransform => {
            let pca = build_pca(request);
            let convert_result = |(model, scores)| RunOutput {
                result_rows: select_checked_rows(request, &scores).result_rows,
                ..convert_model(&model)
            };
            measure_call(request, || pca.fit_transform(x), convert_result)
        }
        _ => measure_model_method(request, x),
    }
}

/// Measures a fit that receives `x` in batches of `batch_size` rows, or columns for `column-batches`.
pub fn measure_batched_fit<T: Element>(
    request: &RunRequest,
    x: MatRef<T>,
    batch_size: usize,
) -> Result<RunResponse> {
    let list_ranges = |length: usize| {
        (0..length).step_by(batch_size).map(move |start| start..length.min(start + batch_size))
    };
    let list_batches = || list_ranges(x.rows()).map(|range| x.row_range(range));
    match request.interface.as_str() {
        "accumulator" => measure_fit(request, |pca| {
            let mut accumulator = Covariance::new(x.cols())?;
            list_batches().try_for_each(|batch| accumulator.update(batch))?;
            pca.fit_covariance(&accumulator)
        }),
        "batches" => measure_fit(request, |pca| {
            pca.fit_batches(|sink| Ok(list_batches().try_for_each(|batch| sink.push(batch))?))
        }),
        "column-batches" => measure_fit(request, |pca| {
            let list_column_batches = || list_ranges(x.cols()).map(|range| x.col_range(range));
            pca.fit_column_batches(|sink| Ok(list_column_batches().try_for_each(|batch| sink.push(batch))?))
        }),
        "partitions" => measure_fit(request, |pca| {
            pca.fit_partitions(|pass| {
                let mut batches = list_batches();
                let mut merged_result =
                    pass.process_batch(batches.next().ok_or("`x` has 0 rows, expected at least 1")?)?;
                batches.try_for_each(|batch| merged_result.merge_result(pass.process_batch(batch)?))?;
                Ok(merged_result)
            })
        }),
        interface => Err(format!(
            "`interface` is {interface}, expected accumulator, batches, column-batches or partitions"
        )
        .into()),
    }
}

/// Measures a fit that accumulates one row at a time.
pub fn measure_row_updates<'a, T: Real>(
    request: &RunRequest,
    rows: impl Iterator<Item = &'a [T]> + Clone,
) -> Result<RunResponse> {
    measure_fit(request, |pca| {
        let mut accumulator = Covariance::new(request.cols)?;
        rows.clone().try_for_each(|row| accumulator.update_row(row))?;
        pca.fit_covariance(&accumulator)
    })
}

/// Measures the reconstruction of rows from `scores` by the shared model.
pub fn measure_inverse_transform<T: Real>(request: &RunRequest, scores: MatRef<T>) -> Result<RunResponse> {
    let model = fit_shared_model(request)?;
    measure_call(request, || model.inverse_transform(scores), |rows| select_checked_rows(request, &rows))
}

fn build_pca(request: &RunRequest) -> Pca {
    let solver = match request.solver.as_str() {
        "covariance" => Solver::Covariance,
        "gram" => Solver::Gram,
        "matrix-free" => Solver::MatrixFree,
        _ => Solver::Auto,
    };
    let pca = Pca::new()
        .solver(solver)
        .center(!request.uncentered)
        .standardize(request.standardize)
        .whiten(request.whiten);
    let pca = pca.with_missing_policy(match request.imputation.as_deref() {
        Some("mean") => MissingPolicy::Mean,
        Some(_) => MissingPolicy::Iterative,
        None => MissingPolicy::Error,
    });
    match request.fraction {
        Some(fraction) => pca.variance_fraction(fraction),
        None if request.minka => pca.select_components(ComponentCriterion::Minka),
        None => pca.components(request.k),
    }
}

fn measure_fit(
    request: &RunRequest,
    fit_model: impl Fn(&Pca) -> hotelling::Result<Model>,
) -> Result<RunResponse> {
    let (pca, mut solver) = (build_pca(request), None);
    let convert_result = |model: Model| {
        solver = Some(format!("{:?}", model.solver()));
        convert_model(&model)
    };
    let mut response = measure_call(request, || fit_model(&pca), convert_result)?;
    response.solver = solver;
    Ok(response)
}

fn measure_model_method<D: Data + Copy>(request: &RunRequest, x: D) -> Result<RunResponse> {
    let model = fit_shared_model(request)?;
    let select_entries = |statistic: Vec<f64>| request.select_checked_rows(1, |i, _| statistic[i]);
    match request.operation {
        Operation::Transform => {
            measure_call(request, || model.transform(x), |scores| select_checked_rows(request, &scores))
        }
        Operation::Residuals => {
            measure_call(request, || model.residuals(x), |residuals| select_checked_rows(request, &residuals))
        }
        Operation::TSquared => measure_call(request, || model.t_squared(x), select_entries),
        Operation::ReconstructionError => {
            measure_call(request, || model.reconstruction_error(x), select_entries)
        }
        Operation::LogLikelihood => measure_call(request, || model.log_likelihood(x), select_entries),
        Operation::TransformInto => {
            let mut scores = vec![Real::from_f64(0.0); request.shape.0 * request.k];
            let measurement =
                measure_call(request, || model.transform_into(x, &mut scores), |()| RunOutput::default())?;
            let output =
                request.select_checked_rows(request.k, |i, j| Real::to_f64(scores[i * request.k + j]));
            let mut response = request.write_output(measurement.seconds, output)?;
            response.memory_bytes = measurement.memory_bytes;
            Ok(response)
        }
        operation => {
            Err(format!("`operation` is {operation:?}, expected a fit, a transform or a row statistic")
                .into())
        }
    }
}

/// Fits the model that all implementations apply. Fitting every component selects a direct solver.
fn fit_shared_model(request: &RunRequest) -> Result<Model> {
    let training_data = request.read_reference::<f64>("training_data")?;
    let training_data =
        MatRef::from_row_major(&training_data, training_data.len() / request.cols, request.cols)?;
    Ok(Pca::new().whiten(request.whiten).fit(training_data)?.truncate(request.k)?)
}

fn convert_model(model: &Model) -> RunOutput {
    RunOutput::from_eigenpairs(model.explained_variance(), model.components().to_mat().as_slice())
}

fn select_checked_rows<T: Real>(request: &RunRequest, matrix: &Mat<T>) -> RunOutput {
    request.select_checked_rows(matrix.cols(), |i, j| matrix[(i, j)].to_f64())
}
