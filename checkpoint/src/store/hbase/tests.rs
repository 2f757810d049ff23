//! Gateways that misbehave. What a sound HBase does is in the conformance suite.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use thrift::protocol::{
    TBinaryOutputProtocol, TCompactOutputProtocol, TFieldIdentifier, TListIdentifier,
    TMessageIdentifier, TMessageType, TOutputProtocol, TStructIdentifier, TType,
};

use super::*;

const SHORT: Duration = Duration::from_millis(200);

/// Serves each connection on a thread, and gives the address.
fn server(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, serve) = (listener.local_addr().unwrap().to_string(), Arc::new(serve));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
    address
}

fn drain(mut stream: TcpStream) {
    let _ = std::io::copy(&mut stream, &mut std::io::sink());
}

fn error_from(address: &str, timeout: Duration) -> String {
    HBaseStore::with_timeout(address, timeout).unwrap().manifest().unwrap_err().0
}

#[test]
fn another_kind_of_server_is_named_as_such() {
    let greetings: [&[u8]; 3] =
        [b"HTTP/1.1 400 Bad Request\r\n\r\n", b"SSH-2.0-OpenSSH\r\n", &[0xff; 64]];
    thread::scope(|scope| {
        for greeting in greetings {
            let gateway =
                server(move |mut stream| drop(stream.write_all(greeting).map(|()| drain(stream))));
            for options in
                ["", "protocol=compact", "transport=framed", "transport=framed&protocol=compact"]
            {
                let gateway = gateway.clone();
                scope.spawn(move || {
                    let error = error_from(&format!("{gateway}/t?{options}"), TIMEOUT);
                    assert!(
                        error.contains(&format!("gateway {gateway}: the reply is not Thrift")),
                        "{error}"
                    );
                });
            }
        }
    });
}

#[test]
fn silence_and_a_trickle_both_time_out() {
    let silent = server(drain);
    let trickling = server(|mut stream| {
        let mut sent = stream.write_all(&[0x80, 1, 0, 2, 0, 1, 0, 0]);
        while sent.is_ok() {
            thread::sleep(SHORT / 10);
            sent = stream.write_all(b"x");
        }
    });
    let error = error_from(&format!("{silent},{trickling}/t"), SHORT);
    for gateway in [silent, trickling] {
        assert!(error.contains(&format!("gateway {gateway}: no answer in 200ms")), "{error}");
    }
}

#[test]
fn retries_are_bounded() {
    let attempts = Arc::new(Mutex::new(0));
    let counter = attempts.clone();
    let gateway = server(move |_closed_at_once| *counter.lock() += 1);
    assert!(
        error_from(&format!("{gateway}/t"), TIMEOUT)
            .starts_with("cannot look for HBase table t: gateway")
    );
    assert_eq!(*attempts.lock(), 3);
}

/// An answer to `getRowsWithColumns` that claims to have `claimed` rows, and has one.
fn rows_reply(dialect: Dialect, claimed: i32, value: &[u8]) -> Vec<u8> {
    let cell = hbase_thrift::hbase::TCell::new(value.to_vec(), 1);
    let row = TRowResult::new(b"0:a".to_vec(), BTreeMap::from([(PAYLOAD.to_vec(), cell)]), None);
    let write = |output: &mut dyn TOutputProtocol| {
        output.write_message_begin(&TMessageIdentifier::new(
            "getRowsWithColumns",
            TMessageType::Reply,
            1,
        ))?;
        output.write_struct_begin(&TStructIdentifier::new("result"))?;
        output.write_field_begin(&TFieldIdentifier::new("success", TType::List, 0))?;
        output.write_list_begin(&TListIdentifier::new(TType::Struct, claimed))?;
        row.write_to_out_protocol(output)?;
        output.write_field_stop()
    };
    let mut reply = Vec::new();
    match dialect.compact {
        true => write(&mut TCompactOutputProtocol::new(&mut reply)).unwrap(),
        false => write(&mut TBinaryOutputProtocol::new(&mut reply, true)).unwrap(),
    }
    if dialect.framed {
        reply.splice(..0, (reply.len() as u32).to_be_bytes());
    }
    reply
}

#[test]
fn replies_are_read_within_bounds_whatever_they_hold() {
    let mut random = fastrand::Rng::with_seed(1);
    for (framed, compact) in [(false, false), (false, true), (true, false), (true, true)] {
        let dialect = Dialect { framed, compact };
        let sound = rows_reply(dialect, 1, b"page");
        assert_eq!(read_hbase_reply(&sound), 1);
        assert_eq!(read_hbase_reply(&rows_reply(dialect, i32::MAX, b"page")), 0);
        assert_eq!(read_hbase_reply(&rows_reply(dialect, 1, &vec![0; 3 * MAX_PAGE_BYTES])), 0);
        for length in 0..sound.len() {
            assert_eq!(read_hbase_reply(&sound[..length]), 0);
        }
        for _ in 0..300 {
            let mut reply = sound.clone();
            let start = random.usize(..reply.len() - 4);
            let bytes = [random.u8(..), 0x7f, 0xff];
            reply[start..start + random.usize(1..=4)].fill_with(|| bytes[random.usize(..3)]);
            assert!(read_hbase_reply(&reply) <= 1);
        }
    }
}

#[derive(Clone, Copy)]
enum Fault {
    LoseReply,
    HoldRequest,
}

/// Stands before the real gateway, and spoils requests.
#[derive(Default)]
struct Proxy {
    faults: Mutex<Vec<Fault>>,
    held: Mutex<Vec<u8>>,
    clients: Mutex<Vec<TcpStream>>,
}

fn real_gateway() -> String {
    std::env::var("COUGAR_TEST_HBASE")
        .expect("run `ops/services start hbase`, then `eval \"$(ops/services env)\"`")
}

/// A store behind a proxy, whose manifest is `first`.
fn proxied() -> (HBaseStore, Arc<Proxy>) {
    let (proxy, gateway) = (Arc::new(Proxy::default()), real_gateway());
    let table = format!("test_{:x}", fastrand::u64(..));
    assert!(HBaseStore::new(&format!("{gateway}/{table}")).unwrap().swap(None, b"first").unwrap());
    let shared = proxy.clone();
    let address = server(move |mut client| {
        shared.clients.lock().push(client.try_clone().unwrap());
        let mut upstream = TcpStream::connect(&gateway).unwrap();
        // These tests' requests and replies are small, and each is sent in one write.
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let fault = shared.faults.lock().pop();
            if let Some(Fault::HoldRequest) = fault {
                *shared.held.lock() = buffer[..length].to_vec();
                break;
            }
            upstream.write_all(&buffer[..length]).unwrap();
            let mut reply = vec![0; 1 << 20];
            let length = upstream.read(&mut reply).unwrap();
            if fault.is_some() || client.write_all(&reply[..length]).is_err() {
                break;
            }
        }
        let _ = client.shutdown(std::net::Shutdown::Both);
    });
    let store = HBaseStore::new(&format!("{address}/{table}")).unwrap();
    store.table_seen.store(true, Ordering::Relaxed);
    (store, proxy)
}

#[test]
#[ignore = "needs HBase"]
fn a_swap_whose_reply_is_lost_is_found_to_have_gone_in() {
    let (store, proxy) = proxied();
    proxy.faults.lock().push(Fault::LoseReply);
    assert!(store.swap(Some(b"first"), b"second").unwrap());
    assert!(proxy.faults.lock().is_empty());
    assert_eq!(store.manifest().unwrap().unwrap(), "second");
}

#[test]
#[ignore = "needs HBase"]
fn a_swap_that_lands_late_counts_once_and_undoes_nothing() {
    let (store, proxy) = proxied();
    let land = || {
        let mut gateway = TcpStream::connect(real_gateway()).unwrap();
        gateway.write_all(&proxy.held.lock()).unwrap();
        gateway.read_exact(&mut [0]).unwrap();
    };
    proxy.faults.lock().extend([Fault::HoldRequest; 3]);
    assert!(store.swap(Some(b"first"), b"second").is_err());
    assert_eq!(store.manifest().unwrap().unwrap(), "first");
    land();
    assert_eq!(store.manifest().unwrap().unwrap(), "second");
    assert!(store.swap(Some(b"first"), b"second").unwrap());
    assert!(store.swap(Some(b"second"), b"third").unwrap());
    land();
    assert_eq!(store.manifest().unwrap().unwrap(), "third");
}

#[test]
#[ignore = "needs HBase"]
fn connections_are_reused_and_replaced_when_closed() {
    let (store, proxy) = proxied();
    for connections in 1..=2 {
        for _ in 0..5 {
            assert_eq!(store.manifest().unwrap().unwrap(), "first");
        }
        assert_eq!(proxy.clients.lock().len(), connections);
        proxy.clients.lock()[connections - 1].shutdown(std::net::Shutdown::Both).unwrap();
    }
}

#[test]
#[ignore = "needs HBase"]
fn the_table_is_laid_out_as_documented_and_is_missed_when_dropped() {
    let store =
        HBaseStore::new(&format!("{}/test_{:x}", real_gateway(), fastrand::u64(..))).unwrap();
    store.put(&[("page-1".to_owned(), Bytes::from("bytes"))]).unwrap();
    let families =
        store.run("describe", |client, table| client.get_column_descriptors(table)).unwrap();
    assert_eq!(families.keys().collect::<Vec<_>>(), [b"n:", b"p:"]);
    for family in families.into_values() {
        let settings =
            (family.max_versions, family.bloom_filter_type.as_deref(), family.time_to_live);
        assert_eq!(settings, (Some(1), Some("ROW"), Some(i32::MAX)));
    }
    assert_eq!(store.read_rows(&[b"3:page-1".to_vec()]).unwrap(), [Some(Bytes::from("bytes"))]);

    store.run("disable", |client, table| client.disable_table(table)).unwrap();
    store.run("drop", |client, table| client.delete_table(table)).unwrap();
    let error = store.manifest().unwrap_err().0;
    assert!(error.contains(&real_gateway()) && error.contains("Exception"), "{error}");
}
