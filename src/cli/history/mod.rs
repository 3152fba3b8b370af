//! `ondelete history` shows what a policy has done, and the way back to its last good revision. It changes nothing.

mod table;
mod undo;

use jiff::Timestamp;
use serde_json::json;

use super::names::{self, Name};
use super::output::Format;
use super::{Failure, Session, output};
use crate::api::{HistoryEntry, PolicyStatus, STALLED};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
    /// Print data in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args, session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    if let Some(unreadable) = policy.unreadable.as_ref().filter(|unreadable| unreadable.in_status) {
        return Err(Failure::Error(format!(
            "the status of policy {} can't be read: {}",
            policy.name, unreadable.error
        )));
    }
    let now = Timestamp::now();
    let under_way = under_way(&policy.status, now);
    let entries: Vec<&HistoryEntry> = under_way.iter().chain(policy.status.history.iter().map(AsRef::as_ref)).collect();
    let ways_back = undo::ways_back(&session, &policy, &entries).await;
    if let Some(format) = args.output {
        let value = json!({
            "namespace": policy.namespace,
            "policy": policy.name,
            "underWay": under_way,
            "history": policy.status.history,
            "undo": ways_back,
        });
        return output::print(&format.render(&value)?);
    }
    if entries.is_empty() {
        output::note(&format!("Policy {} has no history.", policy.name));
        if policy.status.rollout.is_some() {
            output::note("Its rollouts came before an upgrade, or the installed CRD is too old to keep them.");
        }
        return Ok(());
    }
    let mut lines = table::lines(&entries, now);
    for way_back in &ways_back {
        lines.push(String::new());
        lines.extend(way_back.lines());
    }
    lines.iter().try_for_each(|line| output::line(line))
}

/// Newest first. The status counts a stall only once it has ended.
fn under_way(status: &PolicyStatus, now: Timestamp) -> Vec<HistoryEntry> {
    let stall = status.condition(STALLED).filter(|stalled| stalled.status == "True");
    let mut entries = status.under_way.clone();
    for entry in &mut entries {
        entry.tally = None;
        if let Some(stall) = stall {
            entry.add_stall(stall.last_transition_time, now);
        }
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.started_at.0));
    entries
}
