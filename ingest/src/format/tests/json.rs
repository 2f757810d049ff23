use super::*;

const ONE: &str = "(a BIGINT)";

#[test]
fn fields_are_found_by_name_or_pointer() {
    let definition = "(agent TEXT FROM 'User-Agent', country TEXT FROM '/geo/country', geo TEXT,
        tag TEXT FROM '/tags/1', odd TEXT FROM '/a~1b/~0', again TEXT FROM '/User-Agent')";
    let body = r#"{"User-Agent":"x","geo":{"country":"FR"},"tags":["a","b"],"a/b":{"~":1}}
{" user-agent ":"caf\u00e9 \ud83d\ude00 \ud83d","GEO":{"Country":"DE"}}
{"USER-AGENT":"loose","User-Agent":"exact","user-agent":"loose","geo":7}"#;
    let wanted = [
        r#"x|FR|{"country":"FR"}|b|1|x"#,
        "café 😀 \u{fffd}|DE|{\"Country\":\"DE\"}|NULL|NULL|café 😀 \u{fffd}",
        "exact|NULL|7|NULL|NULL|exact",
    ];
    check(definition, body, &wanted);
}

#[test]
fn each_element_of_an_array_is_a_line() {
    let wanted = ["1", "4", "line 2: invalid JSON", "line 3: the line is not a JSON object"];
    let counts = check(ONE, r#"[{"a":1},{"a":x,"b":"]},"},7,{"a":4}]"#, &wanted);
    assert_eq!(counts.skipped, 0);
    assert!(!counts.decoder_state.unwrap().contains("in_array"));
    check(ONE, "\u{feff} [\n {\n  \"a\": 1\n },\n {\"a\": 2}\n]\n[{\"a\":3}]\n", &["1", "2", "3"]);
    check(ONE, r#"[null, {"a":2}]"#, &["2", "line 1: the line is not a JSON object"]);
    check(ONE, r#"[{"a":1},{"a":"#, &["1", "line 2: the JSON is cut off"]);
    check(ONE, "[]", &[]);
}

#[test]
fn the_line_limit_holds_for_each_element() {
    let element = |bytes| format!(r#"{{"a":1,"pad":"{}"}}"#, "x".repeat(bytes));
    let body = format!("[{},{},{}]", element(700_000), element(1 << 20), element(700_000));
    check(ONE, body, &["1", "1", "line 2: the line is over the limit"]);
}

#[test]
fn other_text_among_lines_does_not_start_an_array() {
    let wanted = ["1", "2", "line 1: the line is not", "line 3: the line", "line 4: more follows"];
    check(ONE, "[INFO] ready\n{\"a\":1}\n[1,2]\n{\"a\":3}{}\n{\"a\":2}", &wanted);
}

#[test]
fn an_indented_object_is_one_record() {
    let body = "{\n  \"a\": 1\n}\n{\n  \"a\": \n{\"a\":2}x\n{\r\n  \"a\": 3\r\n}\r\n";
    check(ONE, body, &["1", "3", "line 4: ", "line 6: more follows"]);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!("{{\"a\":1,\"x\":{}{}}}\n", "[".repeat(depth), "]".repeat(depth));
    let body = [127, 128, 100_000].map(nested).concat();
    check(ONE, body, &["1", "line 2: the JSON is nested", "line 3: the JSON is nested"]);
}

fn random_value(depth: usize, random: &mut fastrand::Rng) -> String {
    const SCALARS: [&str; 16] = [
        "0",
        "-12",
        "3.25",
        "-0.5e-3",
        "12345678901234567890.5",
        "true",
        "false",
        "null",
        r#""""#,
        r#""x""#,
        r#""é, ]}""#,
        r#""a\"\\\n\u00e9""#,
        r#""\ud83d\ude00""#,
        r#""\ud83d""#,
        "7",
        r#""longer than the two blocks of one search""#,
    ];
    match random.u8(..if depth < 3 { 8 } else { 6 }) {
        6 => random_object(depth + 1, random),
        7 => {
            let items: Vec<_> =
                (0..random.u8(..3)).map(|_| random_value(depth + 1, random)).collect();
            format!("[{}]", items.join(","))
        }
        _ => random.choice(SCALARS).unwrap().to_owned(),
    }
}

fn random_object(depth: usize, random: &mut fastrand::Rng) -> String {
    const KEYS: [&str; 10] =
        ["a", "A", "b", "c", "C ", "d", "e", "", r"\u0061", "a key that is longer than two blocks"];
    let space = random.choice(["", "", " ", "\t "]).unwrap();
    let members: Vec<_> = (0..random.u8(..6))
        .map(|_| {
            format!("\"{}\":{space}{}", random.choice(KEYS).unwrap(), random_value(depth, random))
        })
        .collect();
    format!("{{{}{space}}}", members.join(&format!(",{space}")))
}

#[test]
fn a_run_of_lines_reads_each_value_as_the_reference_does() {
    const ODD: [&str; 14] = [
        "0", "00", "01", "0.5", "1.", ".5", "1.2.3", "1e3", "1.5E-3", "-4", "null", "\"x\"", "1 ",
        "",
    ];
    let (decoder, random) = (decoder("(a TEXT, b TEXT)"), &mut fastrand::Rng::with_seed(1));
    let lines = Vec::from_iter((0..4_000).map(|_| {
        let digits = (random.u64(..) >> random.u32(..64)).to_string();
        let (a, b) = match random.u8(..40) {
            0 => (random.choice(ODD).unwrap().to_owned(), ""),
            1 => (digits, random.choice(["\\\"", "\"", "\t", "\\u00e9"]).unwrap()),
            2..20 => (format!("{digits}.{}", random.u16(..)), "é"),
            _ => (digits, "b"),
        };
        format!("{{\"a\":{a},\"b\":\"{b}\",\"c\":{a}}}\n")
    }));
    let [fast, slow] = ["", "\r"].map(|start| {
        let (batches, counts) = batches(&decoder, lines.join(start).as_bytes(), None);
        (rows(&batches), Vec::from_iter(counts.rejects.iter().map(|it| it.line)))
    });
    assert!(fast == slow && fast.0.len() > 3_800);
}

/// A line that starts with a carriage return is left to `jiter`, to which that is only a space.
#[test]
fn the_fast_readers_equal_the_reference() {
    let decoder = decoder(
        "(a TEXT, b TEXT, ba TEXT FROM '/b/a', ca TEXT FROM '/c/a', cdb TEXT FROM '/c/d/b',
          e0 TEXT FROM '/e/0', long TEXT FROM 'a key that is longer than two blocks')",
    );
    let mut accepted = 0;
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (mut fast, mut slow) = (Vec::new(), Vec::new());
        let mut object = String::new();
        // Runs need a line to end at its brace, and a few lines alike.
        let end = ["\n", "\r\n", " \n"][seed as usize % 3].as_bytes();
        for line in 0..60 {
            if line == 0 || random.u64(..20) < seed % 20 {
                object = random_object(0, random);
            }
            let bytes = match random.u8(..if seed % 2 == 0 { 3 } else { 30 }) {
                0 => mutate(&object[1..], b"\"\\{}[],: -.0159eEabu\x01\xff", random),
                _ => object[1..].into(),
            };
            fast.extend([b"{", &bytes[..], end].concat());
            slow.extend([b"\r{", &bytes[..], end].concat());
        }
        let [fast, slow] = [fast, slow].map(|body| {
            let (batches, counts) = batches(&decoder, &body, None);
            (rows(&batches), counts.rejects.iter().map(|it| it.line).collect::<Vec<_>>())
        });
        assert_eq!(fast, slow, "seed {seed}");
        accepted += fast.0.len();
    }
    assert!(accepted > 7_000);
}

/// As a web server logs a request: the same keys on each line, around objects whose keys vary.
#[test]
fn unwanted_values_are_checked_as_the_reference_checks_them() {
    let decoder = decoder("(a TEXT FROM '/r/a', whole TEXT FROM '/r/w', z TEXT)");
    let (mut accepted, mut rejected) = (0, 0);
    for seed in 0..100 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let lines = Vec::from_iter((0..90).map(|_| {
            let mut value = || {
                let depth = if random.u8(..40) == 0 { random.usize(55..130) } else { 0 };
                let value = format!(
                    "{}{}{}",
                    "[".repeat(depth),
                    random_object(0, random),
                    "]".repeat(depth)
                );
                match random.u8(..5) {
                    0 => mutate(&value, b"\"\\{}[],: \t\r-.019eEdu/\x01\xff", random),
                    _ => value.into(),
                }
            };
            [br#"{"r":{"h":"#, &value()[..], br#","a":1,"w":"#, &value(), b"},\"z\":2}\n"].concat()
        }));
        let [fast, slow] = [&b""[..], b"\r"].map(|start| {
            let (batches, counts) = batches(&decoder, &lines.join(start), None);
            (rows(&batches), Vec::from_iter(counts.rejects.iter().map(|it| it.line)))
        });
        assert_eq!(fast, slow, "seed {seed}");
        (accepted, rejected) = (accepted + fast.0.len(), rejected + fast.1.len());
    }
    assert!(accepted > 5_000 && rejected > 1_000);
}
