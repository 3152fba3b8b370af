//! The key of the digests. Without it a digest tells nothing about a Secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use ring::rand::{SystemRandom, generate};
use serde_json::json;

use super::source::Source;
use crate::cluster::resource::SECRETS;
use crate::cluster::{Cluster, Writer};

const SECRET: &str = "ondelete-reload-key";

pub struct Key(hmac::Key);

impl Key {
    pub fn new(bytes: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, bytes))
    }

    /// Creates it on first use.
    pub async fn load(cluster: &Cluster, writer: &Writer, namespace: &str) -> Result<Self, String> {
        let stored: Option<Source> =
            cluster.get(SECRETS.named(namespace, SECRET)).await.map_err(|error| error.to_string())?;
        if let Some(stored) = stored {
            let bytes =
                stored.data.get("key").and_then(|key| BASE64.decode(key).ok()).filter(|bytes| bytes.len() >= 32);
            return bytes
                .map(|bytes| Self::new(&bytes))
                .ok_or_else(|| format!("Secret {SECRET} holds no key of 32 bytes; delete it"));
        }
        let bytes: [u8; 32] = generate(&SystemRandom::new()).map_err(|_| "the system gives no random bytes")?.expose();
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "data": {"key": BASE64.encode(bytes)}});
        writer.create(SECRETS.within(Some(namespace)), &secret).await.map_err(|error| error.to_string())?;
        Ok(Self::new(&bytes))
    }

    pub fn id(&self) -> String {
        self.digest(["the id of this key"])
    }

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
