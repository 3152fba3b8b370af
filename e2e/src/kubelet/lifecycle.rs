//! The status of one container, and how a kubelet counts its restarts and keeps its last state.

use jiff::{SignedDuration, Timestamp};

use super::fate::{Fate, State};
use super::script::{Exit, Stage};

const LONG_AGO: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What a container does now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Activity {
    #[default]
    Creating,
    MissingImage,
    Ready,
    Unready,
    /// It has ended, and will be restarted.
    Terminated(Exit),
    BackOff,
    /// It has ended for good, with this code.
    Finished(i32),
}

impl Activity {
    /// What a stage comes to for a container that has this fate.
    pub fn of_stage(stage: Stage, fate: Fate, has_probe: bool) -> Self {
        match stage {
            Stage::Normal => fate.into(),
            Stage::Started if !has_probe => Self::Ready,
            Stage::Started | Stage::Unready => Self::Unready,
            Stage::Terminated(exit) => Self::Terminated(exit),
            Stage::BackOff => Self::BackOff,
            Stage::Creating => Self::Creating,
        }
    }

    pub fn runs(self) -> bool {
        matches!(self, Self::Ready | Self::Unready)
    }

    /// None unless the container shows as terminated.
    pub fn exit(self) -> Option<Exit> {
        match self {
            Self::Terminated(exit) => Some(exit),
            Self::Finished(code) => Some(Exit::Code(code)),
            _ => None,
        }
    }

    fn waits(self) -> bool {
        !self.runs() && self.exit().is_none()
    }
}

impl From<Fate> for Activity {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::Ready => Self::Ready,
            Fate::Unready | Fate::Unschedulable => Self::Unready,
            Fate::CrashLoop => Self::BackOff,
            Fate::MissingImage => Self::MissingImage,
            Fate::Exited(code) => Self::Finished(code),
        }
    }
}

/// When one run of a container began and ended. Only a script keeps track of that.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Times {
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

/// The default is that of a container that has never run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Status {
    pub activity: Activity,
    pub restarts: u32,
    /// Of the present run.
    pub times: Times,
    /// How the run before it ended.
    pub last: Option<(Exit, Times)>,
}

impl From<State> for Status {
    fn from(State { fate, restarts }: State) -> Self {
        let last = (fate == Fate::CrashLoop).then_some((Exit::Code(1), Times::default()));
        Self { activity: fate.into(), restarts, times: Times::default(), last }
    }
}

impl Status {
    pub fn has_run(&self) -> bool {
        !self.activity.waits() || self.last.is_some()
    }

    /// The status after a change to `next`, with any end and any restart that must lie between the two.
    pub fn then(mut self, next: Activity, now: Timestamp) -> Self {
        let same_run = self.activity.runs() && !next.waits();
        if next != self.activity && !same_run {
            self.close_run(next, now);
            if !next.waits() {
                // A kubelet counts a restart when it starts the container again, and not when that ends.
                self.restarts += u32::from(self.last.is_some());
                self.times.started = Some(now);
            }
        }
        if next.exit().is_some() {
            self.times.finished.get_or_insert(now);
        }
        self.activity = next;
        self
    }

    /// Makes the present run, if there is one, the last.
    fn close_run(&mut self, next: Activity, now: Timestamp) {
        let mut times = std::mem::take(&mut self.times);
        times.finished.get_or_insert(now);
        let exit = match self.activity.exit() {
            Some(exit) => exit,
            None if self.activity.runs() && next == Activity::Creating => Exit::Unknown,
            // Only a crash leads to a back-off.
            None if self.activity.runs() || (next == Activity::BackOff && self.last.is_none()) => Exit::Code(1),
            None => return,
        };
        self.last = Some((exit, times));
    }

    /// Adds restarts of long ago. Unless there was a later one, the present run dates from the last of them.
    pub fn with_old_restarts(mut self, restarts: u32, now: Timestamp) -> Self {
        self.restarts += restarts;
        if restarts > 0 && self.last.is_none() {
            let then = now - LONG_AGO;
            let times = Times { started: Some(then - SignedDuration::from_mins(1)), finished: Some(then) };
            self.last = Some((Exit::Code(1), times));
            self.times.started = Some(then);
        }
        self
    }

    /// The same, but not ready.
    pub fn unready(mut self) -> Self {
        if self.activity == Activity::Ready {
            self.activity = Activity::Unready;
        }
        self
    }
}
