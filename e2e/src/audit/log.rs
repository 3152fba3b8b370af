//! The product's requests, from the API server's audit log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::objects::Object;

#[derive(Clone, Debug)]
pub struct Request {
    /// The name of the ServiceAccount.
    pub account: String,
    pub verb: String,
    /// With any subresource, as in `pods/eviction`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub received_at: Timestamp,
    /// None until it is answered.
    pub code: Option<u16>,
    /// A watch is answered long before it ends.
    pub ended: bool,
    /// The bodies, of writes only.
    pub body: Value,
    pub response: Value,
}

impl Request {
    pub fn succeeded(&self) -> bool {
        self.code.is_some_and(|code| (200..300).contains(&code))
    }

    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }

    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=") || !self.delete_options().items("/dryRun").is_empty()
    }

    /// An attempt to evict or delete a pod, whatever came of it.
    pub fn is_removal(&self) -> bool {
        let deletes = self.resource == "pods" && self.verb.starts_with("delete");
        (deletes || self.resource == "pods/eviction") && !self.is_dry_run()
    }

    /// An attempt to write a StatefulSet's status, whatever came of it.
    pub fn is_correction(&self) -> bool {
        self.resource == "statefulsets/status" && self.is_write() && !self.is_dry_run()
    }

    pub fn delete_options(&self) -> &Value {
        if self.resource == "pods/eviction" { &self.body["deleteOptions"] } else { &self.body }
    }
}

/// Requests logged after `offset` that were made in `namespace` or by an account of it, in order of arrival.
/// An empty namespace means all.
pub(super) fn read(path: &Path, offset: u64, namespace: &str) -> Vec<Request> {
    let mut file = File::open(path).expect("the audit log");
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes)).expect("the audit log is read");
    let text = String::from_utf8_lossy(&bytes);
    let entries = text.lines().filter(|line| line.contains(namespace));
    let mut requests = HashMap::new();
    // A line that does not parse is still being written. A request's later stages replace its earlier ones.
    for mut entry in entries.filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let user: Vec<&str> = entry.text("/user/username").split(':').collect();
        let [_, _, home, account] = user[..] else { continue };
        if !["", home, entry.text("/objectRef/namespace")].contains(&namespace) {
            continue;
        }
        let resource = format!("{}/{}", entry.text("/objectRef/resource"), entry.text("/objectRef/subresource"));
        let request = Request {
            account: account.into(),
            verb: entry.text("/verb").into(),
            resource: resource.trim_end_matches('/').into(),
            namespace: entry.text("/objectRef/namespace").into(),
            name: entry.text("/objectRef/name").into(),
            uri: entry.text("/requestURI").into(),
            received_at: entry.text("/requestReceivedTimestamp").parse().expect("a timestamp"),
            code: (entry["stage"] != "RequestReceived").then(|| entry.number("/responseStatus/code") as u16),
            ended: entry["stage"] == "ResponseComplete",
            body: entry["requestObject"].take(),
            response: entry["responseObject"].take(),
        };
        requests.insert(entry.text("/auditID").to_owned(), request);
    }
    let mut requests: Vec<Request> = requests.into_values().collect();
    requests.sort_by_key(|request| request.received_at);
    requests
}
