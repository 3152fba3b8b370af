//! Maintenance windows.
//!
//! A window opens on a cron schedule in a time zone, and lasts for its duration in real time, whatever the clocks do
//! meanwhile. A policy's [`Windows`] are open while any one of them is.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::SpecError;
use super::error::require;
use crate::api;

/// All the windows of a policy.
#[derive(Debug, Default)]
pub struct Windows(Vec<Window>);

/// Whether a turn may begin at some moment.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowState {
    Open,
    /// `opens` is None if no window will open again.
    Closed {
        opens: Option<ZonedDateTime>,
    },
}

#[derive(Debug)]
struct Window {
    schedule: Cron,
    /// It names no hour, so it goes by real hours when the clocks change.
    hourly: bool,
    duration: SignedDuration,
    zone: TimeZone,
}

impl Windows {
    pub(super) fn compile(windows: &[api::Window]) -> Result<Self, SpecError> {
        let compiled: Result<_, _> = windows.iter().map(Window::compile).collect();
        compiled.map(Self).map_err(|error| error.within("windows"))
    }

    /// A policy with no windows is always open.
    pub fn state(&self, now: Timestamp) -> WindowState {
        if self.0.is_empty() {
            return WindowState::Open;
        }
        let openings = self.0.iter().filter_map(|window| window.current_or_next_opening(now));
        match openings.min_by_key(ZonedDateTime::timestamp) {
            Some(opening) if opening.timestamp() <= now => WindowState::Open,
            opens => WindowState::Closed { opens },
        }
    }
}

impl Window {
    fn compile(window: &api::Window) -> Result<Self, SpecError> {
        let line = &window.schedule;
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [_minute, hour, _day, _month, _weekday] = fields[..] else {
            let rule = format!("schedule {line:?} needs five fields: minute, hour, day, month and weekday");
            return Err(SpecError::rule(rule));
        };
        let schedule = parse_schedule(line)?;
        let duration = window.duration.parse("duration")?;
        let zone = find_zone(window.time_zone.as_deref().unwrap_or("UTC"))?;
        require(!duration.is_zero(), "duration must be longer than 0s")?;

        let compiled = Self { schedule, hourly: hour == "*", duration, zone };
        if compiled.opening_after(Timestamp::UNIX_EPOCH).is_none() {
            return Err(SpecError::rule(format!("schedule {line:?} never fires")));
        }
        Ok(compiled)
    }

    /// When it opened, if it is open now, or else when it opens next.
    fn current_or_next_opening(&self, now: Timestamp) -> Option<ZonedDateTime> {
        self.opening_after(now.checked_sub(self.duration).ok()?)
    }

    fn opening_after(&self, moment: Timestamp) -> Option<ZonedDateTime> {
        let whole_second = Timestamp::from_second(moment.as_second()).ok()?;
        let start = whole_second.to_zoned_datetime(self.zone.clone());
        if self.hourly {
            return self.schedule.find_next_occurrence(&start, false).ok();
        }
        // The library would skip or repeat an opening of a line that lists several, so it sees only the wall clock.
        let mut wall_clock = start.datetime();
        loop {
            wall_clock = self.schedule.find_next_occurrence(&wall_clock, false).ok()?;
            let opening = self.first_at(wall_clock)?;
            if opening > moment {
                return Some(opening.to_zoned_datetime(self.zone.clone()));
            }
        }
    }

    /// When the wall clock first shows this time, or jumps over it.
    fn first_at(&self, wall_clock: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(wall_clock);
        let earlier = candidates.earlier().ok()?;
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

fn parse_schedule(line: &str) -> Result<Cron, SpecError> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    parser.parse(line).map_err(|error| {
        SpecError::rule(format!("schedule {line:?} is not minute, hour, day, month and weekday: {error}"))
    })
}

fn find_zone(name: &str) -> Result<TimeZone, SpecError> {
    TimeZone::get(name)
        .map_err(|_| SpecError::rule(format!("timeZone {name:?} is not an IANA zone such as Europe/Berlin")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fuzz::{self, text_of};

    #[test]
    fn any_window_is_refused_or_opens_when_it_says() {
        let pieces = &["*", "0", "1", "2", "5", "29", "31", "99", "-", "/", ",", "L", "W", "#", "?", "+", "MON", "FEB"];
        let field = prop_oneof![3 => Just("*".to_owned()), 2 => "[0-7]", 1 => "[0-3][0-9]", 2 => text_of(pieces, 4)];
        let zones = prop::sample::select(&["UTC", "Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia", "Mars"][..]);
        let durations = prop::sample::select(&["1ns", "1m", "90m", "25h", "87600h"][..]);
        let inputs = (prop::collection::vec(field, 5), zones, durations, 0..4_000_000_000_i64);
        fuzz::check(300, inputs, |(fields, zone, duration, second)| {
            let window = json!({"schedule": fields.join(" "), "duration": duration, "timeZone": zone});
            let Ok(windows) = Windows::compile(&[serde_json::from_value(window).unwrap()]) else { return };
            let now = Timestamp::from_second(second).unwrap();
            if let WindowState::Closed { opens: Some(opens) } = windows.state(now) {
                assert!(opens.timestamp() > now);
                assert_eq!(windows.state(opens.timestamp()), WindowState::Open);
            }
        });
    }
}
