//! Reads an nginx `log_format` or an Apache `LogFormat` into variables and the text between them.

use cougar_sql::value::DataType;

use super::time::TimePart;
use crate::format::OwnField;
use crate::format::options::OWN_TIME;
use crate::format::rows::quoted;

/// The common log format. The combined one adds two quoted fields, which are read if present.
pub const COMMON: &str = r#"%h %l %u %t "%r" %>s %b"#;
pub const COMBINED: &str = r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#;

/// The fields within a request line, in the order of [`super::request::split`].
pub const REQUEST_PARTS: [&str; 4] = ["method", "path", "query", "protocol"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// Text that often holds spaces.
    Prose,
    Integer,
    Hexadecimal,
    /// A time, or a part of one.
    Time,
    /// A duration, in units of ten to the minus this many seconds.
    Seconds(u8),
    /// One value for each upstream server that was tried.
    List,
    SecondsList,
    Request,
    /// A path with its query string.
    Target,
    /// A query string with its question mark.
    Query,
}

#[derive(Debug)]
pub struct Variable {
    /// Its nginx name.
    pub name: String,
    pub kind: Kind,
    /// How it is written, if it is a time.
    pub time: Option<TimePart>,
    /// The text up to the next variable.
    pub after: String,
}

#[derive(Debug, Default)]
pub struct Layout {
    pub before: String,
    pub variables: Vec<Variable>,
}

impl Variable {
    /// Its name among the `access` columns, if it has one, else its nginx name.
    pub fn column(&self) -> &str {
        match &*self.name {
            "remote_addr" => "client",
            "remote_user" => "user",
            "time_local" | "time_iso8601" | "msec" => OWN_TIME,
            "request_method" => "method",
            "uri" | "document_uri" => "path",
            "args" | "query_string" => "query",
            "server_protocol" => "protocol",
            "body_bytes_sent" => "bytes",
            "http_referer" => "referer",
            "http_user_agent" => "agent",
            other => other,
        }
    }

    /// Whether a client or an upstream server chooses its value, which may then hold anything.
    pub fn is_free_text(&self) -> bool {
        const NAMES: [&str; 8] = [
            "uri",
            "document_uri",
            "request_uri",
            "request_filename",
            "request_body",
            "remote_user",
            "content_length",
            "content_type",
        ];
        const FAMILIES: [&str; 6] = [
            "http_",
            "sent_http_",
            "cookie_",
            "upstream_http_",
            "upstream_cookie_",
            "upstream_trailer_",
        ];
        // Hosts, addresses and URLs have no spaces.
        const WORDS: [&str; 4] =
            ["http_host", "http_referer", "http_x_real_ip", "http_x_forwarded_for"];
        let name = &*self.name;
        NAMES.contains(&name)
            || FAMILIES.iter().any(|it| name.starts_with(it)) && !WORDS.contains(&name)
    }

    /// The fields that are cut out of it.
    pub fn parts(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Request => &REQUEST_PARTS,
            Kind::Target => &REQUEST_PARTS[1..3],
            _ => &[],
        }
    }
}

impl Layout {
    pub fn parse(format: &str) -> Result<Self, String> {
        let format = match format {
            "common" => COMMON,
            "combined" => COMBINED,
            other => other,
        };
        // Apache's configuration escapes these, and people copy the string as it stands there.
        let format = format.replace("\\\"", "\"").replace("\\t", "\t");
        let mut layout = Self::default();
        if format.contains('$') { layout.nginx(&format) } else { layout.apache(&format) }?;
        let Some((_, earlier)) = layout.variables.split_last() else {
            return Err("log_format has no variable, such as $status or %>s".into());
        };
        match earlier.iter().find(|variable| variable.after.is_empty()) {
            Some(Variable { name, .. }) => Err(format!(
                "in log_format nothing parts ${name} from the next variable, so they cannot be \
                 told apart; write the two as one variable with a name of your own"
            )),
            None => Ok(layout),
        }
    }

    /// The columns in order of appearance, then the other names that a column may read.
    pub fn fields(&self) -> Vec<OwnField> {
        let mut fields: Vec<OwnField> = Vec::new();
        for (name, _, data_type, by_default) in self.names() {
            if !fields.iter().any(|field| field.name == name) {
                fields.push(OwnField { name: name.to_owned(), data_type, by_default });
            }
        }
        fields
    }

    /// Each name, the index of the variable that holds it, its type, and whether it is a column by
    /// default. Of equal names, the first counts.
    pub fn names(&self) -> Vec<(&str, usize, DataType, bool)> {
        let has_bytes = self.variables.iter().any(|variable| variable.column() == "bytes");
        let mut names: Vec<(&str, _, _, _)> = Vec::new();
        let mut others = Vec::new();
        for (index, variable) in self.variables.iter().enumerate() {
            let data_type = match variable.kind {
                Kind::Integer | Kind::Hexadecimal => DataType::Int,
                Kind::Time => DataType::Time,
                Kind::Seconds(_) | Kind::SecondsList => DataType::Float,
                _ => DataType::Text,
            };
            let column = match variable.column() {
                "bytes_sent" if !has_bytes => "bytes",
                column => column,
            };
            let is_taken = names.iter().any(|(name, ..)| *name == column);
            let column = if is_taken { &variable.name } else { column };
            names.push((column, index, data_type, column != "ident"));
            names.extend(variable.parts().iter().map(|part| (*part, index, DataType::Text, true)));
            others.push((&*variable.name, index, data_type, false));
        }
        names.extend(others);
        names.extend(self.client_list().map(|index| ("client", index, DataType::Text, false)));
        names
    }

    /// The index of X-Forwarded-For, if no other variable gives the client.
    pub fn client_list(&self) -> Option<usize> {
        let index = |name| self.variables.iter().position(|variable| variable.column() == name);
        index("http_x_forwarded_for").filter(|_| index("client").is_none())
    }

    fn text(&mut self, text: &str) {
        self.variables.last_mut().map_or(&mut self.before, |last| &mut last.after).push_str(text);
    }

    fn variable(&mut self, name: &str, kind: Option<Kind>) {
        // A path, then `$is_args$args` or `%q`, is the same as `$request_uri`.
        if let Some(last) = self.variables.last_mut().filter(|last| last.after.is_empty())
            && matches!(&*last.name, "uri" | "request_uri")
            && matches!(name, "is_args" | "args" | "query_string")
        {
            (last.name, last.kind) = ("request_uri".into(), Kind::Target);
            return;
        }
        let kind = kind.unwrap_or_else(|| nginx_kind(name));
        let time = TimePart::of_nginx(name);
        self.variables.push(Variable { name: name.to_owned(), kind, time, after: String::new() });
    }

    /// Apache's `%{argument}t`.
    fn time(&mut self, argument: &str) {
        let part = TimePart::of_apache(argument);
        match self.variables.last_mut().filter(|last| last.after.is_empty()) {
            Some(Variable { time: Some(before), .. }) => before.append(&part),
            _ => self.variables.push(Variable {
                name: "time_local".into(),
                kind: Kind::Time,
                time: Some(part),
                after: String::new(),
            }),
        }
    }

    fn nginx(&mut self, format: &str) -> Result<(), String> {
        let mut parts = format.split('$');
        self.text(parts.next().unwrap_or_default());
        for part in parts {
            let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            let (name, after) = match part.strip_prefix('{') {
                Some(braced) => braced.split_once('}').unwrap_or_default(),
                None => part.split_at(part.find(|it| !is_name(it)).unwrap_or(part.len())),
            };
            if name.is_empty() || !name.chars().all(is_name) {
                return Err(format!(
                    "in log_format a variable's name must follow $: {}",
                    quoted(part)
                ));
            }
            self.variable(&name.to_ascii_lowercase(), None);
            self.text(after);
        }
        Ok(())
    }

    fn apache(&mut self, mut format: &str) -> Result<(), String> {
        while let Some((text, directive)) = format.split_once('%') {
            self.text(text);
            // Conditions on the status, and the choice of the first or last request.
            let rest = directive.trim_start_matches(|it: char| "<>!,0123456789".contains(it));
            let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (argument, rest) = braced.unwrap_or(("", rest));
            let mut letters = rest.chars();
            match (letters.next(), argument) {
                (Some('%'), _) => self.text("%"),
                (Some('t'), "" | "begin" | "end" | "begin:" | "end:") => {
                    self.text("[");
                    self.variable("time_local", None);
                    self.text("]");
                }
                (Some('t'), _) => self.time(argument),
                (letter, _) => {
                    let known = letter.and_then(|letter| apache_variable(letter, argument));
                    let (name, kind) = known.ok_or_else(|| {
                        let directive = &directive[..directive.len() - letters.as_str().len()];
                        format!("log_format has an unknown directive, %{directive}")
                    })?;
                    self.variable(&name, kind);
                }
            }
            format = letters.as_str();
        }
        self.text(format);
        Ok(())
    }
}

fn nginx_kind(name: &str) -> Kind {
    match name {
        "time_local" | "time_iso8601" | "msec" => Kind::Time,
        "request" => Kind::Request,
        "request_uri" => Kind::Target,
        "request_time" => Kind::Seconds(0),
        "status" | "body_bytes_sent" | "bytes_sent" | "request_length" | "connection" => {
            Kind::Integer
        }
        "connection_requests" | "content_length" | "pid" | "remote_port" => Kind::Integer,
        "server_port" => Kind::Integer,
        "http_user_agent" | "http_cookie" | "request_body" => Kind::Prose,
        "http_x_forwarded_for" | "proxy_add_x_forwarded_for" => Kind::List,
        _ if name.starts_with("upstream_") && name.ends_with("_time") => Kind::SecondsList,
        _ if name.starts_with("upstream_") => Kind::List,
        _ => Kind::Plain,
    }
}

/// A directive's nginx name, and its kind where that differs from nginx's.
fn apache_variable(letter: char, argument: &str) -> Option<(String, Option<Kind>)> {
    let named = |prefix: &str| {
        let name = argument.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "_");
        (!name.is_empty()).then(|| (format!("{prefix}{name}"), None))
    };
    let (name, kind) = match (letter, argument) {
        ('i', _) => return named("http_"),
        ('o', _) => return named("sent_http_"),
        ('C', _) => return named("cookie_"),
        ('e' | 'n' | 'x', _) => return named(""),
        ('P', "hextid") => ("pid", Some(Kind::Hexadecimal)),
        ('D', _) | ('T', "us") => ("request_time", Some(Kind::Seconds(6))),
        ('T', "ms") => ("request_time", Some(Kind::Seconds(3))),
        ('T', _) => ("request_time", None),
        ('q', _) => ("query_string", Some(Kind::Query)),
        ('h' | 'a', _) => ("remote_addr", None),
        ('p', "remote") => ("remote_port", None),
        ('p', _) => ("server_port", None),
        ('b' | 'B', _) => ("body_bytes_sent", None),
        ('S', _) => ("bytes_transferred", Some(Kind::Integer)),
        _ => (APACHE_NAMES.iter().find(|(known, _)| *known == letter)?.1, None),
    };
    Some((name.to_owned(), kind))
}

const APACHE_NAMES: [(char, &str); 18] = [
    ('A', "server_addr"),
    ('f', "request_filename"),
    ('H', "server_protocol"),
    ('I', "request_length"),
    ('k', "connection_requests"),
    ('l', "ident"),
    ('L', "request_id"),
    ('m', "request_method"),
    ('O', "bytes_sent"),
    ('P', "pid"),
    ('r', "request"),
    ('R', "handler"),
    ('s', "status"),
    ('u', "remote_user"),
    ('U', "uri"),
    ('v', "server_name"),
    ('V', "host"),
    ('X', "connection_status"),
];
