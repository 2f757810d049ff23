//! How names resolve.

use sqlparser::ast::{self, Ident};

use crate::expr::Expr;
use crate::value::Field;
use crate::{Name, SqlError};

/// An expression with the name of the column that it makes.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub name: String,
    pub expr: Expr,
}

impl Named {
    pub fn field(&self) -> Field {
        Field { name: self.name.clone(), data_type: self.expr.data_type() }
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

    /// Whether this is in a SELECT statement, where `TIMESTAMP` and `DATE '...'` are not instants.
    fn is_select(&self) -> bool {
        false
    }

    /// Whether a constant that cannot be cast is an error. In stored definitions it has always been NULL.
    fn checks_casts(&self) -> bool {
        self.is_select()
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
                None => {
                    let names = self.fields.iter().map(|field| field.name.as_str());
                    name.unknown("column", names.filter(|name| !name.is_empty()))
                }
            }),
        }
    }
}
