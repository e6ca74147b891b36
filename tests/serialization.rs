//! Models and accumulators round-trip exactly through serialization, and corrupted files are rejected.
#![cfg(feature = "serde")]

use std::process::Command;

use approx::assert_relative_eq;
use hotelling::{Covariance, ElementType, MatRef, MissingPolicy, Model, Pca, Solver, Weighted};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

// Never regenerate these fixtures: they represent files that users have already stored.
const MODEL_V1_JSON: &str = include_str!("stored/model-v1.json");
const COVARIANCE_V1_JSON: &str = include_str!("stored/covariance-v1.json");
const MODEL_V1_BYTES: &[u8] = include_bytes!("stored/model-v1.postcard");
const COVARIANCE_V1_BYTES: &[u8] = include_bytes!("stored/covariance-v1.postcard");
// The version 1 values with edited types and added fields, encoded by a separate program that follows
// docs/storage.md.
const MODEL_V2_JSON: &str = include_str!("stored/model-v2.json");
const COVARIANCE_V2_JSON: &str = include_str!("stored/covariance-v2.json");
const MODEL_V2_BYTES: &[u8] = include_bytes!("stored/model-v2.postcard");
const COVARIANCE_V2_BYTES: &[u8] = include_bytes!("stored/covariance-v2.postcard");

fn generate_uniform_values(seed: u64, value_count: usize) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..value_count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Round-trips `value` through JSON text, JSON with sorted keys, and a non-self-describing binary format.
fn round_trip_each_format<T: Serialize + DeserializeOwned>(value: &T) -> [T; 3] {
    [
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap(),
        serde_json::from_value(serde_json::to_value(value).unwrap()).unwrap(),
        postcard::from_bytes_exact(&serialize_postcard(value)).unwrap(),
    ]
}

fn serialize_postcard(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).unwrap()
}

fn get_deserialization_error<T: DeserializeOwned>(json: &str, edits: &[(&str, Value)]) -> String {
    let mut document: Value = serde_json::from_str(json).unwrap();
    for (pointer, value) in edits {
        *document.pointer_mut(pointer).unwrap() = value.clone();
    }
    let error = serde_json::from_str::<T>(&document.to_string()).err();
    error.unwrap_or_else(|| panic!("expected a deserialization error for edits {edits:?}")).to_string()
}

/// Computes entry `j` of `p` from a `row` of random numbers; the arguments are (`row`, `p`, `j`).
type EntryFn = fn(&[f64], usize, usize) -> f64;

/// Uniform, large mean, near overflow, near underflow, graded, rank one, constant columns, and constant.
const ENTRY_FUNCTIONS: [EntryFn; 8] = [
    |row, _, j| row[j],
    |row, _, j| row[j] + 1e9,
    |row, _, j| row[j] * 1e140,
    |row, _, j| row[j] * 1e-140,
    |row, p, j| row[0] + row[j] * 1e-12_f64.powf(j as f64 / p as f64),
    |row, _, j| row[0] * (j + 1) as f64,
    |row, _, j| if j % 2 == 0 { row[j] } else { 7.0 },
    |_, _, _| -0.0,
];

fn generate_datasets() -> impl Iterator<Item = (Vec<f64>, usize, usize)> {
    [(2, 1), (9, 20), (300, 13)].into_iter().flat_map(|(n, p)| {
        ENTRY_FUNCTIONS.into_iter().map(move |compute_entry| {
            let uniform_values = generate_uniform_values(1, n * p);
            (
                uniform_values
                    .chunks(p)
                    .flat_map(|row| (0..p).map(move |j| compute_entry(row, p, j)))
                    .collect(),
                n,
                p,
            )
        })
    })
}

#[test]
fn model_round_trips_exactly() {
    for (entries, n, p) in generate_datasets() {
        let (x, weights) = (MatRef::from_row_major(&entries, n, p).unwrap(), vec![1.7; n]);
        let entries_f32: Vec<_> = entries.iter().map(|x| x.clamp(-1e30, 1e30) as f32).collect();
        let entries_i16: Vec<_> = entries.iter().map(|x| (100.0 * x) as i16).collect();
        for solver in [Solver::Covariance, Solver::Gram, Solver::MatrixFree] {
            let pca = Pca::new().solver(solver);
            let names = (0..p).map(|j| format!("\"größe\"\n{j}"));
            for model in [
                pca.fit(x).unwrap().with_names(names).unwrap(),
                pca.fit(x).unwrap().truncate(1).unwrap(),
                pca.fit(MatRef::from_row_major(&entries_f32, n, p).unwrap()).unwrap(),
                pca.clone().standardize(true).whiten(true).fit(Weighted::new(x, &weights)).unwrap(),
                pca.fit(x).unwrap().with_missing_policy(MissingPolicy::Iterative),
                pca.fit(MatRef::from_row_major(&entries_i16, n, p).unwrap()).unwrap(),
                Model::from_components(x, &entries[..p], &vec![2.0; p], &vec![0.0; n], 0.0, 0).unwrap(),
                pca.center(false).variance_fraction(0.9).fit(x).unwrap(),
            ] {
                round_trip_each_format(&model).iter().for_each(|copy| assert_eq!(*copy, model));
            }
        }
    }
}

#[test]
fn accumulator_round_trips_with_identical_fit() {
    for (entries, n, p) in generate_datasets() {
        let mut accumulator = Covariance::new(p).unwrap();
        accumulator.update(MatRef::from_row_major(&entries, n, p).unwrap()).unwrap();
        accumulator.decay(0.9).unwrap();
        accumulator.update_row(&entries[..p]).unwrap();
        for copy in round_trip_each_format(&accumulator) {
            assert_eq!(serialize_postcard(&copy), serialize_postcard(&accumulator));
            assert_eq!(copy.count(), n as u64 + 1);
            assert_eq!(copy.covariance(1).unwrap(), accumulator.covariance(1).unwrap());
            let fit_accumulator = |accumulator| Pca::new().fit_covariance(accumulator).unwrap();
            assert_eq!(fit_accumulator(&copy), fit_accumulator(&accumulator));
        }
    }
}

#[test]
fn deserialized_accumulator_updates_identically() {
    let (n, p) = (9000, 50); // Above the threshold for f32 arithmetic.
    let entries: Vec<_> = generate_uniform_values(2, n * p).into_iter().map(|x| x as f32).collect();
    let x = MatRef::from_row_major(&entries, n, p).unwrap();
    let mut accumulator = Covariance::new(p).unwrap();
    for decay_factor in [1.0, 0.0, 0.5] {
        accumulator.decay(decay_factor).unwrap();
        let copies = round_trip_each_format(&accumulator);
        accumulator.update(x).unwrap();
        for mut copy in copies {
            copy.update(x).unwrap();
            assert_eq!(serialize_postcard(&copy), serialize_postcard(&accumulator));
            let fit_accumulator = |accumulator| Pca::new().fit_covariance(accumulator).unwrap();
            assert_eq!(fit_accumulator(&copy), fit_accumulator(&accumulator));
        }
    }
}

#[test]
fn version_1_model_matches_prcomp() {
    // R: prcomp(USArrests, scale. = TRUE), with the library's sign convention.
    let model: Model = serde_json::from_str(MODEL_V1_JSON).unwrap();
    assert_eq!(model.names().unwrap(), ["Murder", "Assault", "UrbanPop", "Rape"]);
    assert_relative_eq!(model.standard_deviations()[..], [1.5748783, 0.9948694][..], epsilon = 1e-7);
    let alabama_scores = model.transform_row(&[13.2, 236.0, 58.0, 21.2]).unwrap();
    assert_relative_eq!(alabama_scores[..], [0.9756604, -1.1220012][..], epsilon = 1e-7);
    assert_eq!(postcard::from_bytes_exact::<Model>(MODEL_V1_BYTES).unwrap(), model);
}

#[test]
fn version_1_accumulator_matches_r_cov() {
    // R: colMeans(USArrests) and cov(USArrests).
    let accumulator: Covariance = serde_json::from_str(COVARIANCE_V1_JSON).unwrap();
    assert_eq!(accumulator.count(), 50);
    assert_relative_eq!(accumulator.mean()[..], [7.788, 170.76, 65.54, 21.232][..], epsilon = 1e-12);
    let assault_covariances = [291.0624, 6945.1657, 312.2751, 519.2691];
    assert_relative_eq!(accumulator.covariance(1).unwrap().row(1), &assault_covariances[..], epsilon = 1e-4);
    assert_eq!(
        serialize_postcard(&postcard::from_bytes_exact::<Covariance>(COVARIANCE_V1_BYTES).unwrap()),
        serialize_postcard(&accumulator)
    );
}

#[test]
fn version_1_files_migrate_to_version_2() {
    let model: Model = serde_json::from_str(MODEL_V1_JSON).unwrap();
    assert!(model.is_centered() && model.selection_report().is_none());
    assert_eq!((model.element_type(), model.missing_policy()), (ElementType::F64, MissingPolicy::Error));
    let (original_json, migrated_json): (Value, _) =
        (serde_json::from_str(MODEL_V1_JSON).unwrap(), serde_json::to_value(&model).unwrap());
    assert_eq!(migrated_json["format_version"], 2);
    original_json["payload"]
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(migrated_json["payload"][key], *value));

    let accumulator: Covariance = serde_json::from_str(COVARIANCE_V1_JSON).unwrap();
    assert_eq!(serde_json::to_value(accumulator).unwrap()["payload"]["squared_weight_ratio"], 1.0 / 50.0);
}

#[test]
fn version_2_files_are_read_and_written_exactly() {
    fn assert_exact_round_trip<T: Serialize + DeserializeOwned>(json: &str, bytes: &[u8]) -> T {
        let value: T = postcard::from_bytes_exact(bytes).unwrap();
        assert_eq!(serde_json::to_value(&value).unwrap(), serde_json::from_str::<Value>(json).unwrap());
        assert_eq!(serialize_postcard(&serde_json::from_str::<T>(json).unwrap()), bytes);
        value
    }
    let model: Model = assert_exact_round_trip(MODEL_V2_JSON, MODEL_V2_BYTES);
    assert_eq!((model.element_type(), model.missing_policy()), (ElementType::F16, MissingPolicy::Iterative));
    assert_eq!(model.selection_report().unwrap().thresholds, [1.5, 0.9, 0.8, 0.7]);
    let imputed_row = model
        .with_missing_policy(MissingPolicy::Mean)
        .impute_missing(MatRef::from_row_major(&[f64::NAN; 4], 1, 4).unwrap());
    assert_relative_eq!(imputed_row.unwrap().as_slice(), &[8.0, 170.0, 65.0, 21.0][..], max_relative = 1e-15);
    let accumulator: Covariance = assert_exact_round_trip(COVARIANCE_V2_JSON, COVARIANCE_V2_BYTES);
    assert_eq!(Pca::new().fit_covariance(&accumulator).unwrap().element_type(), ElementType::I16);
}

#[test]
fn fields_must_match_version() {
    let message = get_deserialization_error::<Model>(MODEL_V1_JSON, &[("/format_version", json!(2))]);
    assert!(message.contains("missing field `centered`"), "{message}");
    let message = get_deserialization_error::<Model>(MODEL_V2_JSON, &[("/format_version", json!(1))]);
    assert!(message.contains("version 1 has no field `centered`"), "{message}");
}

#[test]
fn reports_version_or_format_mismatch_before_payload_errors() {
    let version_3_edits = [("/format_version", json!(3)), ("/payload", json!({ "mean": "other" }))];
    assert!(
        get_deserialization_error::<Model>(MODEL_V1_JSON, &version_3_edits).contains("format version is 3")
    );
    assert!(
        get_deserialization_error::<Covariance>(COVARIANCE_V1_JSON, &version_3_edits)
            .contains("format version is 3")
    );
    assert!(
        get_deserialization_error::<Model>(COVARIANCE_V1_JSON, &[])
            .contains("is \"hotelling.covariance\", expected")
    );
    assert!(
        get_deserialization_error::<Covariance>(MODEL_V1_JSON, &[])
            .contains("is \"hotelling.model\", expected")
    );
}

#[test]
fn errors_identify_corrupted_field() {
    for (field, value, expected) in [
        ("components", json!([]), "0 components"),
        ("samples", json!(1), "2 components for 1 samples"),
        ("names", json!(["a"]), "names has length 1"),
        ("divisor", json!(0.0), "divisor is 0.0"),
        ("scale/2", json!(-1.0), "scale[2] is -1.0"),
        ("mean_correction", json!([0.0]), "mean_correction has length 1"),
        ("is_signal", json!([true]), "is_signal has length 1"),
        ("explained_variance/1", json!(9.0), "explained_variance[0] is less than the next"),
        ("components/1", json!([1.0]), "in components[1], row has length 1"),
        ("components/1/0", json!(0.9), "components[1] is not a unit vector"),
        ("mean/0", json!(7.8), "checksum"),
        ("names/0", json!("murder"), "checksum"),
        ("whiten", json!(true), "checksum"),
    ] {
        let message =
            get_deserialization_error::<Model>(MODEL_V1_JSON, &[(&format!("/payload/{field}"), value)]);
        assert!(message.contains(expected), "{message}");
    }
    for (field, value, expected) in [
        ("count", json!(0), "0 rows"),
        ("mean", json!([]), "0 columns"),
        ("mean", json!(vec![0; 100_000]), "expected 100000"),
        ("weight", json!(-1.0), "weight is -1.0"),
        ("variances/3", json!(-1.0), "variances[3] is -1.0"),
        ("covariances/3", json!([1.0]), "in covariances[3], row has length 1"),
        ("covariances/1/1", json!(1e9), "columns 1 and 3 have a correlation beyond"),
        ("count", json!(51), "checksum"),
    ] {
        let message = get_deserialization_error::<Covariance>(
            COVARIANCE_V1_JSON,
            &[(&format!("/payload/{field}"), value)],
        );
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn detects_each_bit_flip_and_truncation() {
    fn assert_corruption_detected<T: DeserializeOwned>(bytes: &[u8]) {
        for offset in 0..bytes.len() {
            assert!(postcard::from_bytes_exact::<T>(&bytes[..offset]).is_err(), "truncated at {offset}");
            for bit in 0..8 {
                let mut corrupted_bytes = bytes.to_vec();
                corrupted_bytes[offset] ^= 1 << bit;
                assert!(
                    postcard::from_bytes_exact::<T>(&corrupted_bytes).is_err(),
                    "byte {offset}, bit {bit}"
                );
            }
        }
    }
    assert_corruption_detected::<Model>(MODEL_V1_BYTES);
    assert_corruption_detected::<Covariance>(COVARIANCE_V1_BYTES);
    assert_corruption_detected::<Model>(MODEL_V2_BYTES);
    assert_corruption_detected::<Covariance>(COVARIANCE_V2_BYTES);
}

/// Spawns one subprocess of this test per shard, and merges the accumulators that they print.
#[test]
fn merged_subprocess_shards_match_in_memory_fit() {
    let (p, shard_offsets) = (7, [0, 1, 1, 200, 3000]);
    let entries: Vec<_> = generate_uniform_values(3, 3000 * p)
        .iter()
        .enumerate()
        .map(|(i, x)| 1e6 + x + i as f64 * 1e-4)
        .collect();
    let x = MatRef::from_row_major(&entries, 3000, p).unwrap();
    let mut accumulator = Covariance::new(p).unwrap();
    if let Ok(shard_index) = std::env::var("HOTELLING_TEST_SHARD") {
        let shard_index: usize = shard_index.parse().unwrap();
        accumulator.update(x.row_range(shard_offsets[shard_index]..shard_offsets[shard_index + 1])).unwrap();
        return eprint!("{}", serde_json::to_string(&accumulator).unwrap());
    }
    for shard_index in 0..shard_offsets.len() - 1 {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "merged_subprocess_shards_match_in_memory_fit", "--nocapture"])
            .env("HOTELLING_TEST_SHARD", shard_index.to_string())
            .output();
        accumulator.merge(&serde_json::from_slice(&output.unwrap().stderr).unwrap()).unwrap();
    }
    let (merged_model, expected) =
        (Pca::new().fit_covariance(&accumulator).unwrap(), Pca::new().fit(x).unwrap());
    assert_eq!(merged_model.n_samples(), 3000);
    assert_relative_eq!(merged_model.mean(), expected.mean(), max_relative = 1e-15);
    assert_relative_eq!(
        merged_model.explained_variance(),
        expected.explained_variance(),
        max_relative = 1e-12
    );
    assert_relative_eq!(merged_model.loadings().as_slice(), expected.loadings().as_slice(), epsilon = 1e-10);
}
