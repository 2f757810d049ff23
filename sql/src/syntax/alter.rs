//! ALTER STREAM, ALTER VIEW and ALTER RULE, as written.

use sqlparser::tokenizer::Token;

use super::statement::{ColumnDefinition, IfExists, Setting, Statement};
use super::statement::{column, if_not_exists, origin, settings};
use super::tokens::TokenReader;
use super::{Name, SqlError};
use crate::stream::Origin;
use crate::value::DataType;

/// One of the changes that an ALTER STREAM lists.
pub enum StreamChange {
    AddColumn(ColumnDefinition, IfExists),
    DropColumn { column: Name, if_exists: bool },
    SetType(Name, DataType),
    SetFrom(Name, Origin),
    SetOptions(Vec<Setting>),
    ResetOptions(Vec<Name>),
}

/// From just after ALTER.
pub(super) fn read(reader: &mut TokenReader) -> Result<Statement, SqlError> {
    if let Some(kind) = ["TABLE", "ALERT", "RECEIVER"].into_iter().find(|kind| reader.sees(kind)) {
        let (article, noun) = (if kind == "ALERT" { "an" } else { "a" }, kind.to_lowercase());
        return Err(reader
            .error(format!("{article} {noun} cannot be altered; use CREATE OR REPLACE {kind}")));
    }
    let kind = reader.one_of(&["STREAM", "VIEW", "RULE"])?;
    if kind == "RULE" {
        return set_parameters(reader);
    } else if kind == "STREAM" {
        let stream = reader.name("a stream's name")?;
        return Ok(Statement::AlterStream { stream, changes: reader.list(stream_change)? });
    }
    let (if_exists, name) = (reader.takes("IF EXISTS"), reader.name("a view's name")?);
    if !reader.takes("RENAME TO") {
        return Err(reader.error(
            "ALTER VIEW can only RENAME TO; for any other change, use CREATE OR REPLACE VIEW",
        ));
    }
    Ok(Statement::RenameView { name, to: reader.name("a name")?, if_exists })
}

fn set_parameters(reader: &mut TokenReader) -> Result<Statement, SqlError> {
    let name = reader.name("a rule's name")?;
    if !reader.takes("SET") || reader.peek(0).token == Token::LParen {
        return Err(reader.error(
            "ALTER RULE can only SET parameters, as in SET fare = 500; for any other change, use CREATE OR REPLACE RULE",
        ));
    }
    let values = reader.list(|reader| {
        let parameter = reader.name("a parameter's name")?;
        reader.expect_token(&Token::Eq, "=")?;
        Ok((parameter, reader.expr()?))
    })?;
    Name::all_different(values.iter().map(|(name, _)| name), "parameter", "set it once")?;
    Ok(Statement::AlterRule { name, values })
}

fn stream_change(reader: &mut TokenReader) -> Result<StreamChange, SqlError> {
    if reader.sees("RENAME") {
        return Err(reader.error(
            "a stream and its columns keep their names; ADD COLUMN with FROM reads a field under another",
        ));
    }
    let verb = reader.one_of(&["ADD", "ALTER", "DROP", "SET", "RESET"])?;
    if verb == "SET" {
        return settings(reader).map(StreamChange::SetOptions);
    } else if verb == "RESET" {
        reader.expect_token(&Token::LParen, "(")?;
        let names = reader.list(|reader| reader.name("an option's name"))?;
        reader.expect_token(&Token::RParen, "a comma or )")?;
        return Ok(StreamChange::ResetOptions(names));
    }
    reader.takes("COLUMN");
    if verb == "ADD" {
        let if_exists = if_not_exists(reader);
        return Ok(StreamChange::AddColumn(column(reader)?, if_exists));
    }
    let if_exists = verb == "DROP" && reader.takes("IF EXISTS");
    let column = reader.name("a column's name")?;
    if verb == "DROP" {
        return Ok(StreamChange::DropColumn { column, if_exists });
    }
    Ok(match reader.one_of(&["TYPE", "SET DATA TYPE", "SET FROM"])? {
        "SET FROM" => StreamChange::SetFrom(column, origin(reader)?),
        _ => StreamChange::SetType(column, reader.column_type()?),
    })
}
