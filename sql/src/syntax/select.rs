//! The SELECT of a view, as written.

use sqlparser::ast;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::table::Join;
use super::tokens::TokenReader;
use super::{Name, SqlError, start};

pub struct Select {
    pub items: Vec<Item>,
    pub from: Name,
    pub alias: Option<Name>,
    pub joins: Vec<Join>,
    pub filter: Option<ast::Expr>,
    pub group_by: GroupBy,
}

pub enum GroupBy {
    All,
    These(Vec<ast::Expr>),
}

pub struct Item {
    pub expr: ast::Expr,
    pub alias: Option<Name>,
}

/// Clauses that a view cannot have, each with what to do instead.
const REFUSED: &[(&[&str], &str)] = &[
    (&["HAVING"], "a view keeps every group; pass `having` when you query it"),
    (&["ORDER"], "a view has no order; pass `order` when you query it"),
    (
        &["LIMIT", "OFFSET", "FETCH"],
        "a view keeps every group; pass `limit` when you query it, or use topk",
    ),
    (
        &["JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL"],
        "a view has JOIN and LEFT JOIN, to tables, before its WHERE; join streams in a rule",
    ),
    (&["UNION", "INTERSECT", "EXCEPT"], "a view is one SELECT; create a view for each"),
    (
        &["QUALIFY", "WINDOW", "MATCH_RECOGNIZE"],
        "a view has no windows or patterns; use a rule, and read that",
    ),
];

impl Select {
    pub(crate) fn read(reader: &mut TokenReader) -> Result<Self, SqlError> {
        reader.one_of(&["SELECT"])?;
        if reader.sees("DISTINCT") {
            return Err(
                reader.error("a view has no DISTINCT; GROUP BY those columns and add count(*)")
            );
        }
        let items = reader.list(Item::read)?;
        if !reader.takes("FROM") {
            return Err(reader.expected("a comma or FROM"));
        }
        let from = reader.name("a stream's name")?;
        let bare_alias = matches!(reader.peek(0).token, Token::Word(_))
            && !starts_clause(reader.peek(0))
            && starts_clause(reader.peek(1));
        let alias =
            (reader.takes("AS") || bare_alias).then(|| reader.name("an alias")).transpose()?;
        let joins = std::iter::from_fn(|| Join::read(reader).transpose());
        let joins = joins.collect::<Result<_, _>>()?;
        let filter = reader.takes("WHERE").then(|| reader.expr()).transpose()?;
        let group_by = match reader.takes("GROUP BY") {
            true if reader.takes("ALL") => GroupBy::All,
            true => GroupBy::These(reader.list(TokenReader::expr)?),
            false => GroupBy::These(Vec::new()),
        };
        refuse_other_clauses(reader)?;
        if !reader.at_end() {
            return Err(reader.none_of(&["WHERE", "GROUP BY", "the end"]));
        }
        Ok(Self { items, from, alias, joins, filter, group_by })
    }
}

/// Whether this may follow the stream or its alias. A mistyped WHERE is then not read as an alias.
fn starts_clause(token: &TokenWithSpan) -> bool {
    let Token::Word(word) = &token.token else { return token.token == Token::EOF };
    let refused = REFUSED.iter().flat_map(|(words, _)| words.iter());
    word.quote_style.is_none()
        && refused.chain(&["WHERE", "GROUP"]).any(|clause| clause.eq_ignore_ascii_case(&word.value))
}

fn refuse_other_clauses(reader: &TokenReader) -> Result<(), SqlError> {
    let refused = REFUSED.iter().find(|(words, _)| words.iter().any(|word| reader.sees(word)));
    refused.map_or(Ok(()), |(_, remedy)| Err(reader.error(*remedy)))
}

impl Item {
    pub(crate) fn read(reader: &mut TokenReader) -> Result<Self, SqlError> {
        if reader.peek(0).token == Token::Mul {
            return Err(reader.error("* cannot be selected; name each column, or write count(*)"));
        }
        let expr = reader.expr()?;
        let bare_alias = matches!(reader.peek(0).token, Token::Word(_)) && !reader.sees("FROM");
        let alias =
            (reader.takes("AS") || bare_alias).then(|| reader.name("an alias")).transpose()?;
        Ok(Self { expr, alias })
    }

    pub fn name(&self) -> Result<Name, SqlError> {
        self.alias.clone().or_else(|| own_name(&self.expr)).ok_or_else(|| {
            SqlError::at(start(&self.expr), "this expression needs a name; add AS and one after it")
        })
    }
}

/// The name that PostgreSQL gives an item with no alias: its column's or its function's.
pub fn own_name(mut expr: &ast::Expr) -> Option<Name> {
    while let ast::Expr::Nested(inner) | ast::Expr::Cast { expr: inner, .. } = expr {
        expr = inner;
    }
    match expr {
        ast::Expr::Identifier(ident) => Some(ident.into()),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(Name::from),
        ast::Expr::Function(function) => function.name.0.last()?.as_ident().map(Name::from),
        _ => None,
    }
}
