//! The checkpoints that a random policy can have.
//!
//! A [`CheckpointEntry`] describes one in plain numbers. A [`CheckpointSet`] is the subset that a policy has.

use std::fmt;

use crate::api::{AmountText, Checkpoint};

/// Where in a rollout a checkpoint comes.
#[derive(Clone, Copy, PartialEq)]
pub enum After {
    Count(usize),
    Percent(usize),
    EachSet,
    EachZone,
}

/// One checkpoint of the catalog.
pub struct CheckpointEntry {
    pub name: &'static str,
    pub after: After,
    pub wait_seconds: i64,
    pub approval: bool,
}

pub const CHECKPOINTS: [CheckpointEntry; 9] = [
    CheckpointEntry { name: "start", after: After::Count(0), wait_seconds: 0, approval: true },
    CheckpointEntry { name: "canary", after: After::Count(1), wait_seconds: 0, approval: true },
    CheckpointEntry { name: "pair", after: After::Count(2), wait_seconds: 6, approval: false },
    CheckpointEntry { name: "third", after: After::Percent(34), wait_seconds: 4, approval: true },
    // This wait is longer than the progress deadline.
    CheckpointEntry { name: "half", after: After::Percent(50), wait_seconds: 25, approval: false },
    CheckpointEntry { name: "set-soak", after: After::EachSet, wait_seconds: 6, approval: false },
    CheckpointEntry { name: "set-look", after: After::EachSet, wait_seconds: 0, approval: true },
    CheckpointEntry { name: "zone-soak", after: After::EachZone, wait_seconds: 6, approval: false },
    CheckpointEntry { name: "zone-look", after: After::EachZone, wait_seconds: 0, approval: true },
];

impl CheckpointEntry {
    /// Finds the entry from which a checkpoint of a spec was made.
    pub fn of(checkpoint: &Checkpoint) -> &'static Self {
        CHECKPOINTS.iter().find(|entry| entry.name == checkpoint.name).expect("a checkpoint of the catalog")
    }

    fn to_spec(&self) -> Checkpoint {
        let after = match self.after {
            After::Count(count) => AmountText::Number(count as i64),
            After::Percent(percent) => AmountText::Text(format!("{percent}%")),
            After::EachSet => AmountText::Text("EachSet".into()),
            After::EachZone => AmountText::Text("EachZone".into()),
        };
        let wait = match self.wait_seconds {
            0 => None,
            count => Some(format!("{count}s").as_str().into()),
        };
        Checkpoint { name: self.name.into(), after, wait, approval: self.approval }
    }
}

/// A subset of [`CHECKPOINTS`], with one bit for each.
#[derive(Clone, Copy)]
pub struct CheckpointSet(u16);

impl CheckpointSet {
    pub fn from_indexes(indexes: Vec<usize>) -> Self {
        Self(indexes.iter().fold(0, |bits, index| bits | (1 << index)))
    }

    fn entries(self) -> impl Iterator<Item = &'static CheckpointEntry> {
        let bits = (0..CHECKPOINTS.len()).filter(move |bit| self.0 & (1 << bit) != 0);
        bits.map(|bit| &CHECKPOINTS[bit])
    }

    pub fn to_spec(self) -> Vec<Checkpoint> {
        self.entries().map(CheckpointEntry::to_spec).collect()
    }
}

impl fmt::Debug for CheckpointSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries().map(|entry| entry.name)).finish()
    }
}
