//! Names, and where they stand in the text.

use std::collections::HashSet;

use sqlparser::ast::{Expr as Node, Ident, Spanned};
use sqlparser::tokenizer::Location;

use crate::SqlError;
use crate::suggest::hint;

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

/// Where to point for an error about `node`.
pub fn start(mut node: &Node) -> Location {
    while let Node::BinaryOp { left: inner, .. }
    | Node::Nested(inner)
    | Node::AtTimeZone { timestamp: inner, .. }
    | Node::Cast { expr: inner, .. } = node
    {
        node = inner;
    }
    node.span().start
}
