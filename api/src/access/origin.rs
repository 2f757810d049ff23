//! The other sites whose pages may read from the node, and frame its dashboard.

use std::str::FromStr;
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, Method, header};
use tower_http::cors::CorsLayer;

use crate::wire;

/// Such as `https://app.example`, as a browser writes it in `Origin`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(String);

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let is_plain = |host: &str| {
            !host.is_empty()
                && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it))
        };
        let default_port = match text.split_once("://") {
            Some(("http", host)) if is_plain(host) => ":80",
            Some(("https", host)) if is_plain(host) => ":443",
            _ => {
                return Err(
                    "write a scheme and a host, with no path or *, such as https://app.example"
                        .into(),
                );
            }
        };
        Ok(Self(text.trim_end_matches(default_port).into()))
    }
}

impl Origin {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

pub(crate) fn cors(origins: &[Origin]) -> CorsLayer {
    let name = |name: &str| HeaderName::try_from(name).expect("it is a constant");
    CorsLayer::new()
        .allow_origin(Vec::from_iter(
            origins.iter().filter_map(|it| HeaderValue::from_str(&it.0).ok()),
        ))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE, name(wire::LAST_EVENT_ID)])
        .expose_headers([name(wire::WARNING), header::RETRY_AFTER])
        .max_age(Duration::from_secs(600))
}

/// Pages may load only the node's own files, and only these sites may frame them.
pub(crate) fn content_security_policy(origins: &[Origin]) -> HeaderValue {
    let framers = Vec::from_iter(origins.iter().map(Origin::as_str)).join(" ");
    let framers = if origins.is_empty() { "'none'" } else { &framers };
    let policy = format!(
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors {framers}"
    );
    HeaderValue::try_from(policy).expect("an origin is plain ASCII")
}

#[cfg(test)]
mod tests {
    use super::Origin;

    #[test]
    fn an_origin_is_written_as_a_browser_writes_it() {
        assert_eq!("HTTPS://App.example:443/".parse(), Ok(Origin("https://app.example".into())));
        for bad in ["*", "app.example", "https://app.example/page", "https://a; script-src *"] {
            assert!(bad.parse::<Origin>().is_err(), "{bad}");
        }
    }
}
