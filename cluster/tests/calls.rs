//! A node must answer the calls of an earlier release in the words that it expects.
//!
//! `calls-1.jsonl` was recorded by a proxy between two nodes of release 0.1.0, and is never written again.
#![cfg(feature = "cluster")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_cluster::{Cluster, ClusterConfig, KafkaConfig};
use cougar_engine::{CallError, Config, Connection, Service, Sink};
use serde_json::{Value, json};

const STREAM: &str =
    "CREATE STREAM s (ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts')";
const READERS: &str = "\
    CREATE VIEW totals AS SELECT k, count(*) AS n, sum(v) AS v FROM s GROUP BY k; \
    CREATE RULE copied WITH (lateness = '0s', idle = '1h') AS SELECT k, v FROM s";

/// Fields whose values depend on the run or are free text, so that only their types must match.
const FREE: [&str; 13] = [
    "backlog_bytes",
    "checkpoint_age_seconds",
    "checkpoint_position",
    "epoch",
    "id",
    "lag",
    "memory_bytes",
    "message",
    "next",
    "position",
    "reason",
    "time",
    "updated",
];

fn service(name: &str) -> String {
    std::env::var(format!("COUGAR_TEST_{name}"))
        .expect("run `ops/services start`, and then `eval \"$(ops/services env)\"`")
}

/// Whether `new` has all that `old` has. It may have further fields, which a node passes over.
fn keeps(new: &Value, old: &Value, is_free: bool) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old.iter().all(|(name, old)| {
            new.get(name).is_some_and(|new| keeps(new, old, is_free || FREE.contains(&&**name)))
        }),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old, is_free))
        }
        _ if is_free => std::mem::discriminant(new) == std::mem::discriminant(old),
        _ => new == old,
    }
}

struct Nobody(String);

impl Connection for Nobody {
    fn address(&self) -> &str {
        &self.0
    }

    fn call(&self, _: &[u8], _: &[u8], _: Sink<'_>) -> Result<Vec<u8>, CallError> {
        panic!("a node that is alone has called {}", self.0)
    }
}

#[test]
#[ignore = "needs the cluster's services"]
fn the_calls_of_the_first_release_get_the_answers_that_they_got() {
    let (folder, name) = (tempfile::tempdir().unwrap(), format!("test_{:x}", fastrand::u64(..)));
    let mut config = Config::new(folder.path());
    config.store = format!("hbase://{}/{name}", service("HBASE"));
    let mut joining = ClusterConfig::default();
    joining.kafka = KafkaConfig::new(&service("KAFKA"), "").unwrap();
    joining.zookeeper = format!("{}/{name}", service("ZOOKEEPER"));
    // The recorded node's. A node that is alone calls no address.
    joining.advertise = "http://127.0.0.1:21196".into();
    joining.partitions = Some(1);
    let cluster =
        Cluster::join(config, joining, Box::new(|url, _| Ok(Arc::new(Nobody(url.into())))))
            .unwrap();
    for statements in [STREAM, READERS] {
        cluster.sql(statements, false).unwrap();
    }

    for line in include_str!("calls-1.jsonl").lines() {
        let old: Value = serde_json::from_str(line).unwrap();
        let (call, body) = (old["call"].to_string(), old["body"].as_str().unwrap_or_default());
        let (question, deadline) =
            (&old["call"]["question"], Instant::now() + Duration::from_secs(60));
        // The rule runs behind the requests.
        while question == "rules" && cluster.streams().unwrap()[0].accepted != 3 {
            assert!(Instant::now() < deadline, "the rule has not written its rows");
            std::thread::sleep(Duration::from_millis(10));
        }
        let mut bulk = String::new();
        let outcome =
            cluster.member().unwrap().answer(call.as_bytes(), body.as_bytes(), &mut |bytes| {
                bulk.extend(bytes.iter().map(|byte| format!("{byte:02x}")));
                Ok(())
            });
        let (kind, new) = match outcome {
            Ok(reply) => ("reply", serde_json::from_slice(&reply).unwrap()),
            Err(error) => ("error", json!(error)),
        };
        assert!(keeps(&new, &old[kind], question == "changes"), "{line}\nnow gets {new}");
        assert_eq!(bulk, old["bulk"].as_str().unwrap_or_default(), "{line}");
    }
    cluster.close().unwrap();
}
