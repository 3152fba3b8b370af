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
use crate::api::{DurationText, SetKind};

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
    let deadline = tokio::time::Instant::now() + options.timeout;
    let first = session.find(name).await?;
    let mut progress =
        Progress { screen: Screen::open(Term::stderr()), reports: reports(&first), trouble: None, said: Vec::new() };
    if !is_final(&progress.reports) && !options.timeout.is_zero() {
        let followed = tokio::time::timeout_at(deadline, follow(&mut session, name, &first, &mut progress)).await;
        match followed {
            Ok(outcome) => outcome?,
            Err(_elapsed) => return Err(progress.timed_out()),
        }
    }
    conclude(&progress.reports)
}

fn conclude(reports: &[Report]) -> Result<(), Failure> {
    if !all_done(reports) {
        let outcome = if is_final(reports) { "stalled" } else { "not done" };
        return Err(Failure::No(format!("{outcome}: {}", outstanding(reports))));
    }
    for report in reports {
        output::line(&verdict(report))?;
    }
    Ok(())
}

/// Watches may lag behind one another, so only a live read ends the wait.
async fn follow(
    session: &mut Session,
    name: &Name,
    first: &[FoundSet],
    progress: &mut Progress,
) -> Result<(), Failure> {
    let namespace = session.namespace.clone();
    let mut follower = Follower::start(session, Some(&namespace), first);
    loop {
        progress.show();
        let seen = follower.next(Some(name)).await;
        progress.trouble = follower.trouble();
        if !is_final(&seen) {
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
        progress.reports = reports(&inventory.select(Some(name)));
        progress.trouble = None;
        if progress.reports.is_empty() {
            return Err(session.not_found(name, &inventory.policies));
        }
        if is_final(&progress.reports) {
            progress.draw();
            return Ok(());
        }
    }
}

fn all_done(reports: &[Report]) -> bool {
    reports.iter().all(|report| report.done)
}

fn is_final(reports: &[Report]) -> bool {
    all_done(reports) || reports.iter().any(|report| report.stalled)
}

/// The summary of the first stalled set, or else of the first that is not done.
fn outstanding(reports: &[Report]) -> String {
    let worst = reports.iter().filter(|report| !report.done).min_by_key(|report| !report.stalled);
    worst.map(Report::summary).unwrap_or_default()
}

fn verdict(report: &Report) -> String {
    let stale =
        if report.stale_revision { "; its currentRevision is behind, which `ondelete repair` corrects" } else { "" };
    format!("{} is verified: {1}/{1} pods run {2}{stale}", report.name, report.replicas, report.update_revision)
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
