//! Finds the roots of records. Those of one cluster that ask within some seconds share what is read.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use crate::{
    api::{Cause, Chain, ClusterId, Problem, Target},
    cluster::{ApiServer, Reader},
    survey::RootFinder,
};

const SHARED_FOR: Duration = Duration::from_secs(5);
/// It holds up a worker, which other records are waiting for.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);
/// After a search that ran out of time, so that a slow cluster does not hold up a worker for each of its records.
const LEFT_ALONE_FOR: Duration = Duration::from_secs(300);
/// Bounds the memory of a hub on which every cluster has a jam.
const CLUSTERS_AT_ONCE: usize = 16;

type Shared = Rc<Mutex<Option<RootFinder>>>;

#[derive(Default)]
pub struct Roots {
    finders: Rc<RefCell<HashMap<ClusterId, Shared>>>,
    slow: RefCell<HashMap<ClusterId, Instant>>,
}

impl Roots {
    /// `None` if it cannot be told now. The record then asks again at its next pass.
    pub async fn find(
        &self,
        server: Rc<dyn ApiServer>,
        target: &Target,
        problem: Problem,
        causes: &[Cause],
    ) -> Option<Chain> {
        self.slow.borrow_mut().retain(|_, since| since.elapsed() < LEFT_ALONE_FOR);
        if self.slow.borrow().contains_key(&target.cluster) {
            return None;
        }
        let shared = self.shared(&target.cluster)?;
        let search = async {
            let mut finder = shared.lock().await;
            if finder.is_none() {
                *finder = Some(RootFinder::new(&Reader::live("", server), Timestamp::now()).await);
            }
            finder.as_mut()?.find(target, problem, causes).await
        };
        timeout(LONGEST_SEARCH, search).await.unwrap_or_else(|_| {
            self.slow.borrow_mut().insert(target.cluster.clone(), Instant::now());
            None
        })
    }

    fn shared(&self, cluster: &ClusterId) -> Option<Shared> {
        let mut finders = self.finders.borrow_mut();
        if !finders.contains_key(cluster) && finders.len() < CLUSTERS_AT_ONCE {
            finders.insert(cluster.clone(), Shared::default());
            let (finders, cluster) = (self.finders.clone(), cluster.clone());
            tokio::task::spawn_local(async move {
                sleep(SHARED_FOR).await;
                finders.borrow_mut().remove(&cluster);
            });
        }
        finders.get(cluster).cloned()
    }
}
