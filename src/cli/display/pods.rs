//! The table of a set's pods, cut down to the room that there is.

use jiff::Timestamp;

use super::table;
use crate::api::SetKind;
use crate::cli::report::{PodReport, Report};

/// One pod, or one empty slot.
struct Row {
    name: String,
    zone: String,
    revision: String,
    age: String,
    state: String,
    available: bool,
}

impl Row {
    fn of_pod(pod: &PodReport, report: &Report, now: Timestamp) -> Self {
        let name = if report.kind == SetKind::DaemonSet { &pod.node } else { &pod.name };
        let hash = pod.revision.strip_prefix(&format!("{}-", report.name)).unwrap_or(&pod.revision);
        let old_or_new = if pod.outdated { "old" } else { "new" };
        Self {
            name: name.clone(),
            zone: pod.zone.clone().unwrap_or("-".into()),
            revision: format!("{hash} ({old_or_new})"),
            age: age(pod.created, now),
            state: pod.state.clone(),
            available: pod.available,
        }
    }

    fn of_empty_slot(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            zone: "-".into(),
            revision: "-".into(),
            age: "-".into(),
            state: "not created".into(),
            available: false,
        }
    }

    /// Shorter names come first, so that `db-9` is before `db-10`.
    fn sort_key(&self) -> (usize, &str) {
        (self.name.len(), &self.name)
    }

    fn cells(&self, with_zone: bool) -> Vec<String> {
        let mut cells: Vec<String> = vec![self.name.clone()];
        if with_zone {
            cells.push(self.zone.clone());
        }
        cells.extend([self.revision.clone(), self.age.clone(), self.state.clone()]);
        cells
    }
}

/// The header, and at most `room` lines below it. The last of those counts the pods that did not fit.
pub fn lines(report: &Report, room: usize, now: Timestamp) -> Vec<String> {
    let mut rows: Vec<Row> = report.pods.iter().map(|pod| Row::of_pod(pod, report, now)).collect();
    rows.extend(report.empty_slots.iter().map(|slot| Row::of_empty_slot(slot)));
    rows.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));

    let count = if rows.len() > room { room.saturating_sub(1) } else { rows.len() };
    let with_zone = report.pods.iter().any(|pod| pod.zone.is_some());
    let shown: Vec<Vec<String>> = most_relevant(&rows, count).iter().map(|row| row.cells(with_zone)).collect();
    let mut lines = table::lines(header(report.kind, with_zone), shown);
    if count < rows.len() {
        lines.push(format!("... and {} more", rows.len() - count));
    }
    lines
}

fn header(kind: SetKind, with_zone: bool) -> Vec<&'static str> {
    let mut header: Vec<&str> = vec![if kind == SetKind::DaemonSet { "NODE" } else { "POD" }];
    if with_zone {
        header.push("ZONE");
    }
    header.extend(["REVISION", "AGE", "STATE"]);
    header
}

/// Picks the unavailable pods, and then those nearest to the first of them. The rows keep their order.
fn most_relevant(rows: &[Row], count: usize) -> Vec<&Row> {
    let focus = rows.iter().position(|row| !row.available).unwrap_or(0);
    let mut indices: Vec<usize> = (0..rows.len()).collect();
    indices.sort_by_key(|index| (rows[*index].available, index.abs_diff(focus)));
    indices.truncate(count);
    indices.sort_unstable();
    indices.into_iter().map(|index| &rows[index]).collect()
}

fn age(created: Timestamp, now: Timestamp) -> String {
    match now.duration_since(created).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
