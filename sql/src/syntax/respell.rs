//! Rewrites the parts of MATCH_RECOGNIZE that `sqlparser` cannot read as forms that it can.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};
use sqlparser::keywords::Keyword::{self, AS, FIRST, LAST, MATCH, NEXT, SELECT, SKIP, TO};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::keyword;

/// `sqlparser` reads a pattern after a table function but not after a subquery, so a subquery becomes the
/// argument of a function of this name.
const WRAPPER: &str = "a subquery";

pub(super) fn respelled(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let (mut out, mut opened, mut closed) = (Vec::<TokenWithSpan>::new(), Vec::new(), None);
    for token in tokens {
        let here = |new| TokenWithSpan::new(new, token.span);
        let keywords = |from: usize| out[from..].iter().map(|token| keyword(&token.token));
        match (&token.token, keyword(&token.token)) {
            (Token::LParen, _) => opened.push(out.len()),
            (Token::RParen, _) => closed = opened.pop().zip(Some(out.len())),
            (_, Keyword::MATCH_RECOGNIZE) => {
                if let Some((open, close)) = closed.take()
                    && keywords(open + 1).next() == Some(SELECT)
                    && matches!(Vec::from_iter(keywords(close + 1))[..], [] | [_] | [AS, _])
                {
                    let span = out[open].span;
                    let call = [Token::make_word(WRAPPER, Some('"')), Token::LParen];
                    out.insert(close, out[close].clone());
                    out.splice(open..open, call.map(|new| TokenWithSpan::new(new, span)));
                }
            }
            (_, FIRST | LAST | NEXT) => {}
            // `AFTER MATCH SKIP TO a` is short for `TO LAST a`.
            _ if keywords(out.len().saturating_sub(3)).eq([MATCH, SKIP, TO]) => {
                out.push(here(Token::make_keyword("LAST")));
            }
            _ => {}
        }
        out.push(token.clone());
    }
    out
}

/// The subquery in a FROM, whether or not it has been wrapped.
pub fn subquery(factor: &TableFactor) -> Option<(&ast::Query, &Option<ast::TableAlias>)> {
    match factor {
        TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
            Some((subquery, alias))
        }
        TableFactor::Table { name, alias, args: Some(list), .. }
            if name.0.first()?.as_ident()?.value == WRAPPER =>
        {
            match &list.args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(query)))] => {
                    Some((query, alias))
                }
                _ => None,
            }
        }
        _ => None,
    }
}
