//! Tokens, TLS, and the secrets between nodes.

use cougar_api::Client;
use cougar_engine::{Delivery, Error};
use serde_json::{Value, json};

use super::rig::{Cluster, as_strs, service};
use crate::support::{Files, SCHEMA, cougar, finish, line};
use crate::token::{SECRET, token};

#[test]
#[ignore = "needs the cluster's services"]
fn nodes_know_each_other_under_tokens_and_tls_and_nobody_else() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) =
        (file("crt", &made.cert.pem()), file("key", &made.signing_key.serialize_pem()));
    let (tokens, password) = (file("tokens", "admin all-powerful"), file("zk", "cougar:right\n"));
    let flags = [
        ["--partitions", "2"],
        ["--token-file", &tokens],
        ["--tls-cert", &certificate],
        ["--tls-key", &key],
        ["--cluster-ca-file", &certificate],
        ["--zookeeper-auth-file", &password],
    ];
    let mut cluster = Cluster::start(0, flags.as_flattened());
    let client = |address: &str, token| {
        Client::new(&format!("https://{address}"), token, Some(certificate.as_ref())).unwrap()
    };
    for node in 0..2 {
        cluster.add();
        cluster.nodes[node].client = client(&cluster.nodes[node].address, Some("all-powerful"));
    }
    cluster.settle(2);
    let admin = &cluster.nodes[0].client;
    admin.sql(SCHEMA).unwrap();
    for key in 0..10 {
        admin
            .ingest("s", line("a", 1).as_bytes(), &Delivery::IdempotencyKey(key.to_string()))
            .unwrap();
    }
    let answer: Value = admin.query("totals", &[]).unwrap();
    assert_eq!((&answer["rows"], &answer["warnings"]), (&json!([{"n": 10, "v": 10}]), &json!([])));

    let anyone = client(&cluster.nodes[0].address, None);
    assert!(anyone.cluster().is_err());
    for (caller, body) in [(admin, ""), (admin, "{}"), (&anyone, "")] {
        let outcome = caller.call_member(b"{}", body.as_bytes(), &mut |_| Ok::<(), Error>(()));
        assert!(outcome.unwrap_err().contains("for the nodes of this cluster"));
    }

    let serve = |args: &[&str]| {
        finish(cougar(args).args(["--listen", "127.0.0.1:0", "--data"]).arg(folder.path()))
    };
    file("zk", "cougar:wrong");
    serve(&as_strs(&cluster.args("127.0.0.1:1"))).failed_with(1, "--zookeeper-auth-file");
    // The broker speaks only plain text, so the settings show in how they fail.
    let secured = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=a\nsasl.password=b";
    let args = ["serve", "--kafka", &service("KAFKA"), "--kafka-config", &file("kafka", secured)];
    serve(&args).failed_with(1, "sasl_ssl://");
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_signed_token_gets_only_its_rows_on_every_node() {
    let files = Files::new();
    let key = files.write("key", SECRET);
    let mut cluster = Cluster::start(3, &["--partitions", "6", "--jwt-key", &key]);
    let admin = &cluster.nodes[0].client;
    admin.sql(&format!("{SCHEMA}; CREATE VIEW everyone AS SELECT count(*) AS n FROM s")).unwrap();
    // The keys spread both tenants over the partitions.
    let body = line("a", 1) + &line("b", 100);
    for key in (0..30).map(|key| Delivery::IdempotencyKey(key.to_string())) {
        admin.ingest("s", body.as_bytes(), &key).unwrap();
    }
    let token = token(&key, &["--view", "totals,everyone", "--where", "k=a"]).ok();
    let client = |address: &str| Client::new(address, Some(token.trim()), None).unwrap();
    let own = json!([{"k": "a", "n": 30, "v": 30}]);
    for node in &cluster.nodes {
        let tenant = client(&node.address);
        assert_eq!(tenant.query::<Value>("totals", &[("by", "k")]).unwrap()["rows"], own);
        for sql in [
            "SELECT k, sum(n) AS n, sum(v) AS v FROM totals GROUP BY k",
            "SELECT k, n, v FROM totals",
        ] {
            assert_eq!(tenant.select::<Value>(sql, &[]).unwrap()["rows"], own);
        }
        let live = tenant.live("totals", &[("by", "k")]).unwrap().next().unwrap().unwrap();
        assert_eq!(serde_json::from_str::<Value>(&live).unwrap()["rows"], own);
        assert!(tenant.query::<Value>("everyone", &[]).is_err());
        assert!(tenant.select::<Value>("SELECT k FROM s", &[]).is_err());
        assert!(tenant.cluster().is_err());
    }

    // A dead node's partitions are read from their checkpoints, which have every tenant's rows too.
    admin.checkpoint().unwrap();
    cluster.nodes.pop();
    let reply: Value = client(&cluster.nodes[0].address).query("totals", &[("by", "k")]).unwrap();
    assert_eq!(reply["rows"], own);
}
