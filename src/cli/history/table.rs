//! Lays a history out: a row for each entry, and below it what else there is to say.

use jiff::{SignedDuration, Timestamp};

use crate::api::{Cause, HistoryEntry, SetChange};
use crate::cli::display::table;
use crate::text::printable;

const HEADER: [&str; 7] = ["ID", "CAUSE", "STARTED", "TOOK", "OUTCOME", "PODS", "STALLED"];

pub fn lines(entries: &[&HistoryEntry], now: Timestamp) -> Vec<String> {
    let rows: Vec<Vec<String>> = entries.iter().map(|entry| row(entry, now)).collect();
    let mut rows = table::lines(HEADER.into(), rows).into_iter();
    let mut lines: Vec<String> = rows.next().into_iter().collect();
    for (row, entry) in rows.zip(entries) {
        lines.push(row);
        lines.extend(details(entry).iter().map(|detail| format!("     {detail}")));
    }
    lines
}

fn row(entry: &HistoryEntry, now: Timestamp) -> Vec<String> {
    let or_dash = |number: Option<i64>| number.map_or("-".to_owned(), |number| number.to_string());
    let span = |seconds: i64| format!("{:#}", SignedDuration::from_secs(seconds.max(0))).replace(' ', "");
    let end = entry.finished_at.map_or(now, |finished_at| finished_at.0);
    vec![
        or_dash(entry.id),
        if entry.cause == Cause::Outdated { "Rollout".to_owned() } else { format!("{:?}", entry.cause) },
        format!("{:.0}", entry.started_at.0),
        span(end.duration_since(entry.started_at.0).as_secs()),
        entry.outcome.map_or("(under way)".to_owned(), |outcome| format!("{outcome:?}")),
        or_dash(entry.pods_replaced),
        if entry.stalled_seconds == 0 { "-".to_owned() } else { span(entry.stalled_seconds) },
    ]
}

fn details(entry: &HistoryEntry) -> Vec<String> {
    let mut details: Vec<String> = entry.sets.iter().map(|set| change(entry, set)).collect();
    if !entry.config.is_empty() {
        details.push(format!("new content of {}", entry.config.join(", ")));
    }
    if details.is_empty() {
        details.push("no pod had to be replaced".to_owned());
    }
    details.extend(entry.more_sets.map(|count| format!("and {count} more sets")));
    for (label, names) in [("approved", &entry.approvals), ("skipped", &entry.skips)] {
        if !names.is_empty() {
            details.push(format!("{label}: {}", names.join(", ")));
        }
    }
    details.iter().map(|detail| printable(detail)).collect()
}

fn change(entry: &HistoryEntry, set: &SetChange) -> String {
    let from_to =
        |from: &str, to: &str| if to.is_empty() || to == from { from.to_owned() } else { format!("{from} -> {to}") };
    let image = |(container, to): (&String, &String)| match set.from_images.get(container) {
        Some(from) => from_to(from, to),
        None => format!("new: {to}"),
    };
    let subject = if entry.pod.is_empty() { &set.name } else { &entry.pod };
    let revisions = from_to(&set.from_revision, &set.to_revision);
    let images: Vec<String> = set.to_images.iter().map(image).collect();
    if images.is_empty() {
        format!("{subject}: {revisions}")
    } else {
        format!("{subject}: {revisions} ({})", images.join(", "))
    }
}
