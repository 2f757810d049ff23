//! HTTPS, by rustls with ring.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// A certificate chain and its private key, checked against each other.
#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

impl Tls {
    pub fn from_pem_files(certificates: &Path, key: &Path) -> Result<Self, String> {
        let chain = read_certificates(certificates)?;
        let private_key = PrivateKeyDer::from_pem_file(key).map_err(|error| {
            format!("cannot read an unencrypted PEM private key from {}: {error}", key.display())
        })?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key))
            .map_err(|error| {
                let (key, certificates) = (key.display(), certificates.display());
                format!("cannot use the key {key} with the certificate {certificates}: {error}")
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }

    /// With the same certificate, for clients that name another protocol in their handshake.
    pub(crate) fn acceptor_for(&self, protocol: &[u8]) -> TlsAcceptor {
        let mut config = ServerConfig::clone(self.0.config());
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
