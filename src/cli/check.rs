//! `ondelete check` asks a policy's roles and gates now, with the caller's own rights, and resolves its hooks.

use std::sync::Arc;

use jiff::Timestamp;

use super::display::table;
use super::subject::{Subject, note_on_the_strategy};
use super::{Failure, Session, output};
use crate::cluster::{Connection, Fence};
use crate::model::Snapshot;
use crate::plan::{notes, scope_of_a_trial};
use crate::policy::{Capabilities, CompiledPolicy, SpecError};
use crate::runner::{Finding, Outcome, PodAccess, PrometheusServer, Selection, StepOptions, StepRunner};
use crate::telemetry::Metrics;
use crate::text::excerpt;

const LONGEST_RESULT: usize = 600;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Try only the role, gate or hook of this name
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// Print what each pod has answered
    #[arg(long)]
    show_reply: bool,
    /// How HTTP requests reach the pods
    #[arg(long, value_name = "HOW", default_value = "port-forward")]
    pod_access: PodAccess,
    /// The Prometheus for the policy's queries
    #[arg(long, env = "ONDELETE_PROMETHEUS_URL", value_name = "URL", hide_env_values = true, value_parser = PrometheusServer::parse)]
    prometheus_url: Option<PrometheusServer>,
}

pub async fn run(args: Args, connection: &Connection, namespace: Option<String>) -> Result<(), Failure> {
    let (session, sets) = args.subject.find(connection, namespace).await?;
    // The sets of one name share a snapshot.
    let Some(snapshot) = sets.first().map(|found| &found.snapshot) else { return Ok(()) };
    let spec = usable_spec(snapshot, &args.subject)?;
    let selection = selection(spec, args.step.as_deref())?;
    let Some(scope) = scope_of_a_trial(snapshot, Timestamp::now()) else {
        return Err(Failure::No(format!("{} has no pod to ask", args.subject.name)));
    };
    let runner = runner(session, StepOptions::unrestricted(args.pod_access, args.prometheus_url))?;
    let findings = runner.try_steps(&scope, selection).await?;

    let mut lines = rows(&findings);
    if args.show_reply {
        lines.extend(findings.iter().flat_map(reply));
    }
    lines.push(String::new());
    lines.extend(notes(snapshot).iter().map(|note| format!("Note: {note}.")));
    lines.extend(snapshot.workloads.iter().filter_map(|workload| note_on_the_strategy(&workload.set)));
    lines.iter().try_for_each(|line| output::line(line))?;
    conclude(&findings)
}

fn usable_spec<'s>(snapshot: &'s Snapshot, subject: &Subject) -> Result<&'s CompiledPolicy, Failure> {
    let policy = &snapshot.policy;
    if policy.is_implied() {
        let remedy = format!("print one with `ondelete init {}`, and name its file with -f", subject.name.typed());
        return Err(Failure::Error(format!("{} has no RolloutPolicy\n{remedy}", subject.name)));
    }
    snapshot.compiled.as_deref().map_err(|invalid| match invalid.error {
        SpecError::ProcedureNotFound(_) if policy.spec.procedure_object().is_some() => Failure::Error(format!(
            "policy {}: {invalid}\nput it in one file with the policy, and name that with -f",
            policy.name
        )),
        _ => Failure::No(format!("policy {}: {invalid}", policy.name)),
    })
}

fn selection<'a>(spec: &CompiledPolicy, step: Option<&'a str>) -> Result<Selection<'a>, Failure> {
    let Some(step) = step else { return Ok(Selection::All) };
    let roles = spec.roles.iter().map(|role| role.name.as_str());
    let known: Vec<&str> = roles.chain(spec.steps().map(|step| step.name.as_str())).collect();
    if known.contains(&step) {
        return Ok(Selection::Named(step));
    }
    Err(Failure::Error(format!("the policy has no role or step {step:?}\nit has: {}", known.join(", "))))
}

fn runner(session: Session, options: StepOptions) -> Result<StepRunner, Failure> {
    let metrics = Metrics::new(Fence::default()).map_err(Failure::error)?;
    Ok(StepRunner::new(options, Capabilities::ALL, session.cluster, session.writer, Arc::new(metrics)))
}

fn rows(findings: &[Finding]) -> Vec<String> {
    if findings.is_empty() {
        return vec!["The policy has no roles, gates or hooks.".into()];
    }
    let row = |finding: &Finding| {
        let step = format!("{} {}", finding.kind, finding.step);
        let cells = [step, finding.pod.clone().unwrap_or("-".into()), result(&finding.outcome)];
        cells.map(|cell| excerpt(&cell, LONGEST_RESULT)).to_vec()
    };
    table::lines(vec!["STEP", "POD", "RESULT"], findings.iter().map(row).collect())
}

fn result(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Role(true) => "yes".into(),
        Outcome::Role(false) => "no".into(),
        Outcome::Passed => "passed".into(),
        Outcome::Resolved => "resolved, not run".into(),
        Outcome::Remark(remark) => remark.clone(),
        Outcome::Failed(error) => format!("FAILED: {error}"),
    }
}

/// Each line is marked, so that none can pass for a row of the table.
fn reply(finding: &Finding) -> Vec<String> {
    let Some((pod, reply)) = finding.pod.as_ref().zip(finding.reply.as_ref()) else { return Vec::new() };
    let mut lines: Vec<String> = vec![String::new(), format!("{} {}, {pod}:", finding.kind, finding.step)];
    lines.extend(reply.lines().map(|line| format!("  | {line}")));
    lines
}

fn conclude(findings: &[Finding]) -> Result<(), Failure> {
    let failures = findings.iter().filter(|finding| matches!(finding.outcome, Outcome::Failed(_)));
    let mut failed: Vec<&str> = failures.map(|finding| finding.step.as_str()).collect();
    failed.dedup();
    if failed.is_empty() {
        return output::line("Nothing failed. No hook was run, and no pod was removed.");
    }
    Err(Failure::No(format!("failed: {}", failed.join(", "))))
}
