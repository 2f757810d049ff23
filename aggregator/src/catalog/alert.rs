//! Alerts and receivers, and the statements that change them. Each kind has names of its own.
//!
//! An alert's SELECT is only text here. It is planned above the catalog, as any other is.

use std::sync::Arc;
use std::time::Duration;

use cougar_sql::syntax::address::web_address;
use cougar_sql::syntax::statement::{CreateAlert, CreateReceiver, IfExists, Setting, Statement};
use cougar_sql::template::Template;
use cougar_sql::{Name, SqlError, each_statement};

use super::Catalog;
use super::change::{Change, remember};

const MAX_ALERTS: usize = 10_000;
const MAX_RECEIVERS: usize = 64;
const DEFAULT_EVERY: Duration = Duration::from_secs(15);
const MIN_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, PartialEq)]
pub struct Alert {
    pub query: String,
    pub every: Duration,
    /// How long a row is returned before it fires.
    pub pending_for: Duration,
    /// The names of its receivers.
    pub notify: Vec<String>,
    pub message: Option<Template>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Receiver {
    pub kind: ReceiverKind,
    pub url: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReceiverKind {
    Webhook,
    Slack,
    Alertmanager,
}

/// An alert or a receiver, as a catalog has it.
#[derive(Debug, Clone)]
pub struct Defined<T> {
    /// It stays when the definition is replaced.
    pub id: u64,
    pub name: String,
    /// The present definition, as a statement that would create it.
    pub sql: String,
    pub definition: T,
    /// The SQL of its earlier definitions, oldest first.
    pub(super) earlier: Vec<String>,
}

pub(super) type ByName<T> = std::collections::BTreeMap<String, Arc<Defined<T>>>;

impl<T> std::ops::Deref for Defined<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.definition
    }
}

pub(super) trait Definition: Clone + PartialEq {
    const KIND: &str;
    const MAX: usize;

    /// Its name and meaning, if the statement creates one of these.
    fn of(statement: &Statement) -> Option<Result<(&Name, Self), SqlError>>;

    fn all(catalog: &mut Catalog) -> &mut ByName<Self>;

    fn from_sql(sql: &str) -> Result<(String, Self), SqlError> {
        let mut read = None;
        each_statement(sql, |statement| {
            read = Self::of(&statement).transpose()?.map(|(name, it)| (name.text.clone(), it));
            Ok(())
        })?;
        read.ok_or_else(|| SqlError::new(format!("expected a {}'s definition", Self::KIND)))
    }
}

impl Alert {
    fn new(CreateAlert { options, sql, query_at, .. }: &CreateAlert) -> Result<Self, SqlError> {
        let mut alert = Self {
            query: sql[*query_at..].into(),
            every: DEFAULT_EVERY,
            pending_for: Duration::ZERO,
            notify: Vec::new(),
            message: None,
        };
        for option @ Setting { name, value } in options {
            match name.text.as_str() {
                "every" if option.duration()? < MIN_EVERY => {
                    return Err(name.error("every is at least '100ms'"));
                }
                "every" => alert.every = option.duration()?,
                "for" => alert.pending_for = option.duration()?,
                "notify" => alert.notify = value.split(',').map(|it| it.trim().into()).collect(),
                "message" => alert.message = Some(Template::new(option)?),
                _ => {
                    return Err(name.unknown("alert option", ["every", "for", "notify", "message"]));
                }
            }
        }
        Ok(alert)
    }
}

impl Definition for Alert {
    const KIND: &str = "alert";
    const MAX: usize = MAX_ALERTS;

    fn of(statement: &Statement) -> Option<Result<(&Name, Self), SqlError>> {
        let Statement::CreateAlert(written) = statement else { return None };
        Some(Self::new(written).map(|alert| (&written.name, alert)))
    }

    fn all(catalog: &mut Catalog) -> &mut ByName<Self> {
        &mut catalog.alerts
    }
}

impl ReceiverKind {
    const ALL: [Self; 3] = [Self::Webhook, Self::Slack, Self::Alertmanager];

    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Slack => "slack",
            Self::Alertmanager => "alertmanager",
        }
    }
}

impl Receiver {
    fn new(CreateReceiver { name, options, .. }: &CreateReceiver) -> Result<Self, SqlError> {
        let (mut kind, mut url) = (None, None);
        for option @ Setting { name, value } in options {
            match name.text.as_str() {
                "type" => {
                    let mut kinds = ReceiverKind::ALL.into_iter();
                    let found = kinds.find(|it| it.name().eq_ignore_ascii_case(value));
                    let written = Name { text: value.clone(), at: name.at };
                    let known = ReceiverKind::ALL.map(ReceiverKind::name);
                    kind = Some(found.ok_or_else(|| written.unknown("type of receiver", known))?);
                }
                "url" => url = Some(web_address(option)?),
                _ => return Err(name.unknown("receiver option", ["type", "url"])),
            }
        }
        kind.zip(url).map(|(kind, url)| Self { kind, url }).ok_or_else(|| {
            name.error("a receiver needs WITH (type = 'webhook', url = '...'); the other types are slack and alertmanager")
        })
    }
}

impl Definition for Receiver {
    const KIND: &str = "receiver";
    const MAX: usize = MAX_RECEIVERS;

    fn of(statement: &Statement) -> Option<Result<(&Name, Self), SqlError>> {
        let Statement::CreateReceiver(written) = statement else { return None };
        Some(Self::new(written).map(|receiver| (&written.name, receiver)))
    }

    fn all(catalog: &mut Catalog) -> &mut ByName<Self> {
        &mut catalog.receivers
    }
}

impl Change<'_> {
    pub fn create_alert(&mut self, written: &CreateAlert) -> Result<String, SqlError> {
        let alert = Alert::new(written)?;
        alert.notify.iter().try_for_each(|name| self.check_receiver(name, &written.options))?;
        self.define(&written.name, written.if_exists, &written.sql, alert)
    }

    pub fn create_receiver(&mut self, written: &CreateReceiver) -> Result<String, SqlError> {
        self.define(&written.name, written.if_exists, &written.sql, Receiver::new(written)?)
    }

    /// Fails, at the option `notify`, if there is no receiver of this name.
    pub fn check_receiver(&self, name: &str, options: &[Setting]) -> Result<(), SqlError> {
        let known = &self.catalog.receivers;
        match options.iter().find(|it| it.name.text == "notify" && !known.contains_key(name)) {
            Some(option) if known.is_empty() => Err(option
                .name
                .error(format!("there is no receiver \"{name:.255}\"; run CREATE RECEIVER first"))),
            Some(option) => Err(Name { text: name.into(), at: option.name.at }
                .unknown("receiver", known.keys().map(String::as_str))),
            None => Ok(()),
        }
    }

    fn define<T: Definition>(
        &mut self,
        name: &Name,
        if_exists: IfExists,
        sql: &str,
        definition: T,
    ) -> Result<String, SqlError> {
        let (kind, text, all) = (T::KIND, &name.text, T::all(&mut self.catalog));
        let was_so = |sql: &String| T::from_sql(sql).is_ok_and(|(_, was)| was == definition);
        let (id, earlier, verb) = match (all.get(text).cloned(), if_exists) {
            (None, _) if all.len() >= T::MAX => {
                let limit =
                    format!("there are {} {kind}s, which is the limit; DROP some first", T::MAX);
                return Err(name.error(limit));
            }
            (None, _) => Self::check_spelling(name)
                .map(|()| (self.catalog.new_id(), Vec::new(), "created"))?,
            (Some(old), IfExists::Replace) if old.definition != definition => {
                (old.id, remember(&old.earlier, &old.sql), "replaced")
            }
            (Some(old), IfExists::MustMatch)
                if old.definition != definition && !old.earlier.iter().any(was_so) =>
            {
                return Err(name.error(format!(
                    "{kind} \"{text}\" already exists with another definition; use CREATE OR REPLACE {}",
                    kind.to_uppercase()
                )));
            }
            (Some(_), _) => return Ok(format!("{kind} {text} is unchanged")),
        };
        let defined = Defined { id, name: text.clone(), sql: sql.into(), definition, earlier };
        T::all(&mut self.catalog).insert(text.clone(), Arc::new(defined));
        Ok(format!("{verb} {kind} {text}"))
    }

    pub fn drop_receiver(&mut self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        let alerts = self.catalog.alerts().filter(|alert| alert.notify.contains(&name.text));
        let rules = self.catalog.rules().filter(|rule| rule.receiver() == Some(&name.text));
        let users = Vec::from_iter(alerts.map(|it| &*it.name).chain(rules.map(|it| &*it.name)));
        if !users.is_empty() {
            return Err(name.error(format!(
                "receiver \"{}\" is notified by {}; change or drop each of those first",
                name.text,
                users.join(", ")
            )));
        }
        self.undefine::<Receiver>(name, if_exists)
    }

    pub fn undefine<T: Definition>(
        &mut self,
        name: &Name,
        if_exists: bool,
    ) -> Result<String, SqlError> {
        let (kind, all) = (T::KIND, T::all(&mut self.catalog));
        match all.remove(&name.text) {
            Some(_) => Ok(format!("dropped {kind} {}", name.text)),
            None if if_exists => Ok(format!("{kind} {} does not exist", name.text)),
            None => Err(name.unknown(kind, all.keys().map(String::as_str))),
        }
    }
}

impl Catalog {
    /// In the order of their names.
    pub fn alerts(&self) -> impl Iterator<Item = &Arc<Defined<Alert>>> {
        self.alerts.values()
    }

    pub fn alert(&self, name: &str) -> Option<&Arc<Defined<Alert>>> {
        self.alerts.get(name)
    }

    /// In the order of their names.
    pub fn receivers(&self) -> impl Iterator<Item = &Arc<Defined<Receiver>>> {
        self.receivers.values()
    }

    pub fn receiver(&self, name: &str) -> Option<&Arc<Defined<Receiver>>> {
        self.receivers.get(name)
    }
}

/// Whether the two have the same definitions under the same ids.
pub(super) fn are_same<T: PartialEq>(one: &ByName<T>, other: &ByName<T>) -> bool {
    fn meaning<T>(defined: &Arc<Defined<T>>) -> (u64, &T) {
        (defined.id, &defined.definition)
    }
    one.values().map(meaning).eq(other.values().map(meaning))
}
