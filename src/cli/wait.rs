//! `ondelete wait` follows a rollout until every set is done, one has stalled, or the time is up.

use std::time::Duration;

use console::Term;
use jiff::Timestamp;

use super::display::{self, Screen};
use super::follow::Follower;
use super::inventory::FoundSet;
use super::names::{self, Name};
use super::report::{Report, reports};
use super::{Failure, Session, native, output};
use crate::api::{CHECKS_PASSING, DurationText, SetKind};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP_WITH_DEPLOYMENTS)]
    name: Name,
    #[command(flatten)]
    options: WaitOptions,
}

// `restart --wait` takes these too. A doc comment here would become part of the help.
#[derive(clap::Args, Debug)]
pub struct WaitOptions {
    /// How long to wait; 0 checks once
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = DurationText::flag)]
    timeout: Duration,
}

pub async fn run(args: Args, session: Session) -> Result<(), Failure> {
    wait(session, &args.name, &args.options).await
}

/// Waits for what the name stands for, whether the operator or Kubernetes rolls it.
pub async fn wait(mut session: Session, name: &Name, options: &WaitOptions) -> Result<(), Failure> {
    if matches!(name, Name::Deployment(_) | Name::Set(SetKind::DaemonSet, _))
        && let Some((id, workload)) = session.workloads(name).await?.pop()
        && !workload.is_on_delete()
    {
        return native::wait(&session, &id, workload, options.timeout).await;
    }
    until(session, name, options, |_, reports| judge_rollout(reports)).await
}

/// A set may be done while its next turn would be held, such as that of a drain.
fn warn_of_failing_checks(sets: &[FoundSet]) {
    let mut conditions = sets.iter().filter_map(|found| found.snapshot.policy.status.condition(CHECKS_PASSING));
    if let Some(checks) = conditions.find(|checks| checks.status == "False") {
        output::note(&format!("warning: {CHECKS_PASSING} is false: {}", checks.message));
    }
}

/// How a wait ends.
pub enum Verdict {
    /// With the lines to print.
    Yes(Vec<String>),
    No(String),
}

/// Follows the sets that the name stands for, until `judge` has a verdict on a live read or the time is up.
pub async fn until(
    mut session: Session,
    name: &Name,
    options: &WaitOptions,
    mut judge: impl FnMut(&[FoundSet], &[Report]) -> Option<Verdict>,
) -> Result<(), Failure> {
    let deadline = tokio::time::Instant::now() + options.timeout;
    let first = session.find(name).await?;
    let mut progress =
        Progress { screen: Screen::open(Term::stderr()), reports: reports(&first), trouble: None, said: Vec::new() };
    let verdict = match judge(&first, &progress.reports) {
        Some(verdict) => {
            warn_of_failing_checks(&first);
            verdict
        }
        None if options.timeout.is_zero() => Verdict::No(format!("not done: {}", outstanding(&progress.reports))),
        None => {
            let following = follow(&mut session, name, &first, &mut progress, judge);
            match tokio::time::timeout_at(deadline, following).await {
                Ok(verdict) => verdict?,
                Err(_elapsed) => return Err(progress.timed_out()),
            }
        }
    };
    match verdict {
        Verdict::Yes(lines) => lines.iter().try_for_each(|line| output::line(line)),
        Verdict::No(why) => Err(Failure::No(why)),
    }
}

/// Watches may lag behind one another, so only a live read ends the wait.
async fn follow(
    session: &mut Session,
    name: &Name,
    first: &[FoundSet],
    progress: &mut Progress,
    mut judge: impl FnMut(&[FoundSet], &[Report]) -> Option<Verdict>,
) -> Result<Verdict, Failure> {
    let namespace = session.namespace.clone();
    let mut follower = Follower::start(session, Some(&namespace), first);
    loop {
        progress.show();
        let watched = follower.next(Some(name)).await;
        let seen = reports(&watched);
        progress.trouble = follower.trouble();
        if !watched.is_empty() && judge(&watched, &seen).is_none() {
            progress.reports = seen;
            continue;
        }
        let inventory = match session.read_named(&namespace, name).await {
            Ok(inventory) => inventory,
            Err(error) => {
                progress.trouble = Some(format!("{error}; trying again"));
                continue;
            }
        };
        let live = inventory.select(Some(name));
        progress.reports = reports(&live);
        progress.trouble = None;
        if live.is_empty() {
            return Err(session.not_found(name, &inventory.policies));
        }
        if let Some(verdict) = judge(&live, &progress.reports) {
            progress.draw();
            warn_of_failing_checks(&live);
            return Ok(verdict);
        }
    }
}

fn judge_rollout(reports: &[Report]) -> Option<Verdict> {
    if reports.iter().all(|report| report.done) {
        return Some(Verdict::Yes(reports.iter().map(verified).collect()));
    }
    let stalled = reports.iter().any(|report| report.stalled);
    stalled.then(|| Verdict::No(format!("stalled: {}", outstanding(reports))))
}

/// The summary of the first stalled set, or else of the first that is not done.
fn outstanding(reports: &[Report]) -> String {
    let worst = reports.iter().filter(|report| !report.done).min_by_key(|report| !report.stalled);
    worst.map(Report::summary).unwrap_or_default()
}

fn verified(report: &Report) -> String {
    let stale =
        if report.stale_revision { "; its currentRevision is behind, which `ondelete repair` corrects" } else { "" };
    let config = if report.covers_config() { ", and its policy finds none stale" } else { "" };
    format!("{} is verified: {1}/{1} pods run {2}{config}{stale}", report.name, report.replicas, report.update_revision)
}

/// The latest reports, and what has been shown of them on stderr.
struct Progress {
    screen: Option<Screen>,
    reports: Vec<Report>,
    /// Why the reports may be out of date.
    trouble: Option<String>,
    said: Vec<String>,
}

impl Progress {
    /// Redraws on a terminal. Elsewhere it prints the lines that have changed.
    fn show(&mut self) {
        if self.screen.is_some() {
            self.draw();
            return;
        }
        let mut lines: Vec<String> = self.trouble.iter().cloned().collect();
        lines.extend(self.reports.iter().map(Report::summary));
        for line in lines.iter().filter(|line| !self.said.contains(line)) {
            output::note(line);
        }
        self.said = lines;
    }

    fn draw(&mut self) {
        let Some(screen) = &mut self.screen else { return };
        screen.draw(|canvas| {
            let mut lines: Vec<String> = self.trouble.iter().cloned().collect();
            lines.extend(display::named(&self.reports, canvas, Timestamp::now()));
            lines
        });
    }

    /// The answer is "no" only if the cluster could be asked.
    fn timed_out(&self) -> Failure {
        match &self.trouble {
            Some(trouble) => Failure::Error(format!("timed out while {}", trouble.trim_end_matches("; trying again"))),
            None => Failure::No(format!("timed out: {}", outstanding(&self.reports))),
        }
    }
}
