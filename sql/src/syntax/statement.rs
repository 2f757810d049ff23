//! The statements, as written. The catalog gives them their meaning.

use std::time::Duration;

use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::alter::{self, StreamChange};
use super::dialect::keyword;
use super::parameter::{Parameter, substitute};
use super::select::Select;
use super::table::{CreateTable, Delete, Insert};
use super::tokens::{Cursor, TokenReader};
use super::{Name, SqlError, parse_duration};
use crate::stream::Origin;
use crate::value::DataType;

pub enum Statement {
    CreateStream(CreateStream),
    AlterStream { stream: Name, changes: Vec<StreamChange> },
    CreateView(Box<CreateView>),
    RenameView { name: Name, to: Name, if_exists: bool },
    CreateRule(CreateRule),
    AlterRule { name: Name, values: Vec<(Name, ast::Expr)> },
    CreateAlert(CreateAlert),
    DropAlert { name: Name, if_exists: bool },
    CreateReceiver(CreateReceiver),
    DropReceiver { name: Name, if_exists: bool },
    DropRule { name: Name, if_exists: bool },
    DropStream { name: Name, if_exists: bool },
    DropView { name: Name, if_exists: bool },
    CreateTable(CreateTable),
    DropTable { name: Name, if_exists: bool },
    Insert(Insert),
    Delete(Box<Delete>),
}

/// What a statement does when its name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum IfExists {
    MustMatch,
    Keep,
    Replace,
}

pub struct CreateStream {
    pub name: Name,
    pub if_exists: IfExists,
    pub columns: Vec<ColumnDefinition>,
    pub options: Vec<Setting>,
}

#[derive(Clone)]
pub struct ColumnDefinition {
    pub name: Name,
    pub data_type: DataType,
    pub from: Option<Origin>,
}

pub struct CreateView {
    pub name: Name,
    pub if_exists: IfExists,
    pub options: Vec<Setting>,
    pub select: Select,
    /// The user's own text, as a plain CREATE.
    pub sql: String,
}

pub struct CreateRule {
    pub name: Name,
    pub if_exists: IfExists,
    pub parameters: Vec<Parameter>,
    pub options: Vec<Setting>,
    /// With the parameters' values in it.
    pub query: Box<ast::Query>,
    /// The user's own text, as a plain CREATE.
    pub sql: String,
    /// Where `sql` goes on after the parameters.
    pub body_at: usize,
}

pub struct CreateAlert {
    pub name: Name,
    pub if_exists: IfExists,
    pub options: Vec<Setting>,
    /// The user's own text, as a plain CREATE.
    pub sql: String,
    /// Where the SELECT starts in `sql`. It is read when it is planned, as any other is.
    pub query_at: usize,
}

pub struct CreateReceiver {
    pub name: Name,
    pub if_exists: IfExists,
    pub options: Vec<Setting>,
    /// The user's own text, as a plain CREATE.
    pub sql: String,
}

const KINDS: [&str; 6] = ["STREAM", "VIEW", "RULE", "TABLE", "ALERT", "RECEIVER"];

/// One `name = value` of a WITH.
pub struct Setting {
    pub name: Name,
    pub value: String,
}

impl Setting {
    pub fn duration(&self) -> Result<Duration, SqlError> {
        let Self { name, value } = self;
        parse_duration(value).map_err(|cause| name.error(format!("{}: {cause}", name.text)))
    }

    pub fn boolean(&self) -> Result<bool, SqlError> {
        let refusal = |_| self.name.error(format!("{} is true or false", self.name.text));
        self.value.to_ascii_lowercase().parse().map_err(refusal)
    }
}

impl Statement {
    pub(super) fn read(
        reader: &mut TokenReader,
        source: &mut Cursor<'_>,
    ) -> Result<Self, SqlError> {
        if reader.sees_reading() {
            return Err(reader.error(
                "a query cannot run among changes; send it alone, to POST /v1/select or with `cougar sql`",
            ));
        }
        if reader.sees("UPDATE") {
            return Err(reader.error("there is no UPDATE; INSERT a row with the same key"));
        }
        let statement = match reader.one_of(&["CREATE", "ALTER", "DROP", "INSERT", "DELETE"])? {
            "INSERT" => Self::Insert(Insert::read(reader)?),
            "DELETE" => Self::Delete(Box::new(Delete::read(reader)?)),
            "CREATE" => create(reader, source)?,
            "ALTER" => alter::read(reader)?,
            _ => drop(reader)?,
        };
        reader.expect_end().map(|()| statement)
    }
}

fn create(reader: &mut TokenReader, source: &mut Cursor<'_>) -> Result<Statement, SqlError> {
    let replaces = reader.takes("OR REPLACE");
    if replaces && reader.sees("STREAM") {
        return Err(reader.error(
            "a stream cannot be replaced; use ALTER STREAM, or DROP it and create it again",
        ));
    }
    let kind = reader.one_of(&KINDS)?;
    let if_exists = if replaces { IfExists::Replace } else { if_not_exists(reader) };
    let name = reader.name("a name")?;
    if kind == "STREAM" {
        return create_stream(reader, name, if_exists);
    }
    let mut written = source.clone();
    let sql = format!("CREATE {kind} {}", source.text(name.at..reader.end));
    let mut offset =
        |reader: &TokenReader| sql.len() - written.text(reader.here()..reader.end).len();
    if kind == "TABLE" {
        return CreateTable::read(reader, name, if_exists, sql).map(Statement::CreateTable);
    } else if kind == "RULE" {
        let parameters = Parameter::read_all(reader)?;
        let (body_at, options) = (offset(reader), options(reader)?);
        reader.one_of(&["AS"])?;
        let mut body = TokenReader::ending_at(&substitute(reader.rest(), &parameters)?, reader.end);
        let query = body.parse(Parser::parse_query)?;
        let rule = CreateRule { name, if_exists, parameters, options, query, sql, body_at };
        return body.expect_end().map(|()| Statement::CreateRule(rule));
    }
    let options = options(reader)?;
    if kind == "RECEIVER" {
        return Ok(Statement::CreateReceiver(CreateReceiver { name, if_exists, options, sql }));
    }
    reader.one_of(&["AS"])?;
    if kind == "ALERT" {
        let query_at = offset(reader);
        if reader.rest().first().is_none_or(|it| keyword(&it.token) == Keyword::EXPLAIN) {
            return Err(reader.expected("a SELECT"));
        }
        return Ok(Statement::CreateAlert(CreateAlert { name, if_exists, options, sql, query_at }));
    }
    let select = Select::read(reader)?;
    Ok(Statement::CreateView(Box::new(CreateView { name, if_exists, options, select, sql })))
}

fn create_stream(
    reader: &mut TokenReader,
    name: Name,
    if_exists: IfExists,
) -> Result<Statement, SqlError> {
    let mut columns = Vec::new();
    if reader.takes_token(&Token::LParen) {
        columns = reader.list(column)?;
        reader.expect_token(&Token::RParen, "a comma, FROM or )")?;
    }
    Ok(Statement::CreateStream(CreateStream {
        name,
        if_exists,
        columns,
        options: options(reader)?,
    }))
}

pub(super) fn if_not_exists(reader: &mut TokenReader) -> IfExists {
    if reader.takes("IF NOT EXISTS") { IfExists::Keep } else { IfExists::MustMatch }
}

pub(super) fn column(reader: &mut TokenReader) -> Result<ColumnDefinition, SqlError> {
    column_with(reader, origin)
}

/// A table's rows have only fields, so there `FROM line` names one.
pub(super) fn table_column(reader: &mut TokenReader) -> Result<ColumnDefinition, SqlError> {
    column_with(reader, field)
}

fn column_with(
    reader: &mut TokenReader,
    origin: fn(&mut TokenReader) -> Result<Origin, SqlError>,
) -> Result<ColumnDefinition, SqlError> {
    let name = reader.name("a column's name")?;
    let data_type = reader.column_type()?;
    let from = reader.takes("FROM").then(|| origin(reader));
    Ok(ColumnDefinition { name, data_type, from: from.transpose()? })
}

/// What follows the FROM of a stream's column.
pub(super) fn origin(reader: &mut TokenReader) -> Result<Origin, SqlError> {
    if reader.takes("LINE") {
        Ok(Origin::Line {})
    } else if matches!(reader.peek(1).token, Token::SingleQuotedString(_)) && reader.takes("LABEL")
    {
        reader.setting("a label's name, in quotes").map(Origin::Label)
    } else {
        field(reader)
    }
}

fn field(reader: &mut TokenReader) -> Result<Origin, SqlError> {
    reader.setting("a field's name or a JSON Pointer, in quotes").map(Origin::Field)
}

pub(super) fn options(reader: &mut TokenReader) -> Result<Vec<Setting>, SqlError> {
    if reader.takes("WITH") { settings(reader) } else { Ok(Vec::new()) }
}

/// A list of them in parentheses.
pub(super) fn settings(reader: &mut TokenReader) -> Result<Vec<Setting>, SqlError> {
    reader.expect_token(&Token::LParen, "(")?;
    let options = reader.list(|reader| {
        let mut name = reader.name("an option's name")?;
        name.text.make_ascii_lowercase();
        reader.expect_token(&Token::Eq, "=")?;
        let mut value = reader.setting("a value in single quotes")?;
        // nginx's configuration has a log_format in several quoted pieces.
        while matches!(reader.peek(0).token, Token::SingleQuotedString(_)) {
            value += &reader.setting("a value in single quotes")?;
        }
        Ok(Setting { name, value })
    })?;
    reader.expect_token(&Token::RParen, "a comma or ), after a value in single quotes")?;
    Name::all_different(options.iter().map(|option| &option.name), "option", "remove one")?;
    Ok(options)
}

fn drop(reader: &mut TokenReader) -> Result<Statement, SqlError> {
    let kind = reader.one_of(&KINDS)?;
    let if_exists = reader.takes("IF EXISTS");
    let name = reader.name("a name")?;
    if reader.sees("CASCADE") {
        return Err(reader.error("there is no CASCADE; drop each reader by name first"));
    }
    Ok(match kind {
        "STREAM" => Statement::DropStream { name, if_exists },
        "RULE" => Statement::DropRule { name, if_exists },
        "ALERT" => Statement::DropAlert { name, if_exists },
        "RECEIVER" => Statement::DropReceiver { name, if_exists },
        "TABLE" => Statement::DropTable { name, if_exists },
        _ => Statement::DropView { name, if_exists },
    })
}
