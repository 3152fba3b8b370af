//! A member's place in its store's configuration, which the hooks of a scale-down change.

use jiff::Timestamp;

/// It lives on the member's volume and with its peers, so it outlasts a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seat {
    /// The store has it on its list of members.
    pub listed: bool,
    /// When it was put there, unless that was before the history began.
    pub joined_at: Option<Timestamp>,
    /// Its data has been moved away, and it gets no more until that is cancelled.
    pub emptied: bool,
    /// It has given up its vote, and does not take it back by itself.
    pub left: bool,
    /// It was taken off the list, and has not joined since.
    pub forgotten: bool,
    /// The operator has read its pod while the policy held the set's scale-downs, and the policy still does.
    pub known: bool,
}

impl Seat {
    pub fn votes(self) -> bool {
        self.listed && !self.left
    }

    /// Whether some work of a decommission stands.
    pub fn is_given_up(self) -> bool {
        self.emptied || self.left
    }

    /// A new member joins by itself, once it has caught up.
    pub fn join(&mut self, now: Timestamp) {
        if !self.listed && !self.is_given_up() {
            self.listed = true;
            self.joined_at = Some(now);
            self.forgotten = false;
        }
    }

    pub fn take_back(&mut self) {
        self.emptied = false;
        self.left = false;
    }

    pub fn forget(&mut self) {
        self.take_back();
        self.listed = false;
        self.forgotten = true;
    }
}
