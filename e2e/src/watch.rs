//! A watch that outlasts restarts of the API server, and a kind that is not installed yet.

use std::collections::HashMap;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::api::{Api, Kind};
use crate::objects::Object;

pub struct Change {
    pub version: u64,
    pub gone: bool,
    pub object: Value,
}

/// A task that ends when this is dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    /// Ends it, and waits until it has dropped all that it holds.
    pub async fn end(mut self) {
        self.0.abort();
        let _ = (&mut self.0).await;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Reports each object that exists, and then every change.
pub fn watch(api: &Api, kind: Kind, report: impl FnMut(Change) + Send + 'static) -> Task {
    watch_labelled(api, kind, "", report)
}

pub fn watch_labelled(api: &Api, kind: Kind, labels: &str, report: impl FnMut(Change) + Send + 'static) -> Task {
    let path = format!("{}?labelSelector={}", api.collection(kind), labels.replace('=', "%3D"));
    let mut watcher = Watcher { path, api: api.clone(), known: HashMap::new(), report };
    Task::spawn(async move {
        let mut version = None;
        loop {
            if version.is_none() {
                version = watcher.list().await;
            }
            if let Some(from) = version {
                version = watcher.follow(from).await;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
}

struct Watcher<F> {
    api: Api,
    path: String,
    /// The last version of each UID.
    known: HashMap<String, u64>,
    report: F,
}

impl<F: FnMut(Change)> Watcher<F> {
    async fn list(&mut self) -> Option<u64> {
        let list = self.api.try_request("GET", &self.path, &Value::Null).await.ok()?;
        let mut before = std::mem::take(&mut self.known);
        for object in list.items("/items") {
            self.known.insert(object.uid().into(), object.version());
            if before.remove(object.uid()) != Some(object.version()) {
                (self.report)(Change { version: object.version(), gone: false, object: object.clone() });
            }
        }
        for uid in before.into_keys() {
            (self.report)(Change { version: list.version(), gone: true, object: json!({"metadata": {"uid": uid}}) });
        }
        Some(list.version())
    }

    /// Gives the version to go on from, or None if it takes a new list.
    async fn follow(&mut self, mut version: u64) -> Option<u64> {
        let request =
            http::Request::get(format!("{}&watch=true&resourceVersion={version}", self.path)).body(Vec::new());
        let mut lines = Box::pin(self.api.client.request_stream(request.ok()?).await.ok()?).lines();
        while let Some(Ok(line)) = lines.next().await {
            let mut event: Value = serde_json::from_str(&line).ok()?;
            let gone = event["type"] == "DELETED";
            let object = event["object"].take();
            if event["type"] == "ERROR" {
                return None;
            }
            version = object.version();
            if gone {
                self.known.remove(object.uid());
            } else {
                self.known.insert(object.uid().into(), version);
            }
            (self.report)(Change { version, gone, object });
        }
        Some(version)
    }
}
