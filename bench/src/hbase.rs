//! A temporary HBase table, and the counters that the `puma2` baseline keeps in one.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hbase_thrift::hbase::{ColumnDescriptor, HbaseSyncClient, IOError, THbaseSyncClient};
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

use crate::harness::unused_name;

const COUNTER: &[u8] = b"c:n";
const TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it deletes the table, if anyone has made it.
pub(crate) struct Table {
    gateway: String,
    name: String,
}

pub(crate) struct Connection {
    client: HbaseSyncClient<
        TBinaryInputProtocol<BufReader<TcpStream>>,
        TBinaryOutputProtocol<BufWriter<TcpStream>>,
    >,
    table: Vec<u8>,
}

impl Table {
    /// Picks a name, and makes nothing yet.
    pub fn reserve(gateway: &str) -> Result<Self> {
        let name = format!("cougar_{}", unused_name());
        // The store's client survives a wrong port and names the mistake. The plain one does neither.
        cougar_checkpoint::store::open(&url(gateway, &name), Path::new(""))?.manifest()?;
        Ok(Self { gateway: gateway.to_owned(), name })
    }

    pub fn url(&self) -> String {
        url(&self.gateway, &self.name)
    }

    pub fn connect(&self) -> Result<Connection> {
        let socket = TcpStream::connect(&self.gateway)
            .with_context(|| format!("cannot reach the HBase gateway at {}", self.gateway))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let replies = TBinaryInputProtocol::new(BufReader::new(socket.try_clone()?), true);
        let requests = TBinaryOutputProtocol::new(BufWriter::new(socket), true);
        let client = HbaseSyncClient::new(replies, requests);
        Ok(Connection { client, table: self.name.clone().into_bytes() })
    }

    fn delete(&self) -> Result<()> {
        let Connection { mut client, table } = self.connect()?;
        if client.get_table_names().map_err(explain)?.contains(&table) {
            client.disable_table(table.clone()).map_err(explain)?;
            client.delete_table(table).map_err(explain)?;
        }
        Ok(())
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Err(error) = self.delete() {
            eprintln!("warning: the HBase table {} is left behind: {error:#}", self.name);
        }
    }
}

impl Connection {
    pub fn create_counters(&mut self) -> Result<()> {
        let family = ColumnDescriptor {
            name: Some(b"c:".to_vec()),
            max_versions: Some(1),
            compression: Some("NONE".to_owned()),
            in_memory: Some(true),
            bloom_filter_type: Some("ROW".to_owned()),
            bloom_filter_vector_size: None,
            bloom_filter_nb_hashes: None,
            block_cache_enabled: Some(true),
            time_to_live: Some(i32::MAX),
        };
        self.client.create_table(self.table.clone(), vec![family]).map_err(explain)
    }

    pub fn increment(&mut self, row: &str) -> Result<()> {
        let table = self.table.clone();
        self.client.atomic_increment(table, row.into(), COUNTER.to_vec(), 1).map_err(explain)?;
        Ok(())
    }

    /// The sum of all the counters.
    pub fn total(&mut self) -> Result<u64> {
        let (table, columns) = (self.table.clone(), vec![COUNTER.to_vec()]);
        let scanner = self.client.scanner_open(table, Vec::new(), columns, BTreeMap::new());
        let (scanner, mut total) = (scanner.map_err(explain)?, 0);
        loop {
            let rows = self.client.scanner_get_list(scanner, 1_000).map_err(explain)?;
            if rows.is_empty() {
                return self.client.scanner_close(scanner).map(|()| total).map_err(explain);
            }
            for (_, cell) in rows.into_iter().flat_map(|row| row.columns.unwrap_or_default()) {
                let count = cell.value.and_then(|bytes| bytes.try_into().ok());
                total += u64::from_be_bytes(count.context("a counter is not eight bytes long")?);
            }
        }
    }
}

fn url(gateway: &str, table: &str) -> String {
    format!("hbase://{gateway}/{table}")
}

fn explain(error: thrift::Error) -> anyhow::Error {
    let message = match &error {
        thrift::Error::User(cause) => {
            cause.downcast_ref::<IOError>().and_then(|it| it.message.clone())
        }
        _ => None,
    };
    let message = message.unwrap_or_else(|| format!("{error:?}"));
    anyhow!("HBase failed: {}", message.lines().next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs HBase"]
    fn increments_add_up_and_the_table_goes_with_its_owner() {
        let gateway = std::env::var("COUGAR_TEST_HBASE").expect("see `ops/services env`");
        let table = Table::reserve(&gateway).unwrap();
        let mut connection = table.connect().unwrap();
        connection.create_counters().unwrap();
        ["a", "b", "a"].into_iter().for_each(|row| connection.increment(row).unwrap());
        assert_eq!(connection.total().unwrap(), 3);
        drop(table);
        assert!(!connection.client.get_table_names().unwrap().contains(&connection.table));
    }
}
