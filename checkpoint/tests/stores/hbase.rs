//! The HBase store's gateways.

use std::net::{TcpListener, TcpStream};

use crate::conformance::{open, page};

pub const FRAMED: &str = "?transport=framed&protocol=compact";

fn address(variable: &str) -> String {
    std::env::var(variable)
        .expect("run `ops/services start hbase`, then `eval \"$(ops/services env)\"`")
}

pub fn gateway() -> String {
    address("COUGAR_TEST_HBASE")
}

pub fn framed_gateway() -> String {
    address("COUGAR_TEST_HBASE_FRAMED")
}

pub fn new_url(gateways: &str, options: &str) -> String {
    format!("hbase://{gateways}/test_{:x}{options}", fastrand::u64(..))
}

/// An address that refuses connections, and that nobody else can take while the sockets live.
fn dead_gateway() -> (String, impl Sized) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (holder.local_addr().unwrap().to_string(), (listener, holder))
}

#[test]
fn every_dead_gateway_is_named() {
    let ((first, _first), (second, _second)) = (dead_gateway(), dead_gateway());
    let error = open(&new_url(&format!("{first},{second}"), "")).manifest().unwrap_err().0;
    for gateway in [first, second] {
        assert!(error.contains(&format!("gateway {gateway}: cannot connect")), "{error}");
    }
}

#[test]
#[ignore = "needs HBase"]
fn a_dead_first_gateway_is_passed_over() {
    let (dead, _sockets) = dead_gateway();
    let store = open(&new_url(&format!("{dead},{}", gateway()), ""));
    store.put(&[page("a", 10)]).unwrap();
    assert!(store.swap(None, b"first").unwrap());
    assert_eq!(store.list("", 10).unwrap(), ["a"]);
}

#[test]
#[ignore = "needs HBase"]
fn the_wrong_transport_is_suggested_as_the_cause() {
    let error = open(&new_url(&framed_gateway(), "")).manifest().unwrap_err().0;
    assert!(
        error.contains("not a Thrift1 gateway with transport=buffered and protocol=binary"),
        "{error}"
    );
}

#[test]
#[ignore = "needs HBase"]
fn a_missing_namespace_is_named() {
    let error =
        open(&format!("hbase://{}/nowhere:table", gateway())).swap(None, b"first").unwrap_err().0;
    assert!(error.starts_with("cannot create") && error.contains("NamespaceNotFound"), "{error}");
}

#[test]
#[ignore = "needs HBase"]
fn more_names_than_one_call_holds_are_listed_and_deleted() {
    let store = open(&new_url(&framed_gateway(), FRAMED));
    let names: Vec<String> = (0..10_000).map(|index| format!("{index:0>200}")).collect();
    store.put(&names.iter().map(|name| page(name, 1)).collect::<Vec<_>>()).unwrap();
    assert!(store.list("", usize::MAX).unwrap() == names);
    store.delete(&names[1..]).unwrap();
    assert_eq!(store.list("", usize::MAX).unwrap(), names[..1]);
}
