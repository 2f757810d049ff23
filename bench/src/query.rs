//! The parameters of a query that a run asks.

use std::str::FromStr;

use anyhow::Result;
use cougar_aggregator::query::Parameters;
use percent_encoding::percent_decode_str;

#[derive(Debug, Clone, Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub fn pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }
}

impl<const N: usize> From<[(&str, String); N]> for Query {
    fn from(pairs: [(&str, String); N]) -> Self {
        Self(pairs.map(|(name, value)| (name.to_owned(), value)).into())
    }
}

impl FromStr for Query {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let pair = |pair: &str| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned())
        };
        let query = Self(text.split('&').filter(|pair| !pair.is_empty()).map(pair).collect());
        Parameters::parse(query.pairs())?;
        Ok(query)
    }
}
