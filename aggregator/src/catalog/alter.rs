//! ALTER STREAM. Every change is for later lines: the log keeps earlier ones as they were read.

use std::sync::Arc;

use cougar_sql::syntax::alter::StreamChange;
use cougar_sql::syntax::statement::{IfExists, Setting};
use cougar_sql::value::DataType;
use cougar_sql::{Name, SqlError};

use super::change::{Change, refusal, remember};
use super::{Stream, StreamColumn, StreamEntry};

/// What one change did: a verb, its object, and the word that leads to the stream's name.
type Done = (&'static str, String, &'static str);

impl StreamEntry {
    /// Whether these are its columns now, or were at some time.
    pub(super) fn has_had(&self, columns: &[StreamColumn]) -> bool {
        let present = self.stream.without_dropped().columns;
        if self.earlier_columns.is_empty() {
            return columns.len() >= self.first_columns && present.starts_with(columns);
        }
        columns.len() >= self.first_columns.min(present.len())
            && columns.iter().all(|it| present.contains(it) || self.earlier_columns.contains(it))
    }

    fn find(&self, name: &Name) -> Result<usize, SqlError> {
        let columns = || self.stream.present_columns();
        let found = columns().find(|(_, column)| column.name == name.text);
        found
            .map(|(index, _)| index)
            .ok_or_else(|| name.unknown("column", columns().map(|(_, it)| &*it.name)))
    }

    /// Says whether that changes it.
    fn replace(&mut self, index: usize, column: StreamColumn) -> bool {
        let old = std::mem::replace(&mut Arc::make_mut(&mut self.stream).columns[index], column);
        let has_changed = old != self.stream.columns[index];
        if has_changed {
            self.earlier_columns = remember(&self.earlier_columns, &old);
        }
        has_changed
    }

    fn change(&mut self, change: &StreamChange) -> Result<Option<Done>, SqlError> {
        match change {
            StreamChange::AddColumn(definition, if_exists) => {
                let (name, column) = (&definition.name, StreamColumn::from(definition.clone()));
                let Ok(index) = self.find(name) else {
                    Arc::make_mut(&mut self.stream).columns.push(column);
                    return Ok(Some(("added", name.text.clone(), "to")));
                };
                let present = &self.stream.columns[index];
                if *present == column
                    || *if_exists == IfExists::Keep
                    || self.earlier_columns.contains(&column)
                {
                    return Ok(None);
                }
                Err(name.error(format!(
                    "stream \"{}\" already has the column {present}; use ALTER COLUMN, or add this one under a \
                     new name, with FROM for its field",
                    self.stream.name
                )))
            }
            StreamChange::DropColumn { column: name, if_exists } => match self.find(name) {
                Err(_)
                    if *if_exists || self.earlier_columns.iter().any(|it| it.name == name.text) =>
                {
                    Ok(None)
                }
                Ok(_) if self.stream.present_columns().count() == 1 => {
                    Err(name.error("this is the stream's last column; add another first"))
                }
                Ok(_) if self.stream.options.get("header").is_some_and(|it| it.eq_ignore_ascii_case("false")) => {
                    Err(name.error("with no header, columns take the fields by their places, so each must stay"))
                }
                found => {
                    self.replace(self.unless_time(found?, name)?, StreamColumn::DROPPED);
                    Ok(Some(("dropped", name.text.clone(), "from")))
                }
            },
            StreamChange::SetType(name, data_type) => {
                let index = self.find(name)?;
                let column =
                    StreamColumn { data_type: *data_type, ..self.stream.columns[index].clone() };
                match (self.stream.columns[index].data_type, data_type) {
                    (old, _) if old == *data_type => return Ok(None),
                    (DataType::Int, DataType::Float) | (_, DataType::Text) => {}
                    (old, _) => {
                        return Err(name.error(format!(
                            "a {old} cannot become a {data_type}, which may not hold its history; add a \
                             column under a new name, with FROM for its field"
                        )));
                    }
                }
                self.replace(self.unless_time(index, name)?, column);
                Ok(Some(("made", format!("{} a {data_type}", name.text), "in")))
            }
            StreamChange::SetFrom(name, from) => {
                let index = self.find(name)?;
                let column =
                    StreamColumn { from: Some(from.clone()), ..self.stream.columns[index].clone() };
                Ok(self
                    .replace(index, column)
                    .then(|| ("changed the field of", name.text.clone(), "in")))
            }
            StreamChange::SetOptions(settings) => {
                self.set(settings.iter().map(|Setting { name, value }| (name, Some(value))))
            }
            StreamChange::ResetOptions(names) => self.set(names.iter().map(|name| (name, None))),
        }
    }

    fn set<'a>(
        &mut self,
        settings: impl Iterator<Item = (&'a Name, Option<&'a String>)>,
    ) -> Result<Option<Done>, SqlError> {
        let (options, mut changed) = (&mut Arc::make_mut(&mut self.stream).options, Vec::new());
        for (name, value) in settings {
            if options.get(&name.text) == value {
                continue;
            } else if name.text == "topic" {
                return Err(name.error(
                    "a stream's topic cannot change, since its positions are in it; create a stream under a new name",
                ));
            }
            options.remove(&name.text);
            options.extend(value.map(|value| (name.text.clone(), value.clone())));
            changed.push(name.text.as_str());
        }
        Ok((!changed.is_empty()).then(|| ("changed", changed.join(", "), "of")))
    }

    fn unless_time(&self, index: usize, name: &Name) -> Result<usize, SqlError> {
        match self.stream.time == Some(index) {
            true => {
                Err(name
                    .error("this is the stream's time; first SET (time = ...) to another column"))
            }
            false => Ok(index),
        }
    }
}

impl Change<'_> {
    pub fn alter_stream(
        &mut self,
        name: &Name,
        changes: Vec<StreamChange>,
    ) -> Result<String, SqlError> {
        if self.catalog.rule(&name.text).is_some() {
            return Err(name.error(format!(
                "\"{}\" is a rule, whose output columns cannot change; create a rule under a new name",
                name.text
            )));
        }
        let first = self.stream(name)?.clone();
        let (mut entry, mut done) = (self.catalog.streams[&name.text].clone(), Vec::new());
        let (mut settings, mut followed) = (Vec::new(), Vec::new());
        // Options and columns may fit each other only once all have changed.
        let sets_options = changes
            .iter()
            .any(|it| matches!(it, StreamChange::SetOptions(_) | StreamChange::ResetOptions(_)));
        for change in changes {
            let old = entry.stream.clone();
            let Some(outcome) = entry.change(&change)? else { continue };
            done.push(outcome);
            self.repairs_history |= !matches!(change, StreamChange::AddColumn(..));
            let column = match change {
                StreamChange::SetOptions(more) => {
                    settings.extend(more);
                    continue;
                }
                StreamChange::ResetOptions(_) => continue,
                StreamChange::AddColumn(definition, _) => definition.name,
                StreamChange::DropColumn { column, .. }
                | StreamChange::SetType(column, _)
                | StreamChange::SetFrom(column, _) => column,
            };
            if !sets_options {
                self.complete(&mut Stream::clone(&entry.stream))
                    .map_err(|cause| column.error(cause))?;
            }
            self.catalog.streams.insert(name.text.clone(), entry.clone());
            followed.extend(self.follow(&old).map_err(|cause| column.error(cause))?);
        }
        if done.is_empty() {
            return Ok(format!("stream {} is unchanged", name.text));
        }
        let (old, stream) = (entry.stream.clone(), Arc::make_mut(&mut entry.stream));
        if sets_options {
            self.complete(stream).map_err(|cause| refusal(&cause, &settings, name))?;
            if let Some(time) = first.time.filter(|_| stream.time.is_none()) {
                return Err(name.error(format!(
                    "the stream would date its events by their arrival; also SET (time = '{}')",
                    first.columns[time].name
                )));
            }
        }
        stream.sql = stream.to_sql();
        if stream.options != first.options {
            entry.earlier_options = remember(&entry.earlier_options, &first.options);
        }
        self.catalog.streams.insert(name.text.clone(), entry);
        self.follow(&old).map_err(|cause| name.error(cause))?;
        let mut outcome = format!("{} stream {}", in_one_phrase(&done), name.text);
        followed.dedup();
        if !followed.is_empty() {
            outcome += &format!("; {} changed with it", followed.join(", "));
        }
        Ok(outcome)
    }
}

/// Such as `added a, b to and dropped c from`.
fn in_one_phrase(done: &[Done]) -> String {
    let phrases = done.chunk_by(|a, b| a.0 == b.0).map(|alike| {
        let objects = Vec::from_iter(alike.iter().map(|(_, object, _)| object.as_str()));
        format!("{} {} {}", alike[0].0, objects.join(", "), alike[0].2)
    });
    Vec::from_iter(phrases).join(" and ")
}
