//! Lines in which a value with no quotes, such as a decoded `$uri`, holds the space that should end it.
//!
//! The values after it are then out of place, which shows in their forms. A regular expression finds how
//! the line can be divided so that each has its form.

use std::ops::Range;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use super::layout::{Kind, Layout, Variable};

pub struct Spaces {
    forms: Vec<Form>,
    pattern: String,
    /// With free text as short as it can be, and as long. Few logs need them.
    compiled: OnceLock<Option<[Regex; 2]>>,
}

enum Form {
    Status,
    Number,
    Word,
    /// Checked only by this pattern.
    Other(String),
}

impl Spaces {
    /// `None` if quotes or longer texts end all the free text in `layout`.
    pub fn new(layout: &Layout) -> Option<Self> {
        let is_exposed = |it: &Variable| it.is_free_text() && it.after == " ";
        layout.variables.iter().any(is_exposed).then_some(())?;
        let (mut forms, mut before) = (Vec::new(), &layout.before);
        let mut pattern = format!("^{}", regex::escape(before));
        for variable in &layout.variables {
            let form = Form::of(variable, before.ends_with('"') && variable.after.starts_with('"'));
            pattern += &format!("({}){}", form.pattern(), regex::escape(&variable.after));
            forms.push(form);
            before = &variable.after;
        }
        Some(Self { forms, pattern: pattern + " *$", compiled: OnceLock::new() })
    }

    pub fn are_in_place(&self, text: &str, values: &[Range<usize>]) -> bool {
        self.forms.iter().zip(values).all(|(form, value)| {
            match (form, text[value.clone()].as_bytes()) {
                (Form::Status, value) => {
                    matches!(value, b"-" | [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'])
                }
                (Form::Number, value) => {
                    value.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'))
                }
                (Form::Word, value) => !value.contains(&b' '),
                (Form::Other(_), _) => true,
            }
        })
    }

    /// Where each variable lies, if there is a way to divide `line`. It is an error if there are several.
    #[cold]
    pub fn divide(
        &self,
        text: &str,
        line: Range<usize>,
    ) -> Result<Option<Vec<Range<usize>>>, String> {
        let compile = |longest| RegexBuilder::new(&self.pattern).swap_greed(longest).build().ok();
        let Some(both) = self.compiled.get_or_init(|| Some([compile(false)?, compile(true)?]))
        else {
            return Ok(None);
        };
        let [shortest, longest] = both.each_ref().map(|regex| {
            let groups = regex.captures(&text[line.clone()])?;
            let values = groups.iter().skip(1).flatten();
            Some(Vec::from_iter(values.map(|it| line.start + it.start()..line.start + it.end())))
        });
        (shortest == longest).then_some(shortest).ok_or_else(|| {
            "a value holds a space, and it is unclear which; have the server put quotes around paths \
             and headers"
                .into()
        })
    }
}

impl Form {
    fn of(variable: &Variable, is_quoted: bool) -> Self {
        Self::Other(match (variable.kind, &variable.time) {
            _ if is_quoted => r#"(?:[^"\\]|\\.)*"#.into(),
            (_, Some(time)) => format!("[^ ]+(?: +[^ ]+){{{}}}", time.count(b' ')),
            _ if variable.column() == "path" || variable.kind == Kind::Target => {
                "/.*?|[^ ]*".into()
            }
            // It must not take the start of a list that follows it.
            _ if variable.is_free_text() => "|.*?[^,:]".into(),
            _ if variable.name == "status" => return Self::Status,
            (Kind::Integer | Kind::Seconds(_), _) => return Self::Number,
            (Kind::List | Kind::SecondsList, _) => "[^ ]*(?:(?:, | : )[^ ]+)*".into(),
            (Kind::Request, _) => "[^ ]+ [^ ]+ [^ ]+".into(),
            _ => return Self::Word,
        })
    }

    fn pattern(&self) -> &str {
        match self {
            Self::Status => "[0-9]{3}|-",
            Self::Number => "[0-9.-]*",
            Self::Word => "[^ ]*",
            Self::Other(pattern) => pattern,
        }
    }
}
