//! Recognizes identifier and date columns, from a numeric column's name together with its values.

use std::cmp::Ordering;

use crate::format::table::{Column, ColumnType};

/// With fewer rows, values follow a pattern by chance too often to decide without a name.
const MIN_PATTERN_ROWS: usize = 8;
/// Among more columns, some variable resembles a key by chance, so only the first one is tested.
const MAX_TESTED_COLUMNS: usize = 20;

/// Lists of lowercase words in the names of columns.
const ENTITY_WORDS: &str = "no nr num number nummer index idx code key row names rownames obs observation sample \
    specimen subject participant patient respondent individual case record serial account name gene country \
    zip zipcode postcode fips uid seqn sku barcode run trial replicate batch frame item person student \
    animal probe plot site station well";
const CALENDAR_WORDS: &str =
    "year yr fy jahr año année quarter month week day date datum timestamp yyyymm yyyymmdd";
const TIME_WORDS: &str = "time zeit date datetime timestamp period epoch step hour";
const QUANTITY_WORDS: &str = "age alter edad âge dose depth length height weight temperature pressure area \
    population income salary price sales revenue cost";
/// In a table with a column in `GENOMIC_KEYS`, the columns in both lists describe a locus or an individual.
const GENOMIC_KEYS: &str = "chr chrom chromosome iid";
const GENOMIC_WORDS: &str = "start end length pos position bp cm fid pat mat sex phenotype";

/// The properties of a sequence of values. The default describes a format without a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ValuePattern {
    pub is_integer: bool,
    /// The values are multiples of 10.
    pub is_multiple_of_ten: bool,
    /// Some value is written as `007`.
    pub is_zero_padded: bool,
    pub is_constant: bool,
    /// The order of each value and the next, if the values are strictly monotonic.
    pub sort_order: Option<Ordering>,
    pub is_evenly_spaced: bool,
    /// The digit count, if the values are positive integers of equal length, or else 0.
    pub digit_count: u16,
    /// The first four of the `digit_count` digits are a year from 1800 to 2199.
    pub starts_with_year: bool,
    /// Integers of a fixed length, as years, postal codes and Unix times are, or at least
    /// `MIN_PATTERN_ROWS` integers that increase or that are consecutive in any order.
    pub resembles_key: bool,
    /// At least `MIN_PATTERN_ROWS` values that are evenly spaced, or sorted integers with duplicates.
    pub resembles_index: bool,
}

impl ValuePattern {
    pub fn from_values(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        let Some(&first_value) = values.first() else { return Self::default() };
        let [is_integer, is_multiple_of_ten] =
            [1.0, 10.0].map(|divisor| values.iter().all(|x| x % divisor == 0.0));
        let (is_constant, has_min_row_count) =
            (values.iter().all(|&x| x == first_value), values.len() >= MIN_PATTERN_ROWS);
        let mut pair_orderings = values.array_windows().map(|[a, b]| a.total_cmp(b));
        let sort_order = pair_orderings.next().filter(|&first_ordering| {
            first_ordering.is_ne() && pair_orderings.all(|ordering| ordering == first_ordering)
        });
        let has_equal_steps = |&[a, b, c]: &[f64; 3]| ((c - b) / (b - a) - 1.0).abs() < 1e-6;
        let is_evenly_spaced = values.len() > 2 && values.array_windows().all(has_equal_steps);
        let resembles_index =
            has_min_row_count && (is_evenly_spaced || (is_integer && !is_constant && values.is_sorted()));

        let exponent = first_value.log10().floor();
        let has_fixed_length = is_integer && values.iter().all(|x| x.log10().floor() == exponent);
        let digit_count = if has_fixed_length { exponent as u16 + 1 } else { 0 };
        let is_year = |x: &f64| (1800.0..2200.0).contains(&(x / 10f64.powf(exponent - 3.0)));
        let starts_with_year = digit_count >= 4 && values.iter().all(is_year);
        values.sort_by(f64::total_cmp);
        let is_consecutive = values.array_windows().all(|[a, b]| b - a == 1.0);
        let is_fixed_length_code =
            values.len() > 2 && (starts_with_year || digit_count >= if is_multiple_of_ten { 10 } else { 5 });
        let is_serial_number = has_min_row_count
            && (is_consecutive || (!is_multiple_of_ten && sort_order == Some(Ordering::Less)));
        Self {
            is_integer,
            is_multiple_of_ten,
            is_zero_padded: false,
            is_constant,
            sort_order,
            is_evenly_spaced,
            digit_count,
            starts_with_year,
            resembles_key: is_fixed_length_code || (is_integer && is_serial_number),
            resembles_index,
        }
    }
}

/// The lowercase words of a name: `PassengerId` and `passenger_id` give the same two words.
fn split_words(name: &str) -> Vec<String> {
    let characters: Vec<_> =
        name.strip_suffix('#').map_or(name.into(), |stem| format!("{stem} no")).chars().collect();
    let parts = characters.chunk_by(|a, b| !(a.is_lowercase() && b.is_uppercase()));
    let words = parts.flat_map(|part| part.split(|c| !c.is_alphanumeric()));
    words.filter(|word| !word.is_empty()).map(|word| String::from_iter(word).to_lowercase()).collect()
}

fn is_listed_word(word: &str, lists: &[&str]) -> bool {
    lists.iter().flat_map(|list| list.split(' ')).any(|listed_word| listed_word == word)
}

/// Whether `name` is a usual name for a column of row labels.
pub fn is_label_name(name: &[u8]) -> bool {
    let last_word = split_words(&String::from_utf8_lossy(name)).pop().unwrap_or_default();
    is_listed_word(&last_word, &["id", ENTITY_WORDS, CALENDAR_WORDS, TIME_WORDS])
}

/// Whether each column is a label, or `None` if that is ambiguous.
pub fn detect_labels(columns: &[Column]) -> Vec<Option<bool>> {
    let has_column = |name: &str| columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let (is_genomic, has_y_column) = (GENOMIC_KEYS.split(' ').any(has_column), has_column("y"));
    let patterns = columns.iter().filter_map(|column| column.column_type.get_pattern());
    let are_keys_rare =
        2 * patterns.clone().filter(|pattern| pattern.resembles_key).count() <= patterns.count();
    let first_numeric_index = columns.iter().position(|column| column.column_type.is_number());
    let is_second_column_text = columns.len() > 2 && columns[1].column_type == ColumnType::Text;
    let detect_label = |(j, column): (usize, &Column)| {
        let ColumnType::Number(pattern) = column.column_type else { return Some(true) };
        let ValuePattern { is_integer, is_evenly_spaced, digit_count, resembles_key, .. } = pattern;
        let (words, is_increasing) = (split_words(&column.name), pattern.sort_order == Some(Ordering::Less));
        let [first_word, last_word] =
            [words.first(), words.last()].map(|word| word.map_or("", String::as_str));
        let has_word = |list| is_listed_word(first_word, &[list]) || is_listed_word(last_word, &[list]);
        let has_only_words =
            |lists| !words.is_empty() && words.iter().all(|word| is_listed_word(word, lists));
        let (is_counter, is_date) =
            (resembles_key && is_evenly_spaced, digit_count >= 6 && pattern.starts_with_year);
        // `YYYYMMDD` in any order, or increasing values of `YYYYMM` or of Unix time.
        let is_timestamp = (is_date && digit_count >= 8) || (is_increasing && (is_date || digit_count >= 10));
        let is_entity = has_only_words(&[ENTITY_WORDS])
            || matches!(last_word, "no" | "code")
            || ["nr", "nummer"].iter().any(|suffix| last_word.ends_with(suffix))
            || (is_counter && (last_word.ends_with("id") || is_listed_word(last_word, &[ENTITY_WORDS])));
        // The name determines which values make a column a label, and which make it ambiguous.
        let (is_label, is_ambiguous) = match last_word {
            _ if is_genomic && has_only_words(&[GENOMIC_KEYS, GENOMIC_WORDS]) => (true, false),
            _ if pattern == ValuePattern::default() => (false, false),
            _ if has_word("id") && last_word.chars().all(char::is_alphabetic) => (is_integer, false),
            _ if has_only_words(&[CALENDAR_WORDS]) => (is_integer || is_evenly_spaced, true),
            _ if is_entity => (is_integer && (is_increasing || pattern.is_zero_padded), is_integer),
            _ if has_word(TIME_WORDS) => (is_evenly_spaced || is_timestamp, is_increasing || resembles_key),
            // `X` without `Y` is a row number that R has read back.
            _ if has_word(QUANTITY_WORDS) || (last_word == "x" && has_y_column) => (false, false),
            _ if j == 0
                && ((pattern.resembles_index && are_keys_rare) || (is_integer && is_second_column_text)) =>
            {
                (false, true)
            }
            _ => {
                let has_unit = column.name.ends_with([')', ']']);
                let is_tested = columns.len() <= MAX_TESTED_COLUMNS || Some(j) == first_numeric_index;
                (false, is_date || (resembles_key && are_keys_rare && is_tested && !has_unit))
            }
        };
        (is_label || !(is_ambiguous || (is_integer && pattern.is_zero_padded))).then_some(is_label)
    };
    columns.iter().enumerate().map(detect_label).collect()
}
