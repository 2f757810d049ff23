//! The coordinator over several partitions, against one. The nodes are in one process, and call each
//! other with the JSON that a cluster's do.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cougar_aggregator::catalog::{Applied, Catalog};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::query::Parameters;
use cougar_aggregator::scan::ScanMemory;
use cougar_checkpoint::store;
use cougar_checkpoint::tools::Reader;
use cougar_engine::coordinator::{self, Change, CoverageHints, Host, NodeRef, Remotes};
use cougar_engine::{
    CallError, ClusterReport, Config, Delivery, Error, Member, Service, Sink, Status, StoredFormat,
    Tenant, ViewReport,
};
use cougar_select::Request;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::model;
use crate::rig::{Rig, ask, cells};

pub struct World {
    pub partitions: Vec<Rig>,
    /// Each node's address. Partitions are dealt out to them in turn.
    addresses: Vec<String>,
    catalog: Mutex<Arc<Catalog>>,
    hints: CoverageHints,
    calls: AtomicUsize,
    is_cut_off: AtomicBool,
    pub has_old_node: AtomicBool,
}

impl World {
    pub fn new(nodes: usize, partitions: usize, configure: fn(&mut Config)) -> Self {
        Self {
            partitions: (0..partitions).map(|_| Rig::new(configure)).collect(),
            addresses: (0..nodes).map(|node| node.to_string()).collect(),
            catalog: Mutex::default(),
            hints: CoverageHints::default(),
            calls: 0.into(),
            is_cut_off: false.into(),
            has_old_node: false.into(),
        }
    }

    pub fn node(&self, number: usize) -> Peer<'_> {
        Peer(self, &self.addresses[number % self.addresses.len()])
    }
}

pub struct Peer<'a>(&'a World, &'a str);

impl Peer<'_> {
    fn first(&self) -> &dyn Host {
        self.0.partitions[0].node()
    }
}

impl Host for Peer<'_> {
    fn config(&self) -> &Config {
        self.first().config()
    }

    fn now_micros(&self) -> i64 {
        self.first().now_micros()
    }

    fn request_memory(&self) -> &Pool {
        self.first().request_memory()
    }

    fn query_memory(&self) -> &ScanMemory {
        self.first().query_memory()
    }

    fn local(&self, partition: u32) -> Option<NodeRef<'_>> {
        let node = self.0.partitions[partition as usize].node();
        (self.owner(partition)? == self.1).then(|| Box::new(node) as _)
    }

    fn remotes(&self) -> Option<&dyn Remotes> {
        Some(self)
    }

    fn known_catalog(&self) -> Arc<Catalog> {
        self.0.catalog.lock().unwrap().clone()
    }

    fn latest_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.known_catalog())
    }

    fn change_catalog(&self, change: Change<'_>) -> Result<Applied, Error> {
        let mut catalog = self.0.catalog.lock().unwrap();
        change(&catalog).inspect(|applied| *catalog = Arc::new(applied.catalog.clone()))
    }

    fn process_status(&self) -> Status {
        self.first().process_status()
    }

    fn change_count(&self) -> u64 {
        self.first().change_count()
    }

    fn check_alive(&self) -> Result<(), Error> {
        self.first().check_alive()
    }

    fn shut_down(&self) -> Result<(), Error> {
        self.first().shut_down()
    }
}

impl Remotes for Peer<'_> {
    fn partitions(&self) -> u32 {
        self.0.partitions.len() as u32
    }

    fn address(&self) -> &str {
        self.1
    }

    fn partition_of(&self, name: &str) -> u32 {
        name.bytes().map(u32::from).sum::<u32>() % self.partitions()
    }

    fn any_partition(&self) -> u32 {
        self.partitions() - 1
    }

    fn owner(&self, partition: u32) -> Option<String> {
        Some(self.0.node(partition as usize).1.into())
    }

    fn since_owners_changed(&self) -> Duration {
        Duration::MAX
    }

    fn await_owners(&self, _: &mut u64, _: Duration) {}

    fn call(
        &self,
        address: &str,
        request: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
    ) -> Result<Vec<u8>, CallError> {
        if self.0.is_cut_off.load(Relaxed) {
            return Err(CallError::NoAnswer("it is cut off".into()));
        }
        self.0.calls.fetch_add(1, Relaxed);
        self.0.node(address.parse().unwrap()).answer(request, body, bulk).map_err(CallError::Failed)
    }

    fn catch_up(&self, _: &[u32]) -> Result<(), Error> {
        Ok(())
    }

    fn reader(&self, partition: u32) -> Reader {
        let data = &self.0.partitions[partition as usize].config.data;
        Reader::new(store::open("embedded", data).unwrap(), 4 << 20)
    }

    fn all_read(&self, _: StoredFormat) -> bool {
        !self.0.has_old_node.load(Relaxed)
    }

    fn coverage_hints(&self) -> &CoverageHints {
        &self.0.hints
    }
}

impl Member for Peer<'_> {
    fn report(&self) -> ClusterReport {
        unreachable!("only the HTTP server asks")
    }

    fn admits(&self, _: &[u8]) -> bool {
        true
    }

    fn answer(&self, call: &[u8], body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, Error> {
        coordinator::serve(
            self,
            &serde_json::from_slice(call).unwrap(),
            body,
            bulk,
            &Default::default(),
        )
    }

    fn leave(&self) {}
}

fn reply(service: &dyn Service, question: &str) -> Value {
    json!(ask(service, question).unwrap_or_else(|error| panic!("{question}: {error}")))
}

fn send(world: &World, key: usize, lines: &str) {
    let delivery = Delivery::IdempotencyKey(key.to_string());
    world.node(key).ingest("s", lines.as_bytes(), delivery).unwrap();
}

#[test]
fn several_partitions_answer_as_one_does() {
    for (seed, nodes) in [1, 2, 3].into_iter().enumerate() {
        let (mut rng, mut events) = (Rng::with_seed(seed as u64), Vec::new());
        let (world, single) = (World::new(nodes, 4, |config| config.shards = 1), Rig::new(|_| {}));
        single.sql(model::SCHEMA);
        world.node(0).sql(model::SCHEMA, false).unwrap();
        for step in 0..12 {
            let lines = model::lines(&mut rng, &mut events);
            single.send("s", &lines);
            send(&world, step, &lines);
            if rng.bool() {
                single.node().checkpoint().and(world.node(step).checkpoint()).unwrap();
                world.partitions.iter().for_each(|rig| rig.node().upkeep().unwrap());
            }
            let (a, b) = (rng.i64(-1..4), rng.i64(-1..3));
            let questions = [
                model::question(&mut rng, &events).0,
                model::question(&mut rng, &events).0,
                format!("v?where=a = {a} AND b = {b}&from=2026-03-25&to=2026-03-25T12:00"),
                format!("v?by=b % 2 AS odd,a&having=n > {}&read=committed", rng.u8(..)),
            ];
            for question in questions {
                let expected = reply(single.node(), &question);
                assert_eq!(
                    reply(&world.node(rng.usize(..9)), &question),
                    expected,
                    "seed {seed}: {question}"
                );
            }
        }
        let described = |service: &dyn Service| {
            let without_sizes =
                |view| ViewReport { stored_bytes: 0, stored_rows: 0, memory_bytes: 0, ..view };
            Vec::from_iter(service.views().unwrap().into_iter().map(without_sizes))
        };
        assert_eq!(described(&world.node(1)), described(single.node()));
        assert_eq!(world.node(2).streams().unwrap()[0].accepted, events.len() as u64);
    }
}

#[test]
fn a_tenants_filter_holds_on_every_partition() {
    let (world, mut rng, mut events) = (World::new(3, 4, |_| {}), Rng::with_seed(0), Vec::new());
    world.node(0).sql(model::SCHEMA, false).unwrap();
    (0..8).for_each(|key| send(&world, key, &model::lines(&mut rng, &mut events)));
    let keys = [("a".into(), vec!["0".into(), "3".into()])].into();
    let tenant = Some(Arc::new(Tenant { views: vec!["v".into()], keys }));
    let wanted = reply(&world.node(0), "v?by=a,b&select=n&where=a IN (0, 3)")["rows"].take();
    assert!(wanted.as_array().unwrap().len() > 2);
    for node in 0..3 {
        let asked = Parameters::parse([("by", "a,b"), ("select", "n")]).unwrap();
        let answer = world.node(node).query("v", &asked.asked_by(tenant.clone())).unwrap();
        assert_eq!(json!(answer)["rows"], wanted);

        let mut request = Request::new("SELECT DISTINCT a FROM v ORDER BY a");
        request.tenant.clone_from(&tenant);
        let selection = world.node(node).select(&request, &Default::default()).ok().unwrap();
        assert_eq!(cells(&selection), ["0", "3"]);
    }
}

#[test]
fn a_look_up_freezes_no_partition() {
    let world = World::new(2, 2, |_| {});
    world.node(0).sql(model::SCHEMA, false).unwrap();
    for key in 0..6 {
        send(&world, key, r#"{"ts":1773964800,"a":7,"b":7}"#);
        assert_eq!(reply(&world.node(0), "v?where=a = 7 AND b = 7")["rows"][0]["n"], key + 1);
    }
    for rig in &world.partitions {
        assert_eq!(rig.node().snapshot("v", false).unwrap().sources.len(), 1);
    }
}

#[test]
fn only_the_first_query_after_a_measure_was_added_is_run_twice() {
    let (world, mut rng) =
        (World::new(2, 2, |config| config.log_bytes = 64 << 10), Rng::with_seed(0));
    world.node(0).sql(model::SCHEMA, false).unwrap();
    for key in 0.. {
        send(&world, key, &model::lines(&mut rng, &mut Vec::new()));
        world.node(0).checkpoint().unwrap();
        if world.partitions[1].node().progress().applied > 128 << 10 {
            break;
        }
    }
    let wider = model::SCHEMA.replace("CREATE VIEW", "CREATE OR REPLACE VIEW");
    world.node(0).sql(&wider.replace(" FROM s", ", max(v) AS most FROM s"), false).unwrap();
    let calls = [(); 3].map(|()| {
        world.calls.store(0, Relaxed);
        assert_eq!(reply(&world.node(0), "v?select=most")["rows"], json!([{"most": null}]));
        world.calls.load(Relaxed)
    });
    assert_eq!(calls, [2, 1, 1]);
}

#[test]
fn a_partition_out_of_reach_answers_from_its_checkpoint_with_a_warning() {
    let world = World::new(2, 2, |_| {});
    world.node(0).sql(model::SCHEMA, false).unwrap();
    (0..2).for_each(|key| send(&world, key, r#"{"ts":1773964800}"#));
    world.node(0).checkpoint().unwrap();
    (2..4).for_each(|key| send(&world, key, r#"{"ts":1773964800}"#));
    world.is_cut_off.store(true, Relaxed);
    let reply = reply(&world.node(0), "v?select=n");
    assert_eq!(reply["rows"], json!([{"n": 3}]));
    let warning =
        "partition 1 answered from the last checkpoint, without later events: it is cut off";
    assert_eq!(reply["warnings"], json!([warning]));
}

#[test]
fn the_calls_of_the_first_release_are_answered() {
    let world = World::new(1, 1, |_| {});
    world
        .node(0)
        .sql(&format!("{}; CREATE RULE r AS SELECT ts FROM s", model::SCHEMA), false)
        .unwrap();
    let call = |question: Value, body: &[u8]| {
        let call = json!({"partitions": [0], "catalog_version": 1, "question": question});
        let reply = world.node(0).answer(call.to_string().as_bytes(), body, &mut |_| Ok(()));
        let reply: Value = serde_json::from_slice(&reply.unwrap()).unwrap();
        assert_eq!((&reply["partitions"], &reply["stale"]), (&json!([0]), &Value::Null));
        reply["answer"].clone()
    };
    let delivery = json!({"Source": {"id": "web", "offset": 0}});
    let ingest = json!({"ingest": {"stream": "s", "delivery": delivery}});
    assert_eq!(call(ingest, b"{\"ts\":1773964800}\n{}\n")[0]["accepted"], 1);
    assert_eq!(call(json!({"sources": {"stream": "s"}}), b"")[0][0]["id"], "web");
    assert_eq!(call(json!({"rejects": {"stream": "s"}}), b"")[0][0]["line"], 2);
    assert_eq!(call(json!({"rule_rows": {"rule": "r", "from": "Start"}}), b"")[0]["gap"], false);
    for (question, name) in [("streams", "r"), ("views", "v"), ("rules", "r")] {
        assert_eq!(call(json!(question), b"")[0][0]["name"], name);
    }
    let forget = json!({"forget": {"stream": "s", "source": "web"}});
    for question in [json!("define"), json!("checkpoint"), forget] {
        assert_eq!(call(question, b""), json!([null]));
    }
    let catalog = world.node(0).known_catalog();
    let view = catalog.view("v").unwrap();
    let query = json!({
        "view_id": view.id, "view_sql": view.sql, "now_micros": 0, "coverage": {"view": null, "states": {}},
        "parameters": {"by": "a", "filter": "a IS NULL", "fill": false, "committed": false, "format": "Json"},
    });
    let part = call(json!({"query": query}), b"");
    assert!(part["index_at"].is_u64() && part["coverage"]["states"] == json!({}));
    assert_eq!(part["data"]["start"], 1_773_964_800);
}
