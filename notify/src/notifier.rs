//! One POST, and whose certificates it trusts.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::Agent;
use ureq::http::{StatusCode, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Whose certificates are trusted. By default, those of the public authorities.
#[derive(Debug, Clone, Default)]
pub struct Authorities(Arc<Mutex<Trust>>);

#[derive(Debug, Default)]
struct Trust {
    roots: Option<RootCerts>,
    /// Made when it is first needed.
    agent: Option<Agent>,
}

impl Authorities {
    /// Has every clone trust those of `other` from now on.
    pub fn replace_with(&self, other: &Self) {
        let roots = other.0.lock().roots.clone();
        *self.0.lock() = Trust { roots, agent: None };
    }

    pub fn from_pem(pem: &str) -> Result<Self, String> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let all = all.map_err(|cause| cause.to_string())?;
        let (usable, _) = RootCertStore::empty().add_parsable_certificates(all.iter().cloned());
        if usable == 0 {
            return Err("it holds no certificate in PEM form".into());
        }
        let roots = Some(all.iter().map(|der| Certificate::from_der(der).to_owned()).into());
        Ok(Self(Arc::new(Mutex::new(Trust { roots, agent: None }))))
    }
}

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Notifier(Authorities);

/// Why a POST was not taken. No address is in it.
pub(crate) struct Failure {
    pub cause: String,
    /// The receiver has judged the request itself, and is likely to do so again.
    pub is_refusal: bool,
    pub retry_after: Duration,
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_refusal: false, retry_after: Duration::ZERO }
    }
}

impl Notifier {
    pub fn new(authorities: Authorities) -> Self {
        Self(authorities)
    }

    /// Posts JSON with `id` as its `Idempotency-Key`. Anything but a 2xx is a failure.
    pub(crate) fn post(&self, url: &str, id: &str, body: &[u8]) -> Result<(), Failure> {
        let request = self.agent().post(url);
        let request =
            request.header("Content-Type", "application/json").header("Idempotency-Key", id);
        let mut reply = request.send(body).map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                Failure::new("its address is not valid")
            }
            other => Failure::new(other.to_string()),
        })?;
        // A connection can be used again only once its reply has been read. That may quote the address.
        reply.body_mut().with_config().limit(64 << 10).read_to_vec().ok();
        let status = reply.status();
        if status.is_success() {
            return Ok(());
        } else if status.is_redirection() {
            return Err(Failure::new(format!(
                "it answered {status}, and redirects are not followed; give the final address"
            )));
        }
        let passing =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_EARLY, StatusCode::TOO_MANY_REQUESTS];
        let seconds =
            reply.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("it answered {status}"),
            is_refusal: status.is_client_error() && !passing.contains(&status),
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
        })
    }

    fn agent(&self) -> Agent {
        let Self(Authorities(trust)) = self;
        let Trust { roots, agent } = &mut *trust.lock();
        agent.get_or_insert_with(|| new_agent(roots.as_ref().unwrap_or(&RootCerts::WebPki))).clone()
    }
}

fn new_agent(roots: &RootCerts) -> Agent {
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
