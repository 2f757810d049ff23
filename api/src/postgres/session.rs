//! One client's statements: simple queries, and the extended protocol's prepared statements and portals.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use cougar_aggregator::memory::Reservation;
use cougar_aggregator::scan::Cancellation;
use cougar_engine::{SelectError, Service};
use cougar_select::{OutputColumn, Parameter, Request, Selection, Type};
use cougar_sql::syntax::session::{Command, read_commands};
use pgwire::messages::PgWireFrontendMessage as Incoming;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_STATEMENT as STATEMENT,
};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ErrorResponse, NoticeResponse, ReadyForQuery,
    TransactionStatus,
};
use tokio::time::sleep;

use super::failure::{
    CANCELLED, Failure, NOT_SUPPORTED, OUT_OF_MEMORY, PROTOCOL_VIOLATION, SYNTAX_ERROR, fields,
    refuse,
};
use super::rows::{self, Formats};
use super::settings::Settings;
use super::wire::{SMALL_BYTES, Wire};
use super::{Place, parameters, tools};
use crate::Role;
use crate::access::{Audience, Caller};
use crate::error::ApiError;

/// Pools keep their connections for half an hour or so, and then make new ones.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3_600);
const MAX_STATEMENTS: usize = 1_000;
const MAX_PORTALS: usize = 64;
/// What a statement or a portal takes beyond its text.
const OVERHEAD_BYTES: usize = 256;

pub(super) struct Session {
    wire: Wire,
    place: Place,
    settings: Settings,
    caller: Caller,
    /// Nothing is written, so a transaction only keeps portals open, and an error does not spoil it.
    is_in_transaction: bool,
    /// By name, which may be empty.
    statements: HashMap<String, Statement>,
    portals: HashMap<String, Portal>,
}

struct Statement {
    /// `None` if its text was empty.
    command: Option<Command>,
    /// Of its parameters. 0 is for one that is not known.
    oids: Vec<u32>,
    /// What the client has been told that it gives.
    types: Option<Vec<Type>>,
    memory: Reservation,
}

/// A statement with its parameters. A query runs when it is first described or executed.
#[derive(Default)]
struct Portal {
    command: Option<Command>,
    parameters: Vec<Parameter>,
    formats: Formats,
    types: Option<Vec<Type>>,
    selection: Option<Selection>,
    sent_rows: usize,
    is_done: bool,
    _memory: Option<Reservation>,
}

impl Session {
    pub fn new(wire: Wire, place: Place, settings: Settings, caller: Caller) -> Self {
        let (statements, portals) = Default::default();
        Self { wire, place, settings, caller, is_in_transaction: false, statements, portals }
    }

    pub async fn serve(mut self) -> io::Result<()> {
        self.ready().await?;
        // After an error in the extended protocol, all is passed over until the next Sync.
        let mut is_skipping = false;
        while self.await_message().await? {
            let message = self.wire.read().await?;
            let is_last = matches!(message, Incoming::Query(_) | Incoming::Sync(_));
            let outcome = match message {
                Incoming::Terminate(_) => break,
                Incoming::Sync(_) => Ok(()),
                _ if is_skipping => continue,
                message => self.take(message).await,
            };
            match outcome {
                Ok(()) => {}
                Err(Failure::Broken(error)) => return Err(error),
                Err(Failure::Refused(code, message)) => {
                    self.wire.send(&ErrorResponse::new(fields("ERROR", code, &message)))?;
                    self.wire.flush().await?;
                    is_skipping = true;
                }
            }
            if is_last {
                is_skipping = false;
                self.ready().await?;
            }
            self.wire.flush_if_full().await?;
        }
        Ok(())
    }

    /// False if the client has left.
    async fn await_message(&mut self) -> io::Result<bool> {
        let app = self.place.shared.app.clone();
        loop {
            // Rows that have not been fetched hold memory that other queries need.
            let holds_rows = self.portals.values().any(|portal| portal.selection.is_some());
            tokio::select! {
                biased;
                () = app.stopping() => return Err(self.wire.end("57P01", "the node is stopping").await),
                has_more = self.wire.has_more() => return has_more,
                () = sleep(app.limits.stall_timeout), if holds_rows => self.portals.clear(),
                () = sleep(IDLE_TIMEOUT) => {
                    return Err(self.wire.end("57P05", "the session was idle for an hour").await);
                }
            }
        }
    }

    async fn ready(&mut self) -> io::Result<()> {
        let status = if self.is_in_transaction {
            TransactionStatus::Transaction
        } else {
            self.portals.clear();
            self.settings.end_transaction();
            TransactionStatus::Idle
        };
        self.wire.send(&ReadyForQuery::new(status))?;
        self.wire.flush().await
    }

    async fn take(&mut self, message: Incoming) -> Result<(), Failure> {
        match message {
            Incoming::Query(query) => self.simple_query(query.query).await,
            Incoming::Parse(parse) => self.parse(parse).await,
            Incoming::Bind(bind) => self.bind(bind),
            Incoming::Describe(it) if it.target_type == STATEMENT => {
                self.describe_statement(&it.name.unwrap_or_default()).await
            }
            Incoming::Describe(it) => {
                let (name, mut portal) = self.take_portal(it.name)?;
                if !self.describe(&mut portal).await? {
                    self.wire.send(&NoData::new())?;
                }
                self.portals.insert(name, portal);
                Ok(())
            }
            Incoming::Execute(it) => {
                let (name, mut portal) = self.take_portal(it.name)?;
                let max_rows = usize::try_from(it.max_rows).ok().filter(|rows| *rows > 0);
                self.execute(&mut portal, max_rows.unwrap_or(usize::MAX)).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Incoming::Close(it) => {
                match (it.target_type, it.name.unwrap_or_default()) {
                    (STATEMENT, name) => drop(self.statements.remove(&name)),
                    (_, name) => drop(self.portals.remove(&name)),
                }
                Ok(self.wire.send(&CloseComplete::new())?)
            }
            Incoming::Flush(_) => Ok(self.wire.flush().await?),
            _ => Err(self
                .wire
                .end(PROTOCOL_VIOLATION, "that message has no place here")
                .await
                .into()),
        }
    }

    async fn simple_query(&mut self, text: String) -> Result<(), Failure> {
        let mut commands = Vec::from_iter(self.commands(text).await?.into_iter().map(Some));
        commands.resize(commands.len().max(1), None);
        for command in commands {
            let mut portal = Portal { command, ..Portal::default() };
            self.describe(&mut portal).await?;
            self.execute(&mut portal, usize::MAX).await?;
            self.wire.flush_if_full().await?;
        }
        Ok(())
    }

    async fn commands(&mut self, text: String) -> Result<Vec<Command>, Failure> {
        // A long text would hold up the other sockets.
        if text.len() > SMALL_BYTES {
            return Ok(self.ask(move |_, _| Ok(read_commands(&text))).await??);
        }
        Ok(read_commands(&text)?)
    }

    async fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Result<(), Failure> {
        let name = name.unwrap_or_default();
        if !name.is_empty() && self.statements.contains_key(&name) {
            return refuse("42P05", format!("prepared statement \"{name:.60}\" already exists"));
        }
        self.statements.remove(&name);
        if self.statements.len() >= MAX_STATEMENTS {
            let message =
                format!("a session has at most {MAX_STATEMENTS} prepared statements; close some");
            return refuse(OUT_OF_MEMORY, message);
        }
        let memory = self.reserve(name.len() + query.len() + size_of_val(&type_oids[..]))?;
        let mut commands = self.commands(query).await?;
        if commands.len() > 1 {
            return refuse(SYNTAX_ERROR, "only one statement can be prepared at a time");
        }
        let statement = Statement { command: commands.pop(), oids: type_oids, types: None, memory };
        self.statements.insert(name, statement);
        Ok(self.wire.send(&ParseComplete::new())?)
    }

    fn bind(&mut self, bind: Bind) -> Result<(), Failure> {
        let name = bind.portal_name.unwrap_or_default();
        self.portals.remove(&name);
        if self.portals.len() >= MAX_PORTALS {
            self.portals.retain(|_, portal| !portal.is_done);
        }
        if self.portals.len() >= MAX_PORTALS {
            let message = format!("a session has at most {MAX_PORTALS} open portals; close some");
            return refuse(OUT_OF_MEMORY, message);
        }
        let statement = self.statement(&bind.statement_name.unwrap_or_default())?;
        let (formats, mut parameters) = (Formats(bind.parameter_format_codes), Vec::new());
        let mut bytes =
            name.len() + statement.memory.bytes() + 2 * bind.result_column_format_codes.len();
        for (place, value) in bind.parameters.iter().enumerate() {
            let oid = statement.oids.get(place).copied().unwrap_or_default();
            let Some(parameter) =
                parameters::decode(oid, formats.is_binary(place), value.as_deref())
            else {
                let message =
                    format!("${} cannot be read as type {oid}; send it as UTF-8 text", place + 1);
                return refuse("22P03", message);
            };
            bytes += size_of::<Parameter>() + parameter.text.as_ref().map_or(0, String::len);
            parameters.push(parameter);
        }
        let portal = Portal {
            command: statement.command.clone(),
            parameters,
            formats: Formats(bind.result_column_format_codes),
            types: statement.types.clone(),
            _memory: Some(self.reserve(bytes)?),
            ..Portal::default()
        };
        self.portals.insert(name, portal);
        Ok(self.wire.send(&BindComplete::new())?)
    }

    fn reserve(&self, bytes: usize) -> Result<Reservation, Failure> {
        let mut memory = self.place.shared.memory.reservation();
        match memory.resize(OVERHEAD_BYTES + bytes) {
            true => Ok(memory),
            false => refuse(
                OUT_OF_MEMORY,
                "prepared statements fill their share of --memory; close some",
            ),
        }
    }

    fn statement(&self, name: &str) -> Result<&Statement, Failure> {
        let missing =
            || refuse("26000", format!("prepared statement \"{name:.60}\" does not exist"));
        self.statements.get(name).map_or_else(missing, Ok)
    }

    /// One that fails is not put back.
    fn take_portal(&mut self, name: Option<String>) -> Result<(String, Portal), Failure> {
        let name = name.unwrap_or_default();
        let unread = self.place.shared.app.limits.stall_timeout;
        self.portals.remove_entry(&name).ok_or_else(|| {
            let message =
                format!("portal \"{name:.60}\" does not exist, or was left unread for {unread:?}");
            Failure::Refused("34000", message)
        })
    }

    /// `None` for a command that gives no rows.
    fn request(
        &self,
        command: Option<&Command>,
        parameters: Vec<Parameter>,
    ) -> Result<Option<Request>, Failure> {
        let (sql, parameters) = match command {
            Some(Command::Query(sql)) => (sql.clone(), parameters),
            Some(Command::Show(name)) => {
                let (name, value) = self.settings.get(name)?;
                let value = Parameter { text: Some(value.into()), declared: None };
                (format!("SELECT $1 AS \"{name}\""), vec![value])
            }
            _ => return Ok(None),
        };
        let caller = self.place.shared.app.gate.check_again(Audience::Views, &self.caller)?;
        Ok(Some(Request {
            sql,
            parameters,
            may_read_events: caller.has(Role::Events),
            tenant: caller.tenant(),
        }))
    }

    async fn describe_statement(&mut self, name: &str) -> Result<(), Failure> {
        let Statement { command, oids, .. } = self.statement(name)?;
        let (mut oids, is_query) = (oids.clone(), matches!(command, Some(Command::Query(_))));
        let declared = |oid: &u32| Parameter { text: None, declared: parameters::declared(*oid) };
        let Some(request) = self.request(command.as_ref(), oids.iter().map(declared).collect())?
        else {
            self.wire.send(&ParameterDescription::new(oids))?;
            return Ok(self.wire.send(&NoData::new())?);
        };
        let described =
            self.ask(move |service, _| service.describe_select(&respelt(request))).await?;
        if is_query {
            oids.resize(oids.len().max(described.parameters.len()), 0);
            let unknown = oids.iter_mut().zip(&described.parameters).filter(|(oid, _)| **oid == 0);
            unknown.for_each(|(oid, of_type)| *oid = of_type.in_postgres().0);
        }
        self.wire.send(&ParameterDescription::new(oids.clone()))?;
        self.wire.send(&rows::description(&described.columns, &Formats::default()))?;
        if let Some(statement) = self.statements.get_mut(name) {
            (statement.oids, statement.types) = (oids, Some(types(&described.columns)));
        }
        Ok(())
    }

    /// Says whether it has columns.
    async fn describe(&mut self, portal: &mut Portal) -> Result<bool, Failure> {
        self.run(portal).await?;
        let Some(selection) = &portal.selection else { return Ok(false) };
        self.wire.send(&rows::description(&selection.columns, &portal.formats))?;
        Ok(true)
    }

    /// Works out a portal's rows, if it is a query that has not run.
    async fn run(&mut self, portal: &mut Portal) -> Result<(), Failure> {
        if portal.selection.is_some() || portal.is_done {
            return Ok(());
        }
        let parameters = std::mem::take(&mut portal.parameters);
        let Some(request) = self.request(portal.command.as_ref(), parameters)? else {
            return Ok(());
        };
        let began = Instant::now();
        let selection =
            self.ask(move |service, until| service.select(&respelt(request), until)).await?;
        self.place.shared.app.query_latency.record(began.elapsed());
        if portal.types.as_ref().is_some_and(|told| *told != types(&selection.columns)) {
            // Drivers know these words, and prepare the statement again.
            return refuse(NOT_SUPPORTED, "cached plan must not change result type");
        }
        selection.warnings.iter().try_for_each(|warning| self.wire.warn(warning))?;
        for (name, estimate) in selection.approximate() {
            let text = format!(
                "{name} is an estimate (error about {:.2}%)",
                estimate.relative_error * 100.0
            );
            self.wire.send(&NoticeResponse::new(fields("NOTICE", "00000", &text)))?;
        }
        portal.selection = Some(selection);
        Ok(())
    }

    async fn execute(&mut self, portal: &mut Portal, max_rows: usize) -> Result<(), Failure> {
        self.run(portal).await?;
        let mut count = 0;
        if let Some(selection) = &portal.selection {
            for row in selection.rows_from(portal.sent_rows).take(max_rows) {
                self.wire.send(&rows::data(row, &portal.formats))?;
                self.wire.flush_if_full().await?;
                count += 1;
            }
            portal.sent_rows += count;
            if portal.sent_rows < selection.len() {
                return Ok(self.wire.send(&PortalSuspended::new())?);
            }
        }
        (portal.selection, portal.is_done) = (None, true);
        let tag = match &portal.command {
            None => return Ok(self.wire.send(&EmptyQueryResponse::new())?),
            Some(command) => match self.obey(command)? {
                "SELECT" => format!("SELECT {count}"),
                other => other.into(),
            },
        };
        Ok(self.wire.send(&CommandComplete::new(tag))?)
    }

    /// Makes a command's change to the session, and gives its tag.
    fn obey(&mut self, command: &Command) -> Result<&'static str, Failure> {
        if let Command::Begin { wants_snapshot: true }
        | Command::SetTransaction { wants_snapshot: true } = command
        {
            self.wire.warn("each statement sees its own moment, as in READ COMMITTED")?;
        }
        Ok(match command {
            Command::Query(_) => "SELECT",
            Command::Show(_) => "SHOW",
            Command::Ignored(tag) => tag,
            Command::SetTransaction { .. } => "SET",
            Command::Begin { .. } => {
                self.is_in_transaction = true;
                "BEGIN"
            }
            Command::End(tag) => {
                self.is_in_transaction = false;
                self.settings.end_transaction();
                tag
            }
            Command::Set { name, value, is_local: true } => {
                self.settings.set_local(name, value.as_deref()).map(|()| "SET")?
            }
            Command::Set { name, value, .. } => {
                self.settings.set(name, value.as_deref()).map(|()| "SET")?
            }
            Command::Reset(Some(name)) => self.settings.set(name, None).map(|()| "RESET")?,
            Command::Reset(None) => {
                self.settings = Settings::default();
                "RESET"
            }
            Command::Deallocate(name) => {
                self.statements.retain(|own, _| name.as_ref().is_some_and(|name| name != own));
                if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }
            }
            Command::DiscardAll => {
                (self.settings, self.statements, self.portals) = Default::default();
                "DISCARD ALL"
            }
        })
    }

    /// Runs `work` as a query, until it is cancelled, its time is up or the client leaves.
    async fn ask<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&dyn Service, &Cancellation) -> Result<T, SelectError> + Send + 'static,
    ) -> Result<T, Failure> {
        let (app, timeout) = (&self.place.shared.app, self.settings.statement_timeout());
        tokio::select! {
            () = self.place.cancelled.notified() => refuse(CANCELLED, "canceling statement due to user request"),
            () = sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
                refuse(CANCELLED, "canceling statement due to statement timeout")
            }
            error = self.wire.left() => Err(error.into()),
            outcome = app.query(&self.caller, move |service, until| Ok(work(service, until))) => {
                Ok(outcome?.map_err(ApiError::from)?)
            }
        }
    }
}

fn respelt(request: Request) -> Request {
    Request { sql: tools::respell(request.sql), ..request }
}

fn types(columns: &[OutputColumn]) -> Vec<Type> {
    columns.iter().map(|column| column.of_type).collect()
}
