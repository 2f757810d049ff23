//! A rule's definition.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_sql::lookup::Table;
use cougar_sql::stream::{Stream, StreamColumn};
use cougar_sql::syntax::statement::{CreateRule, Setting, Statement};
use cougar_sql::value::MICROS_PER_SECOND;
use cougar_sql::{SqlError, each_statement, parse_duration};

use crate::plan::{self, Inputs, OperatorPlan, Plan};

const MAX_URL_BYTES: usize = 2 << 10;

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
    pub webhook: Option<String>,
    pub plan: Plan,
}

/// The options that decide how a rule's clock moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClockOptions {
    pub lateness_micros: i64,
    pub idle_micros: i64,
    pub max_wait_micros: i64,
}

impl Rule {
    /// The ids of the streams that it reads, each once, in ascending order.
    pub fn streams(&self) -> Vec<u64> {
        BTreeSet::from_iter(self.plan.inputs.iter().map(|input| input.stream)).into_iter().collect()
    }

    /// The lookup tables that it joins.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.plan.inputs.iter().flat_map(|input| &input.lookups).map(|lookup| &lookup.table)
    }

    /// The rule that `definition` describes, with no ids yet.
    pub fn new(definition: &CreateRule, inputs: Inputs<'_>) -> Result<Self, SqlError> {
        let (mut lateness_micros, mut idle_micros) =
            (10 * MICROS_PER_SECOND, 5 * MICROS_PER_SECOND);
        let (mut max_wait, mut within, mut webhook) = (None, None, None);
        for Setting { name, value } in &definition.options {
            let micros = || match parse_duration(value) {
                Ok(length) => Ok(length.as_micros() as i64),
                Err(cause) => Err(name.error(format!("{}: {cause}", name.text))),
            };
            match name.text.as_str() {
                "lateness" => lateness_micros = micros()?,
                "idle" => idle_micros = micros()?,
                "max_wait" => max_wait = Some(micros()?),
                "within" => within = Some((name, micros()?)),
                "webhook" if is_web_address(value) => webhook = Some(value.clone()),
                "webhook" => return Err(name.error(
                    "a webhook is an http:// or https:// address of at most 2 KiB, with no spaces",
                )),
                _ => {
                    let known = ["lateness", "idle", "max_wait", "within", "webhook"];
                    return Err(name.unknown("rule option", known));
                }
            }
        }
        let plan = plan::plan(&definition.query, inputs, within.map(|(_, micros)| micros))?;
        if let Some((name, _)) =
            within.filter(|_| !matches!(plan.operator, OperatorPlan::Pattern(_)))
        {
            return Err(
                name.error("within bounds a MATCH_RECOGNIZE, and this rule has none; remove it")
            );
        }
        let (name, sql) = (definition.name.text.clone(), definition.sql.clone());
        let max_wait_micros = max_wait.unwrap_or(300 * MICROS_PER_SECOND);
        Ok(Self {
            id: 0,
            revision: 0,
            home: 0,
            name,
            sql,
            clock: ClockOptions { lateness_micros, idle_micros, max_wait_micros },
            sets_max_wait: max_wait.is_some(),
            webhook,
            plan,
        })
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
        (self.clock, &self.webhook, &self.plan) == (other.clock, &other.webhook, &other.plan)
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

fn is_web_address(text: &str) -> bool {
    let rest = text.strip_prefix("http://").or_else(|| text.strip_prefix("https://"));
    rest.is_some_and(|rest| {
        rest.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '[')
    }) && text.len() <= MAX_URL_BYTES
        && text.bytes().all(|byte| byte.is_ascii_graphic())
}
