//! The watches on policies, records and targets. None keeps a whole target.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    core::{DynamicResourceScope, ObjectMeta},
    runtime::{watcher, watcher::Event},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tracing::warn;

use super::{Key, Operator, POLICIES, RECORDS};
use crate::{
    api::{Remediation, RemediationPolicy},
    cluster::{ApiError, Connection, Ignored, Kind, Query, decode, views},
    runbooks::{self, Watch, marker::Marker},
};

/// A page is held twice while it is read, so this sets the peak memory of a relist.
const PAGE: u32 = 125;
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);

/// An object whose body is still text, so that one odd object cannot fail a list.
#[derive(Clone, Debug)]
struct Raw {
    metadata: ObjectMeta,
    marker: Option<String>,
    json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        views! {
            struct Head { metadata: Identity }
            struct Identity {
                name: Option<String>,
                namespace: Option<String>,
                uid: Option<String>,
                resource_version: Option<String>,
                annotations: Annotations,
            }
            struct Annotations {
                #[serde(rename = "unsnag.dev/undo")]
                marker: Option<String>,
            }
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, uid, resource_version, annotations } =
            decode::<Head>(json.get()).map_err(D::Error::custom)?.metadata;
        let metadata = ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() };
        Ok(Self { metadata, marker: annotations.marker, json })
    }
}

impl kube::Resource for Raw {
    /// The collection's URL path, which is all that a watch needs.
    type DynamicType = String;
    type Scope = DynamicResourceScope;

    fn kind(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn group(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn version(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn url_path(path: &String, _: Option<&str>) -> String {
        path.clone()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Watches for ever, through outages and through a CRD that is absent, comes late or goes away.
async fn follow(
    connection: &Connection,
    kind: &'static Kind,
    query: Query,
    mut each: impl FnMut(Result<Event<Raw>, ApiError>),
) {
    let config = watcher::Config { field_selector: query.field_selector(), ..Default::default() }.page_size(PAGE);
    let mut backoff = Duration::ZERO;
    let wait = async |backoff: &mut Duration, error: &ApiError| {
        if *backoff < LONGEST_BACKOFF {
            warn!(kind = kind.qualified(), namespace = query.namespace, %error, "cannot watch");
        }
        *backoff = (*backoff * 2).clamp(Duration::from_millis(250), LONGEST_BACKOFF);
        tokio::time::sleep(*backoff).await;
    };
    loop {
        let collection =
            async { connection.discover(kind).await.and(connection.collection(kind, &query.namespace).await) };
        let error = match collection.await {
            Err(error) => error,
            Ok(collection) => {
                let mut events =
                    pin!(watcher(Api::<Raw>::all_with(connection.client(), &collection.url_path), config.clone()));
                loop {
                    let error = match events.next().await {
                        Some(Ok(event)) => {
                            if !matches!(event, Event::Init | Event::InitApply(_)) {
                                backoff = Duration::ZERO;
                            }
                            each(Ok(event));
                            continue;
                        }
                        // An expired watch is routine, and the watcher lists again.
                        Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => continue,
                        Some(Err(watcher::Error::WatchFailed(error))) => {
                            wait(&mut backoff, &error.into()).await;
                            continue;
                        }
                        Some(Err(
                            watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error),
                        )) => error.into(),
                        _ => ApiError::Unavailable("the watch ended with an error".to_owned()),
                    };
                    break error;
                }
            }
        };
        each(Err(error.clone()));
        wait(&mut backoff, &error).await;
    }
}

fn read<T: serde::de::DeserializeOwned>(kind: &Kind, raw: &Raw) -> Option<T> {
    decode(raw.json.get()).inspect_err(|why| warn!(kind = kind.name, name = raw.name_any(), why, "cannot read")).ok()
}

pub async fn policies(operator: &Operator, listed: &Notify) {
    let mut policies = BTreeMap::<String, Rc<RemediationPolicy>>::new();
    follow(&operator.settings.home, &POLICIES, Query::all(), |event| {
        let Ok(event) = event else { return };
        match &event {
            Event::Init => policies.clear(),
            Event::Apply(raw) | Event::InitApply(raw) => match read(&POLICIES, raw) {
                Some(policy) => drop(policies.insert(raw.name_any(), Rc::new(policy))),
                None => drop(policies.remove(&raw.name_any())),
            },
            Event::Delete(raw) => drop(policies.remove(&raw.name_any())),
            Event::InitDone => listed.notify_one(),
        }
        if !matches!(event, Event::Init | Event::InitApply(_)) {
            let before = operator.policies.replace(policies.values().cloned().collect());
            if !same_policies(&before, &operator.policies.borrow()) {
                operator.wake_all();
            }
            operator.chores.notify_one();
        }
    })
    .await;
}

/// Whether two lists, both sorted by name, would govern alike.
pub fn same_policies(these: &[Rc<RemediationPolicy>], those: &[Rc<RemediationPolicy>]) -> bool {
    let essence = |it: &Rc<RemediationPolicy>| (it.uid(), it.metadata.generation, it.annotations().clone());
    these.iter().map(essence).eq(those.iter().map(essence))
}

pub async fn records(operator: &Operator, listed: &Notify) {
    let mut unlisted = BTreeSet::<String>::new();
    follow(&operator.settings.home, &RECORDS, Query::all(), |event| match event {
        Ok(Event::Init) => unlisted = operator.ledger.borrow().names().cloned().collect(),
        Ok(Event::Apply(raw) | Event::InitApply(raw)) => {
            unlisted.remove(&raw.name_any());
            read::<Remediation>(&RECORDS, &raw).iter().for_each(|record| operator.learn(record));
        }
        Ok(Event::Delete(raw)) => {
            // A successor may already have taken the name.
            if operator.ledger.borrow().get(&raw.name_any()).map(|line| &line.uid) == raw.metadata.uid.as_ref() {
                operator.forget(&raw.name_any());
            }
        }
        Ok(Event::InitDone) => {
            std::mem::take(&mut unlisted).iter().for_each(|name| operator.forget(name));
            operator.ledger.borrow_mut().first_list_done();
            listed.notify_one();
        }
        Err(_) => {}
    })
    .await;
}

/// Counts a watch as warming up for as long as it lives.
pub struct WarmUp(Rc<Operator>);

impl WarmUp {
    pub fn begin(operator: &Rc<Operator>) -> Self {
        operator.warming_up.update(|watches| watches + 1);
        Self(operator.clone())
    }
}

impl Drop for WarmUp {
    fn drop(&mut self) {
        self.0.warming_up.update(|watches| watches - 1);
        self.0.chores.notify_one();
    }
}

pub async fn targets(warm_up: WarmUp, watch: &'static Watch, namespace: String) {
    let operator = warm_up.0.clone();
    let mut warm_up = Some(warm_up);
    follow(&operator.settings.target, watch.kind, watch.query(&namespace), |event| match event {
        Ok(Event::Init) => operator.suspects.borrow_mut().begin_relist(watch.id(), &namespace),
        Ok(Event::Apply(raw) | Event::InitApply(raw)) => sight(&operator, watch, &raw, watch.sight),
        Ok(Event::Delete(raw)) => sight(&operator, watch, &Raw { marker: None, ..raw }, |_| Ok(Vec::new())),
        Ok(Event::InitDone) => {
            operator.suspects.borrow_mut().end_relist(watch.id(), &namespace);
            warm_up.take();
        }
        Err(ApiError::Forbidden(_) | ApiError::NotServed(_)) => {
            forget_targets(&operator, watch, &namespace);
            operator.doubt_access();
            warm_up.take();
        }
        Err(_) => {}
    })
    .await;
}

pub fn forget_targets(operator: &Operator, watch: &Watch, namespace: &str) {
    let mut suspects = operator.suspects.borrow_mut();
    suspects.begin_relist(watch.id(), namespace);
    suspects.end_relist(watch.id(), namespace);
}

fn sight(operator: &Operator, watch: &Watch, raw: &Raw, sight: fn(&str) -> Result<Vec<runbooks::Suspicion>, String>) {
    let suspicions = sight(raw.json.get()).unwrap_or_else(|why| {
        warn!(kind = watch.kind.name, namespace = raw.namespace(), name = raw.name_any(), why, "cannot read");
        Vec::new()
    });
    let marker = raw.marker.as_deref().and_then(Marker::<Ignored>::parse).filter(|it| it.install == operator.identity);
    let (mut suspects, ledger) = (operator.suspects.borrow_mut(), operator.ledger.borrow());
    for runbook in runbooks::ALL.iter().filter(|runbook| runbook.watches.iter().any(|it| it.id() == watch.id())) {
        let problem = runbook.problem;
        let key =
            Key { problem, kind: watch.target, namespace: raw.namespace().unwrap_or_default(), name: raw.name_any() };
        let suspicion = suspicions.iter().find(|suspicion| suspicion.problem == problem);
        let is_suspect = suspects.see(&key, watch.id(), suspicion, Timestamp::now());
        let is_marked = marker.as_ref().is_some_and(|marker| marker.problem == problem);
        if is_marked {
            suspects.expect_leftovers(key.clone());
        }
        if is_suspect || is_marked || ledger.open_record(&key).is_some() {
            operator.queue.wake(key);
        }
    }
}
