//! Web addresses in definitions. All of one but its host may be a secret.

use std::ops::Range;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::SqlError;
use super::dialect::keyword;
use super::script::with_tokens;
use super::statement::Setting;
use super::tokens::Cursor;

const MAX_BYTES: usize = 2 << 10;

/// The option's value, if it is an address that can be called.
pub fn web_address(Setting { name, value }: &Setting) -> Result<String, SqlError> {
    let rest = value.strip_prefix("http://").or_else(|| value.strip_prefix("https://"));
    let has_host =
        |rest: &str| rest.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '[');
    if rest.is_some_and(has_host)
        && value.len() <= MAX_BYTES
        && value.bytes().all(|byte| byte.is_ascii_graphic())
    {
        return Ok(value.clone());
    }
    Err(name.error(format!(
        "a {} is an http:// or https:// address of at most 2 KiB, with no spaces",
        name.text
    )))
}

/// The scheme, host and port, and a mark where more was left out.
pub fn without_secrets(address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or_default();
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // A password may have a slash that was never escaped, and then nobody can tell where the host is.
    let is_unclear = rest[authority.len()..].contains('@');
    let is_host = |host: &&str| {
        let (name, port) = host.rsplit_once(']').or(host.split_once(':')).unwrap_or((host, ""));
        name.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[".contains(&it))
            && port.trim_start_matches(':').bytes().all(|it| it.is_ascii_digit())
    };
    match authority.rsplit('@').next().filter(|_| !is_unclear).filter(is_host).unwrap_or_default() {
        host if host == rest => address.into(),
        host => format!("{scheme}://{host}/..."),
    }
}

/// A rule's SQL, with its webhook [`without_secrets`] and no comment that has an address. Any other SQL stays
/// as it is.
pub fn hide_webhook(sql: &str) -> String {
    if !sql.starts_with("CREATE RULE") {
        return sql.into();
    }
    let hidden = with_tokens(sql, |text, tokens| {
        let (webhook, address) = find_webhook(tokens).unwrap_or_default();
        let (mut cursor, mut end, mut shown) =
            (Cursor::new(text), Location::new(1, 1), String::new());
        for (place, TokenWithSpan { span, .. }) in tokens.iter().enumerate() {
            let (between, token) =
                (cursor.text(end..span.start), cursor.text(span.start..span.end));
            end = span.end;
            if webhook.contains(&place) && place > webhook.start {
                continue;
            }
            shown += if between.contains("://") { "\n" } else { between };
            match webhook.contains(&place) {
                true => shown += &format!("'{}'", without_secrets(&address)),
                false => shown += token,
            }
        }
        Ok(shown)
    });
    hidden.unwrap_or_default()
}

/// The tokens of the option's value, and that value.
fn find_webhook(tokens: &[TokenWithSpan]) -> Option<(Range<usize>, String)> {
    let mut depth = 0;
    // After CREATE, RULE and the name. Parameters may have an AS of their own.
    let head = tokens.iter().enumerate().skip(3).take_while(|(_, it)| {
        depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
        depth > 0 || keyword(&it.token) != Keyword::AS
    });
    let is_option = |(place, it): &(usize, &TokenWithSpan)| {
        it.token == Token::Eq
            && matches!(&tokens[place - 1].token, Token::Word(word) if word.value.eq_ignore_ascii_case("webhook"))
    };
    let first = head.filter(is_option).last()?.0 + 1;
    let pieces = Vec::from_iter(tokens[first..].iter().map_while(|it| match &it.token {
        Token::SingleQuotedString(piece) => Some(piece.as_str()),
        Token::Word(word) => Some(word.value.as_str()),
        _ => None,
    }));
    Some((first..first + pieces.len(), pieces.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_is_left() {
        for (address, shown) in [
            ("https://hooks.example/T0/secret", "https://hooks.example/..."),
            ("http://ann:secret@[::1]:9093", "http://[::1]:9093/..."),
            ("http://hooks.example?key=secret", "http://hooks.example/..."),
            ("http://ann:se/cret@hooks.example", "http:///..."),
            ("http://hooks.example:1;secret", "http:///..."),
            ("http://127.0.0.1:9093", "http://127.0.0.1:9093"),
        ] {
            assert_eq!(without_secrets(address), shown);
        }
    }

    #[test]
    fn a_webhook_is_hidden_however_it_is_spelt() {
        let rule =
            |option| format!("CREATE RULE é WITH (idle = '1s',\n{option}) AS SELECT 'é' AS a");
        for option in ["'http://h/secret'", "'http://h' '/sec' E'ret'", "\"http://h/secret\""] {
            let hidden = hide_webhook(&rule(format!("WebHook = {option}")));
            assert_eq!(hidden, rule("WebHook = 'http://h/...'".into()));
        }
        for head in [
            "(with TIMESTAMP WITH TIME ZONE DEFAULT CAST('2020-01-01' AS TIMESTAMP))",
            "-- webhook = 'http://h/secret'\n",
        ] {
            let sql =
                format!("CREATE RULE r {head} WITH (webhook = 'http://h/secret') AS SELECT 1 AS a");
            let hidden = hide_webhook(&sql);
            assert!(
                !hidden.contains("secret") && hidden.ends_with("'http://h/...') AS SELECT 1 AS a"),
                "{hidden}"
            );
        }
        let plain = "CREATE RULE r AS SELECT ts FROM t WHERE webhook = 'http://h/page'";
        assert_eq!(hide_webhook(plain), plain);
    }
}
