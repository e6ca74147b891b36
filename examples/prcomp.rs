//! An analysis in R, ported line by line. The numbers are R's, up to each component's sign.
//!
//! `cargo run --example prcomp`

use hotelling::{BoxError, MatRef, Pca};

fn main() -> Result<(), BoxError> {
    let table: Vec<Vec<_>> =
        include_str!("../data/usarrests.csv").lines().map(|line| line.split(',').collect()).collect();
    let (column_names, rows) = (&table[0][1..], &table[1..]);
    let cells = rows.iter().flat_map(|row| &row[1..]);
    let elements = cells.map(|cell| cell.parse()).collect::<Result<Vec<f64>, _>>()?;
    let arrests = MatRef::from_row_major(&elements, rows.len(), column_names.len())?;

    // fit <- prcomp(USArrests, scale. = TRUE)
    let (model, scores) = Pca::new().standardize(true).fit_transform(arrests)?;

    // summary(fit)
    println!("{model}\n");

    // fit$rotation, which has a component in each column
    let rotation = model.components().transpose().to_mat();
    column_names.iter().enumerate().for_each(|(j, name)| println!("{name:<10} {:7.4?}", rotation.row(j)));
    println!();

    // head(fit$x, 3)
    (0..3).for_each(|i| println!("{:<10} {:7.4?}", rows[i][0], scores.row(i)));

    // predict(fit, data.frame(Murder = 5, Assault = 150, UrbanPop = 70, Rape = 20))
    println!("{:<10} {:7.4?}", "new", model.transform_row(&[5.0, 150.0, 70.0, 20.0])?);
    Ok(())
}
