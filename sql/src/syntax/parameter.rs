//! A rule's parameters. Each `$name` stands for a constant, so it may be wherever one may.

use std::fmt;

use sqlparser::ast;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::TokenReader;
use super::{Name, SqlError, start};
use crate::stream::identifier;
use crate::value::{DataType, Value};
use crate::{Fields, bind};

const MAX_PARAMETERS: usize = 64;
const MAX_TEXT_BYTES: usize = 1 << 10;

#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub data_type: DataType,
    /// Never NULL.
    pub value: Value,
}

impl Parameter {
    /// The list in parentheses, if one comes next.
    pub(super) fn read_all(reader: &mut TokenReader) -> Result<Vec<Self>, SqlError> {
        if !reader.takes_token(&Token::LParen) {
            return Ok(Vec::new());
        }
        let all = reader.list(|reader| {
            let (name, data_type) = (reader.name("a parameter's name")?, reader.column_type()?);
            reader.one_of(&["DEFAULT"])?;
            let mut parameter = Self { name: name.text.clone(), data_type, value: Value::Null };
            parameter.set(&reader.expr()?).map(|()| (name, parameter))
        })?;
        reader.expect_token(&Token::RParen, "a comma or )")?;
        Name::all_different(all.iter().map(|(name, _)| name), "parameter", "rename one")?;
        if let Some((name, _)) = all.get(MAX_PARAMETERS) {
            return Err(name.error(format!("a rule has at most {MAX_PARAMETERS} parameters")));
        }
        Ok(all.into_iter().map(|(_, parameter)| parameter).collect())
    }

    pub fn set(&mut self, node: &ast::Expr) -> Result<(), SqlError> {
        let refusal = |cause: String| SqlError::at(start(node), format!("{}: {cause}", self.name));
        let bound = bind(node, &mut Fields { fields: &[], relation: None })?;
        self.value = match bound.coerce(self.data_type).map_err(refusal)?.as_constant() {
            Some(Value::Text(text)) if text.len() > MAX_TEXT_BYTES => {
                return Err(refusal("a parameter has at most 1 KiB".into()));
            }
            Some(Value::Int(wide)) if i64::try_from(*wide).is_err() => {
                return Err(refusal("this does not fit a BIGINT".into()));
            }
            None | Some(Value::Null) => {
                return Err(refusal("a parameter is a constant, and not NULL".into()));
            }
            Some(value) => value.clone(),
        };
        Ok(())
    }

    /// A bare literal where there is one, since INTERVAL takes nothing else.
    fn tokens(&self) -> Vec<Token> {
        let text = Token::SingleQuotedString(self.value.to_string());
        match self.value {
            Value::Int(number @ 0..) => vec![Token::Number(number.to_string(), false)],
            Value::Text(_) => vec![text],
            _ => {
                let [cast, to, name] =
                    ["CAST", "AS", &self.data_type.to_string()].map(Token::make_keyword);
                vec![cast, Token::LParen, text, to, name, Token::RParen]
            }
        }
    }
}

/// As it is declared.
impl fmt::Display for Parameter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} DEFAULT ", identifier(&self.name), self.data_type)?;
        match &self.value {
            Value::Text(_) | Value::Time(_) => {
                write!(out, "'{}'", self.value.to_string().replace('\'', "''"))
            }
            Value::Float(number) => write!(out, "{number:?}"),
            value => write!(out, "{value}"),
        }
    }
}

/// `tokens`, with each parameter's value in its place.
pub(super) fn substitute(
    tokens: Vec<TokenWithSpan>,
    parameters: &[Parameter],
) -> Result<Vec<TokenWithSpan>, SqlError> {
    let mut out = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        let written = match &token {
            // A pattern's `?` and `$` are placeholders to the tokenizer too.
            Token::Placeholder(written) if written.len() > 1 && written.starts_with('$') => written,
            _ => {
                out.push(TokenWithSpan { token, span });
                continue;
            }
        };
        let name = Name { text: written.trim_start_matches('$').into(), at: span.start };
        let found = parameters.iter().find(|it| it.name.eq_ignore_ascii_case(&name.text));
        let found = found.ok_or_else(|| match parameters {
            [] => name.error(format!(
                "declare {written:.60} after the rule's name, as in (fare BIGINT DEFAULT 400)"
            )),
            known => name.unknown("parameter", known.iter().map(|it| it.name.as_str())),
        })?;
        out.extend(found.tokens().into_iter().map(|token| TokenWithSpan { token, span }));
    }
    Ok(out)
}
