//! Whether this process may write just now.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// A moment on two clocks: the steady one may stand still while a machine sleeps, and the other may be set back.
#[derive(Clone, Copy, Debug)]
pub struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    /// No Lease is in use.
    #[default]
    Open,
    Standby,
    /// `renewed` is from before the renewal was sent, so no other process can count from earlier.
    Leased {
        renewed: Moment,
        duration: Duration,
    },
    Closed,
}

#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<Mutex<State>>);

impl Fence {
    pub fn standby() -> Self {
        Self(Arc::new(Mutex::new(State::Standby)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn extend(&self, renewed: Moment, duration: Duration) {
        let mut state = self.state();
        if !matches!(*state, State::Closed) {
            *state = State::Leased { renewed, duration };
        }
    }

    /// For good.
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
                duration.checked_sub(renewed.elapsed()).filter(|left| *left > duration / 3)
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
        let (fence, Moment(steady, wall)) = (Fence::standby(), Moment::now());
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
