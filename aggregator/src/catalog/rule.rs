//! The statements that change rules.
//!
//! A rule's output is a stream with the rule's own name and id, so views and rules read it as they
//! would any other.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_rules::plan::Inputs;
use cougar_sql::syntax::statement::{CreateRule, IfExists};
use cougar_sql::{Name, SqlError, ast};

use super::change::{Change, remember};
use super::readers::input_widths;
use super::{Catalog, FollowUp, Rule, RuleEntry, Stream};

const MAX_RULES: usize = 10_000;

impl Change<'_> {
    pub fn create_rule(&mut self, definition: &CreateRule) -> Result<String, SqlError> {
        let CreateRule { name, if_exists, .. } = definition;
        let streams = |name: &Name| self.stream(name).map(|stream| Stream::clone(stream));
        let inputs =
            Inputs { streams: &streams, tables: &|name| self.catalog.table(name).cloned() };
        let mut rule = Rule::new(definition, inputs)?;
        rule.receiver().iter().try_for_each(|it| self.check_receiver(it, &definition.options))?;
        let Some(RuleEntry { rule: old, earlier }) = self.catalog.rules.get(&name.text) else {
            self.check_new_name(name)?;
            if self.catalog.rules.len() >= MAX_RULES {
                return Err(name.error(format!(
                    "there are {MAX_RULES} rules, which is the limit; DROP some first"
                )));
            }
            let first = rule.plan.all_inputs().find_map(|input| input.stream()).unwrap_or_default();
            rule.home = self.catalog.rule_by_id(first).map_or(first, |upstream| upstream.home);
            rule.id = self.catalog.new_id();
            self.put_rule(rule, Vec::new());
            return Ok(format!("created rule {}", name.text));
        };
        let was_so = |sql: &String| Rule::from_sql(sql, inputs).is_ok_and(|was| was.matches(&rule));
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
        if self.catalog.upstream(rule.streams()).contains(&old.id) {
            return Err(name.error(format!(
                "rule \"{}\" would read its own output, which makes a cycle; read a stream that does not come from it",
                name.text
            )));
        }
        // A column that an input has gained since must not cost the same SELECT its state.
        if Rule::from_sql(&old.sql, inputs).is_ok_and(|was| was.plan == rule.plan) {
            rule.plan = old.plan.clone();
        }
        (rule.id, rule.home) = (old.id, old.home);
        self.put_rule(rule, remember(earlier, &old.sql));
        self.follow_up(FollowUp::ReplacedRule(name.text.clone()));
        Ok(format!("replaced rule {}", name.text))
    }

    /// Replaces the rule with one that has these values for its parameters.
    pub fn alter_rule(
        &mut self,
        name: &Name,
        values: &[(Name, ast::Expr)],
    ) -> Result<String, SqlError> {
        let Some(RuleEntry { rule: old, earlier }) = self.catalog.rules.get(&name.text) else {
            return Err(name.unknown("rule", self.catalog.rules.keys().map(String::as_str)));
        };
        let mut parameters = old.parameters.clone();
        for (parameter, value) in values {
            let unknown =
                || parameter.unknown("parameter", old.parameters.iter().map(|it| &*it.name));
            let found = parameters.iter_mut().find(|it| it.name == parameter.text);
            found.ok_or_else(unknown)?.set(value)?;
        }
        if parameters == old.parameters {
            return Ok(format!("rule {} is unchanged", name.text));
        }
        let refusal = |cause: &str| name.error(format!("the rule cannot take this value: {cause}"));
        let rule = self.catalog.replan_rule(&old.sql_with(&parameters), &input_widths(old));
        let rule = rule.map_err(|cause| refusal(cause.message()))?;
        if rule.output().columns != old.output().columns {
            return Err(refusal("its output columns would change"));
        }
        self.put_rule(Rule { id: old.id, home: old.home, ..rule }, remember(earlier, &old.sql));
        self.follow_up(FollowUp::ReplacedRule(name.text.clone()));
        Ok(format!("altered rule {}", name.text))
    }

    /// Keeps the revision if the rule means what it did before these statements. So applying a file
    /// again does not restart a rule that the file replaces twice.
    pub fn put_rule(&mut self, mut rule: Rule, earlier: Vec<String>) {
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
    /// These streams, and all that they are made from through any chain of rules.
    pub fn upstream(&self, streams: Vec<u64>) -> BTreeSet<u64> {
        let (mut unvisited, mut seen) = (streams, BTreeSet::new());
        while let Some(next) = unvisited.pop() {
            if seen.insert(next) {
                unvisited.extend(self.rule_by_id(next).iter().flat_map(|rule| rule.streams()));
            }
        }
        seen
    }

    pub fn rule_by_id(&self, id: u64) -> Option<&Arc<Rule>> {
        self.rules().find(|rule| rule.id == id)
    }
}
