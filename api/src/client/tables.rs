//! The client's calls about lookup tables.

use cougar_engine::{LoadReport, TableReport};
use ureq::http::Method;

use super::{Client, ClientError, Pace, escape};
use crate::wire::TablesReply;

impl Client {
    pub fn tables(&self) -> Result<Vec<TableReport>, ClientError> {
        Ok(self.get::<TablesReply>("/v1/tables")?.tables)
    }

    pub fn table(&self, name: &str) -> Result<TableReport, ClientError> {
        self.get(&format!("/v1/tables/{}", escape(name)))
    }

    /// Replaces all of a table's rows with those of `file`: CSV with a header, or JSON lines.
    pub fn load_table(&self, name: &str, file: &[u8]) -> Result<LoadReport, ClientError> {
        self.put_table(name, "", file)
    }

    /// What [`load_table`](Self::load_table) would report, with nothing loaded.
    pub fn check_table_file(&self, name: &str, file: &[u8]) -> Result<LoadReport, ClientError> {
        self.put_table(name, "?dry_run=true", file)
    }

    fn put_table(&self, name: &str, query: &str, file: &[u8]) -> Result<LoadReport, ClientError> {
        let request = self.request(Method::PUT, &format!("/v1/tables/{}{query}", escape(name)));
        self.json(self.send(request, file, Pace::Slow)?)
    }
}
