//! The one limit on the memory and the threads that replies take, and each policy's [`Share`] of it.
//!
//! Half of the [`Allowance`] is for replies as they arrive, and half for judging them. A reply that is being judged
//! waits for nothing, so the two halves can't block each other. Turns are given in the order in which they were asked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::policy::PARSED_BYTES_PER_BYTE;

pub const LARGEST_REPLY: usize = 1 << 20;
const WHOLE: usize = 64 << 20;
const FOR_ARRIVING: usize = WHOLE / 2;
const FOR_JUDGING: usize = WHOLE - FOR_ARRIVING;
/// So that pods which stall in mid-reply hold up only their own policy.
const FOR_ARRIVING_OF_ONE_POLICY: usize = FOR_ARRIVING / 8;
/// What a thread and its searches take, whatever the reply. It also keeps the threads to eight.
const FOR_A_THREAD: usize = FOR_JUDGING / 8;

const _: () = assert!(FOR_A_THREAD + LARGEST_REPLY * PARSED_BYTES_PER_BYTE <= FOR_JUDGING);

/// Its semaphores count bytes.
pub struct Allowance {
    arriving: Arc<Semaphore>,
    judging: Arc<Semaphore>,
    shares: Mutex<HashMap<String, Weak<Share>>>,
}

/// It lasts while anything of its policy is under way, so work that has outlived its step still counts.
pub struct Share {
    arriving: Arc<Semaphore>,
    judging: Arc<Semaphore>,
    own_arriving: Arc<Semaphore>,
    own_thread: Arc<Semaphore>,
    this: Weak<Self>,
}

/// A part of the allowance, which is given back when this is dropped.
pub struct Room {
    _of_policy: OwnedSemaphorePermit,
    _of_process: OwnedSemaphorePermit,
    _share: Option<Arc<Share>>,
}

/// A whole reply. A small one has needed no room.
#[derive(Default)]
pub struct Arrived {
    pub bytes: Vec<u8>,
    pub room: Option<Room>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { arriving: semaphore(FOR_ARRIVING), judging: semaphore(FOR_JUDGING), shares: Mutex::default() }
    }
}

impl Allowance {
    pub fn share_of(&self, policy: &str) -> Arc<Share> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = shares.get(policy).and_then(Weak::upgrade) {
            return share;
        }
        shares.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new_cyclic(|this| Share {
            arriving: self.arriving.clone(),
            judging: self.judging.clone(),
            own_arriving: semaphore(FOR_ARRIVING_OF_ONE_POLICY),
            own_thread: semaphore(1),
            this: this.clone(),
        });
        shares.insert(policy.to_owned(), Arc::downgrade(&share));
        share
    }
}

impl Share {
    /// Waits until a reply of the largest size may arrive.
    pub async fn room_to_arrive(&self) -> Room {
        let of_policy = take(&self.own_arriving, LARGEST_REPLY).await;
        self.room(of_policy, take(&self.arriving, LARGEST_REPLY).await)
    }

    /// Waits for a turn, and has another thread judge the reply. A policy has one such thread at a time.
    pub async fn judge<T: Send + 'static>(&self, reply: Arrived, judge: impl FnOnce(&str) -> T + Send + 'static) -> T {
        let of_policy = take(&self.own_thread, 1).await;
        let bytes = FOR_A_THREAD + reply.bytes.len() * PARSED_BYTES_PER_BYTE;
        let room = self.room(of_policy, take(&self.judging, bytes).await);
        // The thread holds the room, since it goes on when its step is cancelled.
        let thread = tokio::task::spawn_blocking(move || {
            let verdict = judge(&String::from_utf8_lossy(&reply.bytes));
            drop((reply, room));
            verdict
        });
        match thread.await.map_err(|error| error.try_into_panic()) {
            Ok(verdict) => verdict,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The process is ending.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    fn room(&self, of_policy: OwnedSemaphorePermit, of_process: OwnedSemaphorePermit) -> Room {
        Room { _of_policy: of_policy, _of_process: of_process, _share: self.this.upgrade() }
    }
}

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}

async fn take(semaphore: &Arc<Semaphore>, permits: usize) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_many_owned(permits as u32).await.expect("it is never closed")
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::mpsc;

    use futures::{FutureExt, poll};
    use tokio::sync::oneshot;

    use super::*;

    fn all_room_of(share: &Share) -> Vec<Room> {
        std::iter::from_fn(|| share.room_to_arrive().now_or_never()).collect()
    }

    #[test]
    fn one_policy_cannot_take_the_whole_allowance() {
        let allowance = Allowance::default();
        let held = all_room_of(&allowance.share_of("greedy"));
        assert_eq!(held.len(), 4);
        assert!(all_room_of(&allowance.share_of("greedy")).is_empty());
        assert_eq!(all_room_of(&allowance.share_of("other")).len(), 4);
    }

    #[test]
    fn past_the_allowance_replies_wait_their_turn() {
        let allowance = Allowance::default();
        let mut held: Vec<Room> = (0..80).flat_map(|n| all_room_of(&allowance.share_of(&n.to_string()))).collect();
        assert_eq!(held.len() * LARGEST_REPLY, FOR_ARRIVING);
        let late = allowance.share_of("late");
        let mut waiting = pin!(late.room_to_arrive());
        assert!(waiting.as_mut().now_or_never().is_none());
        held.pop();
        assert!(waiting.now_or_never().is_some());
    }

    /// Starts a judging, and cancels its step. The thread goes on until the result is dropped.
    async fn abandon_a_judging(allowance: &Allowance, policy: &str, size: usize) -> mpsc::Sender<()> {
        let (release, released) = mpsc::channel();
        let (start, started) = oneshot::channel();
        let share = allowance.share_of(policy);
        let judging = share.judge(Arrived { bytes: vec![b' '; size], room: None }, move |_| {
            start.send(()).unwrap();
            released.recv().unwrap_err();
        });
        tokio::select! {
            () = judging => panic!("it was not released"),
            _ = started => release,
        }
    }

    #[tokio::test]
    async fn a_judging_that_outlives_its_step_holds_up_only_its_own_policy() {
        let allowance = Allowance::default();
        let release = abandon_a_judging(&allowance, "slow", 10).await;
        let share = allowance.share_of("slow");
        assert_eq!(share.own_thread.available_permits(), 0);
        let mut next = pin!(share.judge(Arrived::default(), str::len));
        assert!(poll!(&mut next).is_pending());
        assert_eq!(allowance.share_of("other").judge(Arrived::default(), str::len).await, 0);
        drop(release);
        assert_eq!(next.await, 0);
    }

    #[tokio::test]
    async fn the_parsed_form_of_a_reply_counts_too() {
        let allowance = Allowance::default();
        let _release = abandon_a_judging(&allowance, "large", LARGEST_REPLY).await;
        assert!(allowance.judging.available_permits() < LARGEST_REPLY * PARSED_BYTES_PER_BYTE);
        assert_eq!(allowance.share_of("small").judge(Arrived::default(), str::len).await, 0);
    }
}
