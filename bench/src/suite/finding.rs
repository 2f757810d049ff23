//! What a benchmark found.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::short;

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// The figure that is compared with the target.
    pub result: Figure,
    /// `None`, like the verdict, if the comparison is with a system that the harness does not run.
    pub target: Option<Target>,
    pub met: Option<bool>,
    /// What the result was worked out from, and what helps to read it.
    pub figures: Vec<Figure>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Figure {
    pub label: String,
    pub value: f64,
    pub unit: &'static str,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    Under(f64),
}

pub(super) fn figure(label: impl Into<String>, value: f64, unit: &'static str) -> Figure {
    Figure { label: label.into(), value, unit }
}

impl Finding {
    pub(super) fn new(result: Figure, target: Target) -> Self {
        let met = match target {
            Target::AtLeast(min) => result.value >= min,
            Target::Under(limit) => result.value < limit,
        };
        Self { target: Some(target), met: Some(met), ..Self::plain(result) }
    }

    pub(super) fn plain(result: Figure) -> Self {
        Self { result, target: None, met: None, figures: Vec::new() }
    }

    pub(super) fn ratio(label: impl Into<String>, of: Figure, to: Figure, target: Target) -> Self {
        Self::new(figure(label, of.value / to.value, "times"), target).with([of, to])
    }

    pub(super) fn with(mut self, figures: impl IntoIterator<Item = Figure>) -> Self {
        self.figures.extend(figures);
        self
    }
}

impl Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", format!("{} {}", short(self.value), self.unit).trim_end())
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(out, "at least {least}"),
            Self::Under(limit) => write!(out, "under {limit}"),
        }
    }
}
