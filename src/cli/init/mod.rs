//! `ondelete init` prints a policy that fits a set. It changes nothing, and reads no Secret.
//!
//! Nothing here knows a database: that is in the `hints` of each procedure. `set` has the facts of a set's containers,
//! and `signs` looks for hints in them. `recognise` chooses the procedure, `draft` fills in its parameters, and `yaml`
//! writes the result. All of those are pure.

mod draft;
mod recognise;
mod set;
mod signs;
#[cfg(test)]
mod tests;
mod yaml;

use serde::Deserialize;

use super::catalog::{self, Entry, ProcedureName};
use super::names::Name;
use super::{Failure, Session, output};
use crate::api::PolicySpec;
use crate::plan::on_delete_command;
use crate::policy::{Capabilities, compile, resolve};
use draft::{Draft, Task};
use set::Set;

const BARE: &str = "No known procedure fits this set, so this is a bare policy: it replaces one pod at a time, and \
    waits only for readiness. See `ondelete procedures`, and choose one with --procedure.";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// A StatefulSet, as NAME or sts/NAME, or a DaemonSet, as ds/NAME
    name: Name,
    /// Use this procedure, built in or else of the cluster [default: the one that fits]
    #[arg(long, value_name = "NAME")]
    procedure: Option<ProcedureName>,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let Name::Set(kind, _) = args.name else {
        return Err(Failure::Error(format!("{} can't be given a policy\nname a StatefulSet, or ds/NAME", args.name)));
    };
    for (id, workload) in session.workloads(&args.name).await? {
        let set = Set { kind, namespace: &id.namespace, name: &id.name, spec: &workload.spec };
        let entry = match &args.procedure {
            Some(name) => Some(catalog::find(name, async || Ok(session.cluster.clone())).await?),
            None => choose(&candidates(&session).await?, &set)?,
        };
        let existing = session.find_policy(&args.name).await.ok();
        for line in compose(&set, entry.as_ref(), existing.as_ref().map(|policy| policy.name.as_str()))? {
            output::line(&line)?;
        }
    }
    Ok(())
}

/// Another team's mistake in one procedure must not hide the rest.
async fn candidates(session: &Session) -> Result<Vec<Entry>, Failure> {
    let mut entries = catalog::built_in();
    entries.extend(catalog::in_cluster(&session.cluster).await?);
    entries.retain(|entry| check_hints(entry).map_err(|mistake| output::note(&format!("warning: {mistake}"))).is_ok());
    Ok(entries)
}

fn check_hints(entry: &Entry) -> Result<(), String> {
    recognise::check(&entry.spec).map_err(|mistake| format!("the hints of {} can't be used: {mistake}", entry.typed()))
}

fn choose(entries: &[Entry], set: &Set) -> Result<Option<Entry>, Failure> {
    let best = recognise::best(entries, set);
    if best.len() > 1 {
        let names: Vec<String> = best.iter().map(|entry| entry.typed()).collect();
        let tie = format!("these procedures fit {} equally well: {}", set.name, names.join(", "));
        return Err(Failure::Error(format!("{tie}\nchoose one with --procedure")));
    }
    Ok(best.first().copied().cloned())
}

/// All that is printed. `existing` is the policy that the set has already.
fn compose(set: &Set, entry: Option<&Entry>, existing: Option<&str>) -> Result<Vec<String>, Failure> {
    let mut draft = match entry {
        Some(entry) => {
            check_hints(entry).map_err(Failure::Error)?;
            draft::draft(entry, set)
        }
        None => Draft { remarks: vec![BARE.into()], ..Draft::default() },
    };
    let mut lines = yaml::policy(set, entry, &draft);
    let mut tasks: Vec<Task> = Vec::new();
    if let Some(entry) = entry {
        let resolved = read_back(&lines, entry)?;
        let command = format!("ondelete procedures {}", entry.typed());
        tasks.push(Task::run(reading(&resolved), command));
        tasks.append(&mut draft.tasks);
        tasks.extend(rights(&resolved));
    }
    tasks.extend(last_tasks(set, existing));
    lines.extend(yaml::tasks(&tasks));
    Ok(lines)
}

/// Compiles the very text that is printed, so that a policy which the operator would refuse is never offered.
fn read_back(lines: &[String], entry: &Entry) -> Result<PolicySpec, Failure> {
    #[derive(Deserialize)]
    struct Printed {
        spec: PolicySpec,
    }
    let invalid = |error: String| {
        let cause = format!("{} gives no valid policy for this set: {error}", entry.typed());
        Failure::Error(format!("{cause}\nsee its parameters with `ondelete procedures {}`", entry.typed()))
    };
    let printed: Printed = serde_saphyr::from_str(&lines.join("\n")).map_err(|error| invalid(error.to_string()))?;
    let resolved = resolve(&printed.spec, &entry.spec).map_err(|error| invalid(error.to_string()))?;
    compile(&resolved, Capabilities::ALL).map_err(|error| invalid(error.to_string()))?;
    Ok(resolved)
}

fn reading(resolved: &PolicySpec) -> String {
    let hooks = &resolved.hooks;
    let text = "Read what the procedure assumes, and its other parameters.";
    if hooks.before_scale_down.is_empty() && hooks.after_scale_down.is_empty() {
        return text.into();
    }
    format!("{text} Its hooks for scale-downs need the webhook, and `covers: [ScaleDowns]`.")
}

fn rights(resolved: &PolicySpec) -> Option<Task> {
    let needs = catalog::needs(resolved);
    let text = format!("See that the operator has {}.", needs.join(", and "));
    (!needs.is_empty()).then_some(Task::say(text))
}

fn last_tasks(set: &Set, existing: Option<&str>) -> Vec<Task> {
    let Set { kind, namespace, name, .. } = set;
    let check = format!("ondelete check {} -f FILE", Name::Set(*kind, name.to_string()).typed());
    let mut tasks = vec![Task::run("Save this as FILE, and try it on the running pods.", check)];
    if !set.is_on_delete() {
        let text = "Switch the set to OnDelete, which restarts no pod. Do the same in its chart or manifest.";
        tasks.push(Task::run(text, on_delete_command(*kind, name, namespace)));
    }
    tasks.push(match existing {
        None => Task::run("Apply it.", "kubectl apply -f FILE".into()),
        Some(policy) => {
            let outcome = if policy == *name { "overwrite" } else { "conflict with" };
            Task::say(format!("Merge this into the policy {policy} by hand. Applying it would {outcome} that policy."))
        }
    });
    tasks
}
