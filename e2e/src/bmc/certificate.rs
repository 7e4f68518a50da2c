//! A BMC's self-signed certificate.

use std::net::Ipv4Addr;
use std::sync::Arc;

use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

pub(super) struct Certificate(pub CertifiedKey<KeyPair>);

impl Certificate {
    pub fn new(host: Ipv4Addr) -> Self {
        Self(rcgen::generate_simple_self_signed([host.to_string()]).expect("make a certificate"))
    }

    pub fn fingerprint(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, self.0.cert.der());
        let pairs: Vec<_> = digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        pairs.concat()
    }

    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the provider that the binary has"
    )]
    pub fn acceptor(&self) -> TlsAcceptor {
        let key = PrivatePkcs8KeyDer::from(self.0.signing_key.serialize_der());
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("TLS versions").with_no_client_auth();
        let config = builder.with_single_cert(vec![self.0.cert.der().clone()], key.into());
        Arc::new(config.expect("a valid certificate")).into()
    }
}
