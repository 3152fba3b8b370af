//! Honours `Retry-After`. [`Holds`] remembers which requests the server has put off, whoever sends them next.
//!
//! `[act-on-a-live-read]` A request that is held fails at once. A write that waited here could land long after the read
//! that allowed it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderMap, header};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use tokio::time::Instant;

use super::ApiError;

/// A proxy's mistake must not stop the operator for hours.
pub const LONGEST_HOLD: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Holds(Mutex<HashMap<String, (Instant, ApiError)>>);

impl Holds {
    fn current(&self) -> MutexGuard<'_, HashMap<String, (Instant, ApiError)>> {
        let mut holds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        holds.retain(|_, (until, _)| *until > now);
        holds
    }

    /// Holds the request if its failure asks for that.
    pub fn note(&self, request: String, error: &ApiError) {
        if let Some(wait) = error.retry_after() {
            self.current().insert(request, (Instant::now() + wait, error.clone()));
        }
    }

    /// Repeats the server's refusal while it lasts, with the time that is left.
    pub fn check(&self, request: &str) -> Result<(), ApiError> {
        match self.current().get(request) {
            Some((until, error)) => Err(error.clone().with_retry_after(Some(*until - Instant::now()))),
            None => Ok(()),
        }
    }
}

/// The API server gives seconds. A proxy in front of it may give a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let moment = DateTimeParser::new().parse_timestamp(text).ok()?;
    moment.duration_since(now).try_into().ok()
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn the_wait_is_read_from_seconds_or_a_date() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        for (text, seconds) in
            [("7", Some(7)), ("Tue, 01 Jan 2030 00:00:09 GMT", Some(9)), ("-1", None), ("soon", None)]
        {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_request_that_was_put_off_is_held_and_not_for_ever() {
        let throttled = ApiError::from_status(&Status { code: 429, ..Status::default() }, String::new());
        let holds = Holds::default();
        holds.note("evict db-0".into(), &throttled.with_retry_after(Some(Duration::MAX)));
        assert!(holds.check("evict db-1").is_ok());
        tokio::time::sleep(LONGEST_HOLD - Duration::from_secs(2)).await;
        assert_eq!(holds.check("evict db-0").unwrap_err().retry_after(), Some(Duration::from_secs(2)));
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(holds.check("evict db-0").is_ok());
    }
}
