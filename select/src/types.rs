//! The types that a statement's columns and parameters can have.

use std::fmt;

use cougar_sql::TimeKind;
use cougar_sql::expr::{Built, Expr};
use cougar_sql::value::{DataType, Value};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Type {
    Boolean,
    Bigint,
    Double,
    Text,
    /// An instant, which PostgreSQL calls `timestamptz`.
    Timestamp,
    #[serde(rename = "TIMESTAMP WITHOUT TIME ZONE")]
    LocalTimestamp,
    Date,
}

impl Type {
    pub const ALL: [Self; 7] = [
        Self::Boolean,
        Self::Bigint,
        Self::Double,
        Self::Text,
        Self::Timestamp,
        Self::LocalTimestamp,
        Self::Date,
    ];

    /// Its oid, its name and its short name.
    pub fn in_postgres(self) -> (u32, &'static str, &'static str) {
        match self {
            Self::Boolean => (16, "boolean", "bool"),
            Self::Bigint => (20, "bigint", "int8"),
            Self::Double => (701, "double precision", "float8"),
            Self::Text => (25, "text", "text"),
            Self::Timestamp => (1184, "timestamp with time zone", "timestamptz"),
            Self::LocalTimestamp => (1114, "timestamp without time zone", "timestamp"),
            Self::Date => (1082, "date", "date"),
        }
    }

    pub(crate) fn of(expr: &Expr) -> Self {
        match (expr.data_type(), expr.time_kind()) {
            (DataType::Time, TimeKind::Local) => Self::LocalTimestamp,
            (DataType::Time, TimeKind::Date) => Self::Date,
            (data_type, _) => data_type.into(),
        }
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Bool,
            Self::Bigint => DataType::Int,
            Self::Double => DataType::Float,
            Self::Text => DataType::Text,
            Self::Timestamp | Self::LocalTimestamp | Self::Date => DataType::Time,
        }
    }

    pub(crate) fn time_kind(self) -> TimeKind {
        match self {
            Self::LocalTimestamp => TimeKind::Local,
            Self::Date => TimeKind::Date,
            _ => TimeKind::Instant,
        }
    }

    /// `expr` as this type, where SQL needs no CAST for that.
    pub(crate) fn coerce(self, expr: Expr) -> Built {
        Ok(expr.coerce_as(self.data_type(), self.time_kind())?.with_time_kind(self.time_kind()))
    }

    pub(crate) fn constant(self, value: Value) -> Expr {
        Expr::constant(value, self.data_type()).with_time_kind(self.time_kind())
    }

    /// The type that all of these can take, as in the branches of a CASE.
    pub(crate) fn common(exprs: Vec<Expr>) -> Result<Self, String> {
        let any = Expr::constant(Value::Null, Expr::common_type(&exprs)?);
        Ok(Self::of(&any.with_time_kind(TimeKind::common(&exprs))))
    }
}

/// A list is JSON text here.
impl From<DataType> for Type {
    fn from(data_type: DataType) -> Self {
        match data_type {
            DataType::Bool => Self::Boolean,
            DataType::Int => Self::Bigint,
            DataType::Float => Self::Double,
            DataType::Text | DataType::Top => Self::Text,
            DataType::Time => Self::Timestamp,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LocalTimestamp => out.write_str("TIMESTAMP WITHOUT TIME ZONE"),
            Self::Date => out.write_str("DATE"),
            _ => self.data_type().fmt(out),
        }
    }
}
