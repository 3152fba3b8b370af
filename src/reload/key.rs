//! The [`Key`] of the digests, which is kept in a Secret of its own.
//!
//! Digests stand in annotations that many may read. Without the key, one tells nothing about the content of a Secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use ring::rand::{SystemRandom, generate};
use serde_json::json;

use super::source::Source;
use crate::cluster::resource::SECRETS;
use crate::cluster::{ApiError, Cluster, Writer};

const SECRET: &str = "ondelete-reload-key";
const KEY_LENGTH: usize = 32;

/// Why there is no key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("Secret {SECRET} holds no key of {KEY_LENGTH} bytes; delete it")]
    Damaged,
    #[error("the system gives no random bytes")]
    NoRandomness,
}

/// A key for HMAC-SHA256.
pub struct Key(hmac::Key);

impl Key {
    pub fn new(bytes: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, bytes))
    }

    /// Reads the key, or creates it on first use.
    pub async fn load(cluster: &Cluster, writer: &Writer, namespace: &str) -> Result<Self, KeyError> {
        if let Some(stored) = cluster.get::<Source>(SECRETS.named(namespace, SECRET)).await? {
            return match stored.data.get("key").map(|key| BASE64.decode(key)) {
                Some(Ok(bytes)) if bytes.len() >= KEY_LENGTH => Ok(Self::new(&bytes)),
                _ => Err(KeyError::Damaged),
            };
        }
        let random = generate(&SystemRandom::new()).map_err(|_| KeyError::NoRandomness)?;
        let bytes: [u8; KEY_LENGTH] = random.expose();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET},
            "data": {"key": BASE64.encode(bytes)},
        });
        writer.create(SECRETS.within(Some(namespace)), &secret).await?;
        Ok(Self::new(&bytes))
    }

    /// Names the key without giving it away.
    pub fn id(&self) -> String {
        self.digest(["the id of this key"])
    }

    /// The first ten bytes of the HMAC of these parts, in hex.
    pub fn digest<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> String {
        let mut context = hmac::Context::with_key(&self.0);
        for part in parts {
            // With lengths, no two lists of parts run together into the same bytes.
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part.as_bytes());
        }
        context.sign().as_ref().iter().take(10).map(|byte| format!("{byte:02x}")).collect()
    }
}
