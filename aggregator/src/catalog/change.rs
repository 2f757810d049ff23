//! What each statement does to a catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_sql::syntax::statement::{
    ColumnDefinition, CreateStream, CreateView, IfExists, Statement,
};
use cougar_sql::{Name, SqlError};

use super::{Catalog, Formats, Stream, StreamColumn, View, ViewEntry, view_plan};

const MAX_COLUMNS: usize = 1_000;
/// The first definition of a view or a rule is always remembered, and the latest up to this many in all.
const MAX_EARLIER_DEFINITIONS: usize = 100;

/// A catalog while statements are being applied to it.
pub(super) struct Change<'a> {
    pub before: &'a Catalog,
    pub catalog: Catalog,
    pub formats: &'a dyn Formats,
    /// The ids of the tables that CREATE OR REPLACE has emptied.
    pub emptied: BTreeSet<u64>,
}

impl Change<'_> {
    /// Runs one statement and says what it did.
    pub fn run(&mut self, statement: Statement) -> Result<String, SqlError> {
        match statement {
            Statement::CreateStream(definition) => self.create_stream(definition),
            Statement::AddColumns { stream, columns } => self.add_columns(&stream, columns),
            Statement::CreateView(definition) => self.create_view(&definition),
            Statement::CreateRule(definition) => self.create_rule(&definition),
            Statement::DropRule { name, if_exists } => self.drop_rule(&name, if_exists),
            Statement::DropStream { name, if_exists } => self.drop_stream(&name, if_exists),
            Statement::DropView { name, if_exists } => self.drop_view(&name, if_exists),
            Statement::CreateTable(definition) => self.create_table(definition),
            Statement::DropTable { name, if_exists } => self.drop_table(&name, if_exists),
            Statement::Insert(insert) => self.insert(&insert),
            Statement::Delete(delete) => self.delete(&delete),
        }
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

    /// A new object's name must be free, and fit in a URL's path.
    pub fn check_new_name(&self, name: &Name) -> Result<(), SqlError> {
        let text = &name.text;
        if !text.chars().all(|char| char.is_alphanumeric() || matches!(char, '_' | '-')) {
            return Err(name.error(format!(
                "\"{text}\" cannot be part of a URL; use letters, digits, _ and -"
            )));
        }
        let Some(taken) = self.catalog.kind_of(text) else { return Ok(()) };
        Err(name.error(format!("there is already a {taken} \"{text}\"; choose another name")))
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
        self.complete(&mut stream).map_err(|cause| {
            // A format's refusal is only text, so point at the option that it names first.
            let named = options
                .iter()
                .filter_map(|option| Some((word_position(&cause, &option.name.text)?, option)));
            named
                .min_by_key(|(position, _)| *position)
                .map_or(&name, |(_, option)| &option.name)
                .error(&cause)
        })?;
        if let (Some(entry), None) =
            (self.catalog.streams.get(&name.text), self.catalog.rule(&name.text))
        {
            let present = &entry.stream;
            let remedy = if present.options != stream.options {
                "other options; create a stream under a new name, or DROP this one first"
            } else if stream.columns.len() < entry.first_columns
                || !present.columns.starts_with(&stream.columns)
            {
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

    fn complete(&self, stream: &mut Stream) -> Result<(), String> {
        if stream.columns.len() > MAX_COLUMNS {
            return Err(format!(
                "a stream has at most {MAX_COLUMNS} columns; declare only those that views use"
            ));
        }
        self.formats.complete(stream)
    }

    fn add_columns(
        &mut self,
        name: &Name,
        columns: Vec<(ColumnDefinition, IfExists)>,
    ) -> Result<String, SqlError> {
        if self.catalog.rule(&name.text).is_some() {
            return Err(name.error(format!(
                "\"{}\" is a rule, whose output columns cannot change; create a rule under a new name",
                name.text
            )));
        }
        let mut stream = Stream::clone(self.stream(name)?);
        let mut added = Vec::new();
        for (definition, if_exists) in columns {
            let place = definition.name.clone();
            let column = StreamColumn::from(definition);
            match stream.columns.iter().find(|present| present.name == column.name) {
                Some(present) if *present == column || if_exists == IfExists::Keep => {}
                Some(present) => {
                    return Err(place.error(format!(
                        "stream \"{}\" already has the column {present}; add this one under a new name, \
                         with FROM for its field",
                        name.text
                    )));
                }
                None => {
                    stream.columns.push(column);
                    // The format may have no way to fill it.
                    self.complete(&mut Stream { time: None, ..stream.clone() })
                        .map_err(|cause| place.error(cause))?;
                    added.push(place.text);
                }
            }
        }
        if added.is_empty() {
            return Ok(format!("stream {} is unchanged", name.text));
        }
        stream.sql = stream.to_sql();
        self.catalog
            .streams
            .entry(name.text.clone())
            .and_modify(|entry| entry.stream = Arc::new(stream));
        Ok(format!("added {} to stream {}", added.join(", "), name.text))
    }

    fn create_view(&mut self, definition: &CreateView) -> Result<String, SqlError> {
        let CreateView { name, if_exists, .. } = definition;
        let stream = self.stream(&definition.select.from)?;
        let tables = |name: &Name| self.table(name);
        let mut view = view_plan::view(definition, stream, &tables)?;
        let Some(entry) = self.catalog.views.get(&name.text) else {
            self.check_new_name(name)?;
            view.id = self.catalog.new_id();
            self.put_view(view, Vec::new());
            return Ok(format!("created view {}", name.text));
        };
        let regrouped = entry.view.regrouped_by(&view);
        let was_so = |sql: &String| {
            view_plan::from_sql(sql, stream, &tables).is_ok_and(|earlier| earlier.matches(&view))
        };
        let unchanged = match if_exists {
            IfExists::Keep => true,
            _ if entry.view.matches(&view) => true,
            IfExists::MustMatch => regrouped.is_none() && entry.earlier.iter().any(was_so),
            IfExists::Replace => false,
        };
        if unchanged {
            return Ok(format!("view {} is unchanged", name.text));
        }
        if let Some(part) = regrouped {
            return Err(name.error(format!(
                "view \"{0}\" already exists, and its {part} cannot change, because its history is grouped that \
                 way; create a view under a new name, or DROP VIEW {0} first and lose that history",
                name.text
            )));
        }
        if *if_exists != IfExists::Replace {
            return Err(name.error(format!(
                "view \"{}\" already exists with other measures or retention; use CREATE OR REPLACE VIEW",
                name.text
            )));
        }
        let earlier = remember(&entry.earlier, &entry.view.sql);
        view.id = entry.view.id;
        self.put_view(view, earlier);
        Ok(format!("replaced view {}", name.text))
    }

    /// Gives each state the id that it had before these statements, if it was there: a file that
    /// replaces a view twice then loses nothing when it is applied again.
    fn put_view(&mut self, mut view: View, earlier: Vec<String>) {
        let old = self.before.view(&view.name).filter(|old| old.id == view.id);
        for state in &mut view.states {
            let kept = old.and_then(|old| old.states.iter().find(|old| old.call == state.call));
            state.id = kept.map_or_else(|| self.catalog.new_id(), |kept| kept.id);
        }
        self.catalog.views.insert(view.name.clone(), ViewEntry { view: Arc::new(view), earlier });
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

    fn drop_view(&mut self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        match (self.catalog.views.remove(&name.text), self.catalog.kind_of(&name.text)) {
            (Some(_), _) => Ok(format!("dropped view {}", name.text)),
            (None, Some(kind)) => Err(Self::other_kind(name, kind)),
            (None, None) if if_exists => Ok(format!("view {} does not exist", name.text)),
            (None, None) => {
                Err(name.unknown("view", self.catalog.views.keys().map(String::as_str)))
            }
        }
    }

    pub fn other_kind(name: &Name, kind: &str) -> SqlError {
        name.error(format!("\"{}\" is a {kind}; use DROP {}", name.text, kind.to_uppercase()))
    }
}

/// The `earlier` definitions, with one that is being replaced.
pub(super) fn remember(earlier: &[String], replaced: &String) -> Vec<String> {
    let mut earlier = earlier.to_vec();
    if !earlier.contains(replaced) {
        earlier.push(replaced.clone());
    }
    if earlier.len() > MAX_EARLIER_DEFINITIONS {
        earlier.remove(1);
    }
    earlier
}

fn word_position(text: &str, word: &str) -> Option<usize> {
    text.split(|char: char| !char.is_alphanumeric() && char != '_').position(|each| each == word)
}
