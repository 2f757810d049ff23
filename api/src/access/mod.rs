//! Who may call what: by token if the node has tokens, else anyone but another site's page.

mod browser;
pub(crate) mod origin;
mod shares;
mod signed;
mod tokens;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use cougar_engine::Tenant;
use parking_lot::RwLock;

use self::browser::BrowserGuard;
pub use self::origin::Origin;
pub(crate) use self::shares::Shares;
pub use self::signed::{JwtKey, sign_token};
pub use self::tokens::{Role, Tokens};
use crate::ServerConfig;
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

impl Auth {
    /// Whether listening on `address` would open the node to a network by accident.
    pub(crate) fn is_exposed_on(&self, address: SocketAddr) -> bool {
        matches!(self, Self::LoopbackOnly) && is_on_network(address)
    }
}

fn is_on_network(address: SocketAddr) -> bool {
    !address.ip().to_canonical().is_loopback()
}

/// Which tokens may call a route. An `admin` token may call all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Anyone,
    /// Any token that is good.
    Known,
    Read,
    /// As `Read`, and tenants too. The handler must keep those to their own.
    Views,
    /// As `Views`, with a signed token in the address too, since `EventSource` sends no headers.
    LiveViews,
    Ingest,
    ReadOrIngest,
    Admin,
}

impl Audience {
    /// The roles that may call; none are listed if no token is needed.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Anyone => &[],
            Self::Read | Self::Views | Self::LiveViews => &[Role::Read, Role::Admin],
            Self::Ingest => &[Role::Ingest, Role::Admin],
            Self::Known | Self::ReadOrIngest => &[Role::Read, Role::Ingest, Role::Admin],
            Self::Admin => &[Role::Admin],
        }
    }
}

/// Who has made a request.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub roles: Vec<Role>,
    /// With a signed token: what it may read, and the second at which it expires.
    pub signed: Option<(Arc<Tenant>, i64)>,
    token: Option<String>,
}

impl Caller {
    pub fn has(&self, role: Role) -> bool {
        self.roles.iter().any(|held| held.includes(role))
    }

    pub fn tenant(&self) -> Option<Arc<Tenant>> {
        self.signed.as_ref().map(|(tenant, _)| tenant.clone())
    }
}

pub(crate) struct Gate {
    /// `None` on a node that has none, where `guard` applies in their place.
    tokens: RwLock<Option<Tokens>>,
    key: RwLock<Option<JwtKey>>,
    guard: BrowserGuard,
}

impl Gate {
    pub fn new(config: &ServerConfig) -> Self {
        let tokens =
            if let Auth::Tokens(tokens) = &config.auth { Some(tokens.clone()) } else { None };
        let guard = BrowserGuard {
            allowed_hosts: config.allowed_hosts.clone(),
            on_network: is_on_network(config.address),
            origins: config.cors_origins.clone(),
        };
        Self { tokens: tokens.into(), key: config.jwt_key.clone().into(), guard }
    }

    pub fn origins(&self) -> &[Origin] {
        &self.guard.origins
    }

    pub fn has_tokens(&self) -> bool {
        self.tokens.read().is_some()
    }

    pub fn set_tokens(&self, tokens: Tokens) {
        *self.tokens.write() = Some(tokens);
    }

    pub fn set_key(&self, key: JwtKey) {
        *self.key.write() = Some(key);
    }

    /// For a request over HTTP. `in_address` is its `access_token`.
    pub fn check(
        &self,
        audience: Audience,
        headers: &HeaderMap,
        in_address: Option<String>,
    ) -> Result<Caller, ApiError> {
        if !self.has_tokens() {
            self.guard.check(headers, !matches!(audience, Audience::Ingest | Audience::Admin))?;
        }
        if audience == Audience::Anyone {
            return Ok(Caller::default());
        }
        let in_header = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.to_owned());
        let Some(token) = in_address else { return self.admit(audience, in_header) };
        // Addresses end up in logs and histories, which only a token that expires can bear.
        Some(self.admit(audience, Some(token))?).filter(|it| it.signed.is_some()).ok_or_else(|| {
            unauthorized("access_token takes only a signed token; send any other in Authorization")
        })
    }

    /// For a caller who stays connected, whose token may since have expired or been taken away.
    pub fn check_again(&self, audience: Audience, caller: &Caller) -> Result<Caller, ApiError> {
        self.admit(audience, caller.token.clone())
    }

    pub fn admit(&self, audience: Audience, token: Option<String>) -> Result<Caller, ApiError> {
        let caller = self.identify(token)?;
        let (wanted, is_signed) = (audience.roles(), caller.signed.is_some());
        let takes_signed =
            matches!(audience, Audience::Known | Audience::Views | Audience::LiveViews);
        if wanted.iter().any(|role| caller.has(*role)) || (is_signed && takes_signed) {
            return Ok(caller);
        }
        let names = |roles: &[Role], joint| {
            Vec::from_iter(roles.iter().map(|role| role.name())).join(joint)
        };
        let message = match is_signed {
            true => "a signed token can only read its views".into(),
            false => format!(
                "this route needs a token with the role {}, and this one has {}",
                names(wanted, " or "),
                names(&caller.roles, " and ")
            ),
        };
        Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", message))
    }

    fn identify(&self, token: Option<String>) -> Result<Caller, ApiError> {
        let text = token.as_deref().map(str::trim);
        let listed =
            self.tokens.read().as_ref().map(|all| all.roles(text.unwrap_or_default().as_bytes()));
        let (roles, signed) = match (listed, text, self.key.read().clone()) {
            (Some(roles), ..) if !roles.is_empty() => (roles, None),
            // A node without tokens passes over any that is not meant as a signed one.
            (listed, Some(text), Some(key)) if listed.is_some() || text.contains('.') => {
                let (tenant, expires) = key.check(text).map_err(unauthorized)?;
                (Vec::new(), Some((Arc::new(tenant), expires)))
            }
            (None, ..) => (vec![Role::Admin], None),
            (_, Some(_), _) => {
                return Err(unauthorized("the token is not in this node's token file"));
            }
            (_, None, _) => {
                return Err(unauthorized(
                    "this node needs a token; send \"Authorization: Bearer TOKEN\", or pass --token-file",
                ));
            }
        };
        Ok(Caller { roles, signed, token })
    }
}

fn unauthorized(message: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
}

#[cfg(test)]
mod tests {
    use super::Auth;

    #[test]
    fn a_network_address_needs_tokens_or_consent() {
        let opens = |auth: Auth, address: &str| !auth.is_exposed_on(address.parse().unwrap());
        assert!(opens(Auth::LoopbackOnly, "127.0.0.2:1") && opens(Auth::LoopbackOnly, "[::1]:1"));
        assert!(!opens(Auth::LoopbackOnly, "0.0.0.0:1") && !opens(Auth::LoopbackOnly, "[::]:1"));
        assert!(opens(Auth::Open, "0.0.0.0:1"));
        assert!(opens(Auth::Tokens("read r".parse().unwrap()), "0.0.0.0:1"));
    }
}
