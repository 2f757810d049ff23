//! Cougar's dialect for `sqlparser`: PostgreSQL's expressions, with hardly any reserved words,
//! because logs have fields called `user`, `time`, `end` and `order`.

use sqlparser::ast::{self, ExactNumberInfo, ObjectName, TimezoneInfo, TypedString};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::suggest::hint;
use crate::value::DataType;

/// Words that never start an expression. A column of such a name needs double quotes.
const RESERVED: &[Keyword] = &[
    Keyword::AND,
    Keyword::AS,
    Keyword::ELSE,
    Keyword::FROM,
    Keyword::OR,
    Keyword::SELECT,
    Keyword::THEN,
    Keyword::WHEN,
    Keyword::WHERE,
];

/// Whether `sqlparser` would take this word for a keyword, before it asks the dialect, where Cougar
/// can only mean a name.
pub(crate) fn is_only_a_name(word: Keyword, before_parenthesis: bool) -> bool {
    match word {
        Keyword::TOP | Keyword::RETURNING => true,
        Keyword::ANY | Keyword::SOME | Keyword::EXISTS => !before_parenthesis,
        _ => false,
    }
}

pub(crate) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

#[derive(Debug)]
pub(crate) struct Cougar;

impl Dialect for Cougar {
    fn is_identifier_start(&self, char: char) -> bool {
        char.is_alphabetic() || char == '_'
    }

    fn is_identifier_part(&self, char: char) -> bool {
        char.is_alphanumeric() || char == '_'
    }

    fn is_delimited_identifier_start(&self, char: char) -> bool {
        char == '"'
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_window_clause_named_window_reference(&self) -> bool {
        true
    }

    fn supports_match_recognize(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    /// `||` and `~` bind less tightly than arithmetic, and more than comparisons.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let is_of_text = matches!(
            parser.peek_token_ref().token,
            Token::StringConcat
                | Token::Tilde
                | Token::TildeAsterisk
                | Token::ExclamationMarkTilde
                | Token::ExclamationMarkTildeAsterisk
        );
        is_of_text.then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    /// PostgreSQL's order, but for IN and BETWEEN: raising those would change what stored definitions
    /// mean, so the binder regroups them where it is safe.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Like => GenericDialect.prec_value(Precedence::Eq),
            Precedence::Eq | Precedence::Between => GenericDialect.prec_value(Precedence::Like),
            other => GenericDialect.prec_value(other),
        }
    }

    /// A word is a column, or with `(` a function, unless what follows it says otherwise.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<ast::Expr, ParserError>> {
        let [first, second, third] = parser.peek_tokens_ref();
        let Token::Word(word) = &first.token else { return None };
        let (keyword, name) = (word.keyword, word.to_ident(first.span));
        let before_by = matches!(keyword, Keyword::GROUP | Keyword::ORDER)
            && matches!(&second.token, Token::Word(next) if next.keyword == Keyword::BY);
        if RESERVED.contains(&keyword) || before_by {
            let remedy =
                format!("a column of that name is written \"{}\"", name.value.to_lowercase());
            return Some(Err(refusal(
                first,
                format!("expected an expression, found {name}; {remedy}"),
            )));
        }
        let (opens, quoted) =
            (second.token == Token::LParen, matches!(second.token, Token::SingleQuotedString(_)));
        let literal = quoted || matches!(second.token, Token::Number(..));
        let names_zone = matches!(self::keyword(&second.token), Keyword::WITH | Keyword::WITHOUT)
            && self::keyword(&third.token) == Keyword::TIME;
        let sides = [Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING];
        match keyword {
            Keyword::TRIM if opens && sides.contains(&self::keyword(&third.token)) => return None,
            Keyword::ARRAY if second.token == Token::LBracket => return None,
            Keyword::TRUE | Keyword::FALSE | Keyword::NULL => return None,
            Keyword::CAST
            | Keyword::TRY_CAST
            | Keyword::EXISTS
            | Keyword::EXTRACT
            | Keyword::POSITION
            | Keyword::SUBSTRING
                if opens =>
            {
                return None;
            }
            _ => parser.advance_token(),
        }
        Some(match keyword {
            Keyword::CASE => parser.parse_case_expr(),
            Keyword::NOT => parser.parse_not(),
            Keyword::INTERVAL if literal => parser.parse_interval(),
            Keyword::TIMESTAMP | Keyword::TIMESTAMPTZ | Keyword::DATE if quoted || names_zone => {
                let data_type = time_type(keyword, parser);
                let typed = |value| TypedString { data_type, value, uses_odbc_syntax: false };
                parser.parse_value().map(typed).map(ast::Expr::TypedString)
            }
            _ if opens => parser.parse_function(ObjectName::from(vec![name])),
            _ => Ok(ast::Expr::Identifier(name)),
        })
    }

    fn parse_data_type(&self, parser: &mut Parser) -> Option<Result<ast::DataType, ParserError>> {
        Some(read_type(parser))
    }
}

/// An error in the form that `sqlparser` gives its own.
fn refusal(token: &TokenWithSpan, message: String) -> ParserError {
    ParserError::ParserError(format!("{message}{}", token.span.start))
}

/// The type that starts with `word`, which has been read.
fn time_type(word: Keyword, parser: &mut Parser) -> ast::DataType {
    let [with_zone, _] = [Keyword::WITH, Keyword::WITHOUT]
        .map(|first| parser.parse_keywords(&[first, Keyword::TIME, Keyword::ZONE]));
    match word {
        Keyword::DATE => ast::DataType::Date,
        _ if with_zone || word == Keyword::TIMESTAMPTZ => {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz)
        }
        _ => ast::DataType::Timestamp(None, TimezoneInfo::None),
    }
}

/// A type, under any of its usual names.
fn read_type(parser: &mut Parser) -> Result<ast::DataType, ParserError> {
    let token = parser.next_token();
    let Token::Word(word) = &token.token else {
        return parser.expected("a type such as TEXT or BIGINT", token);
    };
    let data_type = match word.value.to_lowercase().as_str() {
        "text" | "varchar" | "string" => ast::DataType::Text,
        "bigint" | "int" | "integer" | "smallint" | "int2" | "int4" | "int8" => {
            ast::DataType::BigInt(None)
        }
        "double" | "float" | "real" | "float4" | "float8" | "numeric" | "decimal" => {
            let _ = parser.parse_keyword(Keyword::PRECISION);
            ast::DataType::Double(ExactNumberInfo::None)
        }
        "boolean" | "bool" => ast::DataType::Boolean,
        "timestamp" | "timestamptz" | "datetime" | "date" => time_type(word.keyword, parser),
        "interval" => ast::DataType::Interval { fields: None, precision: None },
        other => {
            let hint = match other {
                "json" | "jsonb" => "; keep it as TEXT, and read it with json_extract".into(),
                _ => hint(other, ["TEXT", "BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMP"]),
            };
            return Err(refusal(&token, format!("there is no type \"{other:.60}\"{hint}")));
        }
    };
    if parser.peek_token_ref().token == Token::LParen {
        return Err(refusal(
            parser.peek_token_ref(),
            format!("types have no size; write {data_type}"),
        ));
    }
    Ok(data_type)
}

/// The meaning of a type that this dialect has read.
pub(crate) fn data_type(written: &ast::DataType) -> DataType {
    match written {
        ast::DataType::BigInt(_) => DataType::Int,
        ast::DataType::Double(_) => DataType::Float,
        ast::DataType::Boolean => DataType::Bool,
        ast::DataType::Timestamp(..) | ast::DataType::Date => DataType::Time,
        _ => DataType::Text,
    }
}
