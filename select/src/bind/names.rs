//! The columns that a FROM puts in sight, by name.

use std::rc::Rc;

use cougar_sql::{Name, SqlError};

use crate::columns::Id;

#[derive(Clone, Default)]
pub(super) struct Names(pub Rc<Vec<Visible>>);

#[derive(Clone)]
pub(super) struct Visible {
    pub table: Option<String>,
    pub name: String,
    pub id: Id,
    /// Whether USING has merged it with another, so that it is found only with its table's name.
    pub is_merged: bool,
    /// Whether it comes straight from a view or table, and not through a subquery.
    pub is_direct: bool,
}

impl FromIterator<Visible> for Names {
    fn from_iter<I: IntoIterator<Item = Visible>>(columns: I) -> Self {
        Self(Rc::new(columns.into_iter().collect()))
    }
}

impl Names {
    pub fn iter(&self) -> impl Iterator<Item = &Visible> {
        self.0.iter()
    }

    /// The columns of `*`, or of `table.*`.
    pub fn of(&self, table: Option<&Name>) -> impl Iterator<Item = &Visible> {
        self.iter().filter(move |column| match table {
            Some(table) => column.table.as_ref() == Some(&table.text),
            None => !column.is_merged,
        })
    }

    pub fn find(&self, table: Option<&Name>, name: &Name) -> Result<Option<&Visible>, SqlError> {
        let mut found = self.of(table).filter(|column| column.name == name.text);
        let first = found.next();
        let Some((first, second)) = first.zip(found.next()) else { return Ok(first) };
        let remedy = match (&first.table, &second.table) {
            (Some(a), Some(b)) if a != b => format!("write {a}.{0} or {b}.{0}", name.text),
            _ => "rename one with AS".into(),
        };
        Err(name.error(format!("more than one column is called \"{}\"; {remedy}", name.text)))
    }

    pub fn check_table(&self, table: &Name) -> Result<(), SqlError> {
        let mut tables = Vec::from_iter(self.iter().filter_map(|column| column.table.as_deref()));
        tables.dedup();
        match tables.contains(&table.text.as_str()) {
            true => Ok(()),
            false => Err(table.unknown("table or alias in FROM called", tables)),
        }
    }

    /// The error for a column that [`find`](Self::find) does not.
    pub fn unknown(&self, table: Option<&Name>, name: &Name) -> SqlError {
        if let Some(Err(error)) = table.map(|table| self.check_table(table)) {
            return error;
        }
        match self.of(table).find(|column| column.name.to_ascii_lowercase() == name.text) {
            Some(column) => name.error(format!(
                "there is no column \"{}\"; did you mean \"{}\"? It needs the double quotes",
                name.text, column.name
            )),
            None => name.unknown("column", self.of(table).map(|column| column.name.as_str())),
        }
    }
}
