//! What a signed token may read.

use std::collections::BTreeMap;

use cougar_sql::expr::Expr;
use cougar_sql::value::{DataType, Value};
use serde::{Deserialize, Serialize};

use crate::catalog::View;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tenant {
    /// The names of its views, and of any lookup tables.
    pub views: Vec<String>,
    /// By a key's name, the values that its rows have there, as text.
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Tenant {
    /// The same for all the tokens that draw on one share of a node: those with the same `keys`.
    #[must_use]
    pub fn identity(&self) -> Self {
        let views = if self.keys.is_empty() { self.views.clone() } else { Vec::new() };
        Self { views, keys: self.keys.clone() }
    }

    /// A view that lacks one of the keys has other tenants' events in each of its rows.
    pub(crate) fn has_keys_in(&self, view: &View) -> bool {
        self.keys.keys().all(|name| view.keys.iter().any(|key| key.name == *name))
    }

    /// The condition on the view's keys that its rows meet. `None` if all rows do.
    pub(crate) fn filter(&self, view: &View) -> Result<Option<Expr>, String> {
        let closed = || format!("view {} is closed to this token", view.name);
        if !self.views.contains(&view.name) {
            return Err(closed());
        }
        self.keys.iter().try_fold(None, |all: Option<Expr>, (name, values)| {
            let place = view.keys.iter().position(|key| key.name == *name).ok_or_else(closed)?;
            let data_type = view.keys[place].expr.data_type();
            let values = values.iter().filter_map(|text| exactly(text, data_type));
            let values = values.map(|value| Expr::constant(value, data_type)).collect();
            let own = Expr::column(place, data_type).in_list(values)?;
            all.map_or(Ok(own.clone()), |all| all.and(own)).map(Some)
        })
    }
}

/// A CAST would round, and so could give another tenant's id.
fn exactly(text: &str, data_type: DataType) -> Option<Value> {
    match data_type {
        DataType::Text => Some(Value::Text(text.into())),
        DataType::Int => text.parse::<i64>().ok().map(|number| Value::Int(number.into())),
        DataType::Float => text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::Float),
        DataType::Bool => text.parse().ok().map(Value::Bool),
        DataType::Time => {
            text.parse().ok().map(|it: jiff::Timestamp| Value::Time(it.as_microsecond()))
        }
        DataType::Top => None,
    }
}
