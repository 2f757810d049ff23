//! Tokens, roles, other sites' pages, and TLS.

use cougar_api::{Auth, Client, ClientError, ServerConfig, Tls};
use cougar_engine::Delivery;

use crate::support::{INGEST, LINE, Site, eventually};

fn site_with_tokens() -> Site {
    let tokens = "ingest ingest-token\nread read-token\nadmin admin-token".parse().unwrap();
    Site::with(ServerConfig { auth: Auth::Tokens(tokens), ..ServerConfig::default() })
}

#[test]
fn each_route_serves_exactly_its_roles() {
    let site = site_with_tokens();
    let routes = [
        ("GET /", "nobody ingest read"),
        ("GET /dashboard/src/main.js", "nobody ingest read"),
        ("GET /healthz", "nobody ingest read"),
        ("GET /readyz", "nobody ingest read"),
        ("GET /openapi.json", "ingest read"),
        ("GET /v1/streams/s", "ingest read"),
        (INGEST, "ingest"),
        ("GET /v1/streams/s/sources", "ingest"),
        ("GET /v1/query/totals", "read"),
        ("GET /v1/query/totals/live?format=csv", "read"),
        ("GET /v1/streams", "read"),
        ("GET /v1/views", "read"),
        ("GET /v1/views/totals", "read"),
        ("GET /v1/status", "read"),
        ("GET /v1/rules", "read"),
        ("GET /v1/rules/none", "read"),
        ("GET /v1/subscribe/none", "read"),
        ("GET /v1/alerts", "read"),
        ("GET /v1/whoami", "ingest read"),
        ("GET /metrics", "read"),
        ("GET /metrics/views", "read"),
        ("GET /v1/streams/s/rejects", ""),
        ("DELETE /v1/streams/s/sources/a", ""),
        ("POST /v1/checkpoint", ""),
        ("POST /v1/sql", ""),
    ];
    for (request, served) in routes {
        for caller in ["nobody", "ingest", "read", "admin"] {
            let reply =
                site.call(request, &[&format!("Authorization: bearer {caller}-token")], LINE);
            if caller == "admin" || served.contains(caller) {
                assert!(!matches!(reply.status, 401 | 403), "{caller} {request}: {reply:?}");
            } else {
                reply.refused(if caller == "nobody" { 401 } else { 403 }, "token");
                assert!(!reply.body.contains("-token"), "{reply:?}");
            }
        }
    }
    assert_eq!(site.accepted(), 2);
}

#[test]
fn a_missing_token_is_asked_for_and_the_client_sends_one() {
    let site = site_with_tokens();
    let reply = site.get("/v1/views");
    reply.refused(401, "Authorization: Bearer");
    assert_eq!(reply.headers["www-authenticate"], "Bearer");
    let client = Client::new(&site.server.url(), Some("read-token"), None).unwrap();
    assert_eq!(client.views().unwrap()[0].name, "totals");
    assert!(matches!(client.checkpoint(), Err(ClientError::Refused { status: 403, .. })));
    site.call("GET /v1/views", &["Host: any.example", "Authorization: Bearer read-token"], "").ok();
}

#[test]
fn another_sites_page_can_neither_read_nor_change_an_open_node() {
    let allowed_hosts = vec!["stats.example".into()];
    let site = Site::with(ServerConfig { allowed_hosts, ..ServerConfig::default() });
    site.call(INGEST, &["Origin: https://other.example"], LINE).refused(403, "another origin");
    site.call("GET /v1/views", &["Sec-Fetch-Site: cross-site"], "").refused(403, "another origin");
    let rebound = ["Host: other.example:7878", "Origin: http://other.example:7878"];
    site.call(INGEST, &rebound, LINE).refused(403, "--allow-host");
    site.call("GET /v1/views", &rebound[..1], "").refused(403, "--allow-host");
    assert_eq!(site.accepted(), 0);

    site.call(INGEST, &["Host: localhost:1", "Origin: http://localhost:1"], LINE).ok();
    let reply = site.call("GET /v1/views", &["Host: stats.example"], "");
    assert_eq!((reply.status, &*reply.headers["x-content-type-options"]), (200, "nosniff"));
    assert!(reply.headers["content-security-policy"].contains("frame-ancestors 'none'"));
}

#[test]
fn a_listed_origin_may_read_and_frame_but_not_write() {
    let cors_origins = vec!["https://app.example".parse().unwrap()];
    let site = Site::with(ServerConfig { cors_origins, ..ServerConfig::default() });
    let ours = ["Origin: https://app.example", "Sec-Fetch-Site: cross-site"];
    let reply = site.call("GET /v1/query/totals", &ours, "");
    assert_eq!(
        (reply.status, &*reply.headers["access-control-allow-origin"]),
        (200, "https://app.example")
    );
    let asking = [ours[0], "Access-Control-Request-Method: POST"];
    let reply = site.call("OPTIONS /v1/select", &asking, "");
    assert!(reply.headers["access-control-allow-headers"].contains("authorization"), "{reply:?}");
    site.call("POST /v1/select", &ours, "SELECT 1").ok();
    assert!(
        site.get("/").headers["content-security-policy"]
            .ends_with("frame-ancestors https://app.example")
    );

    site.call(INGEST, &ours, LINE).refused(403, "origin");
    site.call("POST /v1/sql", &ours, "DROP VIEW totals").refused(403, "origin");
    let reply = site.call("GET /v1/views", &["Origin: https://app.example.net"], "");
    assert_eq!((reply.status, reply.headers.get("access-control-allow-origin")), (403, None));
}

#[test]
fn only_admin_sees_more_of_an_address_than_its_host() {
    let site = site_with_tokens();
    let address = "http://user:hush@127.0.0.1:1/hush?key=hush";
    let sql = format!(
        "CREATE RECEIVER chat WITH (type = 'slack', url = '{address}');
         CREATE RULE r WITH (lateness = '0s', webhook = '{address}') AS SELECT ts, k FROM s;
         CREATE ALERT a WITH (every = '1s', notify = 'chat') AS SELECT 'it' AS name"
    );
    site.service.sql(&sql, false).unwrap();
    site.service.ingest("s", LINE.as_bytes(), Delivery::AtLeastOnce).unwrap();
    let call = |token: &str, request: &str, body| {
        let reply = site.call(request, &[&format!("Authorization: Bearer {token}-token")], body);
        assert_eq!(reply.status, 200, "{request}: {reply:?}");
        reply.body
    };
    eventually("both deliveries have failed", || {
        ["GET /v1/alerts", "GET /v1/rules/r"]
            .iter()
            .all(|it| call("read", it, "").contains("refused"))
    });
    for path in ["alerts", "rules", "rules/r", "streams", "streams/r"] {
        let request = format!("GET /v1/{path}");
        assert!(call("admin", &request, "").contains("hush"), "{path}");
        let shown = call("read", &request, "");
        assert!(shown.contains("127.0.0.1") && !shown.contains("hush"), "{shown}");
    }
    let shows = ["SHOW RULES", "SHOW STREAMS", "SHOW RECEIVERS", "SHOW ALERTS", "SHOW CREATE r"];
    for sql in shows {
        let reply = site.call("POST /v1/select", &["Authorization: Bearer read-token"], sql);
        assert!(!reply.body.contains("hush"), "{sql}: {reply:?}");
    }
    assert!(
        !(call("read", "GET /v1/status", "") + &call("read", "GET /metrics", "")).contains("hush")
    );
}

#[test]
fn https_serves_only_clients_that_trust_the_certificate() {
    let folder = tempfile::TempDir::new().unwrap();
    let [(certificate, key), (other_certificate, other_key)] = ["node", "other"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let [certificate, key] =
            ["crt", "key"].map(|end| folder.path().join(format!("{name}.{end}")));
        std::fs::write(&certificate, made.cert.pem()).unwrap();
        std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
        (certificate, key)
    });
    let refusal = |certificate, key| Tls::from_pem_files(certificate, key).err().unwrap();
    assert!(refusal(&certificate, &other_key).contains("cannot use the key"));
    assert!(refusal(&key, &certificate).contains("holds no certificate"));

    let tls = Some(Tls::from_pem_files(&certificate, &key).unwrap());
    let site = Site::with(ServerConfig { tls, ..ServerConfig::default() });
    let url = site.server.url();
    let trusting = Client::new(&url, None, Some(&certificate)).unwrap();
    let receipt = trusting.ingest("s", LINE.repeat(20_000).as_bytes(), &Delivery::AtLeastOnce);
    assert_eq!(receipt.unwrap().accepted, 20_000);
    for trusted in [None, Some(&*other_certificate)] {
        let error = Client::new(&url, None, trusted).unwrap().ready().unwrap_err();
        assert!(!error.is_passing() && error.to_string().contains("--ca-file"), "{error:?}");
    }
    let plain = Client::new(&site.server.address().to_string(), None, None).unwrap();
    assert!(plain.ready().unwrap_err().to_string().contains("https"));
}
