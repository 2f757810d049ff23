//! Keeps other sites' pages from using a visitor's browser against a node that has no tokens.
//!
//! Such a page can send a request across origins, which `Origin` or `Sec-Fetch-Site` gives away.
//! Or it can point its own name at the node's address (DNS rebinding), which only `Host` does.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode, header};

use super::Origin;
use crate::error::ApiError;

/// Endings that nobody can register in the public DNS.
const PRIVATE_SUFFIXES: [&str; 4] = [".local", ".internal", ".home.arpa", ".svc"];

#[derive(Debug)]
pub(crate) struct BrowserGuard {
    /// Names that the operator vouches for.
    pub allowed_hosts: Vec<String>,
    /// The node listens on a network, where peers know it by names such as `cougar` or `db.local`.
    pub on_network: bool,
    /// Their pages may read, and no more.
    pub origins: Vec<Origin>,
}

impl BrowserGuard {
    pub fn check(&self, headers: &HeaderMap, only_reads: bool) -> Result<(), ApiError> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?.?"));
        let host = text(header::HOST.as_str());
        if let Some(name) = host.map(host_name).filter(|name| !self.is_ours(name)) {
            let message = format!(
                "a node without tokens does not answer to the name \"{name}\"; use its address, or \
                 start it with --allow-host for that name or with --token-file"
            );
            return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden_host", message));
        }
        let foreign = match text(header::ORIGIN.as_str()) {
            Some(origin) if only_reads && self.origins.iter().any(|it| it.as_str() == origin) => {
                false
            }
            Some(origin) => !origin.split_once("://").is_some_and(|(_, authority)| {
                host.is_some_and(|host| host.eq_ignore_ascii_case(authority))
                    // A proxy in front may have rewritten `Host`.
                    || self.is_allowed(&host_name(authority))
            }),
            // A link from another site may be followed: that site cannot read what opens.
            None => {
                matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
                    && text("sec-fetch-dest") != Some("document")
                    // The reply names those who may frame it.
                    && (text("sec-fetch-dest") != Some("iframe") || self.origins.is_empty())
            }
        };
        if foreign {
            let message = "a page of another origin may not use a node that has no tokens; use the \
                           node's own dashboard, or a client outside the browser";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden_origin", message));
        }
        Ok(())
    }

    fn is_ours(&self, name: &str) -> bool {
        let is_private =
            || !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|end| name.ends_with(end));
        name.parse::<IpAddr>().is_ok()
            || name == "localhost"
            || name.ends_with(".localhost")
            || self.is_allowed(name)
            || (self.on_network && is_private())
    }

    fn is_allowed(&self, name: &str) -> bool {
        self.allowed_hosts.iter().any(|allowed| host_name(allowed) == name)
    }
}

/// `authority` in lower case, without its port, brackets or final dot.
fn host_name(authority: &str) -> String {
    let name = match authority.strip_prefix('[') {
        Some(rest) => rest.split(']').next(),
        None => authority.split(':').next(),
    };
    name.unwrap_or_default().trim_end_matches('.').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(on_network: bool, headers: &[(&'static str, &str)]) -> bool {
        let guard = BrowserGuard {
            allowed_hosts: vec!["Stats.example".into()],
            on_network,
            origins: Vec::new(),
        };
        let pair = |(name, value): &(&'static str, &str)| {
            (header::HeaderName::from_static(name), value.parse().unwrap())
        };
        guard.check(&headers.iter().map(pair).collect(), true).is_ok()
    }

    #[test]
    fn only_names_that_a_stranger_cannot_own_are_answered() {
        for host in ["127.0.0.1:7878", "[::1]:7878", "LOCALHOST.", "a.localhost", "stats.example:1"]
        {
            assert!(passes(false, &[("host", host)]), "{host}");
        }
        for host in ["cougar:7878", "cougar.logs.svc.cluster.local"] {
            assert!(passes(true, &[("host", host)]) && !passes(false, &[("host", host)]), "{host}");
        }
        for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:7878"] {
            assert!(!passes(true, &[("host", host)]), "{host}");
        }
    }

    #[test]
    fn only_the_nodes_own_origin_is_answered() {
        let from = |name, value| passes(false, &[("host", "localhost:7878"), (name, value)]);
        assert!(from("origin", "http://localhost:7878"));
        assert!(from("origin", "https://stats.example"));
        assert!(!from("origin", "http://localhost:3000"));
        assert!(!from("origin", "null"));
        assert!(from("sec-fetch-site", "same-origin"));
        assert!(!from("sec-fetch-site", "cross-site"));
        assert!(passes(false, &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")]));
    }
}
