//! The statements about lookup tables, and a join to one, as written.

use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Token;

use super::statement::{ColumnDefinition, IfExists, Setting, options, table_column};
use super::tokens::TokenReader;
use super::{Name, SqlError};

pub struct CreateTable {
    pub name: Name,
    pub if_exists: IfExists,
    pub columns: Vec<ColumnDefinition>,
    pub key: Vec<Name>,
    pub not_null: Vec<Name>,
    pub options: Vec<Setting>,
    /// The user's own text, as a plain CREATE.
    pub sql: String,
}

pub struct Insert {
    pub table: Name,
    /// Empty if the rows have every column, in order.
    pub columns: Vec<Name>,
    pub rows: Vec<Vec<ast::Expr>>,
}

pub struct Delete {
    pub from: Name,
    pub filter: Option<ast::Expr>,
}

pub struct Join {
    pub table: Name,
    pub alias: Option<Name>,
    pub is_left: bool,
    pub on: JoinOn,
}

pub enum JoinOn {
    Condition(Box<ast::Expr>),
    Using(Vec<Ident>),
}

impl CreateTable {
    /// From just after its name.
    pub(super) fn read(
        reader: &mut TokenReader,
        name: Name,
        if_exists: IfExists,
        sql: String,
    ) -> Result<Self, SqlError> {
        let (mut columns, mut key, mut not_null) = (Vec::new(), Vec::new(), Vec::new());
        let mut set_key = |names: Vec<Name>| match std::mem::replace(&mut key, names).is_empty() {
            true => Ok(()),
            false => {
                Err(key[0].error("a table has one key; list its columns as PRIMARY KEY (a, b)"))
            }
        };
        reader.expect_token(&Token::LParen, "( and the table's columns")?;
        reader.list(|reader| {
            if reader.takes("PRIMARY KEY") {
                return set_key(in_parentheses(reader, column_name)?);
            }
            let column = table_column(reader)?;
            loop {
                if reader.takes("PRIMARY KEY") {
                    set_key(vec![column.name.clone()])?;
                } else if reader.takes("NOT NULL") {
                    not_null.push(column.name.clone());
                } else if !reader.takes("NULL") {
                    columns.push(column);
                    return Ok(());
                }
            }
        })?;
        reader.expect_token(&Token::RParen, "a comma, PRIMARY KEY, NOT NULL or )")?;
        Ok(Self { name, if_exists, columns, key, not_null, options: options(reader)?, sql })
    }
}

impl Insert {
    pub(super) fn read(reader: &mut TokenReader) -> Result<Self, SqlError> {
        reader.one_of(&["INTO"])?;
        let table = reader.name("a table's name")?;
        let has_names = reader.peek(0).token == Token::LParen;
        let columns = has_names.then(|| in_parentheses(reader, column_name)).transpose()?;
        reader.one_of(&["VALUES"])?;
        let rows = reader.list(|reader| in_parentheses(reader, TokenReader::expr))?;
        if reader.sees("ON CONFLICT") {
            return Err(reader.error("a row always replaces the one with its key; remove this"));
        }
        Ok(Self { table, columns: columns.unwrap_or_default(), rows })
    }
}

impl Delete {
    pub(super) fn read(reader: &mut TokenReader) -> Result<Self, SqlError> {
        reader.one_of(&["FROM"])?;
        let from = reader.name("the name of a stream or a table")?;
        Ok(Self { from, filter: reader.takes("WHERE").then(|| reader.expr()).transpose()? })
    }
}

impl Join {
    /// `None` if no JOIN or LEFT JOIN comes next.
    pub(super) fn read(reader: &mut TokenReader) -> Result<Option<Self>, SqlError> {
        let is_left = reader.takes("LEFT JOIN") || reader.takes("LEFT OUTER JOIN");
        if !(is_left || reader.takes("JOIN") || reader.takes("INNER JOIN")) {
            return Ok(None);
        }
        let table = reader.name("a table's name")?;
        let bare_alias = matches!(reader.peek(0).token, Token::Word(_))
            && !["ON", "USING", "WHERE", "GROUP"].iter().any(|word| reader.sees(word));
        let alias =
            (reader.takes("AS") || bare_alias).then(|| reader.name("an alias")).transpose()?;
        let on = match reader.one_of(&["ON", "USING"])? {
            "ON" => JoinOn::Condition(Box::new(reader.expr()?)),
            _ => JoinOn::Using(in_parentheses(reader, |reader| {
                let Name { text, at } = column_name(reader)?;
                Ok(Ident::with_quote_and_span('"', at.span_to(at), text))
            })?),
        };
        Ok(Some(Self { table, alias, is_left, on }))
    }

    /// What the statement calls the table.
    pub fn name(&self) -> &Name {
        self.alias.as_ref().unwrap_or(&self.table)
    }

    /// The columns that USING lists.
    pub fn merged(&self) -> Vec<String> {
        let JoinOn::Using(idents) = &self.on else { return Vec::new() };
        idents.iter().map(|ident| Name::from(ident).text).collect()
    }
}

fn column_name(reader: &mut TokenReader) -> Result<Name, SqlError> {
    reader.name("a column's name")
}

fn in_parentheses<T>(
    reader: &mut TokenReader,
    item: impl FnMut(&mut TokenReader) -> Result<T, SqlError>,
) -> Result<Vec<T>, SqlError> {
    reader.expect_token(&Token::LParen, "(")?;
    let items = reader.list(item)?;
    reader.expect_token(&Token::RParen, "a comma or )").map(|()| items)
}
