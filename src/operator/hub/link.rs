//! Connects to one managed cluster, again whenever it is lost, and asks it for our rights.

use super::state::Hub;
use crate::{
    api::Mode,
    cluster::{Connection, backoff},
    engine::{Key, after, gate::candidates},
    inventory::Credential,
    operator::{
        access::{Access, review},
        runbooks::Runbooks,
        targets::{Link, TargetCluster},
    },
};
use jiff::Timestamp;
use std::{
    collections::BTreeSet,
    rc::Rc,
    time::{Duration, Instant},
};
use tokio::time::sleep;

const FIRST_ANSWER: Duration = Duration::from_secs(10);
const LATER_ANSWERS: Duration = Duration::from_secs(20);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// How long a right that was lacking is taken to lack still.
const LACK_BELIEVED: Duration = Duration::from_secs(15);

pub async fn keep(hub: Rc<Hub>, cluster: Rc<TargetCluster>, credential: Result<Credential, String>, delay: Duration) {
    sleep(delay).await;
    let mut pauses = backoff(FIRST_BACKOFF, LONGEST_BACKOFF);
    loop {
        let was = cluster.link.borrow().clone();
        let connected = match &credential {
            Ok(credential) => connect(&hub, &cluster, credential).await,
            Err(why) => Err(why.clone()),
        };
        if let Err(why) = &connected {
            cluster.lose(why);
        }
        if *cluster.link.borrow() != was {
            cluster.wake_all(&hub.records, &hub.wakeups);
            hub.wakeups.housekeeping();
        }
        let since = Instant::now();
        let _ = cluster.link.subscribe().wait_for(|link| *link != Link::Up).await;
        if since.elapsed() > LONGEST_BACKOFF {
            pauses = backoff(FIRST_BACKOFF, LONGEST_BACKOFF);
        }
        sleep(pauses.next().unwrap_or(LONGEST_BACKOFF)).await;
    }
}

/// No connection is used before it is known which cluster is at its other end.
async fn connect(hub: &Rc<Hub>, cluster: &TargetCluster, credential: &Credential) -> Result<(), String> {
    let connection =
        Connection::untrusted(&credential.kubeconfig).map_err(|why| format!("its kubeconfig is refused: {why}"))?;
    let uid = match connection.with_deadline(FIRST_ANSWER).cluster_uid().await {
        // A credential for some namespaces leaves only the address to go by.
        Err(crate::cluster::ApiError::Forbidden(_)) if !credential.namespaces.is_empty() => credential.endpoint.clone(),
        uid => uid.map_err(|error| error.to_string())?,
    };
    let is_known_by_another_name = hub.inventory.borrow_mut().identify(&credential.endpoint, &uid);
    if is_known_by_another_name || uid == hub.uid {
        hub.regroup();
    }
    if uid == hub.uid {
        return Err("it is the hub itself, which a MultiClusterPolicy never governs".to_owned());
    }
    let is_same_cluster = cluster.uid.replace(uid.clone()) == uid;
    match cluster.live().filter(|_| is_same_cluster) {
        Some(live) => live.connection.take_credentials_of(&connection),
        None => {
            let live = hub.local.beside(connection.with_deadline(LATER_ANSWERS));
            cluster.live.replace(Some(Rc::new(live)));
        }
    }
    cluster.access.take();
    if !is_same_cluster || *cluster.link.borrow() != Link::Up {
        cluster.link.send_replace(Link::Up);
    }
    Ok(())
}

/// A managed cluster is asked for our rights only once a repair there is in sight. A question that fails is left
/// open, and the write's own refusal then holds the repair.
pub async fn review_managed(runbooks: &Runbooks, cluster: &TargetCluster, key: &Key) -> Option<()> {
    let live = cluster.live().filter(|_| *cluster.link.borrow() == Link::Up)?;
    let (policies, since) = (cluster.policies.borrow().clone(), cluster.suspects.borrow().since(key)?);
    let mut due = candidates(&policies.readable, key.id(), &key.namespace, &key.name);
    due.retain(|it| it.policy.spec.mode != Mode::Observe && after(since, it.rule.patience().0) <= Timestamp::now());

    let is_out_of_date = |access: &Access| {
        (access.was_refused || access.has_any_lack())
            && access.since.is_none_or(|since| since.elapsed() > LACK_BELIEVED)
    };
    if is_out_of_date(&cluster.access.borrow()) {
        cluster.access.take();
    }
    let watched = cluster
        .watches
        .borrow()
        .keys()
        .filter(|it| it.0.kind == key.kind)
        .map(|it| it.1.clone())
        .collect::<BTreeSet<_>>();
    let namespaces = Vec::from_iter(watched);
    for need in due.iter().flat_map(|it| it.rule.actions).map(|action| (key.id(), Some(*action))) {
        if !cluster.access.borrow().is_known(&need) {
            let mut lack = review(runbooks, &live.connection, &namespaces, &need).await.ok()?;
            lack.iter_mut().for_each(|lack| lack.message = format!("in the cluster {}, {}", cluster.id, lack.message));
            let mut access = cluster.access.borrow_mut();
            access.since.get_or_insert_with(Instant::now);
            access.answer(need, lack);
        }
    }
    Some(())
}
