//! A query as it was asked, before it meets a view.

use std::sync::Arc;

use cougar_sql::suggest;
use serde::{Deserialize, Serialize};

use super::QueryError;
use crate::tenant::Tenant;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters {
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    pub(super) step: Option<String>,
    pub(super) tz: Option<String>,
    pub(super) by: Option<String>,
    pub(super) filter: Option<String>,
    pub(super) select: Option<String>,
    pub(super) having: Option<String>,
    pub(super) order: Option<String>,
    pub(super) limit: Option<usize>,
    pub(super) window: Option<String>,
    pub(super) fill: bool,
    committed: bool,
    format: Format,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<Arc<Tenant>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    Json,
    Csv,
    Prometheus,
}

impl Parameters {
    pub const NAMES: [&str; 14] = [
        "from", "to", "step", "tz", "by", "where", "select", "having", "order", "limit", "window",
        "fill", "read", "format",
    ];

    /// Reads the decoded pairs of a query string. An empty value is the same as none.
    pub fn parse(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, QueryError> {
        let mut parameters = Self::default();
        let mut seen = Vec::new();
        for (name, value) in pairs {
            let name = name.as_ref();
            if seen.iter().any(|earlier| earlier == name) {
                return Err(QueryError::Invalid(format!(
                    "{name} is given twice; give it once, joining lists with commas and conditions \
                     with AND"
                )));
            }
            parameters.set(name, value.as_ref().trim()).map_err(QueryError::Invalid)?;
            seen.push(name.to_owned());
        }
        if parameters.format == Format::Prometheus && parameters.step.is_some() {
            return Err(QueryError::Invalid(
                "format=prometheus gives one value for each series, so it takes no step".into(),
            ));
        }
        Ok(parameters)
    }

    /// The same question, of just this tenant's rows.
    #[must_use]
    pub fn asked_by(self, tenant: Option<Arc<Tenant>>) -> Self {
        Self { tenant, ..self }
    }

    pub fn tenant(&self) -> Option<&Tenant> {
        self.tenant.as_deref()
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether only checkpointed events count.
    pub fn committed(&self) -> bool {
        self.committed
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if !Self::NAMES.contains(&name) {
            return Err(format!("no parameter \"{name}\"{}", suggest::hint(name, Self::NAMES)));
        }
        let text = Some(value.to_owned());
        match name {
            _ if value.is_empty() => {}
            "from" => self.from = text,
            "to" => self.to = text,
            "step" => self.step = text,
            "tz" => self.tz = text,
            "by" => self.by = text,
            "where" => self.filter = text,
            "select" => self.select = text,
            "having" => self.having = text,
            "order" => self.order = text,
            "window" => self.window = text,
            "limit" => {
                let not_a_count = |_| format!("limit: \"{value}\" is not a whole number of rows");
                self.limit = Some(value.parse().map_err(not_a_count)?);
            }
            "fill" => self.fill = choice(name, value, &[("true", true), ("false", false)])?,
            "read" => {
                self.committed = choice(name, value, &[("committed", true), ("latest", false)])?;
            }
            _ => {
                let formats = [
                    ("json", Format::Json),
                    ("csv", Format::Csv),
                    ("prometheus", Format::Prometheus),
                ];
                self.format = choice(name, value, &formats)?;
            }
        }
        Ok(())
    }
}

fn choice<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(value));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let hint = suggest::hint(value, choices.iter().map(|(choice, _)| *choice));
        format!("{name} cannot be \"{value}\"{hint}")
    })
}
