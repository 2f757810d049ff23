//! From a new connection to a session: TLS, the token, and what a client is told first.

use std::io;
use std::sync::Arc;

use axum::http::StatusCode;
use cougar_select::SETTINGS;
use pgwire::messages::PgWireFrontendMessage as Incoming;
use pgwire::messages::SslNegotiationMetaMessage as Negotiation;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, SecretKey, Startup,
};
use tokio::net::TcpStream;

use super::Shared;
use super::failure::{BAD_PASSWORD, Failure, NOT_NOW, PROTOCOL_VIOLATION, refuse};
use super::session::Session;
use super::settings::Settings;
use super::wire::Wire;
use crate::access::{Audience, Caller, Gate};
use crate::server::TimedSocket;

const NOT_AUTHORISED: &str = "28000";

/// `None` for a connection that only cancels a statement.
pub(super) async fn start(shared: &Arc<Shared>, socket: TcpStream) -> io::Result<Option<Session>> {
    socket.set_nodelay(true)?;
    let mut wire = Wire::new(TimedSocket::new(socket, shared.app.limits.stall_timeout), shared);
    let mut lacks_tls = shared.tls.as_ref();
    let startup = loop {
        match wire.read().await? {
            Incoming::SslNegotiation(Negotiation::PostgresSsl(_)) if let Some(tls) = lacks_tls => {
                wire.send(&SslResponse::Accept)?;
                wire.flush().await?;
                (wire, lacks_tls) =
                    (Wire::new(tls.accept(wire.into_socket()?).await?, shared), None);
            }
            Incoming::SslNegotiation(Negotiation::PostgresSsl(_)) => {
                wire.send(&SslResponse::Refuse)?
            }
            Incoming::SslNegotiation(Negotiation::PostgresGss(_)) => {
                wire.send(&GssEncResponse::Refuse)?
            }
            Incoming::SslNegotiation(Negotiation::None) => {
                wire.context.awaiting_frontend_ssl = false
            }
            Incoming::CancelRequest(request) => {
                shared.cancel([request.pid, request.secret_key.as_i32().unwrap_or_default()]);
                return Ok(None);
            }
            Incoming::Startup(startup) => break startup,
            _ => return Err(wire.end(PROTOCOL_VIOLATION, "expected a startup message").await),
        }
        wire.flush().await?;
    };
    wire.context.awaiting_frontend_startup = false;
    if lacks_tls.is_some() {
        let message = "this node takes only TLS; connect with sslmode=require or verify-full";
        return Err(wire.end(NOT_AUTHORISED, message).await);
    }
    negotiate_version(&mut wire, &startup)?;
    let admitted = log_in(&mut wire, &shared.app.gate).await.and_then(|caller| {
        shared.app.service().map_err(|it| Failure::Refused(NOT_NOW, it.reply.error.message))?;
        Ok((shared.admit(&caller).map_err(|cause| Failure::Refused("53300", cause))?, caller))
    });
    let (place, caller) = match admitted {
        Ok(admitted) => admitted,
        Err(Failure::Refused(code, message)) => return Err(wire.end(code, &message).await),
        Err(Failure::Broken(error)) => return Err(error),
    };

    wire.max_message_bytes = shared.app.limits.sql_bytes;
    wire.send(&Authentication::Ok)?;
    for (name, value) in SETTINGS {
        wire.send(&ParameterStatus::new(name.into(), value.into()))?;
    }
    wire.send(&BackendKeyData::new(place.key[0], SecretKey::I32(place.key[1])))?;
    let (settings, warnings) = Settings::at_startup(&startup.parameters);
    warnings.iter().try_for_each(|warning| wire.warn(warning))?;
    Ok(Some(Session::new(wire, place, settings, caller)))
}

/// A client that asks for more than version 3.0 is told to do without.
fn negotiate_version(wire: &mut Wire, startup: &Startup) -> io::Result<()> {
    let options = startup.parameters.keys().filter(|name| name.starts_with("_pq_."));
    let options = Vec::from_iter(options.cloned());
    if startup.protocol_number_minor > 0 || !options.is_empty() {
        wire.send(&NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, options))?;
    }
    Ok(())
}

async fn log_in(wire: &mut Wire, gate: &Gate) -> Result<Caller, Failure> {
    if !gate.has_tokens() {
        return Ok(gate.admit(Audience::Views, None)?);
    }
    // The node has only digests of its tokens, which no challenge could be checked against.
    wire.send(&Authentication::CleartextPassword)?;
    wire.flush().await?;
    let Incoming::PasswordMessageFamily(reply) = wire.read().await? else {
        return refuse(PROTOCOL_VIOLATION, "expected a password");
    };
    let token = reply.into_password().map(|it| it.password).unwrap_or_default();
    gate.admit(Audience::Views, Some(token)).or_else(|refusal| match refusal.status {
        StatusCode::FORBIDDEN => {
            refuse(NOT_AUTHORISED, "SELECT needs a token with the role read, events or admin")
        }
        _ => refuse(
            BAD_PASSWORD,
            format!("the password must be a token, and {}", refusal.reply.error.message),
        ),
    })
}
