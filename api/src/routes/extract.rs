//! Parts of a request's address, refused in the API's own error shape when they are malformed.

use axum::extract::{FromRequestParts, Path};
use axum::http::Uri;
use axum::http::request::Parts;
use cougar_aggregator::query::Parameters;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use crate::access::Caller;
use crate::error::ApiError;

/// The parameters in a route's path: a `String`, or a tuple of them.
pub(super) struct Names<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Names<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let names = Path::from_request_parts(parts, state).await;
        names.map(|Path(names)| Self(names)).map_err(|error| ApiError::invalid(error.body_text()))
    }
}

const ACCESS_TOKEN: &str = "access_token";

pub(super) fn access_token(address: &Uri) -> Option<String> {
    pairs(address).ok()?.into_iter().find(|(name, _)| name == ACCESS_TOKEN).map(|(_, token)| token)
}

/// A query's parameters, from the query string, as asked by `caller`.
pub(super) fn query_parameters(
    address: &Uri,
    caller: &Caller,
    is_live: bool,
) -> Result<Parameters, ApiError> {
    let mut pairs = pairs(address)?;
    pairs.retain(|(name, _)| !(is_live && name == ACCESS_TOKEN));
    Ok(Parameters::parse(pairs)?.asked_by(caller.tenant()))
}

/// The names and values in a query string.
pub(super) fn pairs(address: &Uri) -> Result<Vec<(String, String)>, ApiError> {
    decode_pairs(address.query().unwrap_or_default())
}

pub(super) fn decode_pairs(query: &str) -> Result<Vec<(String, String)>, ApiError> {
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok((decode(name)?, decode(value)?))
    });
    pairs.collect()
}

/// A lossy reading would quietly match nothing where `LIKE '%ab%'` was sent unescaped.
fn decode(text: &str) -> Result<String, ApiError> {
    let spaced = text.replace('+', " ");
    percent_decode_str(&spaced).decode_utf8().map(String::from).map_err(|_| {
        ApiError::invalid(format!(
            "\"{text}\" does not decode to UTF-8; write a percent sign as %25"
        ))
    })
}
