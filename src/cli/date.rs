//! Dates as users write them.

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use mini64::kernel::Timestamp;

/// A day, which means its start in UTC, or a moment in the form of RFC 3339.
pub fn parse(text: &str) -> Result<Timestamp> {
    const DAY_LENGTH: usize = "2030-01-01".len();
    let text = text.trim();
    let moment = match text.len() {
        DAY_LENGTH => text.parse().and_then(|day: Date| day.to_zoned(TimeZone::UTC)).map(|start| start.timestamp()),
        _ => text.parse::<jiff::Timestamp>(),
    };
    let moment = moment.ok().context("expected a date such as 2030-01-01, or 2030-01-01T12:30:00Z")?;
    ensure!(moment >= jiff::Timestamp::UNIX_EPOCH, "Linux's clock cannot be set before 1970");
    Ok(Timestamp { seconds: moment.as_second(), nanoseconds: moment.subsec_nanosecond() as u32 })
}

/// In the form of RFC 3339, to the nanosecond.
pub fn show(date: Timestamp) -> Result<String> {
    Ok(jiff::Timestamp::new(date.seconds, date.nanoseconds as i32)?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_a_day_or_a_moment_with_its_zone() {
        for (typed, meant) in [
            ("2030-01-01", "2030-01-01T00:00:00Z"),
            ("2030-01-01T02:30:00+02:00", "2030-01-01T00:30:00Z"),
            ("2024-02-29 23:59:59.000000001z", "2024-02-29T23:59:59.000000001Z"),
        ] {
            assert_eq!(show(parse(typed).unwrap()).unwrap(), meant);
        }
        for wrong in ["", "tomorrow", "2030-02-30", "01/02/2030", "2030-01-01T00:00:00", "1969-12-31"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
