//! `cougar demo`.

use std::fs::{self, File};

use cougar_api::Client;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Process, cougar, eventually, http_get};

#[test]
fn the_demo_has_two_weeks_of_history_and_a_customers_link_and_leaves_nothing_behind() {
    let (temporary, outputs) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let output = outputs.path().join("stdout");
    let mut command = cougar(&["demo", "--listen", "127.0.0.1:0", "--log-level", "error"]);
    command.env("TMPDIR", temporary.path()).current_dir(temporary.path());
    let mut demo = Process::spawn(command.stdout(File::create(&output).unwrap()));

    let suggestion = eventually("the demo suggests a query", || {
        let text = fs::read_to_string(&output).unwrap();
        let suggested = |line: &str| line.trim().strip_prefix("cougar ").map(String::from);
        text.contains("Ctrl-C").then(|| text.lines().find_map(suggested).unwrap())
    });
    let arguments = suggestion.replace("-7d", "-14d") + " --select visitors --format json";
    let reply = crate::support::finish(&mut cougar(&Vec::from_iter(arguments.split(' ')))).ok();
    let reply: Value = serde_json::from_str(&reply).unwrap();
    let whole_days = &reply["rows"].as_array().unwrap()[..14];
    assert!(whole_days.iter().all(|day| day["visitors"].as_u64() > Some(2_000)), "{reply}");

    let text = fs::read_to_string(&output).unwrap();
    let (url, token) = text.split_whitespace().find_map(|it| it.split_once("/#token=")).unwrap();
    assert!(http_get(url.trim_start_matches("http://"), "/").unwrap().contains("<html"));
    let customer = Client::new(url, Some(token), None).unwrap();
    assert_eq!(
        Vec::from_iter(customer.views().unwrap().into_iter().map(|it| it.name)),
        ["traffic"]
    );
    let reply: Value =
        customer.query("traffic", &[("by", "country"), ("select", "visitors")]).unwrap();
    let [row] = &reply["rows"].as_array().unwrap()[..] else { panic!("{reply}") };
    assert!(row["country"] == "Germany" && row["visitors"].as_u64() > Some(100), "{reply}");

    // Its data, and the secret that signed the link.
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 2);
    demo.signal("TERM");
    assert!(demo.wait().success());
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}
