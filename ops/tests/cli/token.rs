//! `cougar token` and `serve --jwt-key`, with each kind of key.

use std::process::Command;

use cougar_api::{Client, ClientError};
use serde_json::{Value, json};

use crate::support::{Files, Finished, Node, SCHEMA, cougar, eventually, finish, line};

pub const SECRET: &str = "0123456789abcdef0123456789abcdef";

pub fn token(key: &str, flags: &[&str]) -> Finished {
    finish(cougar(&["token", "--jwt-key", key]).args(flags))
}

/// A node with tokens and this key, and one event of each of the tenants `a`, `b` and `c=d`.
fn node_with(files: &Files, key: &str) -> Node {
    let mut node =
        Node::start(&["--token-file", &files.write("tokens", "admin root"), "--jwt-key", key]);
    node.client = Client::new(&node.address, Some("root"), None).unwrap();
    node.client.sql(SCHEMA).unwrap();
    node.ingest("s", &["a", "b", "c=d"].map(|key| line(key, 1)).concat());
    node
}

/// The tenants whose rows this token reads.
fn tenants(node: &Node, token: &str) -> Result<Value, ClientError> {
    let client = Client::new(&node.address, Some(token.trim()), None)?;
    let reply: Value = client.query("totals", &[("by", "k")])?;
    Ok(reply["rows"].as_array().unwrap().iter().map(|row| row["k"].clone()).collect())
}

#[track_caller]
fn assert_refused(outcome: Result<Value, ClientError>, cause: &str) {
    let is_so = matches!(&outcome, Err(ClientError::Refused { status: 401, message, .. }) if message.contains(cause));
    assert!(is_so, "{outcome:?}");
}

/// `keys` are pairs of files, private and public. A node with one public key takes only that pair's tokens.
fn assert_each_signs_for_its_own(files: &Files, keys: &[(String, String)]) {
    let sign =
        |(private, _): &(String, _)| token(private, &["--view", "totals", "--where", "k=a"]).ok();
    let tokens = Vec::from_iter(keys.iter().map(sign));
    for (own, (_, public)) in keys.iter().enumerate() {
        let node = node_with(files, public);
        for (other, token) in tokens.iter().enumerate() {
            match tenants(&node, token) {
                outcome if other == own => assert_eq!(outcome, Ok(json!(["a"])), "{public}"),
                outcome => assert_refused(outcome, "signed with its key"),
            }
        }
    }
}

fn serve(files: &Files, key: &str) -> Finished {
    let flags = ["--listen", "127.0.0.1:0", "--data", &files.path("data"), "--jwt-key", key];
    finish(cougar(&["serve"]).args(flags))
}

#[test]
fn a_secrets_token_reads_its_rows_until_it_expires() {
    let files = Files::new();
    let node = node_with(&files, &files.write("saved on windows", format!("\u{feff}{SECRET}\r\n")));
    let key = files.write("key", SECRET);
    let made = |flags: &[&str]| token(&key, &[&["--view", "totals"], flags].concat()).ok();
    assert_eq!(tenants(&node, &made(&[])), Ok(json!(["a", "b", "c=d"])));
    let two = made(&["--where", "k=a", "--where", "k=c=d"]);
    assert_eq!(tenants(&node, &two), Ok(json!(["a", "c=d"])));

    // Other commands take what it prints as their token file.
    let file = files.write("token", two);
    assert_eq!(
        node.run(&["query", "totals", "--format=csv", "--token-file", &file]).ok(),
        "n,v\n2,2\n"
    );
    node.run(&["sql", "DROP VIEW totals", "--token-file", &file]).failed_with(5, "can only read");

    let brief = made(&["--expires", "1s"]);
    assert_refused(Err(eventually("it expires", || tenants(&node, &brief).err())), "expired");
    token(&key, &["--view", "totals", "--where", "k"]).failed_with(2, "KEY=VALUE");
    token(&key, &[]).failed_with(2, "--view");
}

#[test]
fn ec_and_ed25519_keys_sign_for_their_public_keys() {
    let files = Files::new();
    let kinds =
        [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519];
    let mut keys = Vec::from_iter(kinds.into_iter().enumerate().map(|(name, kind)| {
        let pair = rcgen::KeyPair::generate_for(kind).unwrap();
        let private = files.write(&format!("{name}.key"), pair.serialize_pem());
        (private, files.write(&format!("{name}.pub"), pair.public_key_pem()))
    }));
    keys.push((files.write("secret", SECRET), files.path("secret")));
    assert_each_signs_for_its_own(&files, &keys);
}

#[test]
#[ignore = "needs openssl"]
fn keys_from_openssl_sign_or_say_what_is_wrong() {
    let files = Files::new();
    let make = |name: &str, command: &str| {
        let openssl = |args: &[&str]| finish(Command::new("openssl").args(args)).ok();
        let private = files.write(name, openssl(&Vec::from_iter(command.split(' '))));
        let public = openssl(&["pkey", "-pubout", "-passin", "pass:word", "-in", &private]);
        (private, files.write(&format!("{name}.pub"), public))
    };
    let keys = [
        make("rsa", "genpkey -algorithm RSA"),
        make("old rsa", "genrsa -traditional 2048"),
        make("ec", "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256"),
        make("ed25519", "genpkey -algorithm ED25519"),
    ];
    assert_each_signs_for_its_own(&files, &keys);

    // Were one taken for a secret, anyone who had the public key could sign.
    let (der, [(rsa, _), .., (ed25519, _)]) = (files.path("der"), &keys);
    for (key, command) in [
        (rsa, ["pkey", "-pubout"]),
        (rsa, ["rsa", "-RSAPublicKey_out"]),
        (ed25519, ["pkey", "-pubout"]),
    ] {
        finish(
            Command::new("openssl")
                .args(command)
                .args(["-in", key, "-outform", "DER", "-out", &der]),
        )
        .ok();
        serve(&files, &der).failed_with(1, "PEM form");
    }

    let (encrypted, _) = make("encrypted", "genpkey -algorithm ED25519 -aes256 -pass pass:word");
    token(&encrypted, &["--view", "v"]).failed_with(1, "unencrypted");
    let (old_ec, _) = make("old ec", "ecparam -genkey -noout -name prime256v1");
    token(&old_ec, &["--view", "v"]).failed_with(1, "PKCS #8");
}

#[test]
fn a_bad_key_file_is_named_with_its_fault() {
    let (files, pair) = (Files::new(), rcgen::KeyPair::generate().unwrap());
    let sign = |key: &str| token(key, &["--view", "v"]);
    let (private, public) = (pair.serialize_pem(), pair.public_key_pem());
    let unwrapped = Vec::from_iter(public.lines().filter(|line| !line.starts_with('-'))).join("\n");
    let utf16 =
        Vec::from_iter(format!("\u{feff}{SECRET}").encode_utf16().flat_map(u16::to_le_bytes));
    for (key, cause) in [
        (files.path("missing"), "No such file"),
        (files.write("empty", ""), "at least 32 bytes"),
        (files.write("short", "hunter2\n"), "openssl rand -hex 32"),
        (files.write("utf16", utf16), "save it as UTF-8"),
        (files.write("jwk", format!(r#"{{"kty": "OKP", "x": "{SECRET}"}}"#)), "PEM form"),
        (files.write("unwrapped", unwrapped), "PEM form"),
        (files.write("ssh", format!("ssh-ed25519 {SECRET} ann@host")), "PEM form"),
    ] {
        for ended in [sign(&key), serve(&files, &key)] {
            ended.failed_with(1, cause);
            assert!(ended.stderr.contains(&key) && !ended.stderr.contains("hunter2"), "{ended:?}");
        }
    }
    sign(&files.write("public", &public)).failed_with(1, "give the private one");
    serve(&files, &files.write("private", &private)).failed_with(1, "give the node the public one");
    sign(&files.write("cut", &private[..80])).failed_with(1, "P-384 or Ed25519");
    serve(&files, &files.write("cut", &public[..80])).failed_with(1, "RSA, EC or Ed25519");
}
