//! TLS for requests to pods and to other servers: which servers to trust, and which certificate to show them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, WantsVerifier,
};
use rustls_platform_verifier::BuilderVerifierExt;

use super::secrets::{SecretError, Secrets};
use crate::api::Tls;

/// Why TLS can't be set up. A parser's own error is never passed on, because it may quote the key.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("the system has no certificates to trust")]
    NoSystemRoots,
    #[error("{field} holds no certificate in PEM")]
    NoCertificate { field: &'static str },
    #[error("tls.key holds no private key in PEM")]
    NoKey,
    #[error("tls.key does not fit tls.cert")]
    WrongKey,
}

fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    #[allow(deprecated, reason = "it takes the one provider that is built in, as the Kubernetes client does")]
    ClientConfig::builder()
}

/// Trusts what the system trusts, and shows no certificate.
pub fn system_config() -> Result<ClientConfig, TlsError> {
    Ok(builder().with_platform_verifier().map_err(|_| TlsError::NoSystemRoots)?.with_no_client_auth())
}

pub async fn client_config(tls: &Tls, secrets: &mut Secrets<'_>) -> Result<ClientConfig, TlsError> {
    let builder = builder();
    let builder = if tls.insecure_skip_verify {
        let verifier = AnyCertificate(builder.crypto_provider().signature_verification_algorithms);
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else if let Some(ca) = &tls.ca {
        let pem = secrets.read_source(ca).await?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&pem, "tls.ca")?);
        builder.with_root_certificates(roots)
    } else {
        builder.with_platform_verifier().map_err(|_| TlsError::NoSystemRoots)?
    };

    let (Some(cert), Some(key)) = (&tls.cert, &tls.key) else { return Ok(builder.with_no_client_auth()) };
    let cert_pem = secrets.read_source(cert).await?;
    let chain = certificates(&cert_pem, "tls.cert")?;
    let key_pem = secrets.read_source(key).await?;
    let key = PrivateKeyDer::from_pem_slice(&key_pem).map_err(|_| TlsError::NoKey)?;
    builder.with_client_auth_cert(chain, key).map_err(|_| TlsError::WrongKey)
}

fn certificates(pem: &[u8], field: &'static str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    match parsed {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        _ => Err(TlsError::NoCertificate { field }),
    }
}

/// The verifier of `insecureSkipVerify`. It still checks that the server holds the key of what it shows.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, cert, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, cert, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
