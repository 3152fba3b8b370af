//! Says whether this process may write just now.
//!
//! The election and every writer share one [`Fence`]. Each renewal of the Lease extends it, and it shuts by itself
//! before the Lease can lapse. So a leader that has been cut off or put to sleep stops writing before another starts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// A moment on two clocks: the steady one may stand still while a machine sleeps, and the other may be set back.
#[derive(Clone, Copy, Debug)]
pub struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    /// The time since then, by whichever clock has gone further.
    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    /// No Lease is in use.
    #[default]
    Open,
    /// The Lease has not been won yet.
    Standby,
    /// `renewed` is from before the renewal was sent, so no other process can count from earlier.
    Leased { renewed: Moment, duration: Duration },
    /// The Lease is lost, or the process is stopping.
    Closed,
}

/// The right to write. The default one needs no Lease.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<Mutex<State>>);

impl Fence {
    /// A fence that allows nothing until it is extended.
    pub fn standby() -> Self {
        Self(Arc::new(Mutex::new(State::Standby)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a renewal of the Lease.
    pub fn extend(&self, renewed: Moment, duration: Duration) {
        let mut state = self.state();
        if !matches!(*state, State::Closed) {
            *state = State::Leased { renewed, duration };
        }
    }

    /// Ends all writes for good.
    pub fn close(&self) {
        *self.state() = State::Closed;
    }

    pub fn is_closed(&self) -> bool {
        matches!(*self.state(), State::Closed)
    }

    /// How long a write that starts now may take. None starts in the last third of the Lease.
    pub fn allowance(&self) -> Option<Duration> {
        match *self.state() {
            State::Open => Some(Duration::MAX),
            State::Leased { renewed, duration } => {
                let left = duration.checked_sub(renewed.elapsed())?;
                (left > duration / 3).then_some(left)
            }
            State::Standby | State::Closed => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn writes_stop_before_the_lease_ends_on_either_clock() {
        let fence = Fence::standby();
        let Moment(steady, wall) = Moment::now();
        assert_eq!(fence.allowance(), None);
        fence.extend(Moment(steady, wall - HOUR / 2), HOUR);
        assert!(fence.allowance().is_some_and(|left| left <= HOUR / 2));
        fence.extend(Moment(steady, wall - HOUR * 3 / 4), HOUR);
        assert_eq!(fence.allowance(), None);
        fence.extend(Moment(steady - Duration::from_secs(1), wall + HOUR), Duration::from_secs(1));
        assert_eq!(fence.allowance(), None);
    }

    #[test]
    fn a_renewal_does_not_open_a_closed_fence() {
        let fence = Fence::default();
        fence.close();
        fence.extend(Moment::now(), HOUR);
        assert_eq!(fence.allowance(), None);
    }
}
