//! `POST /v1/select`.

use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{Method, Response, header};

use super::{Client, ClientError, Pace, bytes_and_warnings};

impl Client {
    /// The JSON reply, as any type that can be read from it. `parameters` are `$1`, `$2` and so on.
    pub fn select<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[Value],
    ) -> Result<T, ClientError> {
        self.json(self.post_select(sql, parameters, "json")?)
    }

    /// The reply's bytes as they arrive, as `json` or `csv`, and its warnings unless that is JSON.
    pub fn select_bytes(
        &self,
        sql: &str,
        parameters: &[Value],
        format: &str,
    ) -> Result<(impl Read + use<>, Vec<String>), ClientError> {
        self.post_select(sql, parameters, format).map(bytes_and_warnings)
    }

    fn post_select(
        &self,
        sql: &str,
        parameters: &[Value],
        format: &str,
    ) -> Result<Response<Body>, ClientError> {
        let request =
            self.request(Method::POST, &format!("/v1/select?format={}", super::escape(format)));
        let body = json!({"sql": sql, "params": parameters}).to_string();
        self.send(request.header(header::CONTENT_TYPE, "application/json"), body, Pace::Slow)
    }
}
