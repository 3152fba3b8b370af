//! What one attempt at a hook does next, by what it has just seen: `[hand-overs-are-confirmed]`.
//!
//! The runner and the simulation both gather the [`Findings`], and both leave the decision to this file.

use crate::policy::Step;

/// What an attempt knows of the hook's role and its `until`.
#[derive(Clone, Copy, Debug)]
pub struct Findings {
    /// `None` if the answer is unclear. A hook that does not depend on a role always has it.
    pub subject_has_role: Option<bool>,
    /// It matters only to a hand-over.
    pub another_has_role: bool,
    /// `None` if the hook has no `until`.
    pub until_holds: Option<bool>,
}

/// What an attempt does before it has sent anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstMove {
    Pass,
    Send,
    /// An earlier attempt may have set things going, and another could do harm.
    Poll,
    /// Nothing can be said until the subject's role is clear.
    Fail,
}

impl Findings {
    /// Whether a hook that [`Step::ends_by_its_outcome`] has brought that about.
    pub fn show_the_outcome(self, step: &Step) -> bool {
        if step.hand_over {
            return self.subject_has_role == Some(false) && self.another_has_role && self.until_holds != Some(false);
        }
        self.until_holds == Some(true)
    }

    pub fn first_move(self, step: &Step) -> FirstMove {
        match self.subject_has_role {
            _ if self.show_the_outcome(step) => FirstMove::Pass,
            Some(true) => FirstMove::Send,
            _ if step.ends_by_its_outcome() => FirstMove::Poll,
            Some(false) => FirstMove::Pass,
            None => FirstMove::Fail,
        }
    }
}
