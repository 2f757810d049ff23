//! The SQL in a query's parameters.

use sqlparser::ast::{self, Ident};

use crate::expr::Expr;
use crate::syntax::fragment;
use crate::syntax::select::Item;
use crate::value::{DataType, Field};
use crate::{Fields, Name, Scope, SqlError, bind, condition, start};

/// Bounds the work, since each item may be an expression of the largest size.
const MAX_ITEMS: usize = 128;

/// A view's keys or measures. People copy their names from replies, so a name spelt exactly as
/// there needs no quotes.
struct Replied<'a>(&'a [Field]);

impl Replied<'_> {
    fn exactly(&self, name: &str) -> Option<Expr> {
        let index = self.0.iter().position(|field| field.name == name)?;
        Some(Expr::column(index, self.0[index].data_type))
    }

    fn name_of(&self, item: &Item, expr: &Expr) -> Result<Name, SqlError> {
        match (&item.alias, expr.as_column()) {
            (Some(alias), _) => Ok(alias.clone()),
            (None, Some(index)) => {
                Ok(Name { text: self.0[index].name.clone(), at: start(&item.expr) })
            }
            (None, None) => Err(SqlError::at(
                start(&item.expr),
                "this expression needs an alias; add AS and a name after it",
            )),
        }
    }
}

impl Scope for Replied<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError> {
        match self.exactly(&name.value) {
            Some(column) if qualifier.is_none() => Ok(column),
            _ => Fields { fields: self.0, relation: None }.column(qualifier, name),
        }
    }

    /// Explains a common mistake: text in double quotes, or in single ones that a shell has taken away.
    fn special(&mut self, node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        use ast::BinaryOperator::{Eq, NotEq};
        let ast::Expr::BinaryOp { left, op: Eq | NotEq, right } = node else { return Ok(None) };
        let (ast::Expr::Identifier(name), parts) = (
            &**left,
            match &**right {
                ast::Expr::Identifier(word) => std::slice::from_ref(word),
                ast::Expr::CompoundIdentifier(parts) => parts,
                _ => return Ok(None),
            },
        ) else {
            return Ok(None);
        };
        let is_text = self.column(None, name).is_ok_and(|it| it.data_type() == DataType::Text);
        if !is_text || bind(right, self).is_ok() {
            return Ok(None);
        }
        let text = Vec::from_iter(parts.iter().map(|part| part.value.as_str())).join(".");
        Err(SqlError::at(
            start(right),
            format!("there is no column \"{text:.60}\"; text goes in single quotes: '{text:.60}'"),
        ))
    }
}

/// A condition over `scope`, for `where` and `having`.
pub fn predicate(text: &str, scope: &[Field]) -> Result<Expr, SqlError> {
    fragment(text, |reader| {
        let node: ast::Expr = reader.expr()?;
        if !reader.at_end() {
            return Err(reader.expected("an operator or the end"));
        }
        condition(&node, &mut Replied(scope))
    })
}

/// Names from `scope`, or expressions over it with an alias, for `by`.
pub fn projection(text: &str, scope: &[Field]) -> Result<Vec<(String, Expr)>, SqlError> {
    let mut scope = Replied(scope);
    if let Some(plain) = plain_names(text, &scope) {
        return Ok(plain);
    }
    fragment(text, |reader| {
        let items = reader.list(Item::read)?;
        if !reader.at_end() {
            return Err(reader.expected("a comma or the end"));
        }
        if let Some(item) = items.get(MAX_ITEMS) {
            return Err(SqlError::at(
                start(&item.expr),
                format!("this has over {MAX_ITEMS} items; drop some"),
            ));
        }
        let mut named = Vec::new();
        for item in &items {
            let expr = bind(&item.expr, &mut scope)?;
            named.push((scope.name_of(item, &expr)?, expr));
        }
        Name::all_different(named.iter().map(|(name, _)| name), "name", "remove or rename one")?;
        Ok(named.into_iter().map(|(name, expr)| (name.text, expr)).collect())
    })
}

/// A list of different names, which as SQL might need quotes: `user-agent,from`.
fn plain_names(text: &str, scope: &Replied<'_>) -> Option<Vec<(String, Expr)>> {
    let mut named: Vec<(String, Expr)> = Vec::new();
    for name in text.split(',').map(str::trim) {
        if named.iter().any(|(earlier, _)| earlier == name) {
            return None;
        }
        named.push((name.to_owned(), scope.exactly(name)?));
    }
    Some(named)
}
