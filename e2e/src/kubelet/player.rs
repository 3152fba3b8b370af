//! How far one container has got in its script.

use tokio::time::Instant;

use super::script::{Script, Stage};

/// A script, with a number that tells it from an equal one that was given earlier. A template's has the number 0.
#[derive(Clone)]
pub(super) struct Given {
    pub serial: u64,
    pub script: Script,
}

pub(super) struct Player {
    pub serial: u64,
    script: Script,
    passed: usize,
    /// When the API server first had the present stage.
    shown_at: Option<Instant>,
}

impl Player {
    pub fn new(given: Given) -> Self {
        Self { serial: given.serial, script: given.script, passed: 0, shown_at: None }
    }

    pub fn stage(&self) -> Stage {
        self.script.stage(self.passed).0
    }

    /// Gives the restarts of long ago just once, so that they are counted once.
    pub fn take_old_restarts(&mut self) -> u32 {
        std::mem::take(&mut self.script.old_restarts)
    }

    /// Starts the clock of the present stage, unless it runs already.
    pub fn note_shown(&mut self, now: Instant) {
        self.shown_at.get_or_insert(now);
    }

    /// When the present stage is over.
    pub fn due(&self) -> Option<Instant> {
        Some(self.shown_at? + self.script.stage(self.passed).1?)
    }

    /// Moves on by one stage at most, so that a slow machine skips none.
    pub fn advance(&mut self, now: Instant) {
        if self.due().is_some_and(|due| due <= now) {
            self.passed += 1;
            self.shown_at = None;
        }
    }
}
