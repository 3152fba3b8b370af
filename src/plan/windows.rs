//! Maintenance windows. A window lasts for its duration in real time, whatever the clocks do meanwhile.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::api;

pub struct Window {
    schedule: Cron,
    /// It names no hour, so it goes by real hours when the clocks change.
    hourly: bool,
    duration: SignedDuration,
    zone: TimeZone,
}

impl Window {
    pub fn parse(window: &api::Window) -> Result<Self, String> {
        let (line, zone) = (&window.schedule, window.time_zone.as_deref().unwrap_or("UTC"));
        if line.split_whitespace().count() != 5 {
            return Err(format!("schedule {line:?} needs five fields: minute, hour, day, month and weekday"));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let parsed = Self {
            schedule: parser
                .parse(line)
                .map_err(|error| format!("schedule {line:?} is not minute, hour, day, month and weekday: {error}"))?,
            hourly: line.split_whitespace().nth(1) == Some("*"),
            duration: window.duration.parse("duration").map_err(|error| error.to_string())?,
            zone: TimeZone::get(zone)
                .map_err(|_| format!("timeZone {zone:?} is not an IANA zone such as Europe/Berlin"))?,
        };
        if parsed.duration.is_zero() {
            return Err("duration must be longer than 0s".into());
        }
        parsed.opening_after(Timestamp::UNIX_EPOCH).ok_or_else(|| format!("schedule {line:?} never fires"))?;
        Ok(parsed)
    }

    fn opening_after(&self, moment: Timestamp) -> Option<ZonedDateTime> {
        let start = Timestamp::from_second(moment.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        if self.hourly {
            return self.schedule.find_next_occurrence(&start, false).ok();
        }
        // The library would skip or repeat an opening of a line that lists several, so it sees only the wall clock.
        let next = |wall: &DateTime| self.schedule.find_next_occurrence(wall, false).ok();
        let mut openings = std::iter::successors(next(&start.datetime()), next).map_while(|wall| self.first_at(wall));
        Some(openings.find(|opening| *opening > moment)?.to_zoned_datetime(self.zone.clone()))
    }

    /// When the wall clock first shows this time, or jumps over it.
    fn first_at(&self, wall: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(wall);
        let earlier = candidates.earlier().ok()?;
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

/// The next opening, if there are windows and all are closed. `Some(None)` if none will open again.
pub fn closed_until(windows: &[Window], now: Timestamp) -> Option<Option<ZonedDateTime>> {
    let opening = |window: &Window| window.opening_after(now.checked_sub(window.duration).ok()?);
    let first = windows.iter().filter_map(opening).min_by_key(ZonedDateTime::timestamp);
    (!windows.is_empty() && first.as_ref().is_none_or(|opening| opening.timestamp() > now)).then_some(first)
}
