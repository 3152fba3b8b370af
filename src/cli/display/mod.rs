//! Lays reports out for people, as a list of sets or as one set in detail.
//!
//! A picture is a list of lines. It is laid out for a `Canvas`, which is the size and colours that the output can hold.
//! A `Screen` draws one picture over the last. `pods` makes the table of a set's pods, and `table` aligns columns.

mod canvas;
mod pods;
mod screen;
pub mod table;

use console::Style;
use jiff::Timestamp;

use super::inventory::PolicyWithoutTarget;
use super::names::Name;
use super::report::Report;
use crate::api::SetKind;
pub use canvas::Canvas;
pub use screen::Screen;

/// A table with a row for each set, and for each policy that has none.
pub fn sets(
    reports: &[Report],
    without_target: &[PolicyWithoutTarget],
    with_namespace: bool,
    canvas: Canvas,
) -> Vec<String> {
    let mut header: Vec<&str> = vec!["NAME", "MODE", "UPDATED", "AVAILABLE", "REASON"];
    if with_namespace {
        header.insert(0, "NAMESPACE");
    }
    let of_sets = reports.iter().map(|report| set_row(report, canvas));
    let of_policies = without_target.iter().map(|policy| policy_row(policy, canvas));
    let rows: Vec<Vec<String>> =
        of_sets.chain(of_policies).map(|row| row[usize::from(!with_namespace)..].to_vec()).collect();
    table::lines(header, rows)
}

/// What one name stands for: a set in detail, or the sets of a policy.
pub fn named(reports: &[Report], canvas: Canvas, now: Timestamp) -> Vec<String> {
    match reports {
        [] => Vec::new(),
        [report] => one_set(report, canvas, now),
        [first, ..] => {
            let mut lines = sets(reports, &[], false, canvas);
            lines.extend(policy_footer(first, canvas));
            lines
        }
    }
}

fn policy_row(policy: &PolicyWithoutTarget, canvas: Canvas) -> [String; 6] {
    [
        policy.namespace.clone(),
        Name::Policy(policy.policy.clone()).typed(),
        format!("{:?}", policy.mode),
        "-".into(),
        "-".into(),
        canvas.paint(policy.reason, Style::new().red()),
    ]
}

fn set_row(report: &Report, canvas: Canvas) -> [String; 6] {
    [
        report.namespace.clone(),
        Name::Set(report.kind, report.name.clone()).typed(),
        mode(report).unwrap_or("-".into()),
        format!("{}/{}", report.updated_replicas, report.replicas),
        format!("{}/{}", report.available_replicas, report.replicas),
        painted_reason(report, canvas) + if report.failed_check.is_some() { " (checks fail)" } else { "" },
    ]
}

/// What all the sets of a policy wait for. The report of any one of them tells.
fn policy_footer(report: &Report, canvas: Canvas) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    if let Some(next) = &report.next_checkpoint {
        lines.push(format!("next checkpoint: {next}"));
    }
    if let Some(next) = &report.next_window {
        lines.push(format!("next window: {next}"));
    }
    lines.extend(explanation(report, canvas));
    lines
}

fn one_set(report: &Report, canvas: Canvas, now: Timestamp) -> Vec<String> {
    let mut lines: Vec<String> = vec![title(report)];
    lines.extend(facts(report));
    lines.push(progress(report, canvas));
    lines.extend(explanation(report, canvas));
    lines.extend(hooks(report, canvas));
    if !report.pods.is_empty() || !report.empty_slots.is_empty() {
        lines.push(String::new());
        // The table's header takes a line too.
        let room = canvas.height.saturating_sub(lines.len() + 1);
        lines.extend(pods::lines(report, room, now));
    }
    lines
}

fn title(report: &Report) -> String {
    let policy = match (&report.policy, mode(report)) {
        (Some(name), Some(mode)) => format!("policy {name}, {mode}"),
        _ => "no policy".into(),
    };
    format!("{:?} {}/{} ({policy})", report.kind, report.namespace, report.name)
}

fn facts(report: &Report) -> Vec<String> {
    let mut lines: Vec<String> = vec![format!("updateRevision   {}", report.update_revision)];
    if report.kind == SetKind::StatefulSet {
        let behind = if report.current_revision == report.update_revision { "" } else { " (behind)" };
        lines.push(format!("currentRevision  {}{behind}", report.current_revision));
    }
    if report.sets.len() > 1 {
        lines.push(format!("sets             {}", report.sets.join(", ")));
    }
    if let Some(next) = &report.next_checkpoint {
        lines.push(format!("next checkpoint  {next}"));
    }
    if let Some(next) = &report.next_window {
        lines.push(format!("next window      {next}"));
    }
    lines
}

/// The counts, after a bar where the output is a terminal.
fn progress(report: &Report, canvas: Canvas) -> String {
    const CELLS: usize = 30;
    let counts =
        format!("{}/{} updated, {} available", report.updated_replicas, report.replicas, report.available_replicas);
    if canvas.width == usize::MAX {
        return counts;
    }
    let finished =
        report.pods.iter().filter(|pod| pod.available && !pod.outdated && pod.stale_config.is_empty()).count();
    let filled = (finished * CELLS).checked_div(report.replicas).unwrap_or(CELLS).min(CELLS);
    let full = canvas.paint(&"█".repeat(filled), Style::new().green());
    let empty = "░".repeat(CELLS - filled);
    format!("{full}{empty} {counts}")
}

fn explanation(report: &Report, canvas: Canvas) -> Vec<String> {
    let mut lines = canvas.wrap(&format!("{}: {}", painted_reason(report, canvas), report.message));
    if let Some(failure) = &report.failed_check {
        lines.extend(canvas.wrap(&format!("ChecksPassing is false: {failure}")));
    }
    lines
}

fn hooks(report: &Report, canvas: Canvas) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for steps in report.steps.chunk_by(|a, b| a.slot == b.slot) {
        let owner = steps[0].slot.as_deref().unwrap_or("the rollout");
        let states: Vec<String> = steps.iter().map(|step| format!("{} ({})", step.name, step.state)).collect();
        lines.extend(canvas.wrap(&format!("Hooks of {owner}: {}", states.join(", "))));
    }
    lines
}

fn mode(report: &Report) -> Option<String> {
    let mode = report.mode?;
    let paused = if report.paused { ", paused" } else { "" };
    Some(format!("{mode:?}{paused}"))
}

fn painted_reason(report: &Report, canvas: Canvas) -> String {
    let style = match report {
        Report { stalled: true, .. } => Style::new().red(),
        Report { done: true, stale_revision: false, .. } => Style::new().green(),
        _ => Style::new().yellow(),
    };
    canvas.paint(&report.reason, style)
}
