//! Outgoing notifications over HTTP.
//!
//! This lies below the engine, and not in the API, because an embedded node calls its webhooks too.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ureq::Agent;
use ureq::tls::TlsConfig;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Notifier {
    agent: Arc<OnceLock<Agent>>,
}

impl Notifier {
    /// Posts JSON with `id` as its `Idempotency-Key`. Anything but a 2xx is an error.
    pub fn post(&self, url: &str, id: &str, body: Vec<u8>) -> Result<(), String> {
        let request = self.agent.get_or_init(agent).post(url);
        let request =
            request.header("Content-Type", "application/json").header("Idempotency-Key", id);
        let mut reply = request.send(body).map_err(|error| error.to_string())?;
        // A connection can be used again only once its reply has been read.
        reply.body_mut().with_config().limit(64 << 10).read_to_vec().ok();
        match reply.status() {
            status if status.is_success() => Ok(()),
            status if status.is_redirection() => Err(format!(
                "it answered {status}, and redirects are not followed; give the final address"
            )),
            status => Err(format!("it answered {status}")),
        }
    }
}

fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent(concat!("cougar/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
        .timeout_global(Some(TIMEOUT));
    config.build().new_agent()
}
