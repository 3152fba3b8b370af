//! `ondelete repair`

use std::sync::Arc;

use jiff::Timestamp;

use super::names::{self, Name};
use super::session::Subject;
use super::{Failure, Session, output};
use crate::api::{Mode, SetKind};
use crate::cluster::ApiError;
use crate::model::{Policy, SetView, Snapshot};
use crate::plan::{Action, Observations, Reason, Settings, plan};

/// The set's own controller may write its status between our read and our write.
const ATTEMPTS: u32 = 5;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP, required_unless_present_any = ["all", "all_namespaces"])]
    name: Option<Name>,
    /// Every OnDelete set; those in mid-rollout are listed and skipped
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// With --all: in every namespace
    #[arg(short = 'A', long, requires = "all", conflicts_with = "name")]
    all_namespaces: bool,
    /// Say what would be corrected, and change nothing
    #[arg(long)]
    dry_run: bool,
}

enum Finding {
    Right,
    Stale(Arc<SetView>),
    InTheWay(String),
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let scope = (!args.all_namespaces).then(|| session.namespace.clone());
    let subjects = match &args.name {
        Some(name) => session.find(name).await?,
        None => session.everything(scope.as_deref()).await?.subjects(None),
    };
    if !args.all && !subjects.iter().all(has_status) {
        return Err("a DaemonSet has no currentRevision to repair\nto check its pods, use `ondelete wait --timeout 0`"
            .to_owned()
            .into());
    }
    if subjects.is_empty() {
        output::note_no_sets(scope.as_deref());
    }
    let verb = if args.dry_run { "would correct" } else { "corrected" };
    let (mut stale, mut right, mut skipped) = (0, 0, 0);
    let mut failure: Option<Failure> = None;
    for subject in
        subjects.iter().filter(|subject| !args.all || (subject.workload.set.on_delete() && has_status(subject)))
    {
        let name = format!("{}/{}", subject.workload.set.namespace, subject.workload.set.name);
        let finding = match examine(subject) {
            Finding::Stale(set) if !args.dry_run => correct(&mut session, &set).await,
            finding => Ok(finding),
        };
        match finding {
            Ok(Finding::Stale(set)) => {
                stale += 1;
                output::line(&format!(
                    "{name}: {verb} currentRevision from {} to {}",
                    set.current_revision, set.update_revision
                ))?;
            }
            Ok(Finding::Right) if args.all => right += 1,
            Ok(Finding::Right) => output::line(&format!("{name}: currentRevision is right already"))?,
            Ok(Finding::InTheWay(cause)) if args.all => {
                skipped += 1;
                output::line(&format!("{name}: skipped: {cause}"))?;
            }
            Ok(Finding::InTheWay(cause)) => {
                failure = failure.or(Some(Failure::No(format!("{name} is not verified: {cause}"))))
            }
            Err(error) => {
                if args.all {
                    output::line(&format!("{name}: failed: {error}"))?;
                }
                failure = Some(error.into());
            }
        }
    }
    if args.all {
        output::line(&format!("{verb} {stale}, skipped {skipped}, right already {right}"))?;
    }
    failure.map_or(Ok(()), Err)
}

fn has_status(subject: &Subject) -> bool {
    subject.workload.set.kind == SetKind::StatefulSet
}

/// Asks the planner what a StatusOnly policy would do. The set's own policy still says what is available, and what is owed.
fn examine(Subject { workload, snapshot }: &Subject) -> Finding {
    let (stored, spec) = (&snapshot.policy.status, &snapshot.policy.spec);
    let in_a_turn = !stored.turns.is_empty() && spec.hooks.around_a_pod().next().is_some();
    if in_a_turn || stored.owes_clean_up() || stored.rollout_hooks.is_some() {
        return Finding::InTheWay(format!("policy {} still has hooks to run", snapshot.policy.name));
    }
    let mut policy = Policy::implied(&workload.set, Mode::StatusOnly);
    policy.spec.min_ready_seconds = Settings::or_default(&snapshot.policy).spec.min_ready_seconds;
    policy.status.turns.clone_from(&snapshot.policy.status.turns);
    let alone = Snapshot::new(Arc::new(policy), vec![workload.clone()], std::iter::empty());
    let decided = plan(&alone, &Observations::default(), Timestamp::now());
    match (decided.actions.into_iter().next(), decided.reason) {
        (Some(Action::Correct(set)), _) => Finding::Stale(set),
        (_, Reason::UpToDate) => Finding::Right,
        (_, reason) => Finding::InTheWay(reason.to_string()),
    }
}

/// Each write rests on a read of its own, however long the list took.
async fn correct(session: &mut Session, set: &SetView) -> Result<Finding, ApiError> {
    let name = Name::Set(set.kind, set.name.clone());
    let mut attempt = 0;
    loop {
        attempt += 1;
        let subjects = session.around(&set.namespace, &name).await?.subjects(Some(&name));
        let finding = subjects.first().map_or(Finding::InTheWay("it has been deleted".into()), examine);
        let Finding::Stale(live) = &finding else { return Ok(finding) };
        match session.writer.correct(live).await {
            Err(error) if error.is_conflict() && attempt < ATTEMPTS => {}
            outcome => return outcome.map(|()| finding),
        }
    }
}
