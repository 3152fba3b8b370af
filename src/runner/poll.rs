//! The pauses between two looks at something that is under way.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const GROWTH: f32 = 1.5;

/// Pauses that grow, with jitter, so that steps which began together do not poll together.
pub struct Pauses {
    backoff: ExponentialBackoff,
    longest: Duration,
}

impl Pauses {
    /// The first pause lasts at least `shortest`, and none lasts more than `longest`.
    pub fn between(shortest: Duration, longest: Duration) -> Self {
        let builder = ExponentialBuilder::new()
            .with_min_delay(shortest)
            // Jitter can double a pause.
            .with_max_delay(longest / 2)
            .with_factor(GROWTH)
            .with_jitter()
            .without_max_times();
        Self { backoff: builder.build(), longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        self.backoff.next().unwrap_or(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_vary_within_their_bounds() {
        let mut pauses = Pauses::between(Duration::from_millis(50), Duration::from_secs(1));
        let millis: Vec<u128> = (0..100).map(|_| pauses.next_pause().as_millis()).collect();
        assert!((50..=100).contains(&millis[0]), "{millis:?}");
        let late = &millis[10..];
        assert!(late.iter().all(|pause| (500..=1000).contains(pause)), "{millis:?}");
        assert!(late.iter().any(|pause| *pause != late[0]), "{millis:?}");
    }
}
