//! Counts the work of judging a reply, so that no expression and no reply can make it last.
//!
//! A unit is about one value looked at, or one byte searched. A count gives the same verdict on a busy machine as on an
//! idle one, which a clock would not.

const MOST_UNITS: usize = 20_000_000;

/// The work that may still be done.
#[derive(Debug)]
pub struct Effort {
    left: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("takes more than the limit of {} million operations on this reply", MOST_UNITS / 1_000_000)]
pub struct Exhausted;

impl Default for Effort {
    fn default() -> Self {
        Self { left: MOST_UNITS }
    }
}

impl Effort {
    pub fn spend(&mut self, units: usize) -> Result<(), Exhausted> {
        self.left = self.left.checked_sub(units).ok_or(Exhausted)?;
        Ok(())
    }

    /// For comparing or counting text, which goes many bytes at a time.
    pub fn spend_on_text(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.spend(1 + bytes / 64)
    }

    #[cfg(test)]
    pub fn spent(&self) -> usize {
        MOST_UNITS - self.left
    }
}
