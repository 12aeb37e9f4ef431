//! An admission webhook that fails closed, and has no backend or no valid CA.

use jiff::Timestamp;

use super::services;
use crate::{
    api::Cause,
    cluster::views,
    runbooks::health::{
        item::{Id, Item},
        snapshot::Snapshot,
        trouble::{Level, Sign},
    },
};

views! {
    pub struct Configuration { pub webhooks: Vec<Webhook> }
    pub struct Webhook { pub name: String, failure_policy: String, client_config: ClientConfig }
    struct ClientConfig { service: Option<ServiceName>, ca_expires: Option<Timestamp> }
    struct ServiceName { namespace: String, name: String }
}

impl Webhook {
    pub fn service(&self) -> Option<Id> {
        self.client_config.service.as_ref().map(|service| Id::new("v1", "Service", &service.namespace, &service.name))
    }
}

pub fn check(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let webhooks = item.view::<Configuration>()?.webhooks;
    let fail_closed = webhooks.iter().filter(|webhook| webhook.failure_policy != "Ignore");
    Some(
        fail_closed
            .filter_map(|webhook| expired(snapshot, item, webhook).or_else(|| without_backend(snapshot, item, webhook)))
            .collect(),
    )
}

fn expired(snapshot: &Snapshot, item: &Item, webhook: &Webhook) -> Option<Sign> {
    let end = webhook.client_config.ca_expires.filter(|end| *end < snapshot.now)?;
    let cause = Cause::new(
        "WebhookCertificateExpired",
        "the CA of the webhook has expired, so every request that it matches is refused",
    )
    .seen(format!("{}: the caBundle of {} was valid until {end}", item.id, webhook.name))
    .advise("Renew the webhook's certificate, and put the CA that signed it into the caBundle.");
    Some(Sign::new(cause, Level::Failed))
}

fn without_backend(snapshot: &Snapshot, item: &Item, webhook: &Webhook) -> Option<Sign> {
    let id = webhook.service()?;
    let state = match snapshot.item(&id) {
        None if snapshot.is_absent(&id) => "does not exist",
        Some(service) if services::selects_nothing(snapshot, service) && snapshot.is_complete => "has no pod",
        Some(service) if !services::backend_signs(snapshot, service).is_empty() => return snapshot.need(item, &id),
        _ => return None,
    };
    let cause = Cause::new(
        "WebhookWithoutBackend",
        format!("the webhook's {id} {state}, so every request that it matches is refused"),
    )
    .seen(format!("{}: {} has the failurePolicy Fail", item.id, webhook.name))
    .advise_running("Bring its server back. If that was removed for good", item.kubectl("delete"));
    Some(Sign::new(cause, Level::Waiting(item.changed_at())))
}
