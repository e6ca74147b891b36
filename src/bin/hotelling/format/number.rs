//! Parses one cell as a number, in the notations of programs and spreadsheets.

use std::io::{Cursor, Write};

/// The maximum length in bytes of a formatted number: more than any spreadsheet displays.
const MAX_NUMBER_BYTES: usize = 64;
const DEFAULT_MISSING_TOKENS: [&str; 13] =
    ["", "NA", "N/A", "#N/A", "<NA>", "null", "None", "\\N", ".", "..", "-", "--", "?"];

/// The additional spellings of a missing value, from `--na`.
#[derive(Clone, Default)]
pub struct MissingTokens {
    text_tokens: Vec<String>,
    /// The tokens that are numbers. They match by value, so `99` also matches `99.0`.
    numeric_codes: Vec<f64>,
}

impl MissingTokens {
    pub fn new(tokens: &[String]) -> Self {
        let numeric_codes: Vec<f64> = tokens.iter().filter_map(|token| token.trim().parse().ok()).collect();
        // An f32 array stores a code such as -999.9 rounded.
        let numeric_codes =
            numeric_codes.into_iter().flat_map(|code| [code, f64::from(code as f32)]).collect();
        Self { text_tokens: tokens.iter().map(|token| token.trim().into()).collect(), numeric_codes }
    }

    pub fn has_codes(&self) -> bool {
        !self.numeric_codes.is_empty()
    }

    pub fn contains_code(&self, value: f64) -> bool {
        self.numeric_codes.contains(&value)
    }

    pub fn contains_text(&self, cell: &[u8]) -> bool {
        self.text_tokens.iter().any(|token| token.as_bytes() == cell)
    }

    /// The value of `cell` under either decimal mark: NaN if it is missing, `None` if it is text.
    pub fn parse_cell(&self, cell: &[u8]) -> Option<f64> {
        if self.contains_text(cell) {
            return Some(f64::NAN);
        }
        DecimalMark::Point.parse_cell(cell).or_else(|| DecimalMark::Comma.parse_cell(cell))
    }
}

/// The mark between the integer part and the fraction. The opposite mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

impl DecimalMark {
    pub fn get_opposite(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }

    pub fn to_byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }

    /// Whether `cell` is a number under this mark only, as `1.25` is under the point.
    pub fn is_implied_by(self, cell: &[u8]) -> bool {
        self.parse_cell(cell).is_some() && self.get_opposite().parse_cell(cell).is_none()
    }

    /// The value of `cell`: NaN if it is missing, `None` if it is text.
    pub fn parse_cell(self, cell: &[u8]) -> Option<f64> {
        self.parse_plain_number(cell).or_else(|| {
            let cell = str::from_utf8(cell).ok()?.trim();
            if DEFAULT_MISSING_TOKENS.iter().any(|token| token.eq_ignore_ascii_case(cell)) {
                return Some(f64::NAN);
            }
            self.parse_formatted_number(cell)
        })
    }

    fn parse_plain_number(self, cell: &[u8]) -> Option<f64> {
        if self == Self::Point {
            return fast_float2::parse(cell).ok();
        }
        // In `7, 26` the comma is a delimiter.
        if cell.ends_with(b",") {
            return None;
        }
        let mut buffer = [0; MAX_NUMBER_BYTES];
        let normalized_cell = buffer.get_mut(..cell.len())?;
        for (target, &byte) in normalized_cell.iter_mut().zip(cell) {
            *target = match byte {
                b',' => b'.',
                b'.' => return None,
                _ => byte,
            };
        }
        fast_float2::parse(normalized_cell).ok()
    }

    /// Parses grouped thousands, a currency sign, a percentage, and `(5)` or `−5` for -5.
    fn parse_formatted_number(self, cell: &str) -> Option<f64> {
        let trim_currency = |text| str::trim_matches(text, |c: char| c.is_whitespace() || "$€£¥".contains(c));
        let cell = trim_currency(cell);
        let parenthesized_text = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let (sign, cell) = match parenthesized_text.or_else(|| cell.strip_prefix(['-', '−'])) {
            Some(rest) => ("-", trim_currency(rest)),
            None => ("", cell),
        };
        let (cell, exponent) = cell.strip_suffix('%').map_or((cell, ""), |rest| (trim_currency(rest), "e-2"));
        let (integer_part, fraction_part) =
            cell.split_at(cell.find(char::from(self.to_byte())).unwrap_or(cell.len()));

        let group_separator = char::from(self.get_opposite().to_byte());
        let mut groups =
            integer_part.split([group_separator, ' ', '\u{a0}', '\u{202f}', '\'', '’']).peekable();
        let first_group = groups.next()?;
        let unsigned_group = first_group.trim_start_matches('+');
        let allows_grouping = (1..=3).contains(&unsigned_group.len()) && !unsigned_group.starts_with('0');
        let mut digits = Cursor::new([0; MAX_NUMBER_BYTES]);
        write!(digits, "{sign}{first_group}").ok()?;
        while let Some(group) = groups.next() {
            // In India, commas separate pairs of digits before the last three: `12,34,567`.
            let is_digit_pair = group.len() == 2 && groups.peek().is_some() && integer_part.contains(',');
            if !(allows_grouping
                && (group.len() == 3 || is_digit_pair)
                && group.bytes().all(|byte| byte.is_ascii_digit()))
            {
                return None;
            }
            digits.write_all(group.as_bytes()).ok()?;
        }
        write!(digits, "{fraction_part}{exponent}").ok()?;
        self.parse_plain_number(&digits.get_ref()[..digits.position() as usize])
    }
}

/// Whether the value of `cell` depends on the decimal mark, as for `1.250`.
pub fn is_ambiguous_number(cell: &[u8]) -> bool {
    let parsed_values = DecimalMark::Point.parse_cell(cell).zip(DecimalMark::Comma.parse_cell(cell));
    parsed_values.is_some_and(|(point_value, comma_value)| point_value.to_bits() != comma_value.to_bits())
}

/// Whether `cell` is a number with a qualifier, a unit or an uncertainty, such as `<0.5`, `7.84 m`,
/// `CHF 2.50` or `5.1 ± 0.2`. Such a cell is an invalid number, not a label or a unit.
pub fn is_measurement(cell: &[u8]) -> bool {
    // U+FFFD replaces a currency sign, a thousands separator or a `±` in another encoding.
    let text = String::from_utf8_lossy(cell);
    let (prefix, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".,".contains(c));
    let number_text = &rest[..rest.len() - suffix.len()];
    if !MissingTokens::default().parse_cell(number_text.as_bytes()).is_some_and(f64::is_finite) {
        return false;
    }
    let is_qualifier = prefix.chars().all(|c| "<>≤≥=~+-−$€£\u{fffd} .".contains(c));
    if number_text.trim_end_matches('.').contains(['.', ',']) {
        let is_currency = prefix.len() <= "CHF -".len() && !prefix.contains(char::is_lowercase);
        return is_qualifier || (is_currency && prefix.ends_with([' ', '$', '\'', '"']));
    }
    // An integer also starts dates, addresses and codes: `3 May 2024`, `12 High Street`, `1st`, `1-Jan`.
    let is_unit =
        !suffix.strip_prefix(['-', '_']).unwrap_or(suffix).starts_with(|c: char| c.is_ascii_alphabetic())
            && !suffix.trim_start().contains(|c: char| c == ' ' || c.is_ascii_digit());
    let is_uncertainty =
        ["±", "+/-", "+-", "(", "[", "\u{fffd}"].iter().any(|sign| suffix.trim_start().starts_with(sign));
    is_qualifier && (is_unit || is_uncertainty)
}
