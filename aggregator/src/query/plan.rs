//! Binds a query's parameters to a view.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_sql::expr::Expr;
use cougar_sql::value::{DataType, Field};
use cougar_sql::{self as sql, suggest};

use super::timeline::{Now, Timeline};
use super::{Parameters, QueryError};
use crate::catalog::{Named, View};
use crate::scan::Scan;

pub struct Query {
    pub scan: Scan,
    pub(super) timeline: Timeline,
    pub(super) step: Option<String>,
    pub(super) by: Vec<Named>,
    /// The view's measures in a row: the selected ones, then those that it is only ordered by.
    pub(super) measures: Vec<usize>,
    pub(super) selected: usize,
    pub(super) having: Option<Expr>,
    pub(super) order: Vec<Order>,
    pub(super) limit: Option<usize>,
    pub(super) fill: bool,
}

pub(super) struct Order {
    /// A place in the row: the `by` columns come first, then `measures`.
    pub cell: usize,
    pub descending: bool,
}

impl Query {
    pub fn plan(view: Arc<View>, asked: &Parameters, now: Now) -> Result<Self, QueryError> {
        let (keys, all_measures) = (fields(&view.keys), fields(&view.measures));
        let predicate = |name, text: &Option<String>, scope, other_scope, remedy| {
            let Some(text) = text else { return Ok(None) };
            sql::predicate(text, scope).map(Some).map_err(|cause| {
                match sql::predicate(text, other_scope) {
                    Ok(_) => QueryError::invalid(name, remedy),
                    Err(_) => QueryError::invalid(name, cause),
                }
            })
        };
        let remedy = "this tests measures, not keys; put it in `having`";
        let filter = predicate("where", &asked.filter, &keys, &all_measures, remedy)?;
        let remedy = "this tests keys, not measures; put it in `where`";
        let having = predicate("having", &asked.having, &all_measures, &keys, remedy)?;
        let by = asked.by.as_deref().map_or(Ok(Vec::new()), |text| by(text, &keys, &all_measures));
        let by = by.map_err(|cause| QueryError::invalid("by", cause))?;
        let measures = match asked.select.as_deref().filter(|text| *text != "*") {
            Some(text) => {
                select(text, &by, &view).map_err(|cause| QueryError::invalid("select", cause))?
            }
            None => (0..view.measures.len()).collect(),
        };
        let timeline = Timeline::new(&view, asked, now)?;
        let scan = Scan::new(view, asked.tenant(), filter);
        let mut scan = scan.map_err(|cause| QueryError::invalid("where", cause))?;
        scan.group_by = by.iter().map(|by| by.expr.clone()).collect();
        (scan.range, scan.steps) = (timeline.read, timeline.steps.clone());
        let mut query = Self {
            scan,
            timeline,
            step: asked.step.clone(),
            by,
            selected: measures.len(),
            measures,
            having,
            order: Vec::new(),
            limit: asked.limit,
            fill: asked.fill,
        };
        for term in asked.order.iter().flat_map(|text| list(text)) {
            query.order_by(term).map_err(|cause| QueryError::invalid("order", cause))?;
        }
        // The `by` columns settle ties, so the same data always gives the same rows.
        query.order.extend((0..query.by.len()).map(|cell| Order { cell, descending: false }));
        let needed = query.needed_measures().into_iter();
        let states = needed.flat_map(|measure| query.scan.view.measures[measure].expr.columns());
        query.scan.states = BTreeSet::from_iter(states).into_iter().collect();
        Ok(query)
    }

    fn order_by(&mut self, term: &str) -> Result<(), String> {
        let name = term.trim_start_matches(['-', '+']);
        let descending = term.starts_with('-');
        if name == "time" && self.step.is_some() && !descending {
            return Ok(());
        } else if name == "time" {
            return Err("rows always come in time order; order sorts them within each step".into());
        }
        let cell = match (find(&self.by, name), find(&self.scan.view.measures, name)) {
            (Some(key), _) => key,
            (None, Some(measure))
                if self.scan.view.measures[measure].expr.data_type() == DataType::Top =>
            {
                return Err(format!("{name} is a list, which has no order; order by a number"));
            }
            (None, Some(measure)) => {
                let place = self.measures.iter().position(|each| *each == measure);
                self.by.len()
                    + place.unwrap_or_else(|| {
                        self.measures.push(measure);
                        self.measures.len() - 1
                    })
            }
            (None, None) if find(&self.scan.view.keys, name).is_some() => {
                return Err(format!("the key {name} is merged away; add it to `by`"));
            }
            (None, None)
                if [" desc", " asc"].iter().any(|it| name.to_lowercase().ends_with(it)) =>
            {
                return Err("there is no ASC or DESC; put - before a name to descend".into());
            }
            (None, None) => {
                let hint =
                    suggest::hint(name, names(&self.by).chain(names(&self.scan.view.measures)));
                return Err(format!("no column \"{name}\"{hint}"));
            }
        };
        self.order.push(Order { cell, descending });
        Ok(())
    }

    /// The answer's columns.
    pub(super) fn columns(&self) -> Vec<Field> {
        fields(self.by.iter().chain(self.selected_measures()))
    }

    pub(super) fn selected_measures(&self) -> impl Iterator<Item = &Named> {
        self.measures[..self.selected].iter().map(|measure| &self.scan.view.measures[*measure])
    }

    /// The view's measures that must be worked out, by their places.
    pub(super) fn needed_measures(&self) -> Vec<usize> {
        let tested = self.having.as_ref().map(Expr::columns).unwrap_or_default();
        let needed = |measure: &usize| self.measures.contains(measure) || tested.contains(measure);
        (0..self.scan.view.measures.len()).filter(needed).collect()
    }
}

fn by(text: &str, keys: &[Field], measures: &[Field]) -> Result<Vec<Named>, String> {
    let mut by: Vec<Named> = Vec::new();
    for (name, expr) in sql::projection(text, keys).map_err(|error| error.to_string())? {
        let taken = names(&by).chain(measures.iter().map(|measure| measure.name.as_str()));
        if taken.chain(["time"]).any(|taken| taken == name) {
            return Err(format!(
                "a row already has a column \"{name}\"; give this one another name with AS"
            ));
        }
        by.push(Named { name, expr });
    }
    Ok(by)
}

fn select(text: &str, by: &[Named], view: &View) -> Result<Vec<usize>, String> {
    let mut measures = Vec::new();
    for name in list(text) {
        match find(&view.measures, name) {
            Some(measure) if !measures.contains(&measure) => measures.push(measure),
            Some(_) => {}
            None if name == "time" || find(by, name).is_some() => {}
            None if find(&view.keys, name).is_some() => {
                return Err(format!("{name} is a key, not a measure; put it in `by`"));
            }
            None => {
                return Err(format!(
                    "no measure \"{name}\"{}",
                    suggest::hint(name, names(&view.measures))
                ));
            }
        }
    }
    Ok(measures)
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn find(all: &[Named], name: &str) -> Option<usize> {
    let name = name.trim_matches('"');
    let exact = names(all).position(|each| each == name);
    exact.or_else(|| names(all).position(|each| each.eq_ignore_ascii_case(name)))
}

fn names(all: &[Named]) -> impl Iterator<Item = &str> {
    all.iter().map(|each| each.name.as_str())
}

fn fields<'a>(all: impl IntoIterator<Item = &'a Named>) -> Vec<Field> {
    all.into_iter().map(Named::field).collect()
}
