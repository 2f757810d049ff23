//! The command line itself, with no node.

use std::net::TcpListener;

use crate::support::{cougar, finish};

#[test]
fn every_command_has_help_with_examples() {
    let help = finish(&mut cougar(&["--help"])).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"serve") && help.contains("Exit codes:"), "{help}");
    for name in names.into_iter().filter(|name| *name != "help") {
        assert!(finish(&mut cougar(&[name, "--help"])).ok().contains("Example"), "{name}");
    }
}

#[test]
fn a_mistake_gets_a_hint_and_code_2() {
    finish(&mut cougar(&["qeury"])).failed_with(2, "'query'");
    finish(&mut cougar(&["query", "v", "--stpe", "1h"])).failed_with(2, "'--step'");
    finish(&mut cougar(&["serve", "--memory", "lots"])).failed_with(2, "512MiB");
    finish(&mut cougar(&["serve", "--store", "127.0.0.1:9090/logs"])).failed_with(2, "hbase://");
    finish(cougar(&["serve"]).env("COUGAR_LOG_SIZE", "lots")).failed_with(2, "--log-size");
}

#[test]
fn a_node_that_hangs_up_gives_code_4() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || drop(listener.accept()));
    finish(cougar(&["status"]).env("COUGAR_URL", address).env("COUGAR_CA_FILE", ""))
        .failed_with(4, "cannot reach");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(finish(&mut cougar(&["completions", shell])).ok().contains("checkpoint-every"));
    }
}
