//! Takes in one reply, within the limit on its size and within the allowance.
//!
//! A reply asks for room only once it has proved large. So a pod that hangs holds none, and a small reply never waits
//! behind large ones. While a reply waits, it is not read, and its sender is held back by the connection.

use super::allowance::{Arrived, LARGEST_REPLY, Share};
use super::attempt::Attempt;

/// No more than the buffers that each connection has anyway.
const SMALL_REPLY: usize = 16 << 10;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("is longer than {} MiB", LARGEST_REPLY >> 20)]
pub struct TooLong;

pub struct Intake<'a> {
    share: &'a Share,
    pub attempt: &'a Attempt,
    reply: Arrived,
}

impl<'a> Intake<'a> {
    pub fn new(share: &'a Share, attempt: &'a Attempt) -> Self {
        Self { share, attempt, reply: Arrived::default() }
    }

    pub async fn push(&mut self, chunk: &[u8]) -> Result<(), TooLong> {
        let Arrived { bytes, room } = &mut self.reply;
        let length = bytes.len() + chunk.len();
        if length > LARGEST_REPLY {
            return Err(TooLong);
        }
        if length > SMALL_REPLY && room.is_none() {
            *room = Some(self.attempt.off_the_clock(self.share.room_to_arrive()).await);
            // Growing by itself, it could double past its room.
            bytes.reserve_exact(LARGEST_REPLY - bytes.len());
        }
        bytes.extend_from_slice(chunk);
        Ok(())
    }

    pub fn finish(self) -> Arrived {
        self.reply
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::runner::allowance::Allowance;

    #[tokio::test(start_paused = true)]
    async fn the_wait_for_a_turn_is_not_the_pods_time() {
        let share = Allowance::default().share_of("db");
        let held: Vec<_> = std::iter::from_fn(|| share.room_to_arrive().now_or_never()).collect();
        let began = Instant::now();
        let attempt = Attempt::begin(Duration::from_secs(3));
        let mut intake = Intake::new(&share, &attempt);
        let reply = async {
            intake.push(&[0; SMALL_REPLY]).await.unwrap();
            assert_eq!(began.elapsed(), Duration::ZERO, "a small reply does not wait");
            sleep(Duration::from_secs(1)).await;
            intake.push(&[0]).await.unwrap();
            std::future::pending::<()>().await;
        };
        let others_finish = sleep(Duration::from_secs(60)).map(|()| drop(held));
        assert_eq!(tokio::join!(attempt.limit(reply), others_finish), (None, ()));
        assert_eq!(began.elapsed(), Duration::from_secs(62));
    }

    #[tokio::test]
    async fn a_reply_may_fill_the_limit_and_not_pass_it() {
        let share = Allowance::default().share_of("db");
        let attempt = Attempt::begin(Duration::from_secs(3));
        let mut intake = Intake::new(&share, &attempt);
        assert_eq!(intake.push(&vec![0; LARGEST_REPLY]).await, Ok(()));
        assert_eq!(intake.push(&[0]).await, Err(TooLong));
    }
}
