//! What a live read has found in the ConfigMaps and Secrets of a policy's sets. It has digests, and no content.

use jiff::Timestamp;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigReading {
    /// Each content was there at some moment between this and `received_at`.
    pub sent_at: Timestamp,
    pub received_at: Timestamp,
    pub sets: Vec<SetReading>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SetReading {
    pub name: String,
    pub key_id: String,
    pub held: bool,
    pub missing: Option<String>,
    pub unreadable: Option<String>,
    /// `None` if it is not even known what the set follows.
    pub resources: Option<Vec<ResourceReading>>,
}

/// A whole resource, or one key of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceReading {
    pub kind: String,
    pub name: String,
    pub key: Option<String>,
    /// Empty for all of them.
    pub containers: Vec<String>,
    /// Empty if it does not exist. `None` if it could not be read.
    pub version: Option<String>,
    /// Empty if there is no content. `None` if it could not be read, or if no pod could start with what there is.
    pub digest: Option<String>,
}
