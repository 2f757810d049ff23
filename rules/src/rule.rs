//! A rule's definition.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_sql::lookup::Table;
use cougar_sql::stream::{Stream, StreamColumn, identifier};
use cougar_sql::syntax::address::web_address;
use cougar_sql::syntax::parameter::Parameter;
use cougar_sql::syntax::statement::{CreateRule, Setting, Statement};
use cougar_sql::template::Template;
use cougar_sql::value::MICROS_PER_SECOND;
use cougar_sql::{SqlError, each_statement};

use jiff::tz::TimeZone;

use crate::Timer;
use crate::plan::{self, Input, Inputs, OperatorPlan, Plan, Source};

const OPTIONS: [&str; 9] = [
    "lateness",
    "idle",
    "max_wait",
    "within",
    "on_expiry",
    "timezone",
    "webhook",
    "notify",
    "message",
];

#[derive(Debug, Clone)]
pub struct Rule {
    pub id: u64,
    /// Identifies this definition. It changes when the rule is replaced, while `id` stays.
    pub revision: u64,
    /// In a cluster this picks the partition that runs it. It is the id of the stream at the
    /// start of its chain of first inputs, so a chain of rules runs in one place.
    pub home: u64,
    pub name: String,
    /// The present definition, as a statement that would create it.
    pub sql: String,
    pub clock: ClockOptions,
    /// Whether it has `max_wait` among its options, which the first release cannot read.
    pub sets_max_wait: bool,
    /// Whether it has `on_expiry` there, which releases before alerts cannot read.
    pub sets_on_expiry: bool,
    pub destination: Option<Destination>,
    pub message: Option<Template>,
    pub parameters: Vec<Parameter>,
    /// Where `sql` goes on after those.
    pub body_at: usize,
    pub plan: Plan,
}

/// Who is sent a rule's rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    Webhook(String),
    /// By its name.
    Receiver(String),
}

/// The options that decide how a rule's clock moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClockOptions {
    pub lateness_micros: i64,
    pub idle_micros: i64,
    pub max_wait_micros: i64,
}

impl Rule {
    /// The ids of the streams and timers that it reads, each once, in ascending order.
    pub fn streams(&self) -> Vec<u64> {
        BTreeSet::from_iter(self.plan.all_inputs().filter_map(Input::stream)).into_iter().collect()
    }

    pub fn timers(&self) -> impl Iterator<Item = &Timer> {
        self.plan.all_inputs().filter_map(|input| match &input.source {
            Source::Timer(timer) => Some(timer),
            _ => None,
        })
    }

    /// The lookup tables that it joins.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.plan.all_inputs().flat_map(|input| &input.lookups).map(|lookup| &lookup.table)
    }

    /// The name of the receiver that it notifies.
    pub fn receiver(&self) -> Option<&str> {
        match &self.destination {
            Some(Destination::Receiver(name)) => Some(name),
            _ => None,
        }
    }

    /// Whether it has a form that came with alerts, which earlier releases cannot plan.
    pub fn has_later_forms(&self) -> bool {
        !self.parameters.is_empty()
            || self.receiver().is_some()
            || self.sets_on_expiry
            || self.plan.grouping().is_some()
            || self.plan.inputs.iter().any(|input| !matches!(input.source, Source::Stream(_)))
    }

    /// The rule that `definition` describes, with no ids yet.
    pub fn new(definition: &CreateRule, inputs: Inputs<'_>) -> Result<Self, SqlError> {
        let CreateRule { name, parameters, options, query, sql, body_at, .. } = definition;
        if let Some(Setting { name, .. }) =
            options.iter().find(|it| !OPTIONS.contains(&&*it.name.text))
        {
            return Err(name.unknown("rule option", OPTIONS));
        }
        let option = |name: &str| options.iter().find(|it| it.name.text == name);
        let micros =
            |name| option(name).map(|it| it.duration().map(|it| it.as_micros() as i64)).transpose();
        let planned = plan::Options {
            within_micros: micros("within")?,
            on_expiry: option("on_expiry").map_or(Ok(false), Setting::boolean)?,
            zone: option("timezone").map_or(Ok(TimeZone::UTC), zone)?,
        };
        let plan = plan::plan(query, inputs, &planned)?;
        let streams = || plan.all_inputs().filter_map(Input::stream);
        for (name, is_needless, cause) in [
            (
                "within",
                !matches!(plan.operator, OperatorPlan::Pattern(_)),
                "bounds a MATCH_RECOGNIZE",
            ),
            (
                "on_expiry",
                planned.on_expiry && !plan.waits_for_peers(),
                "is for a window with RANGE INTERVAL",
            ),
            ("timezone", !streams().any(Timer::is_id), "is for a timer"),
            ("message", option("notify").is_none(), "is for a receiver in notify"),
        ] {
            if let Some(it) = option(name).filter(|_| is_needless) {
                return Err(it
                    .name
                    .error(format!("{name} {cause}, and this rule has none; remove it")));
            }
        }
        let destination = match (option("webhook"), option("notify")) {
            (Some(_), Some(it)) => {
                return Err(it.name.error("a rule has webhook or notify; remove one"));
            }
            (None, Some(it)) if it.value.contains(',') => {
                return Err(it
                    .name
                    .error("a rule notifies one receiver; only an alert takes several"));
            }
            (Some(webhook), None) => Some(Destination::Webhook(web_address(webhook)?)),
            (None, notify) => notify.map(|it| Destination::Receiver(it.value.trim().into())),
        };
        let columns = Vec::from_iter(plan.columns().iter().map(|column| column.name.as_str()));
        let message = option("message").map(|it| {
            let message = Template::new(it)?;
            message.check(&columns).map(|()| message).map_err(|cause| it.name.error(cause))
        });
        // Ticks come in order, and nothing else moves such a rule's clock.
        let is_punctual = streams().count() == 1
            && streams().all(Timer::is_id)
            && plan.timed_reach_micros() == 0
            && !plan.waits_for_peers();
        let seconds = |name, default: i64| Ok(micros(name)?.unwrap_or(default * MICROS_PER_SECOND));
        Ok(Self {
            id: 0,
            revision: 0,
            home: 0,
            name: name.text.clone(),
            sql: sql.clone(),
            clock: ClockOptions {
                lateness_micros: seconds("lateness", if is_punctual { 0 } else { 10 })?,
                idle_micros: seconds("idle", 5)?,
                max_wait_micros: seconds("max_wait", 300)?,
            },
            sets_max_wait: option("max_wait").is_some(),
            sets_on_expiry: option("on_expiry").is_some(),
            destination,
            message: message.transpose()?,
            parameters: parameters.clone(),
            body_at: *body_at,
            plan,
        })
    }

    /// Its SQL, with these in place of its parameters.
    pub fn sql_with(&self, parameters: &[Parameter]) -> String {
        let declared = Vec::from_iter(parameters.iter().map(Parameter::to_string)).join(", ");
        format!("CREATE RULE {} ({declared}) {}", identifier(&self.name), &self.sql[self.body_at..])
    }

    /// Plans a rule again from the SQL that was kept for it.
    pub fn from_sql(text: &str, inputs: Inputs<'_>) -> Result<Self, SqlError> {
        let mut planned = None;
        each_statement(text, |statement| {
            if let Statement::CreateRule(definition) = statement {
                planned = Some(Self::new(&definition, inputs)?);
            }
            Ok(())
        })?;
        planned.ok_or_else(|| SqlError::new("expected CREATE RULE"))
    }

    /// Whether the two mean the same, however they are written.
    pub fn matches(&self, other: &Self) -> bool {
        (self.clock, &self.parameters, &self.plan) == (other.clock, &other.parameters, &other.plan)
            && (&self.destination, &self.message) == (&other.destination, &other.message)
    }

    /// Its rows, as a stream with its own name and id.
    pub fn output(&self) -> Stream {
        let columns = self.plan.columns().iter().map(|column| StreamColumn {
            name: column.name.clone(),
            data_type: column.expr.data_type(),
            from: None,
        });
        let (name, sql) = (self.name.clone(), self.sql.clone());
        Stream {
            id: self.id,
            name,
            sql,
            columns: columns.collect(),
            time: self.plan.time(),
            ..Stream::default()
        }
    }
}

fn zone(Setting { name, value }: &Setting) -> Result<TimeZone, SqlError> {
    TimeZone::get(value).map_err(|_| {
        name.error(format!("\"{value:.60}\" is not an IANA zone such as America/New_York"))
    })
}
