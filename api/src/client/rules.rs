//! The calls about rules and alerts.

use std::io::{BufRead, BufReader, Lines};

use cougar_engine::{AlertsReport, RowsFrom, RuleReport, RuleRow};
use ureq::BodyReader;
use ureq::http::Method;

use super::events::{broke_off, problem};
use super::{Client, ClientError, Pace, escape};
use crate::wire;

/// What a subscription brings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pushed {
    Row(RuleRow),
    /// Rows may have been missed here, for this reason.
    Gap(String),
}

/// A rule's rows, until the node ends the stream.
pub struct Subscription {
    lines: Lines<BufReader<BodyReader<'static>>>,
    from: RowsFrom,
}

impl Client {
    pub fn rules(&self) -> Result<Vec<RuleReport>, ClientError> {
        Ok(self.get::<wire::RulesReply>("/v1/rules")?.rules)
    }

    pub fn rule(&self, name: &str) -> Result<RuleReport, ClientError> {
        self.get(&format!("/v1/rules/{}", escape(name)))
    }

    pub fn alerts(&self) -> Result<AlertsReport, ClientError> {
        self.get("/v1/alerts")
    }

    pub fn subscribe(&self, rule: &str, from: &RowsFrom) -> Result<Subscription, ClientError> {
        let parameter = match from {
            RowsFrom::Start => "after=0".into(),
            RowsFrom::Recent(rows) => format!("recent={rows}"),
            RowsFrom::After(id) => format!("after={}", escape(id)),
        };
        let request =
            self.request(Method::GET, &format!("/v1/subscribe/{}?{parameter}", escape(rule)));
        let body = self.send(request, (), Pace::Quick)?.into_body().into_reader();
        Ok(Subscription { lines: BufReader::new(body).lines(), from: from.clone() })
    }
}

impl Subscription {
    /// Where a new subscription would carry on from this one.
    pub fn resume_from(&self) -> &RowsFrom {
        &self.from
    }

    /// The next whole event, as its name, id and data. One that is cut short is not an event.
    fn event(&mut self) -> Option<Result<[String; 3], ClientError>> {
        let (mut fields, mut cursor) = (<[String; 3]>::default(), None);
        loop {
            let line = match self.lines.next()? {
                Ok(line) => line,
                Err(error) => return Some(Err(broke_off(&error))),
            };
            if line.is_empty() && !fields[2].is_empty() {
                return Some(Ok(fields));
            }
            if let Some(cursor) = cursor.take().filter(|_| line.is_empty()) {
                self.from = RowsFrom::After(cursor);
            }
            cursor = line.strip_prefix(wire::CURSOR_COMMENT).map(str::to_owned);
            for (field, prefix) in fields.iter_mut().zip(["event: ", "id: ", "data: "]) {
                line.strip_prefix(prefix).into_iter().for_each(|value| value.clone_into(field));
            }
        }
    }
}

impl Iterator for Subscription {
    type Item = Result<Pushed, ClientError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.event()?.and_then(|[name, id, json]| match name.as_str() {
            "error" => Err(ClientError::Failed(problem(&json))),
            "gap" => Ok(Pushed::Gap(problem(&json))),
            _ => {
                self.from = RowsFrom::After(id.clone());
                Ok(Pushed::Row(RuleRow { id, json }))
            }
        }))
    }
}
