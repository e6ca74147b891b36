//! The `Display` output of a model: a table of its variances.

use std::fmt;
use std::ops::Range;

use super::Model;

/// The values for which six decimals show at least four significant digits and fit the column.
const FIXED_NOTATION_RANGE: Range<f64> = 1e-3..1e7;

fn format_number(x: f64) -> String {
    if x == 0.0 || FIXED_NOTATION_RANGE.contains(&x) { format!("{x:.6}") } else { format!("{x:.5e}") }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:<9} {:>14} {:>14} {:>10} {:>10}",
            "component", "variance", "deviation", "share", "cumulative"
        )?;
        for (i, cumulative_ratio) in self.cumulative_variance_ratio().into_iter().enumerate() {
            let name = format!("PC{}", i + 1);
            let (variance, deviation) =
                (format_number(self.variances[i]), format_number(self.variances[i].sqrt()));
            let percent = 100.0 * self.explained_variance_ratio()[i];
            let cumulative_percent = 100.0 * cumulative_ratio;
            write!(
                f,
                "\n{name:<9} {variance:>14} {deviation:>14} {percent:>9.2}% {cumulative_percent:>9.2}%"
            )?;
            if !self.is_signal[i] {
                f.write_str("  (rounding noise)")?;
            }
        }
        Ok(())
    }
}
