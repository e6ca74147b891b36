//! Finds columns by name, by number or by range.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::{Error, Result, anyhow};

use crate::format::table::{Column, quote_excerpt};

/// The maximum count of names in a message, which fill about two lines.
const MAX_LISTED_NAME_COUNT: usize = 12;

pub struct ColumnIndex<'a> {
    columns: &'a [Column],
    /// The name maps are built lazily: for a million columns, each map requires tens of megabytes.
    indices_by_name: OnceCell<HashMap<&'a str, usize>>,
    /// An entry is `None` if two columns have the same lowercase name.
    indices_by_lowercase_name: OnceCell<HashMap<String, Option<usize>>>,
}

impl<'a> ColumnIndex<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        Self { columns, indices_by_name: OnceCell::new(), indices_by_lowercase_name: OnceCell::new() }
    }

    pub fn find_name(&self, name: &str) -> Option<usize> {
        let iterate_names = || self.columns.iter().map(|column| &*column.name).zip(0..);
        let index_lowercase_names = || {
            let mut indices = HashMap::new();
            for (name, j) in iterate_names() {
                indices.entry(name.to_lowercase()).and_modify(|j| *j = None).or_insert(Some(j));
            }
            indices
        };
        let exact_match = self.indices_by_name.get_or_init(|| iterate_names().collect()).get(name).copied();
        exact_match.or_else(|| {
            *self.indices_by_lowercase_name.get_or_init(index_lowercase_names).get(&name.to_lowercase())?
        })
    }

    pub fn create_not_found_error(&self, name: &str) -> Error {
        let names = join_names(self.columns.iter().map(|column| &*column.name));
        anyhow!("there is no column {}; the columns are {names}", quote_excerpt(name))
    }

    /// The index of the column with the name `spec`, or else with that 1-based number.
    pub fn find_column(&self, spec: &str) -> Result<usize> {
        let find_number = || spec.parse::<usize>().ok()?.checked_sub(1).filter(|&j| j < self.columns.len());
        self.find_name(spec).or_else(find_number).ok_or_else(|| self.create_not_found_error(spec))
    }

    /// The indices of the columns in lists such as `a,b,3-5`, except `ignored_items`. A column name that
    /// contains a comma or a dash takes precedence.
    pub fn find_columns(&self, specs: &[String], ignored_items: &[String]) -> Result<Vec<usize>> {
        let mut indices = Vec::new();
        for spec in specs {
            let is_list = self.find_name(spec).is_none();
            let items = spec.split(|c| is_list && c == ',').map(str::trim);
            for item in items.filter(|item| !ignored_items.iter().any(|ignored| ignored == item)) {
                let bounds = item
                    .split_once('-')
                    .map(|(first, last)| (self.find_column(first), self.find_column(last)));
                match (self.find_column(item), bounds) {
                    (Err(_), Some((Ok(first_index), Ok(last_index)))) if first_index <= last_index => {
                        indices.extend(first_index..=last_index);
                    }
                    (index, _) => indices.push(index?),
                }
            }
        }
        Ok(indices)
    }
}

/// Joins `names` for a message, truncated to `MAX_LISTED_NAME_COUNT`.
pub fn join_names<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let omitted_count = names.len().saturating_sub(MAX_LISTED_NAME_COUNT);
    let list = names.take(MAX_LISTED_NAME_COUNT).collect::<Vec<_>>().join(", ");
    if omitted_count == 0 { list } else { format!("{list} and {omitted_count} more") }
}
