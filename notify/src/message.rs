//! The bodies that Slack and Alertmanager take.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

const ALERTMANAGER_PATH: &str = "/api/v2/alerts";
/// Slack cuts a text at 40,000 characters, and asks for under 4,000.
const MAX_SLACK_CHARS: usize = 3_000;

/// An alert's instance, or a rule's row.
pub struct Message<'a> {
    /// The name of the alert or the rule.
    pub source: &'a str,
    /// The TEXT columns, and the others.
    pub labels: &'a BTreeMap<String, Option<String>>,
    pub values: &'a BTreeMap<String, Value>,
    /// From the option `message`.
    pub text: Option<&'a str>,
}

/// When an alert fired, and when it ends unless it is sent again.
#[derive(Clone, Copy)]
pub struct Period {
    pub start_micros: i64,
    pub end_micros: i64,
}

impl Message<'_> {
    /// Nothing in it can mention anyone, format text or have a link fetched.
    pub fn for_slack(&self, state: Option<&str>) -> Vec<u8> {
        let state = state.map(|state| format!("[{}] ", state.to_uppercase())).unwrap_or_default();
        let labels =
            self.labels.iter().map(|(name, it)| (name, it.as_deref().unwrap_or("null").into()));
        let cells = labels.chain(self.values.iter().map(|(name, value)| (name, plain(value))));
        let cells = Vec::from_iter(cells.map(|(name, value)| format!("{name}={value}"))).join(", ");
        let text =
            format!("{state}{}: {:.MAX_SLACK_CHARS$}", self.source, self.text.unwrap_or(&cells));
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body =
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false});
        body.to_string().into()
    }

    /// Without a period, Alertmanager ends it after its own `resolve_timeout`.
    pub fn for_alertmanager(&self, period: Option<Period>) -> Value {
        let mut labels = BTreeMap::from([("alertname".to_owned(), self.source.to_owned())]);
        for (name, value) in self.labels {
            // It drops an empty label, which would make one alert of empty text and NULL.
            match value.as_deref() {
                Some("") => insert(&mut labels, &format!("{name}_empty"), "true".into()),
                Some(text) => insert(&mut labels, name, text.into()),
                None => {}
            }
        }
        let mut annotations =
            BTreeMap::from_iter(self.text.map(|it| ("summary".into(), it.into())));
        self.values.iter().for_each(|(name, value)| insert(&mut annotations, name, plain(value)));
        let mut alert = json!({"labels": labels, "annotations": annotations});
        if let Some(Period { start_micros, end_micros }) = period {
            let time = |micros| Timestamp::from_microsecond(micros).unwrap_or_default().to_string();
            alert["startsAt"] = time(start_micros).into();
            // It refuses an end before the start, which a clock that was set back could give.
            alert["endsAt"] = time(end_micros.max(start_micros)).into();
        }
        alert
    }
}

/// The body for alerts that [`Message::for_alertmanager`] has made.
pub fn alertmanager(alerts: impl IntoIterator<Item = Value>) -> Vec<u8> {
    Value::from_iter(alerts).to_string().into()
}

/// Where an Alertmanager at this address takes alerts.
pub fn alertmanager_url(address: &str) -> String {
    let (base, query) = address.split_at(address.find('?').unwrap_or(address.len()));
    let base = base.trim_end_matches('/').trim_end_matches(ALERTMANAGER_PATH);
    format!("{base}{ALERTMANAGER_PATH}{query}")
}

/// Under a name in the characters that Alertmanager allows, and that no other has.
fn insert(all: &mut BTreeMap<String, String>, name: &str, value: String) {
    let mut name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "key_");
    }
    while all.contains_key(&name) {
        name.push('_');
    }
    all.insert(name, value);
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_any_column_gets_a_label() {
        let labels = [("alertname", "<!channel> & *b*"), ("5 xx", "")];
        let labels = labels.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))).into();
        let values = [("n".to_owned(), json!(2))].into();
        let message = Message { source: "a", labels: &labels, values: &values, text: None };
        let slack: Value = serde_json::from_slice(&message.for_slack(Some("firing"))).unwrap();
        assert_eq!(slack["text"], "[FIRING] a: 5 xx=, alertname=&lt;!channel&gt; &amp; *b*, n=2");
        assert_eq!(slack["mrkdwn"], false);
        assert_eq!(
            message.for_alertmanager(None)["labels"],
            json!({"alertname": "a", "alertname_": "<!channel> & *b*", "key_5_xx_empty": "true"})
        );
    }

    #[test]
    fn alertmanagers_path_is_added_once() {
        for address in ["http://am/p?k=1", "http://am/p/?k=1", "http://am/p/api/v2/alerts?k=1"] {
            assert_eq!(alertmanager_url(address), "http://am/p/api/v2/alerts?k=1");
        }
    }
}
