//! SET and SHOW. A setting that would change an answer is followed or refused, and never just noted.

use std::collections::BTreeMap;
use std::time::Duration;

use cougar_select::{SETTINGS, setting};
use cougar_sql::suggest::hint;

use super::failure::{Failure, INVALID_VALUE, NOT_SUPPORTED, refuse};

const TIMEOUT: &str = "statement_timeout";
/// These and their defaults. But for the time-out, none has any effect here.
const KEPT: [(&str, &str); 9] = [
    (TIMEOUT, "0"),
    ("application_name", ""),
    ("extra_float_digits", "1"),
    ("client_min_messages", "notice"),
    ("bytea_output", "hex"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("default_transaction_read_only", "on"),
    ("jit", "off"),
];
const MAX_VALUE_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Settings {
    changed: BTreeMap<&'static str, String>,
    /// What each that SET LOCAL has changed goes back to.
    outside: BTreeMap<&'static str, Option<String>>,
}

impl Settings {
    /// With a warning for each that cannot be followed. Some drivers always send their machine's zone, so
    /// none stops a connection.
    pub fn at_startup(parameters: &BTreeMap<String, String>) -> (Self, Vec<String>) {
        let (mut settings, mut warnings) = (Self::default(), Vec::new());
        // `options` is such as `-c statement_timeout=5s`.
        let options = parameters.get("options").into_iter().flat_map(|it| it.split_whitespace());
        let options = options
            .filter_map(|it| it.trim_start_matches("-c").trim_start_matches("--").split_once('='));
        let plain = parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in plain.chain(options) {
            // A client takes the encoding that it is told.
            let is_known = settings.get(name).is_ok() && name != "client_encoding";
            if is_known && let Err(Failure::Refused(_, cause)) = settings.set(name, Some(value)) {
                warnings.push(cause);
            }
        }
        (settings, warnings)
    }

    /// With the name as PostgreSQL spells it.
    pub fn get(&self, name: &str) -> Result<(&'static str, &str), Failure> {
        let kept = KEPT.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let Some((name, default)) = kept.or_else(|| setting(name)) else {
            let known = KEPT.iter().chain(&SETTINGS).map(|(name, _)| *name);
            return refuse("42704", format!("there is no setting \"{name}\"{}", hint(name, known)));
        };
        Ok((name, self.changed.get(name).map_or(default, String::as_str)))
    }

    /// With no value, it goes back to the default.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Failure> {
        let (name, _) = self.get(name)?;
        self.outside.remove(name);
        match (value, setting(name)) {
            (None, _) => drop(self.changed.remove(name)),
            (Some(value), Some((_, fixed))) => check_fixed(name, fixed, value)?,
            (Some(value), None) if name == TIMEOUT && duration(value).is_none() => {
                return refuse(INVALID_VALUE, "write a time-out such as 500, '5s' or '2min'");
            }
            (Some(value), None) => {
                self.changed
                    .insert(name, value[..value.floor_char_boundary(MAX_VALUE_BYTES)].into());
            }
        }
        Ok(())
    }

    pub fn set_local(&mut self, name: &str, value: Option<&str>) -> Result<(), Failure> {
        let (name, _) = self.get(name)?;
        let outside = self.outside.remove(name).unwrap_or_else(|| self.changed.get(name).cloned());
        let outcome = self.set(name, value);
        self.outside.insert(name, outside);
        outcome
    }

    pub fn end_transaction(&mut self) {
        for (name, value) in std::mem::take(&mut self.outside) {
            self.changed.remove(name);
            self.changed.extend(value.map(|value| (name, value)));
        }
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(self.changed.get(TIMEOUT)?).filter(|timeout| !timeout.is_zero())
    }
}

fn check_fixed(name: &str, fixed: &str, wanted: &str) -> Result<(), Failure> {
    let lower = wanted.to_ascii_lowercase();
    let is_same = match name {
        "TimeZone" => {
            let zone = lower
                .trim_start_matches("etc/")
                .trim_start_matches("utc")
                .trim_start_matches("gmt");
            zone.chars().all(|it| matches!(it, '0' | '+' | '-' | ':' | 'z'))
        }
        "client_encoding" => matches!(&*lower, "utf8" | "utf-8" | "unicode" | "sql_ascii"),
        "DateStyle" => lower.contains("iso"),
        "search_path" => lower.contains("public"),
        // No value is an interval, and nothing is written.
        "IntervalStyle" | "transaction_read_only" => true,
        _ => lower == fixed,
    };
    let remedy =
        if name == "TimeZone" { "; write time AT TIME ZONE '...' for another" } else { "" };
    match is_same {
        true => Ok(()),
        false => refuse(
            NOT_SUPPORTED,
            format!("{name} is always {fixed} here, not {wanted:.60}{remedy}"),
        ),
    }
}

/// A bare number is milliseconds.
fn duration(text: &str) -> Option<Duration> {
    let written = || cougar_sql::parse_duration(&text.replace(' ', "").replace("min", "m")).ok();
    text.parse().ok().map(Duration::from_millis).or_else(written)
}
