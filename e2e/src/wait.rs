//! Waiting on conditions.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can be generous to a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Asks until `probe` gives a value.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe).await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await
}

pub async fn within<T>(patience: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < patience, "gave up waiting for {what}");
        tokio::time::sleep((start.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }
}
