//! What the status remembers of the ConfigMaps and Secrets that a policy follows.
//!
//! A pod does not record what it started with. So the status keeps when each content was seen, and pods are judged by
//! their own times. It holds all that such a judgement needs, so that a command needs no right to read a Secret.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigStatus {
    /// When new content was last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Time>,
    /// The first of the changes that led up to that one with no rest between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changing_since: Option<Time>,
    /// Each set goes by its name, since it may be created again over its pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<SetConfig>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetConfig {
    /// The set's name.
    pub name: String,
    /// Names the key of the digests.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key_id: String,
    /// The set has the annotation ondelete.dev/hold-reload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    /// A resource or key without which no new pod could start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// What could not be read, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
    /// The resources and single keys that it follows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<FollowedResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FollowedResource {
    /// ConfigMap or Secret.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The one key that counts. Absent for all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The version that was judged. Absent if it did not exist.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// The containers that consume it. Absent if it is listed, which counts for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<String>,
    /// The set no longer follows it. It is kept while pods of an earlier template remain, which may come back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
    /// Its digest when the policy was last Ready, or else the first. Going back to that passes all checkpoints.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub settled: String,
    /// Its last eight contents, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<ContentSpan>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContentSpan {
    /// A keyed digest of the content. Absent if there was none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// When it was first seen. Absent for the content that was there when the policy began to follow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// It was still there then. The last span goes on past this.
    pub until: Time,
}

impl ConfigStatus {
    pub fn of_set(&self, name: &str) -> Option<&SetConfig> {
        self.sets.iter().find(|set| set.name == name)
    }
}

impl SetConfig {
    pub fn followed(&self) -> impl Iterator<Item = &FollowedResource> {
        self.resources.iter().filter(|resource| !resource.dropped)
    }
}

impl FollowedResource {
    /// As in "Secret login".
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    /// Today's digest. `None` if it has been deleted, which is no change: nobody wants pods to lose their content.
    /// But to delete it is the only way to take its creation back.
    pub fn digest(&self) -> Option<&str> {
        let last = self.spans.last()?.digest.as_str();
        let is_deleted = last.is_empty() && self.resource_version.is_empty();
        (!is_deleted || self.settled.is_empty()).then_some(last)
    }
}
