//! What an expression needs of a time: all of it, only its step, or only its side of a bound.
//!
//! A planner can then read `date_trunc('day', time)` from daily roll-ups, and tell when a view's buckets
//! are too wide for a question. The time is a bucket's start, and so a whole second.

use std::cell::RefCell;

use jiff::tz::TimeZone;

use super::function::zone::instant_of;
use super::function::{Call, Math};
use super::{Arithmetic, Comparison, Expr, Operation};
use crate::span::gcd;
use crate::value::{MICROS_PER_SECOND, Value};

const DAY: i64 = 86_400;

#[derive(Debug, Clone, PartialEq)]
pub enum TimeUse {
    Exact,
    /// It is read in a zone that is not known until the statement runs.
    AnyZone,
    /// The result is the same throughout a step.
    Step(Grain),
    /// A comparison with `written`. `micros` is the first instant on its later side.
    Bound {
        written: i64,
        micros: i64,
        is_upper: bool,
    },
}

/// Steps of the clock and calendar in a zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Grain {
    pub width: Width,
    pub zone: TimeZone,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Width {
    /// It divides a day.
    Seconds(i64),
    Week,
    Month,
}

impl Width {
    /// The widest whose steps each lie within one of these and within one of `other`'s.
    fn common(self, other: Self) -> Self {
        let seconds = |width| if let Self::Seconds(seconds) = width { seconds } else { DAY };
        if self == other { self } else { Self::Seconds(gcd(seconds(self), seconds(other))) }
    }

    /// Steps that have an edge at each multiple of `seconds`.
    fn dividing(seconds: i64) -> Self {
        Self::Seconds(gcd(seconds, DAY))
    }
}

impl Grain {
    /// The widest that serves both, if they are in one zone.
    pub fn common(&self, other: &Self) -> Option<Self> {
        (self.zone == other.zone)
            .then(|| Self { width: self.width.common(other.width), zone: self.zone.clone() })
    }
}

/// What a clock in `zone` reads at the time, plus some seconds.
#[derive(Clone)]
struct Clock {
    zone: TimeZone,
    shift: i64,
}

/// What is known of a step's result.
#[derive(Clone)]
enum Fact {
    Constant(Value),
    Reading(Clock),
    /// The reading in seconds since 1970, divided by this.
    Epoch(Clock, i64),
    /// Its one use of the time has been noted, and no two steps give the same result.
    NamesSteps,
    /// Any uses of the time in it have been noted.
    Other,
}

impl Expr {
    /// All that it does with the time in field `column`.
    pub fn time_uses(&self, column: usize) -> Vec<TimeUse> {
        self.analyse(column).0
    }

    /// Whether it has one use of that time, and a different result for each step of that use.
    pub fn tells_steps_apart(&self, column: usize) -> bool {
        self.as_column() == Some(column) || matches!(self.analyse(column).1, Fact::NamesSteps)
    }

    fn analyse(&self, column: usize) -> (Vec<TimeUse>, Fact) {
        let uses = RefCell::new(Vec::new());
        let note_exact = |facts: &[Fact]| {
            let is_exact =
                facts.iter().any(|fact| matches!(fact, Fact::Reading(_) | Fact::Epoch(..)));
            uses.borrow_mut().extend(is_exact.then_some(TimeUse::Exact));
            Fact::Other
        };
        let in_utc = || Fact::Reading(Clock { zone: TimeZone::UTC, shift: 0 });
        let fact = self.run(
            |index, _| if index == column { in_utc() } else { Fact::Other },
            |value, _| Fact::Constant(value.clone()),
            |operation, operands, _| {
                let deduced = deduce(operation, operands, &mut uses.borrow_mut());
                deduced.unwrap_or_else(|| note_exact(operands))
            },
        );
        note_exact(std::slice::from_ref(&fact));
        (uses.into_inner(), fact)
    }
}

/// `None` for an operation that needs its operands exactly.
fn deduce(operation: &Operation, operands: &[Fact], uses: &mut Vec<TimeUse>) -> Option<Fact> {
    use Fact::{Constant, Epoch, NamesSteps, Reading};
    let whole =
        |value: &Value| value.as_f64().filter(|it| (1.0..1e12).contains(it) && it.fract() == 0.0);
    match (operation, operands) {
        (Operation::Call(call), _) => {
            let deduced = deduce_call(call, operands, uses);
            let is_zoned = matches!(
                (call.name, operands),
                ("to_zone" | "from_zone", [Reading(_), _]) | ("date_trunc", [_, Reading(_), _])
            );
            let is_unknown = deduced.is_none() && is_zoned && call.zone != Some(TimeZone::UTC);
            uses.extend(is_unknown.then_some(TimeUse::AnyZone));
            deduced
        }
        (
            Operation::Arithmetic(Arithmetic::Add),
            [Reading(clock), Constant(Value::Int(micros))],
        ) => {
            let shift = clock.shift.checked_add(seconds(*micros)?)?;
            Some(Reading(Clock { shift, ..clock.clone() }))
        }
        (Operation::Convert, [Epoch(clock, 1)]) => Some(Epoch(clock.clone(), 1)),
        (Operation::Arithmetic(Arithmetic::Divide), [Epoch(clock, 1), Constant(by)]) => {
            Some(Epoch(clock.clone(), whole(by)? as i64))
        }
        (Operation::Math(Math::Floor), [Epoch(clock, by)]) if *by > 1 => {
            Some(clock.steps(Width::dividing(*by), DAY % by == 0, uses))
        }
        (Operation::Arithmetic(Arithmetic::Multiply), [NamesSteps, Constant(by)]) => {
            whole(by).map(|_| NamesSteps)
        }
        (Operation::CompareWith(how, Value::Time(micros)), [Reading(clock)])
        | (Operation::Compare(how), [Reading(clock), Constant(Value::Time(micros))]) => {
            clock.bound(*how, *micros, uses)
        }
        (Operation::Compare(how), [Constant(Value::Time(micros)), Reading(clock)]) => {
            clock.bound(how.mirrored(), *micros, uses)
        }
        (Operation::CompareWith(how, number), [Epoch(clock, 1)]) => {
            clock.bound(*how, whole(number)? as i64 * MICROS_PER_SECOND, uses)
        }
        _ => None,
    }
}

fn deduce_call(call: &Call, operands: &[Fact], uses: &mut Vec<TimeUse>) -> Option<Fact> {
    use Fact::{Constant, Epoch, NamesSteps, Reading};
    let zoned = |clock: &Clock| {
        let is_plain = clock.zone == TimeZone::UTC && clock.shift == 0;
        Some(Clock { zone: call.zone.clone().filter(|_| is_plain)?, shift: 0 })
    };
    Some(match (call.name, operands) {
        ("to_zone", [Reading(clock), Constant(_)]) => Reading(zoned(clock)?),
        ("date", [Reading(clock)]) => clock.steps(Width::Seconds(DAY), true, uses),
        ("date_trunc", [Constant(Value::Text(unit)), Reading(clock), zone @ ..]) => {
            let clock = if zone.is_empty() { clock.clone() } else { zoned(clock)? };
            clock.steps(
                width_of(unit)?,
                matches!(&**unit, "minute" | "hour" | "day" | "week" | "month"),
                uses,
            )
        }
        ("date_part", [Constant(Value::Text(field)), Reading(clock)]) if field == "epoch" => {
            Epoch(clock.clone(), 1)
        }
        ("date_part", [Constant(Value::Text(field)), Reading(clock)]) => {
            clock.steps(width_of(field)?, false, uses)
        }
        (
            "date_bin",
            [Constant(Value::Int(stride)), Reading(clock), Constant(Value::Time(origin))],
        ) => {
            let stride = seconds(*stride)?;
            let width = Width::dividing(gcd(stride, seconds((*origin).into())?));
            clock.steps(width, width == Width::Seconds(stride), uses)
        }
        ("to_char", [Reading(clock), Constant(Value::Text(pattern))]) => {
            let pattern = pattern.to_uppercase();
            let has = |fields: &[&str]| fields.iter().any(|field| pattern.contains(field));
            // With minutes it is a bucket's label, and not a step.
            let width = (!has(&["MI", "SS"]))
                .then(|| if has(&["HH", "AM", "PM", "A.M", "P.M"]) { 3_600 } else { DAY })?;
            clock.steps(Width::Seconds(width), false, uses)
        }
        ("text" | "date_text" | "local_text" | "to_timestamp", [NamesSteps]) => NamesSteps,
        _ => return None,
    })
}

fn seconds(micros: i128) -> Option<i64> {
    i64::try_from(micros)
        .ok()
        .filter(|it| it % MICROS_PER_SECOND == 0)
        .map(|it| it / MICROS_PER_SECOND)
}

fn width_of(field: &str) -> Option<Width> {
    Some(match field {
        "minute" => Width::Seconds(60),
        "hour" => Width::Seconds(3_600),
        "day" | "dow" | "isodow" | "doy" => Width::Seconds(DAY),
        "week" | "isoyear" => Width::Week,
        "month" | "quarter" | "year" | "decade" | "century" | "millennium" => Width::Month,
        _ => return None,
    })
}

impl Clock {
    /// Notes a use of this clock's steps, whose result may name them.
    fn steps(&self, width: Width, names_them: bool, uses: &mut Vec<TimeUse>) -> Fact {
        let own = if self.shift == 0 { width } else { width.common(Width::dividing(self.shift)) };
        uses.push(TimeUse::Step(Grain { width: own, zone: self.zone.clone() }));
        // When clocks go back, two steps have one reading.
        let may_repeat =
            self.zone != TimeZone::UTC && matches!(width, Width::Seconds(it) if it < DAY);
        if names_them && own == width && !may_repeat { Fact::NamesSteps } else { Fact::Other }
    }

    fn bound(&self, how: Comparison, reading: i64, uses: &mut Vec<TimeUse>) -> Option<Fact> {
        let (is_upper, past) = match how {
            Comparison::Equal | Comparison::NotEqual => return None,
            Comparison::GreaterOrEqual => (false, 0),
            Comparison::Greater => (false, 1),
            Comparison::Less => (true, 0),
            Comparison::LessOrEqual => (true, 1),
        };
        let written = instant_of(
            &self.zone,
            reading.checked_sub(self.shift.checked_mul(MICROS_PER_SECOND)?)?,
        )?;
        uses.push(TimeUse::Bound { written, micros: written + past, is_upper });
        // When clocks go back, they can cross a bound twice.
        (self.zone == TimeZone::UTC).then_some(Fact::Other)
    }
}
