//! A stream's `WITH` options.

use cougar_aggregator::catalog::Stream;
use regex::Regex;

use super::number::{DecimalMark, Spelling};
use super::rows::quoted;
use super::time::TimeRules;

/// The name of the time among a format's own fields.
pub const OWN_TIME: &str = "ts";

pub struct Options<'a> {
    pub stream: &'a Stream,
    pub format_name: &'static str,
}

impl<'a> Options<'a> {
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.stream.options.get(name).map(String::as_str)
    }

    pub fn regex(&self, name: &str) -> Result<Option<Regex>, String> {
        let regex = self.get(name).map(Regex::new).transpose();
        regex.map_err(|error| format!("the regular expression in {name} is faulty: {error}"))
    }

    /// Whether an option with two values, of which the first is the default, has the second.
    pub fn is_second(&self, name: &str, [first, second]: [&str; 2]) -> Result<bool, String> {
        match self.get(name).unwrap_or(first) {
            value if value.eq_ignore_ascii_case(first) => Ok(false),
            value if value.eq_ignore_ascii_case(second) => Ok(true),
            other => Err(format!("{name} is '{first}' or '{second}', not {}", quoted(other))),
        }
    }

    /// A pattern that the format knows comes before `time_format`, if it can be read by.
    pub fn time_rules(&self, own_pattern: Option<&str>) -> Result<TimeRules, String> {
        let rules = |pattern| TimeRules::new(self.get("timezone"), pattern, self.is_spreadsheet());
        let stated = rules(self.get("time_format"))?;
        Ok(own_pattern.and_then(|pattern| rules(Some(pattern)).ok()).unwrap_or(stated))
    }

    pub fn spelling(&self) -> Result<Spelling, String> {
        let mark = match self.get("decimal") {
            None => None,
            Some(".") => Some(DecimalMark::Point),
            Some(",") => Some(DecimalMark::Comma),
            Some(other) => return Err(format!("decimal is '.' or ',', not {}", quoted(other))),
        };
        Ok(Spelling { local: mark.is_some() || self.is_spreadsheet(), mark })
    }

    pub fn is_spreadsheet(&self) -> bool {
        matches!(self.format_name, "csv" | "tsv")
    }
}
