//! Raw HTTP, and certificates to put it under.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

/// A request that is its connection's last.
pub(crate) fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
}

/// All that comes back until a clean close, or the error.
pub(crate) fn exchange(mut stream: impl Read + Write, request: impl AsRef<[u8]>) -> String {
    let mut answer = String::new();
    let exchanged =
        stream.write_all(request.as_ref()).and_then(|()| stream.read_to_string(&mut answer));
    exchanged.map_or_else(|error| format!("failed: {error}"), |_| answer)
}

/// It keeps its own certificate in `ca.pem`, and those that it issues in `tls/`.
pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: tempfile::TempDir,
}

impl Authority {
    pub(crate) fn new() -> Self {
        let (mut params, folder) = (CertificateParams::default(), tempfile::tempdir().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(folder.path().join("ca.pem"), issuer.pem()).unwrap();
        std::fs::create_dir(folder.path().join("tls")).unwrap();
        Self { issuer, folder }
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// A certificate for `name` that ends in `year`, and its key.
    pub(crate) fn pair(&self, name: &str, year: i32) -> [String; 2] {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        let key = KeyPair::generate().unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        [params.signed_by(&key, &self.issuer).unwrap().pem(), key.serialize_pem()]
    }

    pub(crate) fn issue(&self, file: &str, name: &str) -> PathBuf {
        let path = Path::new(&self.path("tls")).join(file);
        std::fs::write(&path, self.pair(name, 2200).concat()).map(|()| path).unwrap()
    }

    /// TLS to the server `name`, trusting only this authority.
    pub(crate) fn secure(
        &self,
        stream: TcpStream,
        name: &str,
    ) -> StreamOwned<ClientConnection, TcpStream> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        StreamOwned::new(
            ClientConnection::new(Arc::new(config), name.to_owned().try_into().unwrap()).unwrap(),
            stream,
        )
    }
}
