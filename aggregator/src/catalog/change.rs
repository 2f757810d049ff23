//! What each statement does to a catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_sql::syntax::statement::{CreateStream, IfExists, Setting, Statement};
use cougar_sql::{Name, SqlError};

use super::{Alert, Catalog, FollowUp, Formats, Stream, StreamColumn, ViewEntry};

const MAX_COLUMNS: usize = 1_000;
/// The first definition of a stream, view or rule is always remembered, and the latest up to this many in all.
const MAX_EARLIER_DEFINITIONS: usize = 100;

/// A catalog while statements are being applied to it.
pub(super) struct Change<'a> {
    pub before: &'a Catalog,
    pub catalog: Catalog,
    pub formats: &'a dyn Formats,
    /// The ids of the tables that CREATE OR REPLACE has emptied.
    pub emptied: BTreeSet<u64>,
    /// Views whose names a RENAME has given away, each with that statement's name for it.
    pub displaced: BTreeMap<String, (Name, ViewEntry)>,
    pub now_micros: i64,
    /// These three are those of [`Applied`](super::Applied).
    pub outcomes: Vec<String>,
    pub follow_ups: Vec<(usize, FollowUp)>,
    pub repairs_history: bool,
}

impl<'a> Change<'a> {
    pub fn new(before: &'a Catalog, formats: &'a dyn Formats, now_micros: i64) -> Self {
        let (emptied, displaced, outcomes, follow_ups, repairs_history) = Default::default();
        let catalog = before.clone();
        Self {
            before,
            catalog,
            formats,
            emptied,
            displaced,
            now_micros,
            outcomes,
            follow_ups,
            repairs_history,
        }
    }

    /// That of the catalog which it makes.
    pub fn version(&self) -> u64 {
        self.before.version + 1
    }

    /// For the statement that is running.
    pub fn follow_up(&mut self, follow_up: FollowUp) {
        self.follow_ups.push((self.outcomes.len(), follow_up));
    }

    pub fn run(&mut self, statement: Statement) -> Result<(), SqlError> {
        // Other statements would overlook a view that has no name.
        if !matches!(statement, Statement::RenameView { .. }) {
            self.check_renames()?;
        }
        let outcome = match statement {
            Statement::CreateStream(definition) => self.create_stream(definition),
            Statement::AlterStream { stream, changes } => self.alter_stream(&stream, changes),
            Statement::RenameView { name, to, if_exists } => {
                self.rename_view(&name, &to, if_exists)
            }
            Statement::CreateView(definition) => self.create_view(&definition),
            Statement::CreateRule(definition) => self.create_rule(&definition),
            Statement::AlterRule { name, values } => self.alter_rule(&name, &values),
            Statement::CreateAlert(definition) => self.create_alert(&definition),
            Statement::DropAlert { name, if_exists } => self.undefine::<Alert>(&name, if_exists),
            Statement::CreateReceiver(definition) => self.create_receiver(&definition),
            Statement::DropReceiver { name, if_exists } => self.drop_receiver(&name, if_exists),
            Statement::DropRule { name, if_exists } => self.drop_rule(&name, if_exists),
            Statement::DropStream { name, if_exists } => self.drop_stream(&name, if_exists),
            Statement::DropView { name, if_exists } => self.drop_view(&name, if_exists),
            Statement::CreateTable(definition) => self.create_table(definition),
            Statement::DropTable { name, if_exists } => self.drop_table(&name, if_exists),
            Statement::Insert(insert) => self.insert(&insert),
            Statement::Delete(delete) if self.catalog.table(&delete.from.text).is_some() => {
                self.delete_rows(&delete)
            }
            Statement::Delete(delete) => self.delete_events(&delete),
        };
        self.outcomes.push(outcome?);
        Ok(())
    }

    pub fn stream(&self, name: &Name) -> Result<&Arc<Stream>, SqlError> {
        self.catalog.stream(&name.text).ok_or_else(|| match self.catalog.kind_of(&name.text) {
            Some(kind) => name
                .error(format!("\"{}\" is a {kind}, not a stream; name a stream here", name.text)),
            None if self.catalog.streams.is_empty() => {
                name.error(format!("there is no stream \"{}\"; run CREATE STREAM first", name.text))
            }
            None => name.unknown("stream", self.catalog.streams.keys().map(String::as_str)),
        })
    }

    /// A new object's name must be free, and well spelt.
    pub fn check_new_name(&self, name: &Name) -> Result<(), SqlError> {
        Self::check_spelling(name)?;
        let Some(taken) = self.catalog.kind_of(&name.text) else { return Ok(()) };
        Err(name
            .error(format!("there is already a {taken} \"{}\"; choose another name", name.text)))
    }

    /// A name must fit in a URL's path.
    pub fn check_spelling(name: &Name) -> Result<(), SqlError> {
        let text = &name.text;
        if text.chars().all(|char| char.is_alphanumeric() || matches!(char, '_' | '-')) {
            return Ok(());
        }
        Err(name.error(format!("\"{text}\" cannot be part of a URL; use letters, digits, _ and -")))
    }

    fn create_stream(&mut self, definition: CreateStream) -> Result<String, SqlError> {
        let CreateStream { name, if_exists, columns, options } = definition;
        Name::all_different(
            columns.iter().map(|column| &column.name),
            "column",
            "remove or rename one",
        )?;
        let mut stream = Stream {
            name: name.text.clone(),
            columns: columns.into_iter().map(StreamColumn::from).collect(),
            options: options
                .iter()
                .map(|option| (option.name.text.clone(), option.value.clone()))
                .collect(),
            ..Stream::default()
        };
        stream.sql = stream.to_sql();
        self.complete(&mut stream).map_err(|cause| refusal(&cause, &options, &name))?;
        if let (Some(entry), None) =
            (self.catalog.streams.get(&name.text), self.catalog.rule(&name.text))
        {
            let present = &entry.stream;
            let remedy = if present.options != stream.options
                && !entry.earlier_options.contains(&stream.options)
            {
                "other options; change them with ALTER STREAM ... SET, or DROP it first"
            } else if !entry.has_had(&stream.columns) {
                "other columns; use ALTER STREAM ... ADD COLUMN to add one, or else DROP it first"
            } else {
                ""
            };
            if remedy.is_empty() || if_exists == IfExists::Keep {
                return Ok(format!("stream {} is unchanged", name.text));
            }
            return Err(
                name.error(format!("stream \"{}\" already exists with {remedy}", name.text))
            );
        }
        self.check_new_name(&name)?;
        stream.id = self.catalog.new_id();
        self.catalog.put_stream(stream);
        Ok(format!("created stream {}", name.text))
    }

    /// Has the format check a stream, and give it its own columns and its time.
    pub fn complete(&self, stream: &mut Stream) -> Result<(), String> {
        if stream.columns.len() > MAX_COLUMNS {
            return Err(format!(
                "a stream has at most {MAX_COLUMNS} columns; declare only those that views use"
            ));
        }
        let mut present = Stream { time: None, ..stream.without_dropped() };
        self.formats.complete(&mut present)?;
        let declared = stream.present_columns().count();
        stream.columns.extend(present.columns.drain(declared..));
        stream.time = present.time.and_then(|time| Some(stream.present_columns().nth(time)?.0));
        Ok(())
    }

    fn drop_stream(&mut self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        match self.catalog.kind_of(&name.text) {
            Some(kind @ ("view" | "rule" | "table")) => Err(Self::other_kind(name, kind)),
            None if if_exists => Ok(format!("stream {} does not exist", name.text)),
            _ => {
                self.remove_stream("stream", name).map(|()| format!("dropped stream {}", name.text))
            }
        }
    }

    /// Removes a stream, or a rule's output, unless something reads it.
    pub fn remove_stream(&mut self, kind: &str, name: &Name) -> Result<(), SqlError> {
        let id = self.stream(name)?.id;
        let views = self.catalog.views().filter(|view| view.stream == id);
        let views: Vec<&str> = views.map(|view| view.name.as_str()).collect();
        let rules = self.catalog.rules().filter(|rule| rule.streams().contains(&id));
        let rules: Vec<&str> = rules.map(|rule| rule.name.as_str()).collect();
        for (statement, readers) in [("DROP VIEW", views), ("DROP RULE", rules)] {
            if !readers.is_empty() {
                return Err(name.error(format!(
                    "{kind} \"{}\" is read by {}; {statement} each of those first",
                    name.text,
                    readers.join(", ")
                )));
            }
        }
        self.catalog.streams.remove(&name.text);
        Ok(())
    }

    pub fn other_kind(name: &Name, kind: &str) -> SqlError {
        name.error(format!("\"{}\" is a {kind}; use DROP {}", name.text, kind.to_uppercase()))
    }
}

/// The `earlier` definitions, with one that is being replaced.
pub(super) fn remember<T: Clone + PartialEq>(earlier: &[T], replaced: &T) -> Vec<T> {
    let mut earlier = earlier.to_vec();
    if !earlier.contains(replaced) {
        earlier.push(replaced.clone());
    }
    if earlier.len() > MAX_EARLIER_DEFINITIONS {
        earlier.remove(1);
    }
    earlier
}

/// A format's refusal is only text, so it points at the option that it names first, or else at `name`.
pub(super) fn refusal(cause: &str, options: &[Setting], name: &Name) -> SqlError {
    let named =
        options.iter().filter_map(|it| Some((word_position(cause, &it.name.text)?, &it.name)));
    named.min_by_key(|(position, _)| *position).map_or(name, |(_, option)| option).error(cause)
}

fn word_position(text: &str, word: &str) -> Option<usize> {
    text.split(|char: char| !char.is_alphanumeric() && char != '_').position(|each| each == word)
}
