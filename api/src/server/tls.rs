//! HTTPS, by rustls with ring.

use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

/// A certificate chain and its private key, checked against each other.
#[derive(Clone)]
pub struct Tls {
    pub(super) acceptor: TlsAcceptor,
    certificate: Arc<Certificate>,
}

#[derive(Debug)]
struct Certificate(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

impl Tls {
    pub fn from_pem_files(certificates: &Path, key: &Path) -> Result<Self, String> {
        let chain = read_certificates(certificates)?;
        let private_key = PrivateKeyDer::from_pem_file(key).map_err(|error| {
            format!("cannot read an unencrypted PEM private key from {}: {error}", key.display())
        })?;
        let misfit = |error| {
            let (key, certificates) = (key.display(), certificates.display());
            format!("cannot use the key {key} with the certificate {certificates}: {error}")
        };
        let certified = CertifiedKey::from_der(chain, private_key, &provider()).map_err(misfit)?;
        let certificate = Arc::new(Certificate(Arc::new(certified).into()));
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config =
            builder.map_err(misfit)?.with_no_client_auth().with_cert_resolver(certificate.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }

    /// Has every clone, and every acceptor made from one, show the certificate of `other` from now on.
    pub(super) fn replace_with(&self, other: &Self) {
        let new = other.certificate.0.read().clone();
        *self.certificate.0.write() = new;
    }

    /// With the same certificate, for clients that name another protocol in their handshake.
    pub(crate) fn acceptor_for(&self, protocol: &[u8]) -> TlsAcceptor {
        let mut config = ServerConfig::clone(self.acceptor.config());
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

/// ring has no post-quantum key exchange, which is why rustls deprecates it. It is small, and
/// builds quickly with nothing but a C compiler.
#[allow(deprecated)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The certificates of a PEM file: at least one.
pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read certificates from {}: {error}", path.display()))?;
    if chain.is_empty() {
        return Err(format!("{} holds no certificate in PEM form", path.display()));
    }
    Ok(chain)
}
