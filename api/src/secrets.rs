//! Only `admin` sees more of a webhook's or a receiver's address than its host.

use cougar_engine::{ReceiverReport, RuleReport, StreamReport};
use cougar_sql::syntax::address::{hide_webhook, without_secrets};

use crate::Role;
use crate::access::Caller;

pub(crate) trait Secrets: Sized {
    fn hide(&mut self);

    fn shown_to(mut self, caller: &Caller) -> Self {
        if !caller.has(Role::Admin) {
            self.hide();
        }
        self
    }
}

impl<T: Secrets> Secrets for Vec<T> {
    fn hide(&mut self) {
        self.iter_mut().for_each(T::hide);
    }
}

impl Secrets for RuleReport {
    fn hide(&mut self) {
        self.sql = hide_webhook(&self.sql);
    }
}

/// A rule's output is a stream, with the rule's SQL.
impl Secrets for StreamReport {
    fn hide(&mut self) {
        self.sql = hide_webhook(&self.sql);
    }
}

impl Secrets for ReceiverReport {
    fn hide(&mut self) {
        self.url = without_secrets(&self.url);
    }
}
