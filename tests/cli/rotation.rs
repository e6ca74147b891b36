//! `--rotate`.

use crate::*;

fn compute_covariance(x: &[f64], y: &[f64]) -> f64 {
    let compute_mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let (x_mean, y_mean) = (compute_mean(x), compute_mean(y));
    x.iter().zip(y).map(|(x, y)| (x - x_mean) * (y - y_mean)).sum::<f64>() / (x.len() - 1) as f64
}

#[test]
fn rotated_scores_have_the_reported_correlations_and_variances() {
    let directory = TestDirectory::from_file("a.csv", ARRESTS);
    let murder_rates = parse_column(ARRESTS, "Murder");
    for method in ["varimax", "promax"] {
        let fit = directory.run_fit(&format!(
            "a.csv --standardize -k 2 --rotate {method} --scores s.csv --variables v.csv --model m.json"
        ));
        let (table, rotation) = (directory.read_file("s.csv"), &fit["rotation"]);
        let [first_scores, second_scores] = ["RC1", "RC2"].map(|name| parse_column(&table, name));
        let covariances =
            [&first_scores, &second_scores].map(|scores| compute_covariance(&first_scores, scores));
        assert_close(&get_numbers(&rotation["correlations"][0]), &covariances, 1e-10);
        let correlation = compute_covariance(&second_scores, &murder_rates)
            / compute_covariance(&murder_rates, &murder_rates).sqrt();
        assert_close(
            &parse_column(&directory.read_file("v.csv"), "correlation_RC2")[..1],
            &[correlation],
            1e-10,
        );
        // psych's definition of a factor's variance: the diagonal of Φ L Lᵀ.
        let [first_loadings, second_loadings] = [0, 1].map(|i| get_numbers(&rotation["loadings"][i]));
        let terms = first_loadings.iter().zip(second_loadings).map(|(a, b)| a * (a + covariances[1] * b));
        assert_close(&get_numbers(&rotation["explained_variance"])[..1], &[terms.sum()], 1e-10);
        // Rotation preserves the sum of prcomp's variances 2.4802416 and 0.9897652.
        assert_close(&[get_numbers(&rotation["explained_variance"]).iter().sum()], &[3.4700068], 1e-6);
        assert_eq!(directory.run_command(&format!("transform m.json a.csv --rotate {method}")).0, table);
    }
}

#[test]
fn tables_and_figures_show_the_factors() {
    let directory = TestDirectory::from_file("a.csv", ARRESTS);
    let tables = directory.run_command("fit a.csv --standardize -k 2 --rotate promax --plot p.svg").0;
    assert!(tables.contains("Promax loadings") && tables.contains("Factor correlations"), "{tables}");
    assert!(directory.read_file("p.svg").contains(">RC2 ("));
}
