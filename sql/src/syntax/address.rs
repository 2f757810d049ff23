//! Web addresses in definitions. All of one but its host may be a secret.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token};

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
    match authority.rsplit('@').next().filter(|_| !is_unclear).unwrap_or_default() {
        host if host == rest => address.into(),
        host => format!("{scheme}://{host}/..."),
    }
}

/// A rule's SQL, with its webhook [`without_secrets`]. Any other SQL stays as it is.
pub fn hide_webhook(sql: &str) -> String {
    if !sql.starts_with("CREATE RULE") {
        return sql.into();
    }
    let hidden = with_tokens(sql, |text, tokens| {
        let options = tokens.iter().skip_while(|it| keyword(&it.token) != Keyword::WITH);
        let options = Vec::from_iter(options.take_while(|it| keyword(&it.token) != Keyword::AS));
        let found = options.windows(2).position(|pair| {
            matches!(&pair[0].token, Token::Word(word) if word.value.eq_ignore_ascii_case("webhook"))
                && pair[1].token == Token::Eq
        });
        let Some(found) = found else { return Ok(text.into()) };
        let pieces = options[found + 2..].iter().map_while(|it| match &it.token {
            Token::SingleQuotedString(piece) => Some((piece.as_str(), it.span)),
            Token::Word(word) => Some((word.value.as_str(), it.span)),
            _ => None,
        });
        let (address, spans): (String, Vec<_>) = pieces.unzip();
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else {
            return Ok(text.into());
        };
        let mut cursor = Cursor::new(text);
        let before = cursor.text(Location::new(1, 1)..first.start);
        let after = cursor.text(last.end..Location::new(u64::MAX, 1));
        Ok(format!("{before}'{}'{after}", without_secrets(&address).replace('\'', "''")))
    });
    hidden.unwrap_or_default()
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
        let plain = "CREATE RULE r AS SELECT ts FROM t WHERE webhook = 'http://h/page'";
        assert_eq!(hide_webhook(plain), plain);
    }
}
