//! The statements that only read: SELECT and its kin, EXPLAIN, SHOW and DESCRIBE.

use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::respell::with_whole_keys;
use super::script::{with_tokens, within_limits};
use super::tokens::TokenReader;
use super::{Name, SqlError};

/// What SHOW lists.
pub const LISTS: [&str; 5] = ["views", "streams", "rules", "tables", "alerts"];
const QUERY_WORDS: [&str; 3] = ["SELECT", "WITH", "VALUES"];
const OTHER_WORDS: [&str; 4] = ["EXPLAIN", "SHOW", "DESCRIBE", "DESC"];

pub enum Reading {
    Query(Box<ast::Query>),
    Explain(Box<ast::Query>),
    /// With the kind of thing to list.
    Show(Name),
    Describe(Name),
}

/// Whether `text` starts as a statement that only reads does.
pub fn is_query(text: &str) -> bool {
    with_tokens(text, |_, tokens| {
        Ok(TokenReader::new(&tokens[..tokens.len().min(1)]).sees_reading())
    })
    .unwrap_or(false)
}

/// Parses the one statement in `text`, and gives it to `bind`. Its syntax tree must not outlive that.
pub fn read_query<T>(
    text: &str,
    bind: impl FnOnce(Reading) -> Result<T, SqlError>,
) -> Result<T, SqlError> {
    with_tokens(text, |_, tokens| {
        let mut statements =
            tokens.split(|it| it.token == Token::SemiColon).filter(|it| !it.is_empty());
        let tokens = statements.next().unwrap_or_default();
        within_limits(tokens, || {
            let reading = read(&mut TokenReader::new(&with_whole_keys(tokens)))?;
            match statements.next() {
                Some(next) => Err(SqlError::at(
                    next[0].span.start,
                    "a second statement starts here; send one at a time",
                )),
                None => bind(reading),
            }
        })
    })
}

impl TokenReader {
    fn sees_query(&self) -> bool {
        self.peek(0).token == Token::LParen || QUERY_WORDS.iter().any(|word| self.sees(word))
    }

    pub(super) fn sees_reading(&self) -> bool {
        self.sees_query() || OTHER_WORDS.iter().any(|word| self.sees(word))
    }
}

fn read(reader: &mut TokenReader) -> Result<Reading, SqlError> {
    let reading = if reader.takes("SHOW") {
        Reading::Show(reader.name("what to list, such as VIEWS")?)
    } else if reader.takes("DESCRIBE") || reader.takes("DESC") {
        Reading::Describe(reader.name("the name of a view, stream or table")?)
    } else if reader.takes("EXPLAIN") {
        Reading::Explain(query(reader)?)
    } else {
        Reading::Query(query(reader)?)
    };
    if reader.at_end() { Ok(reading) } else { Err(reader.expected("the end of the statement")) }
}

fn query(reader: &mut TokenReader) -> Result<Box<ast::Query>, SqlError> {
    const WRITING_WORDS: [&str; 8] =
        ["CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE", "COPY", "TRUNCATE"];
    if let Some(word) = WRITING_WORDS.iter().find(|word| reader.sees(word)) {
        return Err(reader.error(format!(
            "{word} is not run here, where statements only read; changes go to POST /v1/sql, or `cougar sql`"
        )));
    } else if reader.sees("ANALYZE") {
        return Err(reader.error("EXPLAIN ANALYZE is not supported; leave out ANALYZE"));
    } else if !reader.sees_query() {
        return Err(reader.none_of(&["SELECT", "WITH", "VALUES", "EXPLAIN", "SHOW", "DESCRIBE"]));
    }
    reader.parse(Parser::parse_query)
}
