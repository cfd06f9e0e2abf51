//! The certificate that every server presents, and a client that makes each do the same work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, RootCertStore};

pub(crate) const HOST: &str = "sho.example";

pub(crate) struct Certificate {
    /// In PEM, with its ECDSA P-256 key.
    pub(crate) file: PathBuf,
    /// TLS 1.3 with X25519 and AES-128-GCM. Every handshake is a full one.
    pub(crate) client: Arc<ClientConfig>,
}

impl Certificate {
    pub(crate) fn new(folder: &Path) -> anyhow::Result<Self> {
        let made = rcgen::generate_simple_self_signed([HOST.into()])?;
        let file = folder.join("certificate.pem");
        std::fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem())?;
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone())?;
        let provider = CryptoProvider {
            cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![aws_lc_rs::kx_group::X25519],
            ..aws_lc_rs::default_provider()
        };
        let mut client = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        client.resumption = Resumption::disabled();
        Ok(Self { file, client: client.into() })
    }
}
