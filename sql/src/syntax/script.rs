//! Splits SQL text into statements, and checks its limits before anything is parsed.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::SqlError;
use super::dialect::{Cougar, is_only_a_name, keyword};
use super::respell::respelled;
use super::statement::Statement;
use super::tokens::{Cursor, MAX_NESTING, TokenReader, too_deep};

const MAX_SCRIPT_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 10_000;
/// Each may compile to a few MiB.
const MAX_REGEXES: usize = 64;

/// Twice what a debug build needs to compile the deepest regular expression, which is one token.
const BASE_STACK_BYTES: usize = 4 << 20;
/// `((((...` and `1+1+...` are trees as deep as they are long, and parsing, binding and dropping one
/// all recurse. This is twice what a debug build needs for the costliest token, a `(` in a FROM.
const STACK_BYTES_PER_TOKEN: usize = 256 << 10;
/// The limit on nesting stops the parser, whose frames are the largest, well short of this.
const MAX_STACK_BYTES: usize = 128 << 20;

/// Parses and runs each statement in turn. Syntax trees must not outlive `run`.
pub fn each_statement(
    text: &str,
    mut run: impl FnMut(Statement) -> Result<(), SqlError>,
) -> Result<(), SqlError> {
    with_tokens(text, |text, tokens| {
        let mut cursor = Cursor::new(text);
        let statements = tokens.split(|token| token.token == Token::SemiColon);
        statements.filter(|tokens| !tokens.is_empty()).try_for_each(|tokens| {
            within_limits(tokens, || {
                run(Statement::read(&mut TokenReader::new(&respelled(tokens)), &mut cursor)?)
            })
        })
    })
}

/// Lets `read` parse and bind all of `text`, which is part of a statement.
pub(crate) fn fragment<T>(
    text: &str,
    read: impl FnOnce(&mut TokenReader) -> Result<T, SqlError>,
) -> Result<T, SqlError> {
    with_tokens(text, |_, tokens| within_limits(tokens, || read(&mut TokenReader::new(tokens))))
}

pub(super) fn with_tokens<T>(
    text: &str,
    work: impl FnOnce(&str, &[TokenWithSpan]) -> Result<T, SqlError>,
) -> Result<T, SqlError> {
    let text = text.trim_start_matches('\u{feff}');
    tokenize(text).and_then(|tokens| work(text, &tokens)).map_err(|error| error.quoting(text))
}

/// Checks the limits, then runs `work` with enough stack for any tree that `tokens` can make: the
/// caller's if that has room, else a temporary one, of which only the pages touched take memory.
pub(super) fn within_limits<T>(
    tokens: &[TokenWithSpan],
    work: impl FnOnce() -> Result<T, SqlError>,
) -> Result<T, SqlError> {
    check_limits(tokens)?;
    let bytes = MAX_STACK_BYTES.min(BASE_STACK_BYTES + tokens.len() * STACK_BYTES_PER_TOKEN);
    stacker::maybe_grow(bytes, bytes, work)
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
            (Token::Tilde | Token::TildeAsterisk, _)
            | (Token::ExclamationMarkTilde | Token::ExclamationMarkTildeAsterisk, _) => {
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
