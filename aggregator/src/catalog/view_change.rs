//! The statements that change views.

use std::sync::Arc;

use cougar_sql::stream::identifier;
use cougar_sql::syntax::statement::{CreateView, IfExists};
use cougar_sql::{Name, SqlError};

use super::change::{Change, remember};
use super::{Lineage, View, ViewEntry, view_plan};

impl Change<'_> {
    pub fn create_view(&mut self, definition: &CreateView) -> Result<String, SqlError> {
        let CreateView { name, if_exists, .. } = definition;
        let stream = self.stream(&definition.select.from)?;
        let tables = |name: &Name| self.table(name);
        let mut view = view_plan::view(definition, stream, &tables)?;
        let Some(ViewEntry { view: old, earlier }) = self.catalog.views.get(&name.text) else {
            self.check_new_name(name)?;
            view.id = self.catalog.new_id();
            self.put_view(view, Lineage::default(), Vec::new());
            return Ok(format!("created view {}", name.text));
        };
        let was_so = |sql: &String| {
            view_plan::from_sql(sql, stream, &tables).is_ok_and(|earlier| earlier.matches(&view))
        };
        let unchanged = match if_exists {
            IfExists::Keep => true,
            _ if old.matches(&view) => true,
            IfExists::MustMatch => earlier.iter().any(was_so),
            IfExists::Replace => false,
        };
        if unchanged {
            return Ok(format!("view {} is unchanged", name.text));
        }
        if let Some(part) = old.regrouped_by(&view) {
            let but = if part == "keys" { " but for a further one, last" } else { "" };
            return Err(name.error(format!(
                "view \"{0}\" already exists, and its {part} cannot change{but}, because its history is grouped \
                 that way; create a view under a new name, or DROP VIEW {0} first and lose that history",
                name.text
            )));
        }
        let added = &view.keys[old.keys.len()..];
        if *if_exists != IfExists::Replace {
            let parts = if added.is_empty() { "other measures or options" } else { "fewer keys" };
            return Err(name.error(format!(
                "view \"{}\" already exists with {parts}; use CREATE OR REPLACE VIEW",
                name.text
            )));
        }
        if added.iter().any(|key| key.expr.is_unnested()) {
            return Err(name.error(
                "a further key cannot be an unnest, under which later events would count several times; \
                 create a view under a new name",
            ));
        }
        let (mut lineage, mut outcome) =
            (old.lineage.clone(), format!("replaced view {}", name.text));
        if old.downsample != view.downsample {
            lineage.downsampled = old.coarsest(self.now_micros);
        }
        if !added.is_empty() && self.before.view_by_id(old.id).is_some() {
            (lineage.amended, lineage.added_keys) =
                (self.version(), lineage.added_keys + added.len());
            let names = Vec::from_iter(added.iter().map(|key| key.name.as_str())).join(" and ");
            outcome += &format!(
                "; earlier events have NULL for {names}, until `cougar backfill` reads them again"
            );
        }
        let earlier = remember(earlier, &old.sql);
        view.id = old.id;
        self.put_view(view, lineage, earlier);
        Ok(outcome)
    }

    /// Gives each state the id that it has, or had before these statements: a file that replaces a view
    /// twice then loses nothing when it is applied again.
    fn put_view(&mut self, mut view: View, mut lineage: Lineage, earlier: Vec<String>) {
        let known = [&self.catalog, self.before].map(|it| it.view_by_id(view.id).cloned());
        for state in &mut view.states {
            let kept = known
                .iter()
                .flatten()
                .flat_map(|old| &old.states)
                .find(|old| old.call == state.call);
            state.id = kept.map_or_else(|| self.catalog.new_id(), |kept| kept.id);
        }
        lineage.widened.extend(known.iter().flatten().flat_map(|old| &old.lineage.widened));
        self.repairs_history |= !view.downsample.is_empty() || lineage != Lineage::default();
        view.inherit(lineage);
        self.catalog.views.insert(view.name.clone(), ViewEntry { view: Arc::new(view), earlier });
    }

    /// A name that another view has may be taken, if a later RENAME gives that view a new one.
    pub fn rename_view(
        &mut self,
        name: &Name,
        to: &Name,
        if_exists: bool,
    ) -> Result<String, SqlError> {
        let displaced = self.displaced.remove(&name.text).map(|(_, entry)| entry);
        let Some(mut entry) = displaced.or_else(|| self.catalog.views.remove(&name.text)) else {
            return match self.catalog.kind_of(&name.text) {
                Some(kind) => {
                    Err(name.error(format!("\"{}\" is a {kind}, which keeps its name", name.text)))
                }
                None => self.no_view(name, if_exists),
            };
        };
        if !self.displaced.contains_key(&to.text) {
            let owner = self.catalog.views.remove(&to.text);
            self.displaced.extend(owner.map(|owner| (to.text.clone(), (to.clone(), owner))));
        }
        self.check_new_name(to)?;
        let view = Arc::make_mut(&mut entry.view);
        view.sql = renamed(&view.sql, &view.name, &to.text);
        view.name.clone_from(&to.text);
        self.catalog.views.insert(to.text.clone(), entry);
        self.repairs_history = true;
        Ok(format!("renamed view {} to {}", name.text, to.text))
    }

    /// Fails if a view has been left without a name.
    pub fn check_renames(&self) -> Result<(), SqlError> {
        let Some((name, _)) = self.displaced.values().next() else { return Ok(()) };
        Err(name.error(format!(
            "there is already a view \"{}\"; choose another name, or RENAME that one next",
            name.text
        )))
    }

    pub fn drop_view(&mut self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        match (self.catalog.views.remove(&name.text), self.catalog.kind_of(&name.text)) {
            (Some(_), _) => Ok(format!("dropped view {}", name.text)),
            (None, Some(kind)) => Err(Self::other_kind(name, kind)),
            (None, None) => self.no_view(name, if_exists),
        }
    }

    fn no_view(&self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        match if_exists {
            true => Ok(format!("view {} does not exist", name.text)),
            false => Err(name.unknown("view", self.catalog.views.keys().map(String::as_str))),
        }
    }
}

/// A view's SQL, which starts `CREATE VIEW old`, with or without quotes.
fn renamed(sql: &str, old: &str, new: &str) -> String {
    const START: &str = "CREATE VIEW ";
    let quotes = if sql[START.len()..].starts_with('"') { 2 } else { 0 };
    let rest = &sql[START.len() + old.len() + quotes..];
    let space = if rest.starts_with(char::is_whitespace) { "" } else { " " };
    format!("{START}{}{space}{rest}", identifier(new))
}
