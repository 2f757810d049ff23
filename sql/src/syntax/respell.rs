//! Rewrites the parts of MATCH_RECOGNIZE and ROLLUP that `sqlparser` cannot read as forms that it can.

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
                    && (out[open..].iter().find(|it| it.token != Token::LParen))
                        .is_some_and(|first| keyword(&first.token) == SELECT)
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

/// In ROLLUP, CUBE and GROUPING SETS, `sqlparser` takes a key that starts with a parenthesis for a list of keys.
/// So `(a + b) * 2` becomes a list of one.
pub(super) fn with_whole_keys(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut out = Vec::<TokenWithSpan>::new();
    // For each open parenthesis that is such a list: where its latest key starts, and where that key's own first
    // parenthesis closes.
    let mut opened: Vec<Option<(usize, Option<usize>)>> = Vec::new();
    for token in tokens {
        if let (Token::Comma | Token::RParen, Some(Some((start, closed)))) =
            (&token.token, opened.last_mut())
        {
            if closed
                .is_some_and(|closed| out[*start].token == Token::LParen && closed + 1 < out.len())
            {
                out.insert(*start, out[*start].clone());
                out.push(TokenWithSpan::new(Token::RParen, token.span));
            }
            (*start, *closed) = (out.len() + 1, None);
        }
        if token.token == Token::LParen {
            let word = out.last().map(|last| keyword(&last.token));
            let is_list = matches!(word, Some(Keyword::ROLLUP | Keyword::CUBE | Keyword::SETS));
            opened.push(is_list.then_some((out.len() + 1, None)));
        } else if token.token == Token::RParen {
            opened.pop();
            if let Some(Some((_, closed))) = opened.last_mut() {
                closed.get_or_insert(out.len());
            }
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
