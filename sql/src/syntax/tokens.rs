//! Reads one statement's tokens, with errors in Cougar's form.

use std::ops::Range;

use sqlparser::ast;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::dialect::{Cougar, data_type};
use super::{Name, SqlError};
use crate::suggest::hint;
use crate::value::DataType;

const MAX_NAME_BYTES: usize = 255;
pub(super) const MAX_NESTING: usize = 128;

pub(crate) struct TokenReader {
    parser: Parser<'static>,
    /// Just past the last token.
    pub end: Location,
}

impl TokenReader {
    pub fn new(tokens: &[TokenWithSpan]) -> Self {
        Self::ending_at(tokens, tokens.last().map_or(Location::new(1, 1), |token| token.span.end))
    }

    pub fn ending_at(tokens: &[TokenWithSpan], end: Location) -> Self {
        // Within one pair of parentheses the parser recurses once for each level of precedence.
        const PRECEDENCE_LEVELS: usize = 10;
        let tokens = [tokens, &[TokenWithSpan::new(Token::EOF, Span::new(end, end))]].concat();
        let parser = Parser::new(&Cougar)
            .with_recursion_limit(MAX_NESTING * PRECEDENCE_LEVELS)
            .with_tokens_with_locations(tokens);
        Self { parser, end }
    }

    /// Where the next token starts.
    pub fn here(&self) -> Location {
        Some(self.peek(0).span.start).filter(|location| location.line > 0).unwrap_or(self.end)
    }

    pub fn peek(&self, ahead: usize) -> &TokenWithSpan {
        self.parser.peek_nth_token_ref(ahead)
    }

    pub fn error(&self, message: impl Into<String>) -> SqlError {
        SqlError::at(self.here(), message)
    }

    pub fn expected(&self, what: &str) -> SqlError {
        self.error(match &self.peek(0).token {
            Token::EOF => format!("expected {what}, found the end"),
            token => format!("expected {what}, found {:.60}", token.to_string()),
        })
    }

    /// Whether these words, with spaces between them, come next.
    pub fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, wanted)| {
            matches!(&self.peek(ahead).token,
                Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
        })
    }

    pub fn takes(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        if seen {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        seen
    }

    pub fn takes_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    pub fn expect_token(&mut self, token: &Token, what: &str) -> Result<(), SqlError> {
        if self.takes_token(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    /// Takes whichever of `choices` comes next.
    pub fn one_of<'a>(&mut self, choices: &[&'a str]) -> Result<&'a str, SqlError> {
        choices
            .iter()
            .copied()
            .find(|choice| self.takes(choice))
            .ok_or_else(|| self.none_of(choices))
    }

    pub fn none_of(&self, choices: &[&str]) -> SqlError {
        if let Token::Word(word) = &self.peek(0).token {
            let hint = hint(&word.value, choices.iter().copied());
            if hint.ends_with('?') {
                return self.error(format!("unexpected {:.60}{hint}", word.value));
            }
        }
        self.expected(&choices.join(" or "))
    }

    pub fn at_end(&self) -> bool {
        self.peek(0).token == Token::EOF
    }

    /// Takes all the tokens that are left.
    pub fn rest(&mut self) -> Vec<TokenWithSpan> {
        std::iter::from_fn(|| (!self.at_end()).then(|| self.parser.next_token())).collect()
    }

    pub fn expect_end(&self) -> Result<(), SqlError> {
        if self.at_end() { Ok(()) } else { Err(self.expected("; or the end")) }
    }

    pub fn name(&mut self, what: &str) -> Result<Name, SqlError> {
        let TokenWithSpan { token: Token::Word(word), span } = self.peek(0) else {
            return Err(self.expected(what));
        };
        if !(1..=MAX_NAME_BYTES).contains(&word.value.len()) {
            return Err(
                self.error(format!("a name has 1 to {MAX_NAME_BYTES} bytes; choose another"))
            );
        }
        let name = Name::from(&word.to_ident(*span));
        self.parser.advance_token();
        Ok(name)
    }

    /// Text in single quotes, a number, or a bare word such as `true`.
    pub fn setting(&mut self, what: &str) -> Result<String, SqlError> {
        let text = match &self.peek(0).token {
            Token::SingleQuotedString(text) | Token::Number(text, _) => text.clone(),
            Token::Word(word) => Name::from(&word.to_ident(Span::empty())).text,
            _ => return Err(self.expected(what)),
        };
        self.parser.advance_token();
        Ok(text)
    }

    /// One or more, with commas between them.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, SqlError>,
    ) -> Result<Vec<T>, SqlError> {
        let mut items = vec![item(self)?];
        while self.takes_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A type that a column can have.
    pub fn column_type(&mut self) -> Result<DataType, SqlError> {
        if self.sees("date") || self.sees("interval") {
            return Err(self.error("no column has this type; use TIMESTAMP, or DOUBLE for seconds"));
        }
        Ok(data_type(&self.parse(Parser::parse_data_type)?))
    }

    pub fn expr(&mut self) -> Result<ast::Expr, SqlError> {
        self.parse(Parser::parse_expr)
    }

    /// Hands the next part to `sqlparser`.
    pub fn parse<T>(
        &mut self,
        part: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T, SqlError> {
        part(&mut self.parser).map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(self.here()),
            ParserError::ParserError(report) | ParserError::TokenizerError(report) => {
                let (message, location) = split_location(&report).unwrap_or((&report, self.here()));
                let message = format!("{message:.200}")
                    .replacen("Expected: ", "expected ", 1)
                    .replacen("found: EOF", "found the end", 1)
                    .replacen("found: ", "found ", 1);
                SqlError::at(location, message)
            }
        })
    }
}

/// `sqlparser` gives a location only as the end of its message.
fn split_location(report: &str) -> Option<(&str, Location)> {
    let (message, location) = report.rsplit_once(" at Line: ")?;
    let (line, column) = location.split_once(", Column: ")?;
    Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
}

pub(crate) fn too_deep(location: Location) -> SqlError {
    SqlError::at(location, format!("this is nested over {MAX_NESTING} deep; flatten it"))
}

/// Finds the text between locations, which count lines and characters. It only moves forward.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    rest: std::str::Chars<'a>,
    location: Location,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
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
