//! What a token allows, so that a page can offer only that.

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Shared, Who};

#[derive(Serialize, ToSchema)]
pub(super) struct Identity {
    /// A signed token has none. On a node without tokens, anyone else is `admin`.
    roles: Vec<&'static str>,
    /// Whether the node asks for a token.
    tokens: bool,
    signed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<String>,
}

/// The caller's roles, or when its signed token expires.
#[utoipa::path(get, path = "/v1/whoami", responses((status = 200, description = "The caller", body = Identity)))]
pub(super) async fn whoami(State(app): Shared, Extension(caller): Who) -> Json<Identity> {
    let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX).to_string();
    Json(Identity {
        roles: caller.roles.iter().map(|role| role.name()).collect(),
        tokens: app.gate.has_tokens(),
        signed: caller.signed.is_some(),
        expires: caller.signed.map(|(_, second)| time(second)),
    })
}
