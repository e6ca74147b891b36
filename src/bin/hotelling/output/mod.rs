//! Results as text and arrays, and the files that receive them.

pub mod cleanup;
pub mod file;
pub mod json;
pub mod report;
pub mod scores;
pub mod table;
pub mod variables;

use unicode_width::UnicodeWidthChar;

use crate::terminal::escape_controls;

/// Shortens each name. If distinct names would become equal, their common prefix is elided instead.
pub fn shorten_names(names: &[&str], max_width: usize) -> Vec<String> {
    let short_names: Vec<_> = names.iter().map(|name| shorten_text(name, max_width)).collect();
    let disambiguate_name = |(&name, short_name): (&&str, &String)| {
        let conflicts = names
            .iter()
            .zip(&short_names)
            .filter(|&(&other, other_short_name)| other != name && other_short_name == short_name);
        let count_common_bytes =
            |other: &str| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
        let Some(common_byte_count) = conflicts.map(|(other, _)| count_common_bytes(other)).min() else {
            return short_name.clone();
        };
        let prefix = &name[..name.floor_char_boundary(common_byte_count)];
        let word_offset = prefix.trim_end_matches(char::is_alphanumeric).len();
        let start_offset =
            if prefix.len() - word_offset < max_width / 2 { word_offset } else { prefix.len() };
        format!("…{}", shorten_text(&name[start_offset..], max_width - 1))
    };
    names.iter().zip(&short_names).map(disambiguate_name).collect()
}

/// `text` with control characters escaped, in at most `max_width` terminal cells. Its middle is
/// elided, because long names often differ only at the end.
pub fn shorten_text(text: &str, max_width: usize) -> String {
    let text = escape_controls(text);
    let count_fitting_bytes = |chars: &mut dyn Iterator<Item = char>, width: usize| -> usize {
        let mut used_width = 0;
        let fitting_chars = chars.take_while(|c| {
            used_width += c.width().unwrap_or(0).max(1);
            used_width <= width
        });
        fitting_chars.map(char::len_utf8).sum()
    };
    if count_fitting_bytes(&mut text.chars(), max_width) == text.len() {
        return text;
    }
    let tail_width = max_width / 3;
    let head_byte_count = count_fitting_bytes(&mut text.chars(), max_width - tail_width - 1);
    let tail_byte_count = count_fitting_bytes(&mut text.chars().rev(), tail_width);
    format!("{}…{}", &text[..head_byte_count], &text[text.len() - tail_byte_count..])
}
