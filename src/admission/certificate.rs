//! The webhook's own certificate, as its Secret keeps it. It signs itself, so it is also what the API server trusts.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::backoff::after;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const VALID_FOR: SignedDuration = SignedDuration::from_hours(24 * 365);
const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(24 * 243);

#[derive(Clone, PartialEq)]
pub struct Certificate {
    pub pem: String,
    key: String,
    host: String,
    /// `None` makes it due at once.
    renew_at: Option<Timestamp>,
}

/// A parser's own error is never passed on, because it may quote the key.
#[derive(Debug, thiserror::Error)]
#[error("tls.crt and tls.key are not a certificate and its key, in PEM")]
pub struct NotAPair;

/// What a TLS server needs.
pub fn key_pair(certificate: &[u8], key: &[u8]) -> Result<CertifiedKey, NotAPair> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificate).collect();
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| NotAPair)?;
    #[allow(deprecated, reason = "it is the one provider that is built in, which the Kubernetes client uses too")]
    let provider = rustls::crypto::ring::default_provider();
    CertifiedKey::from_der(chain.map_err(|_| NotAPair)?, key, &provider).map_err(|_| NotAPair)
}

impl Certificate {
    pub fn issue(host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        let day_of = |moment: Timestamp| {
            let date = TimeZone::UTC.to_datetime(moment).date();
            rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
        };
        let mut params = CertificateParams::new([host.to_owned()])?;
        // The trusted ones are told apart by their subjects.
        params.distinguished_name.push(DnType::CommonName, format!("ondelete {now}"));
        // The API server's clock may be behind.
        params.not_before = day_of(after(now, -DAY));
        params.not_after = day_of(after(now, VALID_FOR));
        let key = KeyPair::generate()?;
        let pem = params.self_signed(&key)?.pem();
        Ok(Self { pem, key: key.serialize_pem(), host: host.to_owned(), renew_at: Some(after(now, RENEW_AFTER)) })
    }

    /// `None` if the Secret is empty or damaged.
    pub fn read(secret: &Secret) -> Option<Self> {
        let text = |name: &str| String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok();
        let certificate = Self {
            pem: text("tls.crt")?,
            key: text("tls.key")?,
            host: text("host").unwrap_or_default(),
            renew_at: text("renew-at").and_then(|time| time.parse().ok()),
        };
        certificate.key_pair().is_ok().then_some(certificate)
    }

    /// The `data` of its Secret.
    pub fn data(&self) -> BTreeMap<&'static str, ByteString> {
        let renew_at = format!("{:.0}", self.renew_at.unwrap_or_default());
        let fields = [("tls.crt", &self.pem), ("tls.key", &self.key), ("host", &self.host), ("renew-at", &renew_at)];
        fields.into_iter().map(|(name, text)| (name, ByteString(text.clone().into_bytes()))).collect()
    }

    pub fn is_due(&self, host: &str, now: Timestamp) -> bool {
        self.host != host || self.renew_at.is_none_or(|renew_at| now >= renew_at)
    }

    pub fn key_pair(&self) -> Result<CertifiedKey, NotAPair> {
        key_pair(self.pem.as_bytes(), self.key.as_bytes())
    }

    /// What the API server is to trust, given what it trusts now. The replicas go on serving the certificate before
    /// this one for a while, so that one stays.
    pub fn bundle(&self, trusted: &str) -> String {
        const END: &str = "-----END CERTIFICATE-----\n";
        if trusted.contains(&self.pem) {
            return trusted.to_owned();
        }
        let previous = trusted.split_inclusive(END).next().filter(|pem| pem.ends_with(END));
        format!("{}{}", self.pem, previous.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clusters hold Secrets like this one, so it must never be edited to suit the code. Its key guards nothing.
    const STORED: &str = include_str!("stored-secret.json");

    fn at(time: &str) -> Timestamp {
        time.parse().unwrap()
    }

    #[test]
    fn a_stored_certificate_serves_until_it_is_due_or_its_host_changes() {
        let secret: Secret = serde_json::from_str(STORED).unwrap();
        let certificate = Certificate::read(&secret).unwrap();
        assert_eq!(serde_json::json!(certificate.data()), serde_json::json!(secret.data));
        assert!(!certificate.is_due("127.0.0.1", at("2027-08-01T00:00:00Z")));
        assert!(certificate.is_due("127.0.0.1", at("2027-09-01T00:00:00Z")));
        assert!(certificate.is_due("elsewhere", at("2027-08-01T00:00:00Z")));
    }

    #[test]
    fn a_key_that_does_not_fit_counts_as_no_certificate() {
        let mut secret: Secret = serde_json::from_str(STORED).unwrap();
        let other = Certificate::issue("127.0.0.1", at("2027-01-01T00:00:00Z")).unwrap();
        secret.data.as_mut().unwrap().insert("tls.key".into(), other.data()["tls.key"].clone());
        assert!(Certificate::read(&secret).is_none());
    }

    #[test]
    fn the_bundle_keeps_one_certificate_besides_the_newest() {
        let [first, second, third] =
            std::array::from_fn(|_| Certificate::issue("a", at("2027-01-01T00:00:00Z")).unwrap());
        let bundle = second.bundle(&first.bundle("not PEM"));
        assert_eq!(bundle, second.pem.clone() + &first.pem);
        assert_eq!(second.bundle(&bundle), bundle);
        assert_eq!(third.bundle(&bundle), third.pem.clone() + &second.pem);
    }
}
