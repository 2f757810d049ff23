//! `serve --geoip`, with files that are made here.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Files, Node, cougar, finish};

/// A value in MaxMind DB's encoding: a byte with its type and size, and then its content.
fn encoded(value: &Value) -> Vec<u8> {
    match value {
        Value::String(text) => [&[2 << 5 | text.len() as u8], text.as_bytes()].concat(),
        Value::Number(number) => {
            [&[6 << 5 | 4][..], &(number.as_u64().unwrap() as u32).to_be_bytes()].concat()
        }
        Value::Object(members) => {
            let pairs = members
                .iter()
                .flat_map(|(name, value)| [encoded(&json!(name)), encoded(value)].concat());
            [7 << 5 | members.len() as u8].into_iter().chain(pairs).collect()
        }
        _ => unreachable!("no record has one"),
    }
}

/// An IPv4 file in which only 192.0.2.0/24 has a record.
fn database(record: Value) -> Vec<u8> {
    const NODES: u32 = 24;
    let (network, mut file) = (u32::from_be_bytes([192, 0, 2, 0]), Vec::new());
    for node in 0..NODES {
        // A branch is a node's number, or `NODES` for nothing, or 16 more for the first record.
        let mut branches = [NODES; 2];
        branches[(network >> (31 - node) & 1) as usize] =
            if node + 1 < NODES { node + 1 } else { NODES + 16 };
        file.extend(branches.map(u32::to_be_bytes).concat());
    }
    file.extend(
        [&[0; 16][..], &encoded(&record), b"\xab\xcd\xefMaxMind.com", &[7 << 5 | 9]].concat(),
    );
    let short = |number: u8| vec![5 << 5 | 1, number];
    let metadata = [
        ("node_count", encoded(&json!(NODES))),
        ("record_size", short(32)),
        ("ip_version", short(4)),
        ("binary_format_major_version", short(2)),
        ("binary_format_minor_version", short(0)),
        ("database_type", encoded(&json!("Test"))),
        ("description", encoded(&json!({"en": "Test"}))),
        // An empty array and a 64-bit 1, whose types take a second byte.
        ("languages", vec![0, 4]),
        ("build_epoch", vec![1, 2, 1]),
    ];
    file.extend(
        metadata.into_iter().flat_map(|(name, value)| [encoded(&json!(name)), value].concat()),
    );
    file
}

#[test]
fn addresses_are_placed_by_whichever_file_knows() {
    let folder = tempfile::tempdir().unwrap();
    let [cities, networks, other] = [
        ("cities", json!({"country": {"iso_code": "PT"}, "city": {"names": {"en": "Évora"}}})),
        ("networks", json!({"autonomous_system_number": 64_496})),
        ("other", json!({"colour": "red"})),
    ]
    .map(|(name, record)| {
        fs::write(folder.path().join(name), database(record)).unwrap();
        folder.path().join(name).display().to_string()
    });
    let flags = ["--geoip", &networks, "--geoip", &cities];
    let mut node = Node::start(&flags);
    let schema = "CREATE STREAM s (ip TEXT) WITH (format = 'csv');
        CREATE VIEW v AS SELECT ip_country(ip) AS country, ip_city(ip) AS city, ip_asn(ip) AS asn, count(*) AS n
        FROM s GROUP BY ALL";
    node.client.sql(schema).unwrap();
    node.ingest("s", "ip\n192.0.2.7\n::ffff:192.0.2.8\n192.0.3.1\n2001:db8::1\nhost.example\n");
    node.restart(&flags);
    assert_eq!(
        node.rows("v", &[("by", "country,city,asn")]),
        json!([
            {"country": "PT", "city": "Évora", "asn": 64_496, "n": 2},
            {"country": null, "city": null, "asn": null, "n": 3},
        ])
    );

    node.process.kill();
    let serve = |flags: &[&str]| {
        finish(cougar(&["serve", "--listen", "127.0.0.1:0", "--data"]).arg(node.data()).args(flags))
    };
    serve(&["--geoip", &cities]).failed_with(1, "GeoLite2-ASN.mmdb");
    serve(&["--geoip", &other]).failed_with(1, "no countries, cities or AS numbers");
    fs::write(&other, "ip,country\n").unwrap();
    serve(&["--geoip", &other]).failed_with(1, "not an unpacked .mmdb file");
}

#[test]
fn sighup_takes_a_new_file_and_keeps_the_old_one_for_a_bad_one() {
    let (files, placing_in) =
        (Files::new(), |code| database(json!({"country": {"iso_code": code}})));
    let node = Node::start(&["--geoip", &files.write("countries", placing_in("PT"))]);
    let schema = "CREATE STREAM s (ip TEXT) WITH (format = 'csv');
        CREATE VIEW v AS SELECT ip_country(ip) AS country, count(*) AS n FROM s GROUP BY ALL";
    node.client.sql(schema).unwrap();
    let visit = || node.ingest("s", "ip\n192.0.2.7\n");
    visit();
    files.write("countries", placing_in("ES"));
    assert_eq!(node.reload(), "");
    visit();
    for (bad, cause) in [
        (placing_in("FR")[..100].to_vec(), "not an unpacked .mmdb file"),
        // A node would not start on this one, since its view needs countries.
        (database(json!({"autonomous_system_number": 64_496})), "countries"),
    ] {
        files.write("countries", bad);
        let errors = node.reload();
        assert!(errors.contains(cause) && errors.contains("stays in force"), "{errors}");
        visit();
    }
    assert_eq!(
        node.rows("v", &[("by", "country")]),
        json!([{"country": "ES", "n": 3}, {"country": "PT", "n": 1}])
    );
}
