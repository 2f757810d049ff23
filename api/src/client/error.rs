//! Why a call failed, sorted by what the caller should do next.

use std::time::Duration;

use ureq::Body;
use ureq::http::{Response, header};

use crate::wire::ErrorReply;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// No reply came. The request may or may not have counted.
    #[error("{0}")]
    Unreachable(String),
    /// A temporary condition, such as recovery or overload.
    #[error("{message}")]
    Unavailable { message: String, retry_after: Duration },
    /// The node has a fault of its own, such as damaged data, which a restart may mend.
    #[error("{0}")]
    Failed(String),
    /// The body does not start at its source's position: resume from `offset`.
    #[error("{message}")]
    WrongOffset { message: String, offset: u64 },
    /// The same request would be refused again.
    #[error("{message}")]
    Refused { message: String, status: u16, code: String },
    /// The address, token or certificate cannot work, or what answered is not Cougar.
    #[error("{0}")]
    Misconfigured(String),
}

impl ClientError {
    /// Whether the same request may work later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Unavailable { .. } | Self::Failed(_))
    }

    pub(super) fn from_transport(url: &str, error: ureq::Error) -> Self {
        use ureq::Error::{BadUri, Http, Io, Protocol, Rustls, Tls};
        let is_tls = match &error {
            Io(error) => error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()),
            error => matches!(error, Rustls(_) | Tls(_)),
        };
        let cause = match &error {
            Io(cause) => cause.to_string(),
            error => error.to_string(),
        };
        match error {
            _ if is_tls => Self::Misconfigured(format!(
                "no secure connection to {url}: {cause}; check that the node serves HTTPS, and pass \
                 --ca-file if its certificate is a private one"
            )),
            BadUri(_) | Http(_) => Self::Misconfigured(format!("cannot form the request: {cause}")),
            Protocol(_) => Self::Misconfigured(format!(
                "{url} does not answer in HTTP: {cause}; check the port, and whether it is https"
            )),
            _ => Self::Unreachable(format!(
                "cannot reach {url}: {cause}; check that a node runs there, or name another with --url"
            )),
        }
    }

    pub(super) fn from_reply(url: &str, mut reply: Response<Body>) -> Self {
        let status = reply.status();
        let retry_after = reply.headers().get(header::RETRY_AFTER);
        let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok()).unwrap_or(1);
        let body = reply.body_mut().read_to_vec().unwrap_or_default();
        let (code, message, offset) = match serde_json::from_slice(&body) {
            Ok(ErrorReply { error, offset, .. }) => (error.code, error.message, offset),
            // The reply is not Cougar's error JSON, so it came from a proxy or another server.
            Err(_) => (String::new(), format!("{url} answered {status}"), None),
        };
        match (status.as_u16(), offset) {
            (409, Some(offset)) => Self::WrongOffset { message, offset },
            (408 | 429 | 502..=504, _) => {
                Self::Unavailable { message, retry_after: Duration::from_secs(seconds) }
            }
            (500.., _) => Self::Failed(message),
            (status, _) => Self::Refused { message, status, code },
        }
    }
}
