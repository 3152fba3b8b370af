//! Copies a namespace many times, straight in etcd. Through the API server, 150,000 pods would take most of an hour.
//!
//! Only the namespace's name and the UIDs differ between the copies. Each keeps its length, so a stored object stays
//! valid whatever its encoding.

use base64::prelude::{BASE64_STANDARD, Engine};
use ondelete_e2e::{Api, Kind, Object, POD, POLICY, Plane, SET, Value, json};

/// The last five characters are the number of the copy.
pub const ORIGINAL: &str = "fleet-00000";
const DIGITS: usize = 5;
/// What etcd takes in one transaction is bounded.
const PUTS_AT_ONCE: usize = 64;

/// All that is stored of one namespace.
pub struct Original {
    etcd: Api,
    entries: Vec<(Pattern, Pattern)>,
}

/// A key or a value, and the places at which the number of a copy goes.
struct Pattern {
    bytes: Vec<u8>,
    places: Vec<usize>,
}

impl Pattern {
    fn of(encoded: &str, names: &[String]) -> Self {
        let bytes = BASE64_STANDARD.decode(encoded).expect("base64");
        let mut places: Vec<usize> = Vec::new();
        for name in names {
            let found = bytes.windows(name.len()).enumerate().filter(|(_, window)| *window == name.as_bytes());
            places.extend(found.map(|(start, _)| start + name.len() - DIGITS));
        }
        Self { bytes, places }
    }

    fn copy(&self, number: usize) -> String {
        let digits = format!("{number:0DIGITS$}");
        let mut bytes = self.bytes.clone();
        for place in &self.places {
            bytes[*place..place + DIGITS].copy_from_slice(digits.as_bytes());
        }
        BASE64_STANDARD.encode(bytes)
    }
}

impl Original {
    pub async fn read(plane: &Plane) -> Self {
        let api = plane.admin(ORIGINAL);
        let mut names: Vec<String> = vec![ORIGINAL.to_owned()];
        names.push(api.get(Kind("v1", "Namespace"), ORIGINAL).await.uid().to_owned());
        for kind in [SET, POD, POLICY, Kind("apps/v1", "ControllerRevision")] {
            names.extend(api.list(kind).await.iter().map(|object| object.uid().to_owned()));
        }
        let etcd = plane.etcd();
        let mut entries: Vec<(Pattern, Pattern)> = Vec::new();
        for resource in ["namespaces", "statefulsets", "controllerrevisions", "pods", "ondelete.dev/rolloutpolicies"] {
            let prefix = format!("/registry/{resource}/{ORIGINAL}");
            let range =
                json!({"key": BASE64_STANDARD.encode(&prefix), "range_end": BASE64_STANDARD.encode(prefix + "~")});
            let found = etcd.request("POST", "/v3/kv/range", &range).await;
            assert!(!found.items("/kvs").is_empty(), "etcd has no {resource} where they are looked for");
            for entry in found.items("/kvs") {
                entries.push((Pattern::of(entry.text("/key"), &names), Pattern::of(entry.text("/value"), &names)));
            }
        }
        Self { etcd, entries }
    }

    /// Leaves this many namespaces, each as the original was. Stop the API server first.
    pub async fn write_copies(&self, count: usize) {
        let write = async |number: usize| {
            for entries in self.entries.chunks(PUTS_AT_ONCE) {
                let put = |(key, value): &(Pattern, Pattern)| json!({"requestPut": {"key": key.copy(number), "value": value.copy(number)}});
                let puts: Value = entries.iter().map(put).collect();
                self.etcd.request("POST", "/v3/kv/txn", &json!({"success": puts})).await;
            }
        };
        for pair in (0..count).collect::<Vec<usize>>().chunks(2) {
            futures::future::join_all(pair.iter().copied().map(write)).await;
        }
    }
}
