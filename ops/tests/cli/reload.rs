//! SIGHUP: a node reads its tokens, key and certificate again, and keeps what a bad file would replace.

use cougar_api::Client;

use crate::support::{Files, Node};
use crate::token::{SECRET, token};

#[track_caller]
fn assert_kept(errors: &str, file: &str) {
    assert!(errors.contains(file) && errors.contains("the old one stays in force"), "{errors}");
}

#[test]
fn tokens_and_the_key_are_reloaded_each_by_itself() {
    let files = Files::new();
    let (tokens, key) = (files.write("tokens", "read first"), files.write("key", SECRET));
    let node = Node::start(&["--token-file", &tokens, "--jwt-key", &key]);
    let sign = || token(&key, &["--view", "v"]).ok();
    let passes =
        |token: &str| Client::new(&node.address, Some(token.trim()), None).unwrap().views().is_ok();
    let old = sign();
    assert_eq!(["first", "second", &old].map(passes), [true, false, true]);

    files.write("tokens", "read second");
    files.write("key", SECRET.to_uppercase());
    let new = sign();
    assert_eq!(node.reload(), "");
    assert_eq!(["first", "second", &old, &new].map(passes), [false, true, false, true]);

    files.write("tokens", "read third");
    files.write("key", "short");
    assert_kept(&node.reload(), &key);
    assert_eq!(["second", "third", &new].map(passes), [false, true, true]);

    // An editor that is saving may leave an empty file, or none.
    files.write("key", SECRET);
    for bad in [Some("read fourth\nreader fifth"), Some(""), None] {
        match bad {
            Some(text) => drop(files.write("tokens", text)),
            None => std::fs::remove_file(&tokens).unwrap(),
        }
        assert_kept(&node.reload(), &tokens);
        assert_eq!(["third", "fourth", &old, &new].map(passes), [true, false, true, false]);
        assert!(node.client.views().is_err());
    }
}

#[test]
fn a_certificate_is_reloaded_only_with_its_key() {
    let files = Files::new();
    let [old, new] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let certificate = files.write("crt", old.cert.pem());
    let key = files.write("key", old.signing_key.serialize_pem());
    let node = Node::start(&["--tls-cert", &certificate, "--tls-key", &key]);
    let authorities = [files.write("old", old.cert.pem()), files.write("new", new.cert.pem())];
    let url = format!("https://{}", node.address);
    let client = |authority: &String| Client::new(&url, None, Some(authority.as_ref())).unwrap();
    let shown = || authorities.each_ref().map(|authority| client(authority).alive().is_ok());
    assert_eq!(shown(), [true, false]);

    // Halfway through a renewal.
    files.write("crt", new.cert.pem());
    assert_kept(&node.reload(), &certificate);
    assert_eq!(shown(), [true, false]);
    files.write("key", new.signing_key.serialize_pem());
    assert_eq!(node.reload(), "");
    assert_eq!(shown(), [false, true]);
}

#[test]
fn a_node_with_nothing_to_reload_lives_on() {
    let mut node = Node::start(&[]);
    assert_eq!(node.reload(), "");
    node.client.ready().unwrap();
    assert!(node.terminate().success());
}
