//! Outgoing notifications over HTTP.
//!
//! This lies below the engine, and not in the API, because an embedded node calls its webhooks too.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Whose certificates are trusted. By default, those of the public authorities.
#[derive(Debug, Clone)]
pub struct Authorities(RootCerts);

impl Default for Authorities {
    fn default() -> Self {
        Self(RootCerts::WebPki)
    }
}

impl Authorities {
    pub fn from_pem(pem: &str) -> Result<Self, String> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let all = all.map_err(|cause| cause.to_string())?;
        let (usable, _) = RootCertStore::empty().add_parsable_certificates(all.iter().cloned());
        if usable == 0 {
            return Err("it holds no certificate in PEM form".into());
        }
        Ok(Self(all.iter().map(|der| Certificate::from_der(der).to_owned()).into()))
    }
}

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Notifier {
    authorities: Authorities,
    agent: Arc<OnceLock<Agent>>,
}

impl Notifier {
    pub fn new(authorities: Authorities) -> Self {
        Self { authorities, agent: Arc::default() }
    }

    /// Posts JSON with `id` as its `Idempotency-Key`. Anything but a 2xx is an error.
    pub fn post(&self, url: &str, id: &str, body: Vec<u8>) -> Result<(), String> {
        let request = self.agent.get_or_init(|| agent(&self.authorities)).post(url);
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

fn agent(Authorities(roots): &Authorities) -> Agent {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent(concat!("cougar/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.root_certs(roots.clone()).build())
        .timeout_global(Some(TIMEOUT));
    config.build().new_agent()
}
