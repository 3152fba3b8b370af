//! The third stage. It waits for the stored status to come back through the watch.
//!
//! A watch delivers in order, so the cache has then seen every earlier change to any policy. If it shows no new rival,
//! this policy may act without a list of the others: `[one-policy-per-set]`.

use super::memory::Memory;
use super::read::has_reached;
use super::{Cache, ECHO, Flow, Now, Reply, Request, Response, Run, Stage};

/// Judges the echo if it has come, and else waits for it.
pub fn request(memory: &Memory, run: &mut Run, cache: &impl Cache, stored_at: Now, now: Now) -> Flow {
    let Some(stored) = &memory.latest else { return Flow::Go(Stage::Act(0)) };
    if let Some(echo) = cache.echo(&run.snapshot.workloads)
        && has_reached(&echo.policy, stored)
    {
        let edited_since = echo.policy.resource_version != stored.resource_version;
        run.policies_proven = !edited_since && echo.rivals == run.snapshot.rivals;
        return Flow::Go(Stage::Act(0));
    }
    let left = ECHO - now.since(stored_at);
    if left.is_positive() { Flow::Send(Request::AwaitPolicies(left)) } else { Flow::Go(Stage::Act(0)) }
}

/// After a change it looks again. Without one it goes on unproven, and so does not act.
pub fn receive(run: &Run, response: &Response) -> Flow {
    match response {
        Ok(Reply::Done) => Flow::Go(run.stage),
        _ => Flow::Go(Stage::Act(0)),
    }
}
