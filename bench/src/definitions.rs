//! The stream that a run feeds and the views that count it, and whether they counted right.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use cougar_aggregator::catalog::{Catalog, Stream, View};
use cougar_ingest::format::Formats;
use serde_json::Value;
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::bodies::Totals;

pub(crate) struct Definitions {
    pub sql: String,
    stream: Arc<Stream>,
    /// In the order of their creation. There is at least one.
    views: Vec<Arc<View>>,
}

impl Definitions {
    /// The first stream of `sql`, with its views.
    pub fn parse(sql: &str) -> Result<Self> {
        let catalog = Catalog::default().apply(sql, &Formats)?.catalog;
        let Some(stream) = catalog.streams().min_by_key(|stream| stream.id).cloned() else {
            bail!("the SQL creates no stream for the file; `cougar infer` writes one");
        };
        let mut views: Vec<_> =
            catalog.views().filter(|it| it.stream == stream.id).cloned().collect();
        views.sort_by_key(|view| view.id);
        ensure!(!views.is_empty(), "the SQL creates no view on the stream {}", stream.name);
        Ok(Self { sql: sql.to_owned(), stream, views })
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn first_view(&self) -> &str {
        &self.views[0].name
    }

    /// The stream and its views alone, under names that start with `prefix`.
    pub fn renamed(&self, prefix: &str) -> Result<Self> {
        let stream = (&*self.stream.name, prefix);
        let mut sql = rename(&self.stream.sql, &[stream])?;
        for (index, view) in self.views.iter().enumerate() {
            sql += &rename(&view.sql, &[stream, (&view.name, &format!("{prefix}_{}", index + 1))])?;
        }
        let renamed = Self::parse(&sql)?;
        let names = renamed.views.iter().map(|view| &view.name).chain([&renamed.stream.name]);
        ensure!(
            names.into_iter().all(|name| name.starts_with(prefix)),
            "cannot give the views names of their own"
        );
        Ok(renamed)
    }

    /// Only for names that `renamed` gave, which need no quotes.
    pub fn drop_sql(&self) -> String {
        let views = self.views.iter().map(|view| format!("DROP VIEW {};", view.name));
        views.chain([format!("DROP STREAM {};", self.stream.name)]).collect()
    }

    /// Compares `expected` with each view that counts every event, and says how many do. `ask`
    /// gives a view's reply to a query with no parameter but `select`.
    pub fn check(
        &self,
        expected: Totals,
        ask: impl Fn(&str, &str) -> Result<Value>,
    ) -> Result<usize> {
        let mut checked = 0;
        for (view, count) in self.views.iter().filter_map(|view| Some((view, count_of_all(view)?)))
        {
            let mut sums = vec![(count, expected.accepted)];
            sums.extend((expected.bytes_field > 0).then_some(("bytes", expected.bytes_field)));
            let quoted = sums.iter().map(|(name, _)| format!("\"{}\"", name.replace('"', "\"\"")));
            let reply = ask(&view.name, &quoted.collect::<Vec<_>>().join(","))?;
            for (name, sent) in sums {
                let found = reply["rows"][0][name].as_u64().unwrap_or(0);
                ensure!(found == sent, "wrong total: {}.{name} is {found}, not {sent}", view.name);
            }
            checked += 1;
        }
        Ok(checked)
    }
}

/// The name of a plain `count(*)`, in a view that neither filters nor forgets.
fn count_of_all(view: &View) -> Option<&str> {
    let mut states = view.states.iter();
    let state = states.position(|state| state.inputs.is_empty() && state.filter.is_none())?;
    let measure = view.measures.iter().find(|measure| measure.expr.as_column() == Some(state))?;
    (view.filter.is_none() && view.retention_seconds.is_none()).then_some(&measure.name)
}

/// Replaces names where they stand for a stream or view, and not where a column has the same one.
fn rename(statement: &str, names: &[(&str, &str)]) -> Result<String> {
    let tokens = Tokenizer::new(&GenericDialect, statement).with_unescape(false).tokenize()?;
    let (mut renamed, mut name_follows) = (String::new(), false);
    for (index, token) in tokens.iter().enumerate() {
        let new_name = match token {
            Token::Word(word) if name_follows || tokens.get(index + 1) == Some(&Token::Period) => {
                names.iter().find(|(old, _)| word.value.eq_ignore_ascii_case(old))
            }
            _ => None,
        };
        renamed += &new_name.map_or_else(|| token.to_string(), |(_, new)| (*new).to_owned());
        name_follows = match token {
            Token::Word(word) => {
                matches!(word.keyword, Keyword::STREAM | Keyword::VIEW | Keyword::FROM)
            }
            Token::Whitespace(_) => name_follows,
            _ => false,
        };
    }
    Ok(renamed + "\n;")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SQL: &str = "
        CREATE STREAM hits (hits BIGINT, page TEXT) WITH (format = 'json');
        CREATE VIEW page AS SELECT page, count(*) AS n, sum(hits) AS hits FROM hits GROUP BY page;
        CREATE VIEW few AS SELECT count(*) AS n FROM hits WHERE page = 'FROM hits, it''s'";

    #[test]
    fn streams_and_views_are_renamed_and_nothing_else() {
        let renamed = Definitions::parse(SQL).unwrap().renamed("own").unwrap();
        assert_eq!(renamed.drop_sql(), "DROP VIEW own_1;DROP VIEW own_2;DROP STREAM own;");
        assert_eq!(renamed.stream().columns[0].name, "hits");
        assert!(renamed.sql.contains("'FROM hits, it''s'"), "{}", renamed.sql);
    }

    #[test]
    fn a_total_that_is_one_short_fails_the_run() {
        let definitions = Definitions::parse(SQL).unwrap();
        let check = |accepted| {
            let expected = Totals { accepted, ..Totals::default() };
            definitions.check(expected, |_, _| Ok(json!({"rows": [{"n": 7}]})))
        };
        assert_eq!(check(7).unwrap(), 1);
        assert_eq!(check(8).unwrap_err().to_string(), "wrong total: page.n is 7, not 8");
    }
}
