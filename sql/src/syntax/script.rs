//! Splits SQL text into statements, and checks its limits before anything is parsed.

use std::ops::Range;
use std::{panic, thread};

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::SqlError;
use super::dialect::{Cougar, is_only_a_name};
use super::reader::Reader;
use super::respell::respelled;
use super::statement::Statement;

const MAX_SCRIPT_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 10_000;
pub(crate) const MAX_NESTING: usize = 128;
/// Each may compile to a few MiB.
const MAX_REGEXES: usize = 64;

/// `1+1+...` is a syntax tree as deep as it is long, and reading, binding and dropping one all
/// recurse. They get a stack of their own, big enough for a debug build at the limits. It is only
/// address space: a usual statement touches a few pages of it.
const STACK_BYTES: usize = 128 << 20;

/// Parses and runs each statement in turn. Syntax trees must not outlive `run`.
pub fn each_statement(
    text: &str,
    mut run: impl FnMut(Statement) -> Result<(), SqlError> + Send,
) -> Result<(), SqlError> {
    with_tokens(text, |text, tokens| {
        let mut cursor = Cursor::new(text);
        let statements = tokens.split(|token| token.token == Token::SemiColon);
        statements.filter(|tokens| !tokens.is_empty()).try_for_each(|tokens| {
            check_limits(tokens)?;
            run(Statement::read(&mut Reader::new(&respelled(tokens)), &mut cursor)?)
        })
    })
}

/// Lets `read` parse and bind all of `text`, which is part of a statement.
pub(crate) fn fragment<T: Send>(
    text: &str,
    read: impl FnOnce(&mut Reader) -> Result<T, SqlError> + Send,
) -> Result<T, SqlError> {
    with_tokens(text, |_, tokens| {
        check_limits(tokens)?;
        read(&mut Reader::new(tokens))
    })
}

fn with_tokens<T: Send>(
    text: &str,
    work: impl FnOnce(&str, &[TokenWithSpan]) -> Result<T, SqlError> + Send,
) -> Result<T, SqlError> {
    let text = text.trim_start_matches('\u{feff}');
    let result = tokenize(text).and_then(|tokens| on_big_stack(|| work(text, &tokens)));
    result.map_err(|error| error.quoting(text))
}

fn on_big_stack<T: Send>(work: impl FnOnce() -> Result<T, SqlError> + Send) -> Result<T, SqlError> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("sql".into()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, work).map_err(|error| {
            SqlError::new(format!("cannot start a thread to read SQL ({error}); try again"))
        })?;
        worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// The tokens, without spaces and comments.
fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, SqlError> {
    if text.len() > MAX_SCRIPT_BYTES {
        return Err(SqlError::new(format!(
            "this SQL is over 1 MiB; send it in parts, with at most {MAX_TOKENS} tokens in a statement"
        )));
    }
    let mut tokens = Tokenizer::new(&Cougar, text).tokenize_with_location().map_err(|error| {
        SqlError::at(
            error.location,
            format!("{}; check the quotes and comments", error.message.to_lowercase()),
        )
    })?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut before_parenthesis = false;
    for token in tokens.iter_mut().rev() {
        match &mut token.token {
            Token::Word(word) if is_only_a_name(word.keyword, before_parenthesis) => {
                word.keyword = Keyword::NoKeyword
            }
            Token::EscapedStringLiteral(text) => {
                token.token = Token::SingleQuotedString(std::mem::take(text))
            }
            _ => {}
        }
        before_parenthesis = token.token == Token::LParen;
    }
    Ok(tokens)
}

pub(crate) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

pub(crate) fn too_deep(location: Location) -> SqlError {
    SqlError::at(location, format!("this is nested over {MAX_NESTING} deep; flatten it"))
}

fn check_limits(tokens: &[TokenWithSpan]) -> Result<(), SqlError> {
    let refuse =
        |token: &TokenWithSpan, message: String| Err(SqlError::at(token.span.start, message));
    if let Some(token) = tokens.get(MAX_TOKENS) {
        return refuse(token, format!("this is over {MAX_TOKENS} tokens long; shorten it"));
    }
    let (mut depth, mut prefixes, mut regexes) = (0_usize, 0, 0);
    for (index, token) in tokens.iter().enumerate() {
        let prefix = matches!(token.token, Token::Minus | Token::Plus)
            || keyword(&token.token) == Keyword::NOT;
        prefixes = if prefix { prefixes + 1 } else { 0 };
        match (&token.token, keyword(&token.token)) {
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => depth += 1,
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => {
                depth = depth.saturating_sub(1)
            }
            (Token::Word(word), _) if word.value.to_lowercase().starts_with("regexp_") => {
                regexes += 1
            }
            // `sqlparser` would drop the parenthesis and report something else further on.
            (_, Keyword::FILTER) => {
                if let [open, next, ..] = &tokens[index + 1..]
                    && open.token == Token::LParen
                    && keyword(&next.token) != Keyword::WHERE
                {
                    return refuse(next, "expected WHERE; write FILTER (WHERE ...)".into());
                }
            }
            _ => {}
        }
        if depth.max(prefixes) > MAX_NESTING {
            return Err(too_deep(token.span.start));
        }
        if regexes > MAX_REGEXES {
            return refuse(
                token,
                format!("this has over {MAX_REGEXES} regular expressions; join some with |"),
            );
        }
    }
    Ok(())
}

/// Finds the text between locations, which count lines and characters. It only moves forward.
pub(crate) struct Cursor<'a> {
    rest: std::str::Chars<'a>,
    location: Location,
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text.chars(), location: Location::new(1, 1) }
    }

    pub(crate) fn text(&mut self, range: Range<Location>) -> &'a str {
        let (from, after) = (self.advance(range.start), self.advance(range.end));
        &from[..from.len() - after.len()]
    }

    fn advance(&mut self, to: Location) -> &'a str {
        while self.location < to
            && let Some(char) = self.rest.next()
        {
            let Location { line, column } = self.location;
            self.location = if char == '\n' {
                Location::new(line + 1, 1)
            } else {
                Location::new(line, column + 1)
            };
        }
        self.rest.as_str()
    }
}
