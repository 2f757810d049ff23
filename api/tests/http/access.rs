//! Tokens, roles, other sites' pages, and TLS.

use cougar_api::{Auth, Client, ClientError, ServerConfig, Tls};
use cougar_engine::Delivery;

use crate::support::{INGEST, LINE, Site};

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
        ("GET /metrics", "read"),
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
