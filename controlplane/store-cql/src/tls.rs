//! TLS for a client, from PEM files.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// Trusts the authorities in `ca_file`, and shows the certificate and key in `identity_file`.
pub fn client_tls(
    ca_file: &Path,
    identity_file: Option<&Path>,
) -> Result<Arc<ClientConfig>, Box<dyn Error + Send + Sync>> {
    let unreadable = |path: &Path, cause| format!("cannot read {}: {cause}", path.display());
    let certificates = |path| {
        let all =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let all = all.map_err(|cause| unreadable(path, cause))?;
        if all.is_empty() {
            Err(format!("{} holds no certificate", path.display()))
        } else {
            Ok(all)
        }
    };
    let mut trusted = RootCertStore::empty();
    certificates(ca_file)?.into_iter().try_for_each(|authority| trusted.add(authority))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = config.with_root_certificates(trusted);
    Ok(Arc::new(match identity_file {
        Some(path) => {
            let key =
                PrivateKeyDer::from_pem_file(path).map_err(|cause| unreadable(path, cause))?;
            config.with_client_auth_cert(certificates(path)?, key)?
        }
        None => config.with_no_client_auth(),
    }))
}
