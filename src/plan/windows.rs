//! Maintenance windows. A window lasts for its duration in real time, whatever the clocks do meanwhile.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::api;

pub struct Window {
    schedule: Cron,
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
            schedule: parser.parse(line).map_err(|error| format!("schedule {line:?}: {error}"))?,
            duration: window.duration.parse("duration")?,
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
        let whole_seconds = Timestamp::from_second(moment.as_second()).ok()?;
        self.schedule.find_next_occurrence(&whole_seconds.to_zoned_datetime(self.zone.clone()), false).ok()
    }
}

/// The next opening, if there are windows and all are closed. `Some(None)` if none will open again.
pub fn closed_until(windows: &[Window], now: Timestamp) -> Option<Option<ZonedDateTime>> {
    let opening = |window: &Window| window.opening_after(now.checked_sub(window.duration).ok()?);
    let first = windows.iter().filter_map(opening).min_by_key(ZonedDateTime::timestamp);
    (!windows.is_empty() && first.as_ref().is_none_or(|opening| opening.timestamp() > now)).then_some(first)
}
