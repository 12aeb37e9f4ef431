//! Posts notices to the webhook, apart from all other work. The URL is a credential, and is never logged.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::notice::{Notice, messages};
use crate::operator::metrics::Metrics;
use backon::{ExponentialBuilder, Retryable};
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tokio::{sync::Notify, time::sleep};
use tracing::warn;

/// Records with one cause come within moments of each other.
const GATHERING: Duration = Duration::from_secs(3);
const MOST_WAITING: usize = 5000;
const DEADLINE: Duration = Duration::from_secs(10);
/// Slack takes about one message a second.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Notifier {
    url_file: Option<PathBuf>,
    waiting: RefCell<Vec<Notice>>,
    news: Notify,
    metrics: Arc<Metrics>,
}

impl Notifier {
    pub fn new(url_file: Option<PathBuf>, metrics: Arc<Metrics>) -> Self {
        Self { url_file, waiting: RefCell::default(), news: Notify::new(), metrics }
    }

    pub fn tell(&self, notice: Notice) {
        if self.waiting.borrow().len() >= MOST_WAITING {
            self.count("dropped");
        } else if self.url_file.is_some() {
            self.waiting.borrow_mut().push(notice);
            self.news.notify_one();
        }
    }

    pub async fn run(&self) {
        let Some(url_file) = &self.url_file else { return std::future::pending().await };
        loop {
            self.news.notified().await;
            sleep(GATHERING).await;
            for message in messages(self.waiting.take()) {
                self.count(if deliver(url_file, &message).await { "sent" } else { "failed" });
            }
        }
    }

    fn count(&self, outcome: &'static str) {
        self.metrics.notifications.get_or_create(&[("outcome", outcome)]).inc();
    }
}

async fn deliver(url_file: &Path, message: &Value) -> bool {
    let pauses = ExponentialBuilder::new().with_min_delay(PAUSE).with_factor(5.0).with_max_times(2);
    let attempt =
        || async { post(url_file, message).await.inspect_err(|why| warn!(why, "cannot post to the webhook")) };
    let outcome = attempt.retry(pauses).await;
    sleep(PAUSE).await;
    outcome.is_ok()
}

/// The file is read each time, so that a new URL needs no restart. An error or an answer may quote the URL, so none is kept.
async fn post(url_file: &Path, message: &Value) -> Result<(), String> {
    let text =
        std::fs::read_to_string(url_file).map_err(|error| format!("cannot read {}: {error}", url_file.display()))?;
    let url = Url::parse(text.trim_start_matches('\u{feff}').trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| format!("{} holds no http or https URL", url_file.display()))?;
    let client = crate::web::client(DEADLINE).map_err(|error| error.to_string())?;
    let why = match client.post(url).json(message).send().await.map(|reply| reply.status()) {
        Ok(status) if status.is_success() => return Ok(()),
        Ok(StatusCode::TOO_MANY_REQUESTS) => "it asks for fewer messages",
        Ok(status) if !status.is_server_error() => "it refuses the message; check the URL",
        _ => "there is no answer, its certificate is not trusted, or it has failed",
    };
    Err(why.to_owned())
}
