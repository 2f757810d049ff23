//! Names, and how they resolve.

use std::collections::HashSet;

use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Location;

use super::SqlError;
use crate::expr::Expr;
use crate::suggest::hint;
use crate::value::Field;

/// A name with its place. As in PostgreSQL it is in lower case, unless it was in double quotes.
#[derive(Debug, Clone)]
pub struct Name {
    pub text: String,
    pub at: Location,
}

impl From<&Ident> for Name {
    fn from(ident: &Ident) -> Self {
        let mut text = ident.value.clone();
        if ident.quote_style.is_none() {
            text.make_ascii_lowercase();
        }
        Self { text, at: ident.span.start }
    }
}

impl Name {
    pub fn error(&self, message: impl Into<String>) -> SqlError {
        SqlError::at(self.at, message)
    }

    /// The error for a name that is none of `known`.
    pub fn unknown<'a>(&self, kind: &str, known: impl IntoIterator<Item = &'a str>) -> SqlError {
        self.error(format!("there is no {kind} \"{:.255}\"{}", self.text, hint(&self.text, known)))
    }

    pub fn all_different<'a>(
        names: impl IntoIterator<Item = &'a Self>,
        kind: &str,
        remedy: &str,
    ) -> Result<(), SqlError> {
        let mut seen = HashSet::new();
        match names.into_iter().find(|name| !seen.insert(&name.text)) {
            Some(name) => {
                Err(name.error(format!("the {kind} \"{}\" appears twice; {remedy}", name.text)))
            }
            None => Ok(()),
        }
    }
}

/// What the names and the special forms in an expression mean where it stands.
pub trait Scope {
    /// `name`, or `qualifier.name`.
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError>;

    /// Sees every node before the binder does, and may take it over: an aggregate, say, or a
    /// window function.
    fn special(&mut self, _node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        Ok(None)
    }
}

/// The fields of one relation, and no special forms.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub fields: &'a [Field],
    /// The name that may qualify a field.
    pub relation: Option<&'a str>,
}

impl Scope for Fields<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError> {
        if let Some(qualifier) = qualifier.map(Name::from)
            && Some(qualifier.text.as_str()) != self.relation
        {
            return Err(qualifier.unknown("stream or alias", self.relation));
        }
        let name = Name::from(name);
        match self.fields.iter().position(|field| field.name == name.text) {
            Some(index) => Ok(Expr::column(index, self.fields[index].data_type)),
            None => Err(match self.fields.iter().find(|field| field.name.to_ascii_lowercase() == name.text) {
                Some(field) => name.error(format!(
                    "there is no column \"{}\"; did you mean \"{}\"? It needs the double quotes",
                    name.text, field.name
                )),
                None => name.unknown("column", self.fields.iter().map(|field| field.name.as_str())),
            }),
        }
    }
}
