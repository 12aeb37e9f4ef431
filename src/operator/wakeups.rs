//! How the parts ask for a pass over a key, and for a round of housekeeping.

use std::{rc::Rc, time::Duration};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::runtime::scheduler::ScheduleRequest;
use tokio::time::Instant;

use crate::engine::Key;

const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Wakeups {
    keys: UnboundedSender<ScheduleRequest<Key>>,
    housekeeping: Rc<tokio::sync::Notify>,
}

pub type Requests = UnboundedReceiver<ScheduleRequest<Key>>;

pub fn channel() -> (Wakeups, Requests) {
    let (sender, receiver) = unbounded();
    (Wakeups { keys: sender, housekeeping: Rc::default() }, receiver)
}

impl Wakeups {
    /// Something has changed that a status, a gauge or the set of watches goes by.
    pub fn housekeeping(&self) {
        self.housekeeping.notify_one();
    }

    pub async fn housekeeping_is_due(&self) {
        self.housekeeping.notified().await;
    }

    pub fn wake(&self, key: Key) {
        self.wake_in(key, Duration::ZERO);
    }

    pub fn wake_in(&self, key: Key, delay: Duration) {
        let request = ScheduleRequest { message: key, run_at: Instant::now() + delay.min(LONGEST_SLEEP) };
        // The receiver is gone only when the operator is stopping.
        let _ = self.keys.unbounded_send(request);
    }
}
