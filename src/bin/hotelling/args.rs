//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use encoding_rs::Encoding;

use crate::format::layout::SummaryAction;
use crate::format::number::DecimalMark;
use crate::format::table::MissingAction;

/// The valid width and height of a figure in pixels. The minimum exceeds the sum of the margins; the
/// maximum is 2.6 m at 96 dpi.
const PLOT_SIDE_RANGE: RangeInclusive<u32> = 300..=10_000;

/// Exact principal component analysis of CSV, Excel, Parquet, .npy and Matrix Market files
#[derive(Parser)]
#[command(version)]
pub enum Command {
    /// Compute the principal components, and print their variances and loadings
    Fit(FitArgs),
    /// Project rows onto the components of a saved model
    Transform(TransformArgs),
    /// Check a saved model against the data of its fit
    Verify(VerifyArgs),
    /// Fit a reference period, and test each new row against the control limits of T² and Q
    Monitor(MonitorArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SelectionMethod {
    /// The largest evidence under probabilistic PCA
    Minka,
    /// Horn's parallel analysis at the 95th percentile
    Parallel,
}

#[derive(Args)]
pub struct ModelArgs {
    /// Keep this many components [default: all]
    #[arg(short = 'k', long, value_name = "K", group = "component_count")]
    pub components: Option<usize>,
    /// Keep the fewest components that explain this fraction of the variance, such as 0.95
    #[arg(long, value_name = "FRACTION", group = "component_count")]
    pub variance: Option<f64>,
    /// Choose the component count by a criterion
    #[arg(long, value_name = "CRITERION", group = "component_count")]
    pub select: Option<SelectionMethod>,
    /// Scale each column to variance 1
    #[arg(long)]
    pub standardize: bool,
    /// Scale each score to variance 1
    #[arg(long)]
    pub whiten: bool,
    /// Do not subtract the means, which gives a truncated SVD
    #[arg(long)]
    pub no_center: bool,
    /// Divide sums of squares by the row count minus this
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub ddof: usize,
    /// The column of frequency weights
    #[arg(long, value_name = "COLUMN")]
    pub weights: Option<String>,
    /// Analyze only these columns: names, numbers from 1, or ranges such as 2-7
    #[arg(long, value_name = "COLUMNS", help_heading = "Input")]
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RotationMethod {
    /// Uncorrelated factors, with Kaiser normalization
    Varimax,
    /// Correlated factors
    Promax,
}

#[derive(Args)]
pub struct FitArgs {
    #[command(flatten)]
    pub model_args: ModelArgs,
    /// Rotate the components, for the loadings, the scores and the figure
    #[arg(long, value_name = "METHOD")]
    pub rotate: Option<RotationMethod>,
    /// Print one JSON object instead of the tables
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Save the model, for `transform` and `verify`
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub model: Option<PathBuf>,
    /// Write the scores as .csv, .tsv or .npy; `-` prints them instead of the tables
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub scores: Option<PathBuf>,
    /// Add T², Q and cos² to the scores
    #[arg(long, requires = "scores", help_heading = "Output")]
    pub row_statistics: bool,
    /// Write each variable's loadings, correlations, cos² and contributions as .csv or .tsv; `-` prints them
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub variables: Option<PathBuf>,
    #[command(flatten)]
    pub figure: FigureArgs,
    #[command(flatten)]
    pub plot: PlotArgs,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Figure")]
pub struct FigureArgs {
    /// Draw a figure as .svg or .png
    #[arg(long = "plot", id = "plot", value_name = "FILE")]
    pub path: Option<PathBuf>,
    /// The size of the figure in pixels at 96 dpi, such as 800x600
    #[arg(long = "plot-size", value_name = "WxH", requires = "plot", value_parser = parse_plot_size)]
    pub size: Option<[u32; 2]>,
    /// The resolution of a PNG figure
    #[arg(long, default_value_t = 96, requires = "plot", value_parser = clap::value_parser!(u32).range(48..=1200))]
    #[cfg_attr(not(feature = "png"), expect(dead_code))]
    pub dpi: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum PlotType {
    /// A scree plot beside a biplot
    Overview,
    /// The variance of each component
    Scree,
    /// The rows
    Scores,
    /// The rows, and the variables as arrows
    Biplot,
    /// The correlations of the variables with two components
    Circle,
}

#[derive(Args)]
#[command(next_help_heading = "Figure")]
pub struct PlotArgs {
    /// What to draw
    #[arg(long, value_name = "TYPE", default_value = "overview", requires = "plot")]
    pub plot_type: PlotType,
    /// The two components to draw [default: 1,2]
    #[arg(long, value_name = "X,Y", requires = "plot", value_parser = parse_axes)]
    pub axes: Option<[usize; 2]>,
    /// Color the rows by this column of the data or of --annotations
    #[arg(long, alias = "colour", value_name = "COLUMN", requires = "plot")]
    pub color: Option<String>,
    /// Draw the 95% normal ellipse of each group of --color, or of all rows
    #[arg(long, requires = "plot")]
    pub ellipses: bool,
    /// Draw the N longest arrows [default: 10, or 30 in the circle]
    #[arg(long, value_name = "N", requires = "plot")]
    pub arrows: Option<usize>,
}

#[derive(Args)]
pub struct TransformArgs {
    /// A model saved by `fit --model`
    pub model: PathBuf,
    /// Use only the first K components of the model
    #[arg(short = 'k', long, value_name = "K")]
    pub components: Option<usize>,
    /// Rotate the components, and write the scores of the rotated factors
    #[arg(long, value_name = "METHOD")]
    pub rotate: Option<RotationMethod>,
    /// Write the scores as .csv, .tsv or .npy; `-` prints them as CSV
    #[arg(long, short = 'o', value_name = "FILE", default_value = "-")]
    pub scores: PathBuf,
    /// Add T², Q and cos² to the scores
    #[arg(long)]
    pub row_statistics: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// A model saved by `fit --model`
    pub model: PathBuf,
    /// The column of weights of the fit
    #[arg(long, value_name = "COLUMN")]
    pub weights: Option<String>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct MonitorArgs {
    /// The rows of normal operation; may be repeated
    #[arg(long, value_name = "FILE", required = true)]
    pub reference: Vec<PathBuf>,
    /// Apply --transpose to the reference only
    #[arg(long)]
    pub transpose_reference: bool,
    /// The probability that a normal row is within each limit
    #[arg(long, value_name = "PROBABILITY", default_value_t = 0.99)]
    pub confidence: f64,
    /// Write the table as .csv or .tsv; `-` prints it as CSV
    #[arg(long, short = 'o', value_name = "FILE", default_value = "-")]
    pub output: PathBuf,
    #[command(flatten)]
    pub model_args: ModelArgs,
    #[command(flatten)]
    pub figure: FigureArgs,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The files of one data set, optionally gzipped; `-` or none is standard input
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    pub files: Vec<PathBuf>,
    /// Ignore these columns
    #[arg(long, value_name = "COLUMNS")]
    pub drop: Vec<String>,
    /// Keep these columns as labels, even if they are numeric
    #[arg(long, value_name = "COLUMNS")]
    pub label: Vec<String>,
    /// Read the file's rows as variables, and its columns as observations
    #[arg(long)]
    pub transpose: bool,
    /// Take the column names from this file, one per line
    #[arg(long, value_name = "FILE")]
    pub column_names: Option<PathBuf>,
    /// Add the columns of this table as labels, joined by row name, or else by position
    #[arg(long, value_name = "FILE")]
    pub annotations: Vec<PathBuf>,
    /// The action for a missing value
    #[arg(long, value_name = "ACTION", default_value = "error")]
    pub missing: MissingAction,
    /// Additional spellings of a missing value, such as 99,-9,#NV
    #[arg(long, value_name = "TOKENS", value_delimiter = ',', allow_hyphen_values = true)]
    pub na: Vec<String>,
    /// The sheet of a workbook, by name or by number from 1
    #[arg(long)]
    pub sheet: Option<String>,
    /// Read only these lines, such as 3-120 or 3-
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_line_range, allow_hyphen_values = true)]
    pub lines: Option<RangeInclusive<usize>>,
    /// The line of the column names, or 0 for none [default: detected]
    #[arg(long, value_name = "LINE")]
    pub header: Option<usize>,
    /// The action for rows labeled Total, Mean or the like [default: skip them at the end of the table]
    #[arg(long, value_name = "ACTION")]
    pub summary_rows: Option<SummaryAction>,
    /// The character between fields, or `tab` or `space` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// Read double quotes as ordinary text
    #[arg(long)]
    pub no_quotes: bool,
    /// The decimal mark [default: detected]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// The encoding of text without a byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
}

impl InputArgs {
    pub fn iterate_paths(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.files.iter().chain(&self.annotations).chain(&self.column_names)
    }
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" | b"\t" => Ok(b'\t'),
        b"space" | b" " => Ok(b' '),
        &[byte] if byte.is_ascii_punctuation() && !b"\".+-".contains(&byte) => Ok(byte),
        _ => Err("expected `tab`, `space`, or a punctuation mark other than a quote, point or sign"),
    }
}

fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a name such as windows-1252, utf-16le or shift_jis")
}

fn parse_line_range(text: &str) -> Result<RangeInclusive<usize>, &'static str> {
    let parse_bound =
        |bound: &str, default| if bound.is_empty() { Some(default) } else { bound.parse().ok() };
    let line_range = text
        .split_once('-')
        .and_then(|(first, last)| Some(parse_bound(first, 1)?..=parse_bound(last, usize::MAX)?));
    line_range
        .filter(|line_range| *line_range.start() >= 1 && !line_range.is_empty())
        .ok_or("expected FIRST-LAST with 1 ≤ FIRST ≤ LAST; either may be omitted")
}

fn parse_pair<T: std::str::FromStr>(text: &str, separator: char) -> Option<[T; 2]> {
    let (first, second) = text.split_once(separator)?;
    Some([first.trim().parse().ok()?, second.trim().parse().ok()?])
}

/// Parses two 1-based component numbers into 0-based indices.
fn parse_axes(text: &str) -> Result<[usize; 2], &'static str> {
    let axes = parse_pair::<usize>(text, ',').filter(|&[x, y]| x != y && x.min(y) > 0);
    axes.map(|axes| axes.map(|number| number - 1))
        .ok_or("expected two different component numbers, such as 3,4")
}

fn parse_plot_size(text: &str) -> Result<[u32; 2], String> {
    let size = parse_pair(text, 'x').filter(|size| size.iter().all(|side| PLOT_SIDE_RANGE.contains(side)));
    size.ok_or(format!(
        "expected WIDTHxHEIGHT, each from {} to {}",
        PLOT_SIDE_RANGE.start(),
        PLOT_SIDE_RANGE.end()
    ))
}
