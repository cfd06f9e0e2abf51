//! Mutual TLS between control planes, with nothing to set up. A cluster makes one key pair when it
//! is founded and keeps it in the store. Whoever can prove to hold it is a peer.

use std::error::Error;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::error::JoinError;

/// The name in the certificate. It is never looked up.
const NAME: &str = "peer.atalho.invalid";

/// The cluster's certificate and its private key, both in PEM.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PeerIdentity {
    certificate: String,
    key: String,
}

impl PeerIdentity {
    /// A new key, with a certificate that it has signed itself.
    pub fn generate() -> Result<Self, JoinError> {
        let made = rcgen::generate_simple_self_signed([NAME.to_owned()])?;
        Ok(Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() })
    }

    /// The server's side, which accepts only clients that hold the same key.
    pub fn acceptor(&self) -> Result<TlsAcceptor, Box<dyn Error>> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let mut trusted = RootCertStore::empty();
        trusted.add(certificate.clone())?;
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let peers_only =
            WebPkiClientVerifier::builder_with_provider(trusted.into(), provider.clone());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(peers_only.build()?)
            .with_single_cert(
                vec![certificate],
                PrivateKeyDer::from_pem_slice(self.key.as_bytes())?,
            )?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }

    pub(super) fn client(&self) -> ClientTlsConfig {
        atalho_protocol::choose_crypto();
        ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&self.certificate))
            .identity(Identity::from_pem(&self.certificate, &self.key))
            .domain_name(NAME)
    }
}
