//! Who may call what: by token if the node has tokens, else anyone but another site's page.

mod browser;
mod tokens;

use std::net::SocketAddr;

use axum::http::{HeaderMap, StatusCode, header};

use self::browser::BrowserGuard;
pub use self::tokens::{Role, Tokens};
use crate::error::ApiError;

/// How a node decides whom it serves.
#[derive(Debug, Clone, Default)]
pub enum Auth {
    /// No tokens, so only a loopback address will do.
    #[default]
    LoopbackOnly,
    /// No tokens on any address, because the operator said so.
    Open,
    Tokens(Tokens),
}

/// Which tokens may call a route. An `admin` token may call all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Anyone,
    Read,
    /// For a SELECT that reads a stream.
    Events,
    Ingest,
    ReadOrIngest,
    Admin,
}

impl Audience {
    /// The roles that may call; none are listed if no token is needed.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Anyone => &[],
            Self::Read => &[Role::Read, Role::Admin],
            Self::Events => &[Role::Events, Role::Admin],
            Self::Ingest => &[Role::Ingest, Role::Admin],
            Self::ReadOrIngest => &[Role::Read, Role::Ingest, Role::Admin],
            Self::Admin => &[Role::Admin],
        }
    }
}

#[derive(Debug)]
pub(crate) enum Gate {
    Tokens(Tokens),
    Browser(BrowserGuard),
}

impl Gate {
    /// `None` if listening on `address` would open the node to a network by accident.
    pub fn new(auth: Auth, address: SocketAddr, allowed_hosts: Vec<String>) -> Option<Self> {
        let on_network = !address.ip().to_canonical().is_loopback();
        match auth {
            Auth::Tokens(tokens) => Some(Self::Tokens(tokens)),
            Auth::LoopbackOnly if on_network => None,
            _ => Some(Self::Browser(BrowserGuard { allowed_hosts, on_network })),
        }
    }

    pub fn check(&self, audience: Audience, headers: &HeaderMap) -> Result<(), ApiError> {
        match self {
            Self::Browser(guard) => guard.check(headers),
            Self::Tokens(_) if audience == Audience::Anyone => Ok(()),
            Self::Tokens(tokens) => check_token(tokens, audience.roles(), headers),
        }
    }
}

fn check_token(tokens: &Tokens, wanted: &[Role], headers: &HeaderMap) -> Result<(), ApiError> {
    let unauthorized = |message| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
    let (_, token) = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or_else(|| {
            unauthorized(
                "this node needs a token; send \"Authorization: Bearer TOKEN\", or pass --token-file",
            )
        })?;
    let held = tokens.roles(token.trim().as_bytes());
    if held.is_empty() {
        return Err(unauthorized("the token is not in this node's token file"));
    }
    if held.iter().any(|role| wanted.iter().any(|wanted| role.includes(*wanted))) {
        return Ok(());
    }
    let names = |roles: &[Role], joint| {
        roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(joint)
    };
    let message = format!(
        "this route needs a token with the role {}, and this one has {}",
        names(wanted, " or "),
        names(&held, " and ")
    );
    Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", message))
}

#[cfg(test)]
mod tests {
    use super::{Auth, Gate};

    #[test]
    fn a_network_address_needs_tokens_or_consent() {
        let opens =
            |auth, address: &str| Gate::new(auth, address.parse().unwrap(), vec![]).is_some();
        assert!(opens(Auth::LoopbackOnly, "127.0.0.2:1") && opens(Auth::LoopbackOnly, "[::1]:1"));
        assert!(!opens(Auth::LoopbackOnly, "0.0.0.0:1") && !opens(Auth::LoopbackOnly, "[::]:1"));
        assert!(opens(Auth::Open, "0.0.0.0:1"));
        assert!(opens(Auth::Tokens("read r".parse().unwrap()), "0.0.0.0:1"));
    }
}
