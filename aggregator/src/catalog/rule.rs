//! A rule's definition, and the statements that change it.
//!
//! A rule's output is a stream with the rule's own name and id, so views and rules read it as they
//! would any other.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::change::{Change, remember};
use super::{Catalog, RuleEntry, Stream, StreamColumn};
use crate::rule::{self, Plan, Source, Streams};
use crate::sql::statement::{CreateRule, IfExists, Setting, Statement};
use crate::sql::{self, Name, SqlError};
use crate::value::MICROS_PER_SECOND;

const MAX_RULES: usize = 10_000;
const MAX_URL_BYTES: usize = 2 << 10;

#[derive(Debug, Clone)]
pub struct Rule {
    pub id: u64,
    /// Another id, which is new for each definition.
    pub revision: u64,
    /// In a cluster this picks the partition that runs it. Rules that first read one stream share it.
    pub home: u64,
    pub name: String,
    /// The present definition, as a statement that would create it.
    pub sql: String,
    pub lateness_micros: i64,
    pub idle_micros: i64,
    pub webhook: Option<String>,
    pub plan: Plan,
}

impl Rule {
    /// The ids of the streams that it reads, each once, in ascending order.
    pub fn streams(&self) -> Vec<u64> {
        BTreeSet::from_iter(self.plan.inputs.iter().map(|input| input.stream)).into_iter().collect()
    }

    /// The rule that `definition` describes, with no ids yet.
    fn new(definition: &CreateRule, streams: Streams<'_>) -> Result<Self, SqlError> {
        let (mut lateness_micros, mut idle_micros) =
            (10 * MICROS_PER_SECOND, 5 * MICROS_PER_SECOND);
        let (mut within, mut webhook) = (None, None);
        for Setting { name, value } in &definition.options {
            let micros = || match sql::parse_duration(value) {
                Ok(length) => Ok(length.as_micros() as i64),
                Err(cause) => Err(name.error(format!("{}: {cause}", name.text))),
            };
            match name.text.as_str() {
                "lateness" => lateness_micros = micros()?,
                "idle" => idle_micros = micros()?,
                "within" => within = Some((name, micros()?)),
                "webhook" if is_web_address(value) => webhook = Some(value.clone()),
                "webhook" => return Err(name.error(
                    "a webhook is an http:// or https:// address of at most 2 KiB, with no spaces",
                )),
                _ => {
                    return Err(
                        name.unknown("rule option", ["lateness", "idle", "within", "webhook"])
                    );
                }
            }
        }
        let plan = rule::plan(&definition.query, streams, within.map(|(_, micros)| micros))?;
        if let Some((name, _)) = within.filter(|_| !matches!(plan.source, Source::Pattern(_))) {
            return Err(
                name.error("within bounds a MATCH_RECOGNIZE, and this rule has none; remove it")
            );
        }
        let (name, sql) = (definition.name.text.clone(), definition.sql.clone());
        Ok(Self {
            id: 0,
            revision: 0,
            home: 0,
            name,
            sql,
            lateness_micros,
            idle_micros,
            webhook,
            plan,
        })
    }

    /// Plans a rule again from the SQL that was kept for it.
    pub(super) fn again(
        text: &str,
        streams: &(dyn Fn(&Name) -> Result<Stream, SqlError> + Sync),
    ) -> Result<Self, SqlError> {
        let mut planned = None;
        sql::each_statement(text, |statement| {
            if let Statement::CreateRule(definition) = statement {
                planned = Some(Self::new(&definition, streams)?);
            }
            Ok(())
        })?;
        planned.ok_or_else(|| SqlError::new("expected CREATE RULE"))
    }

    fn matches(&self, other: &Self) -> bool {
        (self.lateness_micros, self.idle_micros, &self.webhook, &self.plan)
            == (other.lateness_micros, other.idle_micros, &other.webhook, &other.plan)
    }

    fn output(&self) -> Stream {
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

impl Change<'_> {
    pub fn create_rule(&mut self, definition: &CreateRule) -> Result<String, SqlError> {
        let CreateRule { name, if_exists, .. } = definition;
        let streams = |name: &Name| self.stream(name).map(|stream| Stream::clone(stream));
        let mut rule = Rule::new(definition, &streams)?;
        let Some(RuleEntry { rule: old, earlier }) = self.catalog.rules.get(&name.text) else {
            self.check_new_name(name)?;
            if self.catalog.rules.len() >= MAX_RULES {
                return Err(name.error(format!(
                    "there are {MAX_RULES} rules, which is the limit; DROP some first"
                )));
            }
            let first = rule.plan.inputs[0].stream;
            rule.home = self.catalog.rule_by_id(first).map_or(first, |upstream| upstream.home);
            rule.id = self.catalog.new_id();
            self.put_rule(rule, Vec::new());
            return Ok(format!("created rule {}", name.text));
        };
        let was_so = |sql: &String| Rule::again(sql, &streams).is_ok_and(|was| was.matches(&rule));
        let unchanged = match if_exists {
            IfExists::Keep => true,
            _ if old.sql == rule.sql || was_so(&old.sql) => true,
            IfExists::MustMatch => earlier.iter().any(was_so),
            IfExists::Replace => false,
        };
        if unchanged {
            return Ok(format!("rule {} is unchanged", name.text));
        }
        let columns = old.output().columns;
        if rule.output().columns != columns {
            let columns: Vec<String> = columns.iter().map(ToString::to_string).collect();
            return Err(name.error(format!(
                "rule \"{}\" already exists, and its output columns cannot change from ({}); select those, or use a new name",
                name.text,
                columns.join(", ")
            )));
        }
        if *if_exists != IfExists::Replace {
            return Err(name.error(format!(
                "rule \"{}\" already exists with another definition; use CREATE OR REPLACE RULE",
                name.text
            )));
        }
        if self.catalog.depends_on(&rule, old.id) {
            return Err(name.error(format!(
                "rule \"{}\" would read its own output, which makes a cycle; read a stream that does not come from it",
                name.text
            )));
        }
        (rule.id, rule.home) = (old.id, old.home);
        self.put_rule(rule, remember(earlier, &old.sql));
        Ok(format!("replaced rule {}", name.text))
    }

    /// A file that replaces a rule twice leaves it running as it was when it is applied again.
    fn put_rule(&mut self, mut rule: Rule, earlier: Vec<String>) {
        let before =
            self.before.rule(&rule.name).filter(|old| old.id == rule.id && old.matches(&rule));
        rule.revision = before.map_or_else(|| self.catalog.new_id(), |before| before.revision);
        self.catalog.put_stream(rule.output());
        self.catalog.rules.insert(rule.name.clone(), RuleEntry { rule: Arc::new(rule), earlier });
    }

    pub fn drop_rule(&mut self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        if self.catalog.rules.remove(&name.text).is_some() {
            self.remove_stream("rule", name)?;
            return Ok(format!("dropped rule {}", name.text));
        }
        match self.catalog.kind_of(&name.text) {
            Some(kind) => Err(Self::other_kind(name, kind)),
            None if if_exists => Ok(format!("rule {} does not exist", name.text)),
            None => Err(name.unknown("rule", self.catalog.rules.keys().map(String::as_str))),
        }
    }
}

impl Catalog {
    /// Whether anything that `rule` reads comes from `stream`.
    fn depends_on(&self, rule: &Rule, stream: u64) -> bool {
        let (mut unvisited, mut seen) = (rule.streams(), BTreeSet::new());
        while let Some(next) = unvisited.pop() {
            if seen.insert(next) {
                unvisited.extend(self.rule_by_id(next).iter().flat_map(|rule| rule.streams()));
            }
        }
        seen.contains(&stream)
    }

    fn rule_by_id(&self, id: u64) -> Option<&Arc<Rule>> {
        self.rules().find(|rule| rule.id == id)
    }
}
