//! Trusts a server by the hash of its certificate.

use std::fmt;
use std::sync::{Arc, OnceLock};

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
};

/// The SHA-256 of a certificate in DER form. It prints as lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint(String);

impl Fingerprint {
    /// Reads 64 hex digits in either case, with or without colons and spaces.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.replace(|c: char| c == ':' || c.is_whitespace(), "");
        let is_valid = digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then(|| Self(digits.to_ascii_lowercase()))
    }

    fn of(certificate: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
        let pairs: Vec<_> = digest.as_ref().iter().map(|b| format!("{b:02x}")).collect();
        Self(pairs.concat())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Accepts a pinned leaf certificate. The handshake's signature is still verified, since anyone can
/// present a copy of the certificate.
#[derive(Debug)]
pub(super) struct PinVerifier {
    pins: Vec<Fingerprint>,
    provider: Arc<CryptoProvider>,
    presented: OnceLock<Fingerprint>,
}

impl PinVerifier {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the provider that the binary has"
    )]
    pub fn new(pins: Vec<Fingerprint>) -> Self {
        Self {
            pins,
            provider: Arc::new(crypto::ring::default_provider()),
            presented: OnceLock::new(),
        }
    }

    /// The first certificate that it was shown.
    pub fn presented(&self) -> Option<Fingerprint> {
        self.presented.get().cloned()
    }

    pub fn into_config(self: Arc<Self>) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        Ok(builder
            .with_custom_certificate_verifier(self)
            .with_no_client_auth())
    }
}

impl ServerCertVerifier for PinVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let fingerprint = Fingerprint::of(leaf);
        self.presented.get_or_init(|| fingerprint.clone());
        if self.pins.contains(&fingerprint) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, leaf, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, leaf, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let algorithms = &self.provider.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_read_as_tools_print_it() {
        let hex = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
        let pairs: Vec<_> = (0..32)
            .map(|at| hex[2 * at..][..2].to_uppercase())
            .collect();
        for text in [hex.to_owned(), format!(" {}\n", pairs.join(":"))] {
            assert_eq!(Fingerprint::parse(&text), Some(Fingerprint::of(b"test")));
        }
        assert_eq!(Fingerprint::parse(&hex[1..]), None);
        assert_eq!(Fingerprint::parse(&hex.replace('f', "g")), None);
    }
}
