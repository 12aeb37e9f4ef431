//! Announces the records' news, apart from all other work, and tries again for as long as it is news.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use reqwest::Url;
use tokio::{sync::Notify, time::sleep};
use tracing::warn;

use super::{
    Format,
    message::{Message, Notice, messages},
    webhook::{self, PostError},
};
use crate::{
    cluster::backoff,
    engine::after,
    operator::{
        metrics::Metrics,
        records::{Event, News, PolicyId, RecordClient},
    },
};

/// Records with one cause come within moments of each other.
const GATHERING: Duration = Duration::from_secs(3);
/// The receivers take about one message a second.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const SUCCESS_IS_NEWS_FOR: SignedDuration = SignedDuration::from_hours(1);
/// A message counts as failed from this try on.
const TRIES_BORNE: u32 = 3;
/// To note in a record that it was announced. An old CRD drops the note each time.
const MOST_NOTES: u32 = 5;

pub struct Notifier {
    url_file: Option<PathBuf>,
    format: Format,
    /// Each by its name, and whether it is a MultiClusterPolicy.
    halted: RefCell<Vec<(String, bool)>>,
    wakeup: Notify,
    metrics: Arc<Metrics>,
}

/// For news that its record does not yet show as announced.
#[derive(Clone, Copy)]
enum Progress {
    Failed { tries: u32 },
    Sent { notes: u32 },
}

#[derive(Default)]
struct Outbox {
    /// By the record's uid and the id of its news.
    progress: HashMap<(String, String), Progress>,
    /// Discord asks that such a URL be left alone.
    dead_url: Option<Url>,
}

fn id_of(notice: &Notice) -> (String, String) {
    (notice.uid.clone(), notice.news.id.clone())
}

impl Notifier {
    pub fn new(url_file: Option<PathBuf>, format: Format, metrics: Arc<Metrics>) -> Self {
        Self { url_file, format, halted: RefCell::default(), wakeup: Notify::new(), metrics }
    }

    /// For when records or policies have changed.
    pub fn look(&self, halted: Vec<(String, bool)>) {
        self.halted.replace(halted);
        self.wakeup.notify_one();
    }

    pub async fn run(&self, records: &RecordClient) {
        let Some(url_file) = &self.url_file else { return std::future::pending().await };
        let (mut outbox, mut pauses) = (Outbox::default(), backoff(2 * PAUSE, LONGEST_PAUSE));
        loop {
            self.wakeup.notified().await;
            if !self.news(records).is_empty() {
                sleep(GATHERING).await;
            }
            while let Err(asked) = self.round(url_file, records, &mut outbox).await {
                sleep(pauses.next().unwrap_or(LONGEST_PAUSE).max(asked)).await;
            }
            pauses = backoff(2 * PAUSE, LONGEST_PAUSE);
        }
    }

    fn news(&self, records: &RecordClient) -> Vec<Notice> {
        let (index, now, mut notices) = (records.index(), Timestamp::now(), Vec::new());
        for (name, entry) in
            index.own_entries().filter(|(_, it)| it.closed_at.is_none_or(|at| now < after(at, SUCCESS_IS_NEWS_FOR)))
        {
            notices.extend(
                entry.news.iter().filter(|it| it.event != Event::Halted).map(|it| Notice::new(it.clone(), name, entry)),
            );
        }
        for (name, is_multi_cluster) in self.halted.borrow().iter() {
            let failed: Vec<_> = index.failed_under(PolicyId { name, is_multi_cluster: *is_multi_cluster }).collect();
            let halt_of = |news: &[News]| news.iter().find(|it| it.event == Event::Halted).cloned();
            // The message counts every failure behind the halt, also those of an earlier one.
            if failed.iter().any(|(_, entry)| halt_of(&entry.news).is_some()) {
                let told = || News { event: Event::Halted, id: String::new(), detail: String::new() };
                notices.extend(
                    failed
                        .iter()
                        .map(|(name, entry)| Notice::new(halt_of(&entry.news).unwrap_or_else(told), name, entry)),
                );
            }
        }
        notices
    }

    /// The error is how long the receiver asks us to wait.
    async fn round(&self, url_file: &Path, records: &RecordClient, outbox: &mut Outbox) -> Result<(), Duration> {
        let (notices, mut earlier) = (self.news(records), std::mem::take(&mut outbox.progress));
        outbox.progress = notices.iter().filter_map(|notice| earlier.remove_entry(&id_of(notice))).collect();
        if earlier.values().any(|progress| matches!(progress, Progress::Failed { tries: TRIES_BORNE.. })) {
            self.count("dropped");
        }
        let is_unsent = |notice: &Notice| !matches!(outbox.progress.get(&id_of(notice)), Some(Progress::Sent { .. }));
        let mut result = Ok(());
        for message in messages(notices.iter().filter(|notice| is_unsent(notice)).cloned().collect()) {
            match self.post(url_file, &message, outbox).await {
                Ok(()) => {}
                // It may take the others.
                Err(PostError::Refused(_)) => result = Err(Duration::ZERO),
                Err(error) => {
                    result = Err(if let PostError::Busy(_, asked) = error { asked } else { Duration::ZERO });
                    break;
                }
            }
            tokio::join!(note_sent(records, &message.notices, outbox), sleep(PAUSE));
        }
        // A note that met a conflict, or that an undo has written over.
        note_sent(records, &self.news(records), outbox).await;
        result
    }

    async fn post(&self, url_file: &Path, message: &Message, outbox: &mut Outbox) -> Result<(), PostError> {
        let result = match webhook::read_url(url_file) {
            Ok(url) if outbox.dead_url.as_ref() == Some(&url) => Err(PostError::Gone),
            Ok(url) => {
                let result = webhook::post(url.clone(), self.format, &self.format.body(message)).await;
                outbox.dead_url = matches!(result, Err(PostError::Gone)).then_some(url);
                result
            }
            Err(error) => Err(error),
        };
        let mut most_tries = 0;
        for notice in &message.notices {
            let progress = outbox.progress.entry(id_of(notice)).or_insert(Progress::Failed { tries: 0 });
            match (&result, &mut *progress) {
                (Err(_), Progress::Failed { tries }) => {
                    *tries += 1;
                    most_tries = most_tries.max(*tries);
                }
                _ => *progress = Progress::Sent { notes: 0 },
            }
        }
        match &result {
            Ok(()) => self.count("sent"),
            Err(why) => warn!(%why, "cannot post to the webhook"),
        }
        if most_tries >= TRIES_BORNE {
            self.count("failed");
        }
        result
    }

    fn count(&self, outcome: &'static str) {
        self.metrics.notifications.get_or_create(&[("outcome", outcome)]).inc();
    }
}

/// Keeps in each record that its news was sent, so that the next leader does not send it again.
async fn note_sent(records: &RecordClient, notices: &[Notice], outbox: &mut Outbox) {
    let is_due = |notice: &&Notice| match outbox.progress.get_mut(&id_of(notice)) {
        Some(Progress::Sent { notes }) if *notes < MOST_NOTES && !notice.news.id.is_empty() => {
            *notes += 1;
            true
        }
        _ => false,
    };
    let note = async |notice: &Notice| {
        if let Err(error) = records.note_announced(&notice.name, &notice.uid, &notice.news.id).await {
            tracing::debug!(record = notice.name, %error, "cannot note the announcement");
        }
    };
    stream::iter(notices.iter().filter(is_due).collect::<Vec<_>>()).for_each_concurrent(8, note).await;
}
