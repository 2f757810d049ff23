//! Parts of URLs, paths and host names. Logs hold what clients sent, so nothing here insists on a
//! valid URL.

use std::borrow::Cow;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use super::{Arguments, Scalar};

fn before<'a>(text: &'a str, ends: &[u8]) -> &'a str {
    &text[..text.bytes().position(|byte| ends.contains(&byte)).unwrap_or(text.len())]
}

/// A URL's authority, if it has one, and its path. `shop.example/cart` has one, because of its dot.
fn split(url: &str) -> (Option<&str>, &str) {
    let url = before(url, b"?#");
    let first = before(url, b"/");
    let rest = match url[first.len()..].strip_prefix("//") {
        Some(rest) if first.is_empty() || first.ends_with(':') => rest,
        _ if first.contains('.') && !first.starts_with('.') && !first.contains(' ') => url,
        _ => return (None, url),
    };
    let (authority, path) = rest.split_at(before(rest, b"/").len());
    (Some(authority), if path.is_empty() { "/" } else { path })
}

/// In lower case, without user or port.
pub(super) fn host<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let address = split(arguments.text(0)?).0?.rsplit('@').next()?;
    out.push_str(match address.strip_prefix('[') {
        Some(version_6) => before(version_6, b"]"),
        None => before(address, b":"),
    });
    out.make_ascii_lowercase();
    (!out.is_empty()).then_some(Scalar::Text(out))
}

pub(super) fn path<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Text(split(arguments.text(0)?).1))
}

/// The first value of that name, decoded. A bare query string will do for the URL.
pub(super) fn param<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let (url, wanted) = (before(arguments.text(0)?, b"#"), arguments.text(1)?);
    let query = match url.split_once('?') {
        Some((_, query)) => query,
        None if before(url, b"=").contains('/') => return None,
        None => url,
    };
    let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    out.push_str(&decode(pairs.find(|(name, _)| decode(name) == wanted)?.1));
    Some(Scalar::Text(out))
}

fn decode(text: &str) -> Cow<'_, str> {
    if !text.contains(['%', '+']) {
        return text.into();
    }
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned().into()
}

/// The first `n` segments of a path, or of a URL's path.
pub(super) fn path_prefix<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (path, n) = (split(arguments.text(0)?).1, usize::try_from(arguments.integer(1)?).ok()?);
    let root = usize::from(path.starts_with('/'));
    let end = match n.checked_sub(1) {
        None => root,
        Some(inner) => {
            path[root..].match_indices('/').nth(inner).map_or(path.len(), |(at, _)| root + at)
        }
    };
    Some(Scalar::Text(&path[..end]))
}

/// The last `n` labels of a host name. An IP address has no hierarchy that way, and stays whole.
pub(super) fn domain_suffix<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let host = arguments.text(0)?.trim_end_matches('.');
    let inner = usize::try_from(arguments.integer(1)?).ok()?.checked_sub(1)?;
    Some(Scalar::Text(match host.rmatch_indices('.').nth(inner) {
        Some((at, _)) if host.parse::<IpAddr>().is_err() => &host[at + 1..],
        _ => host,
    }))
}
