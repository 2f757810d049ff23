//! Carries a change of a stream's columns through to the views and rules that read it, or says who minds.

use std::sync::Arc;

use cougar_rules::plan::Inputs;
use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;
use cougar_sql::{Name, SqlError};

use super::change::Change;
use super::{Catalog, FollowUp, Rule, Stream, View, view_plan};
use crate::segment::amend::Form;

const REMEDY: &str =
    "change or drop that first, or add a column under a new name, with FROM for its field";

impl Catalog {
    /// Plans a view's SQL again. With joins it sees only the `width` columns that its stream had then.
    pub(super) fn replan_view(
        &self,
        sql: &str,
        stream: u64,
        width: Option<usize>,
    ) -> Result<View, SqlError> {
        let stream =
            self.stream_by_id(stream).ok_or_else(|| SqlError::new("its stream is missing"))?;
        let mut stream = Stream::clone(stream);
        stream.columns.truncate(width.unwrap_or(usize::MAX));
        let tables = |name: &Name| {
            self.table(&name.text).cloned().ok_or_else(|| name.error("its table is missing"))
        };
        view_plan::from_sql(sql, &stream, &tables)
    }

    /// As [`replan_view`](Self::replan_view), with the width of each input by id.
    pub(super) fn replan_rule(&self, sql: &str, widths: &[(u64, usize)]) -> Result<Rule, SqlError> {
        let as_it_was = |name: &Name| {
            let stream =
                self.stream(&name.text).ok_or_else(|| name.error("its stream is missing"))?;
            let mut stream = Stream::clone(stream);
            if let Some((_, width)) = widths.iter().find(|(id, _)| *id == stream.id) {
                stream.columns.truncate(*width);
            }
            Ok(stream)
        };
        Rule::from_sql(
            sql,
            Inputs { streams: &as_it_was, tables: &|name| self.table(name).cloned() },
        )
    }
}

pub(super) fn input_widths(rule: &Rule) -> Vec<(u64, usize)> {
    rule.plan
        .all_inputs()
        .filter_map(|input| Some((input.stream()?, input.stream_width())))
        .collect()
}

impl Change<'_> {
    /// For a stream that was `old` and has just changed. Names the readers that change with it.
    pub fn follow(&mut self, old: &Stream) -> Result<Vec<String>, String> {
        let new = self.catalog.streams[&old.name].stream.clone();
        let pairs = old.columns.iter().zip(&new.columns).enumerate();
        let changed = pairs
            .filter(|(_, (old, new))| (&old.name, old.data_type) != (&new.name, new.data_type));
        let changed = Vec::from_iter(changed.map(|(index, _)| index));
        let mut followed = Vec::new();
        if changed.is_empty() && old.time == new.time {
            return Ok(followed);
        }
        let only_widens = old.time == new.time
            && changed.iter().all(|it| new.columns[*it].data_type == DataType::Float);
        for view in Vec::from_iter(self.catalog.views().filter(|it| it.stream == old.id).cloned()) {
            let read = changed.iter().map(|it| view.joined_width() + it);
            let read = Vec::from_iter(
                read.filter(|it| view.expressions().any(|expr| expr.columns().contains(it))),
            );
            if read.is_empty() {
                continue;
            }
            let minds = |cause: &str| format!("view {} {cause}; {REMEDY}", view.name);
            if changed.iter().any(|it| new.columns[*it].is_dropped()) {
                return Err(format!(
                    "view {} reads this column; change or drop that first",
                    view.name
                ));
            } else if !only_widens && !takes_text(&view, read[0]) {
                return Err(minds(
                    "has history that was worked out from this column's present type",
                ));
            }
            let retyped = self.retyped(&view).map_err(|cause| minds(&cause))?;
            self.catalog
                .views
                .entry(view.name.clone())
                .and_modify(|it| it.view = Arc::new(retyped));
            followed.push(format!("view {}", view.name));
        }
        let readers = self.catalog.rules().filter(|rule| rule.streams().contains(&old.id));
        for name in Vec::from_iter(readers.map(|rule| rule.name.clone())) {
            let entry = self.catalog.rules[&name].clone();
            let Rule { id, revision, home, .. } = *entry.rule;
            let rule = self.catalog.replan_rule(&entry.rule.sql, &input_widths(&entry.rule)).ok();
            let Some(rule) = rule.filter(|rule| only_widens || rule.plan == entry.rule.plan) else {
                return Err(format!("rule {name} reads this column; {REMEDY}"));
            };
            if rule.plan != entry.rule.plan {
                self.put_rule(Rule { id, revision, home, ..rule }, entry.earlier);
                self.follow_up(FollowUp::ReplacedRule(name.clone()));
                followed.push(format!("rule {name}"));
                followed.extend(self.follow(&entry.rule.output())?);
            }
        }
        Ok(followed)
    }

    /// `old` over its stream's present types, if its history can be read by those.
    fn retyped(&self, old: &View) -> Result<View, String> {
        let view = self.catalog.replan_view(&old.sql, old.stream, old.stream_width).ok();
        let mut view = view
            .filter(|it| it.states.len() == old.states.len() && it.keys.len() == old.keys.len())
            .ok_or("needs this column's present type")?;
        let mut lineage = old.lineage.clone();
        view.id = old.id;
        for (state, old) in view.states.iter_mut().zip(&old.states) {
            state.id = old.id;
            if state.call.counts_distinct()
                && state.aggregate.input_type() != old.aggregate.input_type()
            {
                lineage.widened.insert(state.id);
            }
        }
        if Form::of(old) != Form::of(&view) {
            lineage.amended = self.version();
        }
        view.inherit(lineage);
        Ok(view)
    }
}

/// Whether `column` is only counted, or is a whole key whose numbers read the same as text.
fn takes_text(view: &View, column: usize) -> bool {
    let is_it = |expr: &&Expr| expr.as_column() == Some(column);
    let keys = view.keys.iter().map(|key| &key.expr).filter(|it| it.data_type() == DataType::Int);
    let counts = view.states.iter().filter(|state| state.call.function() == ("count", false));
    let harmless = keys.chain(counts.flat_map(|state| &state.inputs)).filter(is_it).count();
    view.expressions().filter(|expr| expr.columns().contains(&column)).count() == harmless
}
