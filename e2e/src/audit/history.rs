//! Every version of every object of one kind.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::api::{Api, Kind};
use crate::objects::Object;
use crate::until;
use crate::watch::{Change, Task, watch};

/// The changes of each UID, oldest first.
#[derive(Clone, Default)]
pub struct History(HashMap<String, Vec<Arc<Change>>>);

impl History {
    /// The objects as they were just before the write that made `version`.
    pub fn before(&self, version: u64) -> impl Iterator<Item = &Value> {
        let last = self.0.values().filter_map(move |changes| changes.iter().rfind(|change| change.version < version));
        last.filter(|change| !change.gone).map(|change| &change.object)
    }

    /// The version at which the object began to go.
    pub fn deletion_of(&self, uid: &str) -> Option<u64> {
        self.0
            .get(uid)?
            .iter()
            .find(|change| change.gone || change.object.is_terminating())
            .map(|change| change.version)
    }

    /// All that objects of this name have been, in order.
    pub fn versions_of(&self, name: &str) -> Vec<&Value> {
        let changes = self.0.values().flatten().filter(|change| !change.gone && change.object.name() == name);
        let mut versions: Vec<&Value> = changes.map(|change| &change.object).collect();
        versions.sort_by_key(|object| object.version());
        versions
    }

    fn has_reached(&self, list: &Value) -> bool {
        let listed: HashMap<&str, u64> = list.items("/items").iter().map(|item| (item.uid(), item.version())).collect();
        let last = |uid: &str| self.0.get(uid).and_then(|changes| changes.last());
        listed.iter().all(|(uid, version)| last(uid).is_some_and(|change| change.version >= *version))
            && self
                .0
                .keys()
                .filter(|uid| !listed.contains_key(uid.as_str()))
                .all(|uid| last(uid).is_some_and(|change| change.gone || change.version > list.version()))
    }
}

pub(super) struct Recorder {
    api: Api,
    kind: Kind<'static>,
    history: Arc<Mutex<History>>,
    _watch: Task,
}

impl Recorder {
    pub fn start(api: &Api, kind: Kind<'static>) -> Self {
        let history = Arc::new(Mutex::new(History::default()));
        let record = history.clone();
        let watch = watch(api, kind, move |mut change| {
            change.object["metadata"]["managedFields"].take();
            record.lock().unwrap().0.entry(change.object.uid().into()).or_default().push(Arc::new(change));
        });
        Self { api: api.clone(), kind, history, _watch: watch }
    }

    /// The history up to now. If the kind or the server is gone, what was recorded is all there is.
    pub async fn history(&self) -> History {
        if let Ok(list) = self.api.try_request("GET", &self.api.collection(self.kind), &Value::Null).await {
            until("the recording to catch up", async || self.history.lock().unwrap().has_reached(&list)).await;
        }
        self.history.lock().unwrap().clone()
    }
}
