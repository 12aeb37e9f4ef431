//! Asks Prometheus one instant query. Its URL and its headers may be credentials, and are never shown.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use reqwest::{Url, header::HeaderMap};
use serde_json::Value;

use crate::text::{clip, one_line, redact};

const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MetricAnswer {
    Passes,
    /// With the reason.
    None(String),
    Fails,
}

#[async_trait(?Send)]
pub trait MetricSource {
    async fn ask(&self, query: &str) -> MetricAnswer;
}

pub struct Prometheus {
    client: reqwest::Client,
    url: Url,
    headers_file: Option<PathBuf>,
}

impl Prometheus {
    pub fn new(url: &str, headers_file: Option<PathBuf>) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or("--prometheus-url is no http or https URL")?;
        url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
        let prometheus =
            Self { client: crate::web::client(DEADLINE).map_err(|error| error.to_string())?, url, headers_file };
        prometheus.headers().map(|_| prometheus)
    }

    /// Read each time, so that a new token needs no restart.
    fn headers(&self) -> Result<HeaderMap, String> {
        let Some(file) = &self.headers_file else { return Ok(HeaderMap::new()) };
        let text = std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        parse_headers(&text).map_err(|line| format!("line {line} of {} is not like `Name: value`", file.display()))
    }

    async fn reply(&self, query: &str) -> Result<(u16, Vec<u8>), String> {
        let silent = |_| "Prometheus does not answer, or its certificate is not trusted".to_owned();
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("query", query);
        let mut reply = self.client.get(url).headers(self.headers()?).send().await.map_err(silent)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(silent)? {
            body.extend(chunk);
            if body.len() > LARGEST_REPLY {
                return Err("the reply is over 8 MiB; aggregate the query".to_owned());
            }
        }
        Ok((reply.status().as_u16(), body))
    }
}

#[async_trait(?Send)]
impl MetricSource for Prometheus {
    async fn ask(&self, query: &str) -> MetricAnswer {
        self.reply(query).await.map_or_else(MetricAnswer::None, |(code, body)| judge(code, &body))
    }
}

/// The error is the number of a line.
fn parse_headers(text: &str) -> Result<HeaderMap, usize> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
    };
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| header(line).ok_or(number))
        .collect()
}

fn judge(code: u16, body: &[u8]) -> MetricAnswer {
    let none = |why: String| MetricAnswer::None(clip(&one_line(&redact(&why)), 300));
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    if code != 200 || reply["status"] != "success" {
        return none(
            reply["error"]
                .as_str()
                .map_or(format!("the reply, with the code {code}, is not from Prometheus"), |error| {
                    format!("Prometheus says: {error}")
                }),
        );
    } else if let Some(warning) = reply["warnings"][0].as_str() {
        return none(format!("Prometheus warns: {warning}"));
    }
    let result = &reply["data"]["result"];
    let samples: Vec<_> = match reply["data"]["resultType"].as_str() {
        Some("vector") => result.as_array().into_iter().flatten().map(|sample| &sample["value"][1]).collect(),
        Some("scalar") => vec![&result[1]],
        _ => return none("it gives neither an instant vector nor a scalar".to_owned()),
    };
    let of_sample = |sample: &Value| match sample.as_str().and_then(|text| text.parse::<f64>().ok()) {
        Some(0.0) => MetricAnswer::Fails,
        Some(number) if !number.is_nan() => MetricAnswer::Passes,
        _ => none("a sample is not a number".to_owned()),
    };
    samples.into_iter().map(of_sample).max().unwrap_or_else(|| none("it returns no sample".to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_samples_that_are_all_other_than_zero_pass() {
        let vector = |values: &[&str]| {
            let samples: Value = values.iter().map(|value| json!({"metric": {}, "value": [1.5, value]})).collect();
            json!({"status": "success", "data": {"resultType": "vector", "result": samples}})
        };
        let mut partial = vector(&["1"]);
        partial["warnings"] = json!(["a store is down"]);
        for (code, reply, expected) in [
            (200, vector(&["1", "+Inf", "1e-09"]), "Passes"),
            (200, vector(&["1", "0", "NaN"]), "Fails"),
            (200, vector(&["-0"]), "Fails"),
            (200, vector(&["1", "NaN"]), "not a number"),
            (200, vector(&[]), "no sample"),
            (200, partial, "a store is down"),
            (200, json!({"status": "success", "data": {"resultType": "scalar", "result": [1.5, "0"]}}), "Fails"),
            (200, json!({"status": "success", "data": {"resultType": "matrix", "result": []}}), "neither"),
            (400, json!({"status": "error", "error": "parse error"}), "parse error"),
            (401, json!("Unauthorized"), "code 401"),
        ] {
            let answer = format!("{:?}", judge(code, reply.to_string().as_bytes()));
            assert!(answer.contains(expected), "{reply}: {answer}");
        }
    }

    #[test]
    fn headers_are_read_as_people_save_them() {
        let headers =
            parse_headers("\u{feff}# ours\r\nAuthorization: Bearer a:b\r\n\r\nX-Scope-OrgID:team\r\n").unwrap();
        assert_eq!([&headers["authorization"], &headers["x-scope-orgid"]], ["Bearer a:b", "team"]);
        assert_eq!(parse_headers("A: b\nBearer token"), Err(2));
    }
}
