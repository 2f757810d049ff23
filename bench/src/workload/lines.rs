//! Writes events as lines.

use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::Result;
use fastrand::Rng;

use super::events::{COUNTRIES, Event, Events, User};
use super::{Calendar, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON lines, all of one shape
    Json,
    /// JSON lines with shuffled keys and optional fields
    Varied,
    /// CSV with a header
    Csv,
    /// The combined access log
    Access,
}

const ACTIONS: [&str; 4] = ["impression", "click", "like", "share"];
const GENDERS: [&str; 3] = ["f", "m", "x"];
const COUNTRY_CODES: [&str; COUNTRIES] = [
    "US", "IN", "BR", "DE", "GB", "FR", "JP", "MX", "ID", "CA", "IT", "ES", "KR", "AU", "NL", "PL",
    "SE", "ZA", "AR", "KE",
];
const AGENTS: [&str; 3] = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:126.0) Gecko/20100101 Firefox/126.0",
    "Mozilla/5.0 (Macintosh) AppleWebKit/605 (KHTML, like Gecko) Safari/605",
    "Mozilla/5.0 (Linux; Android 13; SM-A536B) Chrome/125.0 Mobile",
];
/// An access log has these in place of actions and genders.
const STATUSES: [u16; 4] = [200, 304, 404, 500];
const METHODS: [&str; 3] = ["GET", "POST", "HEAD"];

#[derive(Clone, Copy)]
enum Field {
    Time,
    Domain,
    Url,
    User,
    Action,
    Gender,
    Age,
    Country,
    Bytes,
    Latency,
    Agent,
}

/// Each field's name, and the chance that a varied line leaves it out.
const FIELDS: [(Field, &str, f32); 11] = [
    (Field::Time, "ts", 0.0),
    (Field::Domain, "domain", 0.0),
    (Field::Url, "url", 0.0),
    (Field::User, "user_id", 0.0),
    (Field::Action, "action", 0.0),
    (Field::Gender, "gender", 0.1),
    (Field::Age, "age", 0.3),
    (Field::Country, "country", 0.05),
    (Field::Bytes, "bytes", 0.0),
    (Field::Latency, "latency_ms", 0.1),
    (Field::Agent, "agent", 0.2),
];

impl Format {
    /// What a file or a body starts with.
    pub(crate) fn header(self) -> String {
        match self {
            Self::Csv => FIELDS.map(|(_, name, _)| name).join(",") + "\n",
            _ => String::new(),
        }
    }
}

/// The lines of one lap.
pub(crate) struct Lines<'a> {
    format: Format,
    events: Events<'a>,
    calendar: Calendar,
    minutes_later: u64,
    /// Drives key order and omissions. It is separate from the events' generator, so that every format
    /// writes the same events.
    layout: Rng,
    /// Where in the buffer the latest time starts.
    time_at: usize,
}

impl<'a> Lines<'a> {
    pub fn new(workload: &'a Workload, lap: u64) -> Result<Self> {
        workload.check()?;
        Ok(Self {
            format: workload.format,
            events: workload.events(),
            calendar: Calendar::new(workload.format),
            minutes_later: lap * workload.lap_minutes(),
            layout: Rng::with_seed(!workload.seed),
            time_at: 0,
        })
    }

    /// Appends a line. Returns its event, and where in `out` its time starts.
    pub fn write_next(&mut self, out: &mut Vec<u8>) -> Result<(Event, usize)> {
        let event = self.events.draw();
        match self.format {
            Format::Json | Format::Varied => self.json(&event, out)?,
            Format::Csv => self.csv(&event, out)?,
            Format::Access => self.access(&event, out)?,
        }
        out.push(b'\n');
        Ok((event, self.time_at))
    }

    fn json(&mut self, event: &Event, out: &mut Vec<u8>) -> Result<()> {
        let (mut fields, is_varied) = (FIELDS, self.format == Format::Varied);
        if is_varied {
            self.layout.shuffle(&mut fields);
        }
        let mut separator = '{';
        for (field, name, absence) in fields {
            if is_varied && self.layout.f32() < absence {
                continue;
            }
            write!(out, "{separator}\"{name}\":")?;
            let is_text = !matches!(field, Field::Age | Field::Bytes | Field::Latency);
            self.value(field, event, is_text, out)?;
            separator = ',';
        }
        out.push(b'}');
        Ok(())
    }

    fn csv(&mut self, event: &Event, out: &mut Vec<u8>) -> Result<()> {
        for (field, ..) in FIELDS {
            let has_comma = matches!(field, Field::Agent) && agent(event).contains(',');
            self.value(field, event, has_comma, out)?;
            out.push(b',');
        }
        out.pop();
        Ok(())
    }

    fn access(&mut self, event: &Event, out: &mut Vec<u8>) -> Result<()> {
        write!(out, "{} - - [", event.user.address())?;
        self.time_in_seconds(event, out)?;
        write!(out, " +0000] \"{} ", METHODS[event.gender])?;
        self.value(Field::Url, event, false, out)?;
        let (status, Event { bytes, domain, .. }) = (STATUSES[event.action], event);
        Ok(write!(out, " HTTP/1.1\" {status} {bytes} \"https://{domain}/\" \"{}\"", agent(event))?)
    }

    fn value(
        &mut self,
        field: Field,
        event: &Event,
        quoted: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.extend(quoted.then_some(b'"'));
        match field {
            Field::Time => {
                self.time_in_seconds(event, out)?;
                write!(out, ".{:03}Z", event.millis % 1_000)
            }
            Field::Domain => write!(out, "{}", event.domain),
            Field::Url => write!(out, "/articles/{}/{}", event.domain.0, event.page),
            Field::User => write!(out, "{}", event.user),
            Field::Action => out.write_all(ACTIONS[event.action].as_bytes()),
            Field::Gender => out.write_all(GENDERS[event.gender].as_bytes()),
            Field::Age => write!(out, "{}", event.age),
            Field::Country => out.write_all(COUNTRY_CODES[event.country].as_bytes()),
            Field::Bytes => write!(out, "{}", event.bytes),
            Field::Latency => write!(out, "{}", f64::from(event.latency_hundredths) / 100.0),
            Field::Agent => out.write_all(agent(event).as_bytes()),
        }?;
        out.extend(quoted.then_some(b'"'));
        Ok(())
    }

    fn time_in_seconds(&mut self, event: &Event, out: &mut Vec<u8>) -> Result<()> {
        self.time_at = out.len();
        out.resize(self.time_at + self.calendar.width(), 0);
        self.calendar
            .stamp(event.millis / 60_000 + self.minutes_later, &mut out[self.time_at..])?;
        Ok(write!(out, ":{:02}", event.millis / 1_000 % 60)?)
    }
}

impl User {
    pub(super) fn address(self) -> Ipv4Addr {
        Ipv4Addr::from(self.scattered() as u32)
    }
}

fn agent(event: &Event) -> &'static str {
    AGENTS[event.user.0 as usize % AGENTS.len()]
}
