//! Signed tokens: what they read, by every way in, and what they do not.

use std::time::{Duration, UNIX_EPOCH};

use cougar_api::{Auth, Client, JwtKey, Limits, ServerConfig, sign_token};
use cougar_engine::{Delivery, Tenant};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::postgres::{self, listen};
use crate::support::{Reply, Site, eventually, lines};

const SECRET: &[u8] = b"a secret that is long enough for HS256";
const SCHEMA: &str = "
    CREATE STREAM hits (ts TIMESTAMP, domain TEXT, plan BIGINT, path TEXT, visitor BIGINT, ms BIGINT)
      WITH (format = 'json', time = 'ts');
    CREATE VIEW traffic WITH (bucket = '1m') AS
    SELECT path, domain, plan, count(*) AS n, max(ms) AS slowest, count(DISTINCT visitor) AS visitors,
           topk(ms % 5, 3) AS top
    FROM hits GROUP BY path, domain, plan;
    CREATE VIEW by_path AS SELECT path, count(*) AS n FROM hits GROUP BY path;
    CREATE VIEW private AS SELECT domain, plan, count(*) AS n FROM hits GROUP BY domain, plan;
    CREATE TABLE owners (domain TEXT PRIMARY KEY, owner TEXT)";
const DOMAINS: [&str; 5] = ["shop.example", "shop.example.net", "SHOP.example", "it's", ""];

fn site(limits: Limits) -> Site {
    let (auth, jwt_key) = (Auth::Tokens("read all".parse().unwrap()), JwtKey::parse(SECRET).ok());
    let limits = Limits { live_interval: Duration::from_millis(5), ..limits };
    let site = Site::with(ServerConfig { auth, jwt_key, limits, ..ServerConfig::default() });
    site.service.sql(SCHEMA, false).unwrap();
    site
}

fn tenant(views: &[&str], keys: Value) -> Tenant {
    serde_json::from_value(json!({"views": views, "keys": keys})).unwrap()
}

fn token_for(tenant: &Tenant, seconds: i64) -> String {
    sign_token(SECRET, tenant, UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds).unwrap()
}

fn shop_token(seconds: i64) -> String {
    token_for(&tenant(&["traffic", "by_path"], json!({"domain": [DOMAINS[0]]})), seconds)
}

fn call(site: &Site, token: &str, request: &str, body: &str) -> Reply {
    site.call(request, &[&format!("Authorization: Bearer {token}")], body)
}

fn send(site: &Site, events: &[&Value]) {
    let body = String::from_iter(events.iter().map(|event| format!("{event}\n")));
    site.service.ingest("hits", body.as_bytes(), Delivery::AtLeastOnce).unwrap();
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Each domain has days of its own, so that a range would give the others away.
fn random_event(rng: &mut Rng) -> Value {
    let domain = rng.usize(..=DOMAINS.len());
    json!({
        "ts": 1_700_000_000 + domain as u64 * 40_000 + rng.u64(..100_000),
        "domain": DOMAINS.get(domain), "plan": rng.u8(..3), "path": pick(rng, &["/", "/a", "/b"]),
        "visitor": rng.u8(..40), "ms": rng.u16(..999),
    })
}

fn random_condition(rng: &mut Rng) -> &'static str {
    let conditions = [
        "true",
        "domain <> 'shop.example'",
        "domain = 'shop.example.net' OR path = '/a'",
        "domain IS NULL OR plan = 1",
        "NOT (domain IN ('it''s', '') AND plan > 0)",
        "domain LIKE 'shop%'",
        "path = '/b'",
    ];
    pick(rng, &conditions)
}

fn random_parameters(rng: &mut Rng) -> Vec<(&'static str, &'static str)> {
    let mut all = vec![("where", random_condition(rng))];
    for (name, choices) in [
        ("by", &["domain", "path", "plan,domain"][..]),
        ("step", &["1h", "1d", "1w"]),
        ("select", &["n", "visitors,slowest", "top"]),
        ("from", &["2023-11-15", "2023-11-16T03:00:00Z"]),
        ("to", &["2023-11-16T04:30:00Z", "2023-11-17T01:00:00Z"]),
        ("fill", &["true"]),
        ("limit", &["2"]),
        ("read", &["committed"]),
    ] {
        all.extend(rng.bool().then(|| (name, pick(rng, choices))));
    }
    all
}

fn random_select(rng: &mut Rng) -> String {
    let selects = [
        "SELECT MEASURE(n), MEASURE(visitors) FROM traffic WHERE ?",
        "SELECT count(*), min(time), max(time), max(domain) FROM traffic WHERE ?",
        "SELECT time, domain, plan, path, n FROM traffic WHERE ? ORDER BY 1, 2, 3, 4 LIMIT 9",
        "SELECT date_trunc('day', time), domain, MEASURE(slowest) FROM traffic WHERE ? GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT DISTINCT domain FROM traffic WHERE ? UNION SELECT path FROM traffic ORDER BY 1",
        "SELECT path, sum(n), (SELECT sum(n) FROM traffic) FROM traffic WHERE ? GROUP BY 1 ORDER BY 1",
        "WITH a AS (SELECT path, sum(n) AS n FROM traffic WHERE ? GROUP BY 1)
         SELECT b.domain, sum(a.n + b.n) FROM a FULL JOIN traffic b ON a.path = b.path GROUP BY 1 ORDER BY 1",
    ];
    pick(rng, &selects).replace('?', random_condition(rng))
}

#[test]
fn a_tenant_is_answered_as_by_a_node_that_has_only_its_rows() {
    for seed in 0..6 {
        let rng = &mut Rng::with_seed(seed);
        let domains = Vec::from_iter((0..rng.u8(1..3)).map(|_| pick(rng, &DOMAINS)));
        let (mut keys, plan) = (json!({"domain": domains}), rng.bool().then(|| rng.u8(..3)));
        plan.iter().for_each(|plan| keys["plan"] = json!([plan.to_string()]));
        let is_own = |event: &&Value| {
            domains.iter().any(|it| event["domain"] == *it)
                && plan.is_none_or(|it| event["plan"] == it)
        };
        let (shared, alone) = (site(Limits::default()), site(Limits::default()));
        if seed % 2 == 1 {
            let coarse = SCHEMA.replace(
                "VIEW traffic WITH (",
                "OR REPLACE VIEW traffic WITH (downsample = '6h after 1d', ",
            );
            shared.service.sql(&coarse, true).and(alone.service.sql(&coarse, true)).unwrap();
        }
        for is_saved in [true, false] {
            let events = Vec::from_iter((0..600).map(|_| random_event(rng)));
            send(&shared, &Vec::from_iter(&events));
            send(&alone, &Vec::from_iter(events.iter().filter(is_own)));
            if is_saved {
                shared.service.checkpoint().and(alone.service.checkpoint()).unwrap();
            }
        }

        let token = token_for(&tenant(&["traffic"], keys), 3_600);
        let mut askers = [(&shared, &*token), (&alone, "all")].map(|(site, token)| {
            let client = Client::new(&site.server.url(), Some(token), None).unwrap();
            (site, token, client, postgres::Client::log_in(listen(site), token).0)
        });
        for _ in 0..25 {
            let (parameters, sql) = (random_parameters(rng), random_select(rng));
            let query = parameters.iter().map(|(name, value)| {
                format!(
                    "{name}={}",
                    String::from_iter(value.bytes().map(|it| format!("%{it:02x}")))
                )
            });
            let query = Vec::from_iter(query).join("&");
            let [found, wanted] = askers.each_mut().map(|(site, token, client, session)| {
                let mut selected = call(site, token, "POST /v1/select", &sql).ok();
                let view = call(site, token, "GET /v1/views/traffic", "").ok();
                let live = client.live("traffic", &parameters).map(|mut it| it.next());
                json!({
                    "query": call(site, token, &format!("GET /v1/query/traffic?{query}"), "").json(),
                    "live": live.ok().flatten().map(Result::unwrap),
                    "select": [selected["rows"].take(), selected["warnings"].take()],
                    "postgres": session.ask(&sql),
                    "range": [view["data_from"], view["data_to"]],
                })
            });
            assert_eq!(found, wanted, "seed {seed}: {query}; {sql}");
            assert!(!found["postgres"].to_string().contains("error"), "{found}");
        }
    }
}

#[test]
fn a_tenant_learns_of_nothing_else() {
    let (site, token) = (site(Limits::default()), shop_token(3_600));
    site.service.sql("CREATE RULE watcher AS SELECT ts FROM hits", false).unwrap();
    let assert_silent = |asked: &str, told: &str| {
        for name in ["private", "by_path", "totals", "hits", "owners", "watcher"] {
            assert!(asked.contains(name) || !told.contains(name), "{asked}: {told}");
        }
    };
    for route in "streams streams/hits streams/hits/rejects rules rules/watcher subscribe/watcher status alerts tables".split(' ') {
        call(&site, &token, &format!("GET /v1/{route}"), "").refused(403, "token");
    }
    for request in ["GET /metrics", "GET /metrics/views", "POST /v1/sql", "POST /v1/ingest/hits"] {
        call(&site, &token, request, "").refused(403, "token");
    }
    // A view that is closed to it reads as one that is not there.
    for view in ["private", "by_path", "privat"] {
        for route in ["query/?", "query/?/live", "views/?"] {
            let reply = call(&site, &token, &format!("GET /v1/{}", route.replace('?', view)), "");
            assert!(matches!(reply.status, 403 | 404), "{route} {reply:?}");
            assert_silent(view, &reply.body);
        }
    }
    assert_silent("", &call(&site, &token, "GET /v1/views", "").ok().to_string());

    let mut session = postgres::Client::log_in(listen(&site), &token).0;
    for closed in ["private", "privat", "by_path", "owners", "hits", "watcher"] {
        for sql in ["SELECT * FROM ?", "DESCRIBE ?", "EXPLAIN SELECT 1 FROM traffic, ?"] {
            let sql = sql.replace('?', closed);
            let reply = call(&site, &token, "POST /v1/select", &sql);
            assert!(
                reply.status >= 400 && session.ask(&sql).starts_with("error"),
                "{sql}: {reply:?}"
            );
            assert_silent(closed, &reply.body);
        }
    }
    for sql in [
        "SHOW VIEWS",
        "SHOW STREAMS",
        "SHOW RULES",
        "SHOW TABLES",
        "DESCRIBE traffic",
        "EXPLAIN SELECT n FROM traffic",
        "SELECT * FROM information_schema.columns",
        "SELECT relname FROM pg_catalog.pg_class",
    ] {
        assert_silent("", &(call(&site, &token, "POST /v1/select", sql).body + &session.ask(sql)));
    }
    let with_table = token_for(&tenant(&["owners"], json!({})), 3_600);
    call(&site, &with_table, "POST /v1/select", "SELECT * FROM owners").ok();
}

#[test]
fn only_a_sound_token_is_taken() {
    let (site, far) = (site(Limits::default()), 4_000_000_000_u64);
    let sign = |claims: Value, secret: &[u8]| {
        let key = jsonwebtoken::EncodingKey::from_secret(secret).unwrap();
        jsonwebtoken::encode(&Default::default(), &claims, &key).unwrap()
    };
    let sound = sign(json!({"exp": far, "views": ["traffic"], "where": {"plan": [1]}}), SECRET);
    call(&site, &sound, "GET /v1/query/traffic", "").ok();
    // The header is {"alg":"none"}.
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", sound.split('.').nth(1).unwrap());
    for (token, cause) in [
        (unsigned, "signed with its key"),
        (sign(json!({"exp": far, "views": ["traffic"]}), b"another"), "signed with its key"),
        (shop_token(-2), "expired"),
        (sign(json!({"exp": far, "nbf": far, "views": ["traffic"]}), SECRET), "not valid yet"),
        (sign(json!({"views": ["traffic"]}), SECRET), "needs claims"),
        (sign(json!({"exp": far}), SECRET), "needs claims"),
        (sign(json!({"exp": far, "views": ["traffic"], "where": null}), SECRET), "needs claims"),
        (
            sign(json!({"exp": far, "views": ["traffic"], "where": {"plan": 1}}), SECRET),
            "needs claims",
        ),
    ] {
        call(&site, &token, "GET /v1/query/traffic", "").refused(401, cause);
        assert!(postgres::Client::log_in(listen(&site), &token).1.starts_with("error 28"));
    }

    // An address is logged in many places, so only a live route takes a token there, and only a signed one.
    site.get(&format!("/v1/query/traffic?access_token={sound}")).refused(401, "token");
    site.get("/v1/query/traffic/live?access_token=all").refused(401, "token");
    let mut socket = site.connect();
    socket.head(&format!("GET /v1/query/traffic/live?access_token={sound}"), &[]);
    assert_eq!(socket.line(), "HTTP/1.1 200 OK");
}

#[test]
fn a_value_that_is_not_exactly_a_keys_matches_no_row() {
    let site = site(Limits::default());
    send(&site, &[&json!({"ts": 1_700_000_000, "domain": "a", "plan": 1})]);
    for (values, wanted) in
        [(json!(["1"]), 1), (json!(["1.4", "one", "1 OR true"]), 0), (json!([]), 0)]
    {
        let token = token_for(&tenant(&["traffic"], json!({"plan": values})), 3_600);
        let answer = call(&site, &token, "GET /v1/query/traffic?by=plan", "").ok();
        assert_eq!(answer["rows"].as_array().unwrap().len(), wanted, "{values}");
    }
}

#[test]
fn what_is_open_ends_with_its_token_or_its_key() {
    let site = site(Limits::default());
    let open = |token: &str| {
        let client = Client::new(&site.server.url(), Some(token), None).unwrap();
        let (mut live, mut session) = (
            client.live("traffic", &[]).unwrap(),
            postgres::Client::log_in(listen(&site), token).0,
        );
        assert!(live.next().unwrap().is_ok() && session.ask("SELECT 1").starts_with("1,"));
        (live, session)
    };
    let ((mut live, mut session), (mut long_live, mut long_session)) =
        (open(&shop_token(4)), open(&shop_token(3_600)));
    assert!(live.next().unwrap().unwrap_err().to_string().contains("expired"));
    assert!(session.ask("SELECT 1").contains("error 28"));

    site.server.set_jwt_key(JwtKey::parse(&[b'x'; 32]).unwrap());
    assert!(long_live.next().unwrap().unwrap_err().to_string().contains("token"));
    assert!(long_session.ask("SELECT 1").contains("error 28"));
}

#[test]
fn one_tenants_queries_wait_behind_its_own() {
    let site = site(Limits { query_timeout: Duration::from_secs(600), ..Limits::default() });
    site.service.ingest("s", lines(["a", "b"]).as_bytes(), Delivery::AtLeastOnce).unwrap();
    let token = |key, seconds| token_for(&tenant(&["totals"], json!({"k": [key]})), seconds);
    let endless = "SELECT count(*) FROM totals, generate_series(1, 100000000000)";
    // More than the node runs at once, each with a token of its own.
    let hogs = Vec::from_iter((0..40).map(|number| {
        let (mut socket, token) = (site.connect(), token("a", 3_600 + number));
        let headers = [
            format!("Authorization: Bearer {token}"),
            format!("Content-Length: {}", endless.len()),
        ];
        socket.head("POST /v1/select", &headers.each_ref().map(String::as_str));
        socket.send(endless);
        socket
    }));
    eventually("they are running", || site.service.status().memory.queries_bytes > 0);
    for _ in 0..5 {
        assert_eq!(
            call(&site, &token("b", 3_600), "GET /v1/query/totals", "").ok()["rows"][0]["n"],
            1
        );
    }
    drop(hogs);
    eventually("they have stopped", || site.service.status().memory.queries_bytes == 0);
    call(&site, &token("a", 3_600), "GET /v1/query/totals", "").ok();
}
