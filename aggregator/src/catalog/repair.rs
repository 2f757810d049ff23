//! Repairs of history: a DELETE from a stream, and the step in which a backfill replaces a range.
//!
//! A repair is part of the catalog, so it is decided once in a cluster, together with the statements beside it.
//! Each partition carries it out at the point in its log where it takes that catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::ast::{self, Ident};
use cougar_sql::expr::{Comparison, Expr};
use cougar_sql::syntax::table::Delete;
use cougar_sql::value::{DataType, Field, MAX_KEY_BYTES, MICROS_PER_SECOND, Value};
use cougar_sql::{Call, Fields, Name, Scope, SqlError, condition, conjuncts, start};
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::{Catalog, FollowUp, Stream, View};
use crate::calendar::spell;
use crate::erasure::{Deletion, Erasure, ValueSet};
use crate::span::{self, Span};

#[derive(Debug, Serialize, Deserialize)]
pub struct Repair {
    /// That of the catalog which brought it.
    pub version: u64,
    pub stream: u64,
    /// By id, the views that lose groups: their buckets, and the key for each of a deletion's columns.
    views: BTreeMap<u64, (Span, Vec<usize>)>,
    pub kind: RepairKind,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RepairKind {
    Delete(Arc<Deletion>),
    Replace(Replacement),
}

/// The new groups are in the store of one partition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replacement {
    pub backfill: String,
    pub partition: u32,
    pub span: Span,
    /// The second after the latest event in its files.
    #[serde(default)]
    pub events_end: Option<i64>,
}

impl Repair {
    /// What each view loses, by its id.
    pub fn erasures(&self) -> impl Iterator<Item = (u64, Erasure)> {
        let columns = match &self.kind {
            RepairKind::Delete(deletion) => &deletion.columns[..],
            RepairKind::Replace(_) => &[],
        };
        self.views.iter().map(move |(view, (span, places))| {
            let keys =
                places.iter().zip(columns).map(|(place, (_, values))| (*place, values.clone()));
            (*view, Erasure { span: *span, keys: keys.collect() })
        })
    }
}

impl Catalog {
    pub fn repairs_after(&self, version: u64) -> impl Iterator<Item = &Arc<Repair>> {
        self.repairs.iter().filter(move |repair| repair.version > version)
    }

    /// Forgets the repairs that every partition has saved, as it has the catalog of this version.
    pub fn forget_repairs_up_to(&mut self, version: u64) {
        self.repairs.retain(|repair| repair.version > version);
    }

    /// The next version, in which a backfill has replaced a range of these views of `stream`.
    #[must_use]
    pub fn with_replacement(&self, stream: u64, views: &[u64], replacement: Replacement) -> Self {
        let (mut catalog, version) = (self.clone(), self.version + 1);
        let views = views.iter().map(|view| (*view, (replacement.span, Vec::new()))).collect();
        catalog.add_repair(Repair {
            version,
            stream,
            views,
            kind: RepairKind::Replace(replacement),
        });
        Self { version, definitions_version: version, ..catalog }
    }

    fn add_repair(&mut self, repair: Repair) {
        for entry in self.views.values_mut().filter(|it| repair.views.contains_key(&it.view.id)) {
            Arc::make_mut(&mut entry.view).lineage.amended = repair.version;
        }
        self.repairs.push(Arc::new(repair));
    }
}

impl View {
    /// The width of a bucket that `second` would cut in two.
    pub fn bucket_cut_by(&self, second: i64, now_micros: i64) -> Option<i64> {
        let own = Some(self.bucket_seconds).filter(|width| second.rem_euclid(*width) != 0);
        self.coarsest(now_micros).cut_by(second).or(own)
    }
}

impl Change<'_> {
    pub fn delete_events(
        &mut self,
        Delete { from: name, filter }: &Delete,
    ) -> Result<String, SqlError> {
        let stream = match (self.catalog.stream(&name.text), self.catalog.view(&name.text)) {
            (Some(stream), _) => stream.clone(),
            (_, Some(view)) => {
                let stream = self.catalog.stream_by_id(view.stream).map_or("", |it| &it.name);
                return Err(name.error(format!(
                    "\"{}\" is a view; DELETE FROM its stream, {stream}",
                    name.text
                )));
            }
            _ => {
                let known = self.catalog.streams.keys().chain(self.catalog.tables.keys());
                return Err(name.unknown("stream or table", known.map(String::as_str)));
            }
        };
        let filter = filter.as_ref().ok_or_else(|| {
            name.error(
                "a DELETE from a stream needs a WHERE, with a range of time or a column's values",
            )
        })?;
        let deletion = deletion(filter, &stream, self.now_micros)?;
        let (mut views, mut reached, mut kept) = (BTreeMap::new(), Vec::new(), Vec::new());
        for view in self.catalog.views().filter(|view| view.stream == stream.id) {
            let (target, keeps) = target(view, &stream, &deletion, self.now_micros);
            reached.extend(target.as_ref().map(|_| view.name.as_str()));
            views.extend(target.map(|target| (view.id, target)));
            kept.extend(keeps.into_iter().map(|what| format!("view {} keeps {what}", view.name)));
        }
        for rule in self
            .catalog
            .rules()
            .filter(|it| self.catalog.upstream(it.streams()).contains(&stream.id))
        {
            kept.push(format!(
                "rule {} keeps what it has made of them, in its state and its rows",
                rule.name
            ));
            let readers = self.catalog.views().filter(|view| view.stream == rule.id);
            kept.extend(
                readers.map(|it| format!("view {} keeps the rows of rule {}", it.name, rule.name)),
            );
        }
        if self.catalog.rule(&stream.name).is_some() {
            kept.push(format!(
                "rule {} keeps its state, and may yet emit rows from it",
                stream.name
            ));
        }
        let reached = match reached[..] {
            [] => String::new(),
            [view] => format!(" and view {view}"),
            _ => format!(" and views {}", reached.join(", ")),
        };
        kept.insert(0, format!("deleted any such events from stream {}{reached}", name.text));
        let (version, kind) = (self.version(), RepairKind::Delete(Arc::new(deletion)));
        self.catalog.add_repair(Repair { version, stream: stream.id, views, kind });
        self.follow_up(FollowUp::Deleted);
        self.repairs_history = true;
        Ok(kept.join("; "))
    }
}

/// Which of a view's groups hold nothing but deleted events, and what it has to keep of those, and why.
fn target(
    view: &View,
    stream: &Stream,
    deletion: &Deletion,
    now_micros: i64,
) -> (Option<(Span, Vec<usize>)>, Vec<String>) {
    let (mut places, mut keeps) = (Vec::new(), Vec::new());
    for (column, _) in &deletion.columns {
        let name = &stream.columns[*column].name;
        let is_it = |key: &super::Named| key.expr.as_column() == Some(view.joined_width() + column);
        let Some(place) = view.keys.iter().position(is_it) else {
            return (None, vec![format!("them, since {name} is not one of its plain keys")]);
        };
        if place + view.lineage.added_keys >= view.keys.len() {
            keeps.push(format!(
                "any from before {name} was one of its keys, unless a backfill has replaced them"
            ));
        }
        places.push(place);
    }
    let [start, end] = [deletion.micros.start, deletion.micros.end];
    let seconds = Span { start: span::ceil_seconds(start), end: end.div_euclid(MICROS_PER_SECOND) };
    let whole = view.coarsest(now_micros).inside(seconds.whole_buckets(view.bucket_seconds));
    let is_open = |micros: &i64| [i64::MIN, i64::MAX].contains(micros);
    for bound in [start, end].into_iter().filter(|micros| !is_open(micros)) {
        let second = bound.div_euclid(MICROS_PER_SECOND);
        let within_second = Some(view.bucket_seconds).filter(|_| bound % MICROS_PER_SECOND != 0);
        if let Some(width) = view.bucket_cut_by(second, now_micros).or(within_second) {
            keeps.push(format!(
                "those in the bucket of {} that {} cuts",
                spell(width),
                Value::Time(bound)
            ));
        }
    }
    let whole = whole.intersection(Span::ALL);
    ((!whole.is_empty()).then_some((whole, places)), keeps)
}

fn deletion(filter: &ast::Expr, stream: &Stream, now_micros: i64) -> Result<Deletion, SqlError> {
    let (mut fields, mut deletion) = (stream.fields(), Deletion::EVERYTHING);
    // As in a SELECT, the time of arrival is called `time`.
    let time = stream.time.unwrap_or(fields.len());
    fields.extend(
        stream.time.is_none().then(|| Field { name: "time".into(), data_type: DataType::Time }),
    );
    let mut scope =
        Condition { fields: Fields { fields: &fields, relation: Some(&stream.name) }, now_micros };
    for node in conjuncts(Some(filter)) {
        let refusal = |cause: &str| SqlError::at(start(node), cause);
        for part in condition(node, &mut scope)?.conjuncts() {
            if let Some(range) =
                part.as_comparison().filter(|it| it.0 == time).and_then(|it| times(it.1, it.2))
            {
                let Deletion { micros, .. } = &mut deletion;
                *micros = micros.start.max(range.start)..micros.end.min(range.end);
                continue;
            }
            let membership =
                part.as_membership().filter(|(column, _)| *column < stream.columns.len());
            let (column, values) = membership.ok_or_else(|| {
                refusal(&format!(
                    "a DELETE takes bounds on {}, and = or IN of a column and its values, joined by AND",
                    fields[time].name
                ))
            })?;
            // A key is cut to this length, so it stands for longer texts too.
            if values
                .iter()
                .any(|it| matches!(it, Value::Text(text) if text.len() > MAX_KEY_BYTES - 4))
            {
                return Err(refusal(
                    "a DELETE cannot tell texts of 8 KiB apart; pick them by another column",
                ));
            }
            deletion
                .columns
                .push((column, Arc::new(ValueSet::new(fields[column].data_type, values))));
        }
    }
    if deletion.micros.is_empty() {
        return Err(SqlError::at(start(filter), "no time lies within these bounds; swap them"));
    }
    Ok(deletion)
}

/// The microseconds that pass a comparison with a time.
fn times(comparison: Comparison, value: &Value) -> Option<std::ops::Range<i64>> {
    let &Value::Time(micros) = value else { return None };
    Some(match comparison {
        Comparison::Equal => micros..micros + 1,
        Comparison::Less => i64::MIN..micros,
        Comparison::LessOrEqual => i64::MIN..micros + 1,
        Comparison::Greater => micros + 1..i64::MAX,
        Comparison::GreaterOrEqual => micros..i64::MAX,
        Comparison::NotEqual => return None,
    })
}

/// A stream's columns, and `now()`.
struct Condition<'a> {
    fields: Fields<'a>,
    now_micros: i64,
}

impl Scope for Condition<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError> {
        self.fields.column(qualifier, name)
    }

    fn special(&mut self, node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        let ast::Expr::Function(function) = node else { return Ok(None) };
        let Call { name: Name { text, .. }, arguments, .. } = Call::new(function)?;
        let is_now = text == "now" && arguments.is_empty();
        Ok(is_now.then(|| Expr::constant(Value::Time(self.now_micros), DataType::Time)))
    }

    fn checks_casts(&self) -> bool {
        true
    }
}
