//! What PostgreSQL's clients send around their queries: transactions and settings.

use sqlparser::tokenizer::Token;

use super::SqlError;
use super::query::LISTS;
use super::script::with_tokens;
use super::tokens::{Cursor, TokenReader};

/// No command of a session's own has more.
const MAX_TOKENS: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Any other statement, as it was written.
    Query(String),
    Begin {
        wants_snapshot: bool,
    },
    /// Ends a transaction. This and the next have PostgreSQL's tag.
    End(&'static str),
    /// Has no effect where nothing is written.
    Ignored(&'static str),
    SetTransaction {
        wants_snapshot: bool,
    },
    /// With no value, for the default. A local one lasts until its transaction ends.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    /// Of one setting, or of all.
    Reset(Option<String>),
    Show(String),
    /// Of one prepared statement, or of all.
    Deallocate(Option<String>),
    DiscardAll,
}

/// One for each statement in `text`.
pub fn read_commands(text: &str) -> Result<Vec<Command>, SqlError> {
    with_tokens(text, |text, tokens| {
        let mut cursor = Cursor::new(text);
        let statements =
            tokens.split(|it| it.token == Token::SemiColon).filter(|it| !it.is_empty());
        let commands = statements.map(|tokens| {
            let own = read(&mut TokenReader::new(&tokens[..tokens.len().min(MAX_TOKENS)]))?;
            let whole = tokens[0].span.start..tokens[tokens.len() - 1].span.end;
            Ok(own.unwrap_or_else(|| Command::Query(cursor.text(whole).into())))
        });
        commands.collect()
    })
}

fn read(reader: &mut TokenReader) -> Result<Option<Command>, SqlError> {
    let mut takes = |choices: &[&str]| choices.iter().any(|words| reader.takes(words));
    Ok(Some(if takes(&["BEGIN", "START TRANSACTION"]) {
        Command::Begin { wants_snapshot: wants_snapshot(reader) }
    } else if takes(&["SET TRANSACTION", "SET SESSION CHARACTERISTICS"]) {
        Command::SetTransaction { wants_snapshot: wants_snapshot(reader) }
    } else if takes(&["ROLLBACK TO", "ROLLBACK WORK TO", "ROLLBACK TRANSACTION TO"]) {
        Command::Ignored("ROLLBACK")
    } else if takes(&["COMMIT", "END"]) {
        Command::End("COMMIT")
    } else if takes(&["ROLLBACK", "ABORT"]) {
        Command::End("ROLLBACK")
    } else if takes(&["DISCARD ALL"]) {
        Command::DiscardAll
    } else if takes(&["RESET ALL"]) {
        Command::Reset(None)
    } else if takes(&["DEALLOCATE ALL", "DEALLOCATE PREPARE ALL"]) {
        Command::Deallocate(None)
    } else if takes(&["DEALLOCATE PREPARE", "DEALLOCATE"]) {
        Command::Deallocate(Some(reader.name("a prepared statement's name")?.text))
    } else if takes(&["RESET"]) {
        Command::Reset(Some(setting(reader)?))
    } else if takes(&["SET SESSION", "SET"]) {
        let is_local = reader.takes("LOCAL");
        let name = setting(reader)?;
        let _ = reader.takes("TO") || reader.takes_token(&Token::Eq);
        let is_default = reader.takes("DEFAULT");
        let values = (!is_default).then(|| reader.list(|it| it.setting("a value"))).transpose()?;
        Command::Set { name, value: values.map(|all| all.join(", ")), is_local }
    } else if takes(&["SHOW"]) {
        if LISTS.iter().any(|list| reader.sees(list)) {
            return Ok(None);
        }
        Command::Show(setting(reader)?)
    } else {
        let tags = ["SAVEPOINT", "RELEASE", "UNLISTEN"];
        return Ok(tags.into_iter().find(|tag| reader.sees(tag)).map(Command::Ignored));
    }))
}

/// Whether the rest asks that all of a transaction's statements see one moment.
fn wants_snapshot(reader: &mut TokenReader) -> bool {
    (0..MAX_TOKENS).any(|ahead| {
        matches!(&reader.peek(ahead).token, Token::Word(word)
            if ["SERIALIZABLE", "REPEATABLE"].iter().any(|it| word.value.eq_ignore_ascii_case(it)))
    })
}

/// A setting's name, in lower case.
fn setting(reader: &mut TokenReader) -> Result<String, SqlError> {
    const PHRASES: [(&str, &str); 3] = [
        ("TIME ZONE", "timezone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("NAMES", "client_encoding"),
    ];
    match PHRASES.iter().find(|(words, _)| reader.takes(words)) {
        Some((_, name)) => Ok((*name).into()),
        None => Ok(reader.name("a setting's name")?.text.to_lowercase()),
    }
}
