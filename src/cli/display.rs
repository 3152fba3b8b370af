//! Lays reports out for people.

use comfy_table::{Table, presets};
use console::{Style, Term, truncate_str};
use jiff::Timestamp;

use super::report::{PodReport, Report};
use crate::api::SetKind;

/// What the output can hold. In a pipe that is everything, without colour.
#[derive(Clone, Copy, Debug)]
pub struct Canvas {
    pub width: usize,
    pub height: usize,
    pub colour: bool,
}

impl Canvas {
    pub fn of(terminal: &Term) -> Self {
        let colour = terminal.is_term() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let width = terminal.size_checked().map_or(usize::MAX, |(_, columns)| usize::from(columns).max(20));
        Self { width, height: usize::MAX, colour }
    }

    fn paint(self, text: &str, style: Style) -> String {
        style.force_styling(self.colour).apply_to(text).to_string()
    }

    fn wrap(self, text: &str) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if console::measure_text_width(line) + 1 + word.len() <= self.width => {
                    *line += &format!(" {word}")
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines
    }

    fn reason(self, report: &Report) -> String {
        let style = match report {
            Report { stalled: true, .. } => Style::new().red(),
            Report { done: true, stale_revision: false, .. } => Style::new().green(),
            _ => Style::new().yellow(),
        };
        self.paint(&report.reason, style)
    }
}

pub fn sets(reports: &[Report], with_namespace: bool, canvas: Canvas) -> Vec<String> {
    let first = usize::from(!with_namespace);
    let rows = reports.iter().map(|report| {
        let row = [
            report.namespace.clone(),
            format!("{}{}", if report.kind == SetKind::DaemonSet { "ds/" } else { "" }, report.name),
            mode(report).unwrap_or("-".into()),
            format!("{}/{}", report.updated_replicas, report.replicas),
            format!("{}/{}", report.available_replicas, report.replicas),
            canvas.reason(report),
        ];
        row[first..].to_vec()
    });
    columns(&["NAMESPACE", "NAME", "MODE", "UPDATED", "AVAILABLE", "REASON"][first..], rows)
}

fn mode(report: &Report) -> Option<String> {
    Some(format!("{:?}{}", report.mode?, if report.paused { ", paused" } else { "" }))
}

/// The sets of one policy, and what they all wait for.
pub fn named(reports: &[Report], canvas: Canvas, now: Timestamp) -> Vec<String> {
    let [first, _, ..] = reports else { return reports.iter().flat_map(|report| set(report, canvas, now)).collect() };
    let mut lines = sets(reports, false, canvas);
    let ahead = [("next checkpoint", &first.next_checkpoint), ("next window", &first.next_window)];
    lines.extend(ahead.into_iter().filter_map(|(what, next)| Some(format!("{what}: {}", next.as_ref()?))));
    lines.extend(canvas.wrap(&format!("{}: {}", canvas.reason(first), first.message)));
    lines
}

fn set(report: &Report, canvas: Canvas, now: Timestamp) -> Vec<String> {
    let policy = report
        .policy
        .as_ref()
        .zip(mode(report))
        .map_or("no policy".into(), |(name, mode)| format!("policy {name}, {mode}"));
    let behind = if report.current_revision == report.update_revision { "" } else { " (behind)" };
    let mut lines = vec![
        format!("{:?} {}/{} ({policy})", report.kind, report.namespace, report.name),
        format!("updateRevision   {}", report.update_revision),
    ];
    let facts = [
        (report.kind == SetKind::StatefulSet).then(|| format!("currentRevision  {}{behind}", report.current_revision)),
        (report.sets.len() > 1).then(|| format!("sets             {}", report.sets.join(", "))),
        report.next_checkpoint.as_ref().map(|next| format!("next checkpoint  {next}")),
        report.next_window.as_ref().map(|next| format!("next window      {next}")),
    ];
    lines.extend(facts.into_iter().flatten().chain([progress(report, canvas)]));
    lines.extend(canvas.wrap(&format!("{}: {}", canvas.reason(report), report.message)));
    lines.extend(
        report.failed_check.iter().flat_map(|failure| canvas.wrap(&format!("ChecksPassing is false: {failure}"))),
    );
    for steps in report.steps.chunk_by(|a, b| a.slot == b.slot) {
        let states: Vec<String> = steps.iter().map(|step| format!("{} ({})", step.name, step.state)).collect();
        lines.extend(canvas.wrap(&format!(
            "Hooks of {}: {}",
            steps[0].slot.as_deref().unwrap_or("the rollout"),
            states.join(", ")
        )));
    }
    if !report.pods.is_empty() || !report.empty_slots.is_empty() {
        lines.push(String::new());
        lines.extend(pods(report, canvas.height.saturating_sub(lines.len() + 1), now));
    }
    lines
}

fn progress(report: &Report, canvas: Canvas) -> String {
    const CELLS: usize = 30;
    let counts =
        format!("{}/{} updated, {} available", report.updated_replicas, report.replicas, report.available_replicas);
    if canvas.width == usize::MAX {
        return counts;
    }
    let finished = report.pods.iter().filter(|pod| pod.available && !pod.outdated).count();
    let filled = (finished * CELLS).checked_div(report.replicas).unwrap_or(CELLS).min(CELLS);
    format!("{}{} {counts}", canvas.paint(&"█".repeat(filled), Style::new().green()), "░".repeat(CELLS - filled))
}

/// Where not all fit, the unavailable pods are shown, and then those nearest to them.
fn pods(report: &Report, room: usize, now: Timestamp) -> Vec<String> {
    let (by_node, zoned) = (report.kind == SetKind::DaemonSet, report.pods.iter().any(|pod| pod.zone.is_some()));
    let columns_of = |row: [String; 5]| -> Vec<String> {
        row.into_iter().enumerate().filter(|(index, _)| zoned || *index != 1).map(|(_, cell)| cell).collect()
    };
    let row = |pod: &PodReport| {
        let revision = pod.revision.strip_prefix(&format!("{}-", report.name)).unwrap_or(&pod.revision);
        let revision = format!("{revision} ({})", if pod.outdated { "old" } else { "new" });
        let zone = pod.zone.clone().unwrap_or("-".into());
        columns_of([
            if by_node { &pod.node } else { &pod.name }.clone(),
            zone,
            revision,
            age(pod.created, now),
            pod.state.clone(),
        ])
    };
    let empty =
        report.empty_slots.iter().map(|slot| columns_of([slot, "-", "-", "-", "not created"].map(str::to_owned)));
    let mut rows: Vec<(bool, Vec<String>)> = report.pods.iter().map(|pod| (pod.available, row(pod))).collect();
    rows.extend(empty.map(|row| (false, row)));
    rows.sort_by(|(_, a), (_, b)| (a[0].len(), &a[0]).cmp(&(b[0].len(), &b[0])));
    let hidden = if rows.len() > room { rows.len() - room.saturating_sub(1) } else { 0 };
    let focus = rows.iter().position(|(available, _)| !available).unwrap_or(0);
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|index| (rows[*index].0, index.abs_diff(focus)));
    order.truncate(rows.len() - hidden);
    order.sort_unstable();
    let header =
        columns_of([if by_node { "NODE" } else { "POD" }, "ZONE", "REVISION", "AGE", "STATE"].map(str::to_owned));
    let mut lines = columns(&header, order.iter().map(|index| rows[*index].1.clone()));
    lines.extend((hidden > 0).then(|| format!("... and {hidden} more")));
    lines
}

fn columns(header: &[impl ToString], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(ToString::to_string)).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

fn age(created: Timestamp, now: Timestamp) -> String {
    match now.duration_since(created).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A picture on a terminal that is drawn over in place.
pub struct Screen {
    terminal: Term,
    drawn: Vec<String>,
}

impl Screen {
    pub fn open(terminal: Term) -> Option<Self> {
        let capable = terminal.is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        capable.then(|| Self { terminal, drawn: Vec::new() })
    }

    pub fn draw(&mut self, picture: impl FnOnce(Canvas) -> Vec<String>) {
        let (rows, columns) = self.terminal.size();
        let canvas =
            Canvas { width: columns.into(), height: usize::from(rows).saturating_sub(1), ..Canvas::of(&self.terminal) };
        // A line that wrapped or scrolled away could not be drawn over.
        let fit = |line: &String| truncate_str(line, canvas.width, "…").into_owned();
        let lines: Vec<String> = picture(canvas).iter().take(canvas.height).map(fit).collect();
        if lines != self.drawn {
            let up = if self.drawn.is_empty() { String::new() } else { format!("\x1b[{}A", self.drawn.len()) };
            let body: String = lines.iter().map(|line| format!("\x1b[2K{line}\n")).collect();
            let _ = self.terminal.write_str(&format!("{up}\r{body}\x1b[J"));
            self.drawn = lines;
        }
    }
}
