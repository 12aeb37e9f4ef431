//! One post to the webhook. Its URL is a credential, and an error or an answer may quote it, so none is kept.

use std::{path::Path, time::Duration};

use jiff::Timestamp;
use reqwest::{StatusCode, Url, header::RETRY_AFTER};
use serde_json::Value;

use super::Format;

const DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
pub enum PostError {
    #[error("{0}")]
    NoUrl(String),
    #[error("it answers {0}; check the URL and --notify-format")]
    Refused(StatusCode),
    #[error("it no longer exists; change the URL")]
    Gone,
    /// With the time that it asks us to wait.
    #[error("it answers {0}")]
    Busy(StatusCode, Duration),
    #[error("there is no answer, or its certificate is not trusted")]
    Silent,
}

/// The file is read each time, so that a new URL needs no restart.
pub fn read_url(file: &Path) -> Result<Url, PostError> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| PostError::NoUrl(format!("cannot read {}: {error}", file.display())))?;
    let url = Url::parse(text.trim_start_matches('\u{feff}').trim()).ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| PostError::NoUrl(format!("{} holds no http or https URL", file.display())))
}

pub async fn post(mut url: Url, format: Format, body: &Value) -> Result<(), PostError> {
    // Otherwise Discord says that all is healthy before it has looked.
    if format == Format::Discord && url.query_pairs().all(|(key, _)| key != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let client = crate::web::client(DEADLINE).map_err(|_| PostError::Silent)?;
    let reply = client.post(url).json(body).send().await.map_err(|_| PostError::Silent)?;
    match reply.status() {
        status if status.is_success() => Ok(()),
        StatusCode::NOT_FOUND | StatusCode::GONE if format == Format::Discord => Err(PostError::Gone),
        status if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() => {
            let asked =
                reply.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?, Timestamp::now()));
            Err(PostError::Busy(status, asked.unwrap_or_default()))
        }
        status => Err(PostError::Refused(status)),
    }
}

/// The header holds seconds or a date.
fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::parse(header).ok().map(|at| at.timestamp().duration_since(now).as_secs_f64());
    let seconds = header.trim().parse().ok().or_else(until)?;
    Duration::try_from_secs_f64(f64::min(seconds, LONGEST_RETRY_AFTER.as_secs_f64())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        for (header, seconds) in [
            ("30", Some(30.0)),
            ("0.5", Some(0.5)),
            ("Mon, 05 Jan 2026 10:02:00 GMT", Some(120.0)),
            ("1e99", Some(3600.0)),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(
                retry_after(header, crate::testing::time("10:00:00")).map(|it| it.as_secs_f64()),
                seconds,
                "{header}"
            );
        }
    }
}
