//! Connections to workload clusters: few, short-lived, and quick to give up on the dead.

use std::{cell::RefCell, collections::HashMap, time::Duration};

use tokio::{sync::Semaphore, time::Instant};

use super::{ApiError, Connection, ReadError};
use crate::text::digest;

const OPEN_CONNECTIONS: usize = 16;
const IDLE: Duration = Duration::from_secs(120);
const FIRST_ANSWER: Duration = Duration::from_secs(4);
const LATER_ANSWERS: Duration = Duration::from_secs(10);
/// How long a cluster's silence is believed before it is tried again.
const SILENCE: Duration = Duration::from_secs(10);
/// Together, these bound the connections that wait for an answer.
const FIRST_TRIES_AT_ONCE: usize = 56;
const RETRIES_AT_ONCE: usize = 8;

struct Entry {
    state: Result<Connection, ApiError>,
    touched: Instant,
}

/// Keyed by the kubeconfig's content, so a rotated one gets a new client.
pub struct Pool {
    entries: RefCell<HashMap<String, Entry>>,
    first_tries: Semaphore,
    retries: Semaphore,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            entries: RefCell::default(),
            first_tries: Semaphore::new(FIRST_TRIES_AT_ONCE),
            retries: Semaphore::new(RETRIES_AT_ONCE),
        }
    }
}

impl Pool {
    pub async fn connect(&self, kubeconfig: &[u8]) -> Result<Connection, ReadError> {
        let key = key_of(kubeconfig);
        let known = self.entries.borrow().get(&key).map(|entry| (entry.state.clone(), entry.touched.elapsed()));
        let (connection, _permit) = match known {
            Some((Ok(connection), _)) => (Some(connection), self.first_tries.acquire().await.ok()),
            // Clusters known to be silent share a narrow lane, which leaves the workers to the others.
            Some((Err(silence), age)) => match self.retries.try_acquire() {
                Ok(permit) if age >= SILENCE => (None, Some(permit)),
                _ => return Err(silence.into()),
            },
            None => (None, self.first_tries.acquire().await.ok()),
        };
        let connection = match connection {
            Some(connection) => connection,
            None => Connection::untrusted(kubeconfig)?,
        };
        let state = match connection.with_deadline(FIRST_ANSWER).get_path("/version").await {
            Ok(_) => Ok(connection.with_deadline(LATER_ANSWERS)),
            Err(error) => Err(error),
        };
        self.entries.borrow_mut().insert(key, Entry { state: state.clone(), touched: Instant::now() });
        self.close_idle();
        Ok(state?)
    }

    /// Tries a cluster even if it was silent a moment ago, and gives it the time that a slow one needs.
    pub fn connect_patiently(&self, kubeconfig: &[u8]) -> Result<Connection, ReadError> {
        let known = self.entries.borrow().get(&key_of(kubeconfig)).and_then(|entry| entry.state.clone().ok());
        match known {
            Some(connection) => Ok(connection),
            None => Ok(Connection::untrusted(kubeconfig)?.with_deadline(LATER_ANSWERS)),
        }
    }

    pub fn close_idle(&self) {
        let mut entries = self.entries.borrow_mut();
        let mut open: Vec<_> =
            entries.values().filter(|entry| entry.state.is_ok()).map(|entry| entry.touched).collect();
        open.sort();
        let newest_to_close = open.iter().rev().nth(OPEN_CONNECTIONS).copied();
        entries.retain(|_, entry| match entry.state {
            Ok(_) => entry.touched.elapsed() < IDLE && Some(entry.touched) > newest_to_close,
            Err(_) => entry.touched.elapsed() < 10 * IDLE,
        });
    }
}

pub fn key_of(kubeconfig: &[u8]) -> String {
    digest(&[&String::from_utf8_lossy(kubeconfig)])
}
