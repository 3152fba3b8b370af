//! `ondelete wait`

use std::time::Duration;

use console::Term;
use jiff::Timestamp;

use super::display::{self, Screen};
use super::follow::{Follower, reports};
use super::names::{self, Name};
use super::report::Report;
use super::session::Subject;
use super::{Failure, Session, native, output};
use crate::api::{DurationText, SetKind};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP_WITH_DEPLOYMENTS)]
    name: Name,
    #[command(flatten)]
    patience: Patience,
}

#[derive(clap::Args, Debug)]
pub struct Patience {
    /// How long to wait; 0 checks once
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = DurationText::flag)]
    timeout: Duration,
}

pub async fn run(args: Args, session: Session) -> Result<(), Failure> {
    wait(session, &args.name, &args.patience).await
}

pub async fn wait(mut session: Session, name: &Name, patience: &Patience) -> Result<(), Failure> {
    if matches!(name, Name::Deployment(_) | Name::Set(SetKind::DaemonSet, _))
        && let Some((id, workload)) =
            session.workloads(name).await?.pop().filter(|(_, workload)| !workload.is_on_delete())
    {
        return native::wait(&session, &id, workload, patience.timeout).await;
    }
    let deadline = tokio::time::Instant::now() + patience.timeout;
    let first = session.find(name).await?;
    let mut progress =
        Progress { screen: Screen::open(Term::stderr()), reports: reports(&first), trouble: None, said: Vec::new() };
    if !is_final(&progress.reports) && !patience.timeout.is_zero() {
        let followed = tokio::time::timeout_at(deadline, follow(&mut session, name, &first, &mut progress)).await;
        let Ok(outcome) = followed else {
            return Err(match progress.trouble {
                Some(trouble) => format!("timed out while {}", trouble.trim_end_matches("; trying again")).into(),
                None => Failure::No(format!("timed out: {}", outstanding(&progress.reports))),
            });
        };
        outcome?;
    }
    match &progress.reports {
        reports if reports.iter().all(|report| report.done) => {
            reports.iter().try_for_each(|report| output::line(&verdict(report)))
        }
        reports if is_final(reports) => Err(Failure::No(format!("stalled: {}", outstanding(reports)))),
        reports => Err(Failure::No(format!("not done: {}", outstanding(reports)))),
    }
}

/// Watches may lag behind one another, so only a live read ends the wait.
async fn follow(session: &mut Session, name: &Name, first: &[Subject], progress: &mut Progress) -> Result<(), Failure> {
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
        match session.around(&namespace, name).await {
            Ok(scene) => {
                (progress.reports, progress.trouble) = (reports(&scene.subjects(Some(name))), None);
                if progress.reports.is_empty() {
                    return Err(session.not_found(name, &scene));
                }
                if is_final(&progress.reports) {
                    progress.draw();
                    return Ok(());
                }
            }
            Err(error) => progress.trouble = Some(format!("{error}; trying again")),
        }
    }
}

fn is_final(reports: &[Report]) -> bool {
    reports.iter().all(|report| report.done) || reports.iter().any(|report| report.stalled)
}

fn outstanding(reports: &[Report]) -> String {
    let worst = reports.iter().filter(|report| !report.done).min_by_key(|report| !report.stalled);
    worst.map(Report::summary).unwrap_or_default()
}

fn verdict(report: &Report) -> String {
    let stale =
        if report.stale_revision { "; its currentRevision is behind, which `ondelete repair` corrects" } else { "" };
    format!("{} is verified: {1}/{1} pods run {2}{stale}", report.name, report.replicas, report.update_revision)
}

struct Progress {
    screen: Option<Screen>,
    reports: Vec<Report>,
    trouble: Option<String>,
    said: Vec<String>,
}

impl Progress {
    fn show(&mut self) {
        self.draw();
        if self.screen.is_none() {
            let lines: Vec<String> =
                self.trouble.iter().cloned().chain(self.reports.iter().map(Report::summary)).collect();
            lines.iter().filter(|line| !self.said.contains(line)).for_each(|line| output::note(line));
            self.said = lines;
        }
    }

    fn draw(&mut self) {
        let Some(screen) = &mut self.screen else { return };
        screen.draw(|canvas| {
            let picture = display::named(&self.reports, canvas, Timestamp::now());
            self.trouble.iter().cloned().chain(picture).collect()
        });
    }
}
