//! A statement as it is asked, and why it may be refused.

use std::sync::Arc;

use cougar_aggregator::tenant::Tenant;
use cougar_sql::SqlError;
use serde::{Deserialize, Serialize};

use crate::Type;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub sql: String,
    /// `$1` is the first.
    pub parameters: Vec<Parameter>,
    /// Whether the caller may read streams, which hold events as they came.
    pub may_read_events: bool,
    /// If the caller may read only some views and rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Arc<Tenant>>,
}

impl Request {
    /// With no parameters, by a caller who may read everything.
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), may_read_events: true, ..Self::default() }
    }
}

/// A value as text, as in PostgreSQL's protocol. It never becomes part of the SQL.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// `None` is NULL. A list, for `= ANY($1)`, is `{a,b}` or a JSON array.
    pub text: Option<String>,
    /// Without one it takes the type that its place calls for, like a constant in quotes.
    pub declared: Option<Type>,
}

impl From<&serde_json::Value> for Parameter {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value::{Array, Bool, Null, Number, Object, String};
        let declared = match json {
            Null => return Self::default(),
            String(text) => return Self { text: Some(text.clone()), declared: None },
            Bool(_) => Some(Type::Boolean),
            Number(number) => Some(if number.is_i64() { Type::Bigint } else { Type::Double }),
            Array(_) | Object(_) => None,
        };
        Self { text: Some(json.to_string()), declared }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] SqlError),
    /// The statement is sound, but not this caller's to run.
    #[error("{0}")]
    Forbidden(String),
}
