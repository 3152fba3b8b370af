//! Pauses that double, for code that has no clock and no source of chance. Async code uses `backon`.

use jiff::{SignedDuration, Timestamp};

/// Jitter takes at most this share off a pause: one part in five.
const JITTER_DIVISOR: i32 = 5;
const JITTER_STEPS: i32 = 1000;

/// A pause that doubles with each failure in a row.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: SignedDuration,
    pub longest: SignedDuration,
}

impl Backoff {
    /// When to try again after a failure at `failed_at`, which `earlier_failures` came before.
    ///
    /// Policies that fail together must not retry together. The microseconds of the failure are as good as random,
    /// and using them keeps this a pure function.
    pub fn retry_at(self, failed_at: Timestamp, earlier_failures: u32) -> Timestamp {
        let factor = 2_i32.saturating_pow(earlier_failures);
        let pause = self.first.saturating_mul(factor).min(self.longest);
        let chance = failed_at.subsec_microsecond() % JITTER_STEPS;
        let jitter = pause / JITTER_DIVISOR / JITTER_STEPS * chance;
        after(failed_at, pause - jitter)
    }
}

/// The end of a span. One that ends past the calendar never ends.
pub fn after(start: Timestamp, span: SignedDuration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff { first: SignedDuration::from_secs(1), longest: SignedDuration::from_secs(10) };

    fn pause_in_millis(microsecond: i64, earlier_failures: u32) -> i128 {
        let failed_at = Timestamp::from_microsecond(microsecond).unwrap();
        BACKOFF.retry_at(failed_at, earlier_failures).duration_since(failed_at).as_millis()
    }

    #[test]
    fn a_pause_doubles_up_to_its_bound() {
        let pauses = [0, 1, 2, 3, 4, u32::MAX].map(|earlier| pause_in_millis(0, earlier));
        assert_eq!(pauses, [1000, 2000, 4000, 8000, 10_000, 10_000]);
    }

    #[test]
    fn jitter_takes_up_to_a_fifth_off() {
        assert_eq!([0, 500, 999].map(|microsecond| pause_in_millis(microsecond, 9)), [10_000, 9000, 8002]);
    }
}
