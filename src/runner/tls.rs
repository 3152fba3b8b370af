//! TLS for requests to pods and to Prometheus.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

use super::secrets::Secrets;
use crate::api::Tls;

/// A parser's error is never passed on: it may quote the key.
pub async fn client_config(tls: &Tls, secrets: &mut Secrets<'_>) -> Result<ClientConfig, String> {
    #[allow(deprecated, reason = "it takes the one provider that is built in, as the Kubernetes client does")]
    let builder = ClientConfig::builder();
    let builder = match &tls.ca {
        _ if tls.insecure_skip_verify => {
            let anyone = AnyCertificate(builder.crypto_provider().signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(anyone))
        }
        Some(ca) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(&secrets.source(ca).await?, "tls.ca")?);
            builder.with_root_certificates(roots)
        }
        None => builder.with_platform_verifier().map_err(|_| "the system has no certificates to trust")?,
    };
    let (Some(cert), Some(key)) = (&tls.cert, &tls.key) else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(&secrets.source(cert).await?, "tls.cert")?;
    let key = PrivateKeyDer::from_pem_slice(&secrets.source(key).await?)
        .map_err(|_| "tls.key holds no private key in PEM")?;
    builder.with_client_auth_cert(chain, key).map_err(|_| "tls.key does not fit tls.cert".into())
}

fn certificates(pem: &[u8], field: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain =
        CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| format!("{field} holds no certificate in PEM"))
}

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
