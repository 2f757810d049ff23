//! Cuts a shell block into commands, and says which of them a test may run.

pub const DEFAULT_ADDRESSES: [&str; 2] = ["127.0.0.1:7878", "localhost:7878"];

/// The one absolute path that examples may name. A session has its own copy.
pub const LOG_FOLDER: &str = "/var/log/";

const PROGRAMS: [&str; 5] = ["cat", "cougar", "curl", "echo", "printf"];

/// These lead to other servers, or take long.
const NOT_RUN: [&str; 5] = ["--kafka", "--listen", "--url", "--zookeeper", "bench"];

#[derive(Debug, Default)]
pub struct Command {
    pub text: String,
    /// Each program of a pipeline or list, then its arguments, without their quotes.
    pub calls: Vec<Vec<String>>,
}

impl Command {
    pub fn applying(sql: &str) -> Self {
        let text = format!("cougar sql -- '{}'", sql.replace('\'', r"'\''"));
        Self { text, calls: vec![vec!["cougar".into(), "sql".into()]] }
    }

    /// Whether it touches only the session's node and folder.
    pub fn is_self_contained(&self) -> bool {
        let names_node = |word: &String| DEFAULT_ADDRESSES.iter().any(|it| word.contains(it));
        let leads_away = |word: &String| {
            let is_url = ["http://", "https://", "hbase://"].iter().any(|it| word.starts_with(it));
            NOT_RUN.contains(&word.split('=').next().unwrap())
                || is_url && !names_node(word)
                || word.starts_with(['/', '~']) && !word.starts_with(LOG_FOLDER)
        };
        self.calls.iter().all(|call| {
            PROGRAMS.contains(&&*call[0])
                && !call.iter().any(leads_away)
                && (call[0] != "curl" || call.iter().any(names_node))
        })
    }

    /// The subcommand, if this runs a node.
    pub fn node_kind(&self) -> Option<&str> {
        let [call] = &self.calls[..] else { return None };
        let name = call.get(1).filter(|_| call[0] == "cougar")?;
        ["demo", "serve", "watch"].contains(&&**name).then_some(name)
    }
}

pub fn commands(block: &str) -> Vec<Command> {
    let (mut commands, mut text, mut lines) = (Vec::new(), String::new(), block.lines());
    while let Some(line) = lines.next() {
        text.extend([line, "\n"]);
        let Some(calls) = calls(&text) else { continue };
        if let Some(end) = calls.iter().flatten().find_map(|word| word.strip_prefix("<<")) {
            text.extend(lines.by_ref().take_while(|it| *it != end).flat_map(|it| [it, "\n"]));
            text.push_str(end);
        }
        let text = std::mem::take(&mut text);
        commands.extend((!calls.is_empty()).then_some(Command { text, calls }));
    }
    assert!(text.is_empty(), "this command does not end:\n{text}");
    commands
}

/// `None` if the command goes on in the next line.
fn calls(text: &str) -> Option<Vec<Vec<String>>> {
    if ["\\", "|", "&&"].iter().any(|open| text.trim_end().ends_with(open)) {
        return None;
    }
    let (mut calls, mut word, mut quote) = (vec![Vec::new()], String::new(), None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => word.extend(characters.next().filter(|it| *it != '\n')),
            (Some(open), _) if character == open => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '#') if word.is_empty() => drop(characters.find(|it| *it == '\n')),
            (None, ' ' | '\n' | '|' | '&' | ';') => {
                calls
                    .last_mut()?
                    .extend(Some(std::mem::take(&mut word)).filter(|it| !it.is_empty()));
                calls.extend((character != ' ').then(Vec::new));
            }
            _ => word.push(character),
        }
    }
    calls.retain(|call| !call.is_empty());
    quote.is_none().then_some(calls)
}

#[test]
fn only_commands_that_stay_in_the_session_are_run() {
    let block = "cougar sql 'a;\n b' # it's run\n\ncat > f <<'END'\ncargo\nEND\necho a |\n cougar tail -\n\
                 curl -d x \\\n localhost:7878/v1/sql\ncurl other:7878\ncougar status; sudo true\n\
                 cougar store copy a hbase://h:1/t\ncougar store copy a /backups\ncargo test\n";
    let run = commands(block).iter().map(Command::is_self_contained).collect::<Vec<_>>();
    assert_eq!(run, [true, true, true, true, false, false, false, false, false]);
}
