//! What a workload's template shows of its job: the drivers that it runs, and the Services that it calls.
//!
//! Arguments and environment values may hold credentials, so only drivers' names and hashes of hosts are kept.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::json::{items, text};
use crate::{cluster::views, text::digest};

const ADDRESS_VARIABLES: [&str; 9] =
    ["HOST", "HOSTS", "ADDR", "ADDRESS", "URL", "URI", "ENDPOINT", "SERVER", "SERVERS"];
/// A program runs on without these.
const OF_TELEMETRY: [&str; 12] = [
    "OTEL",
    "OTLP",
    "TRACE",
    "TRACING",
    "JAEGER",
    "ZIPKIN",
    "STATSD",
    "METRIC",
    "SENTRY",
    "COLLECTOR",
    "TELEMETRY",
    "DD_",
];
/// In a command, a host follows these.
const BEFORE_A_HOST: [&str; 7] = ["nslookup", "-z", "-zv", "-vz", "-h", "--host", "wait-for-it"];

views! {
    pub struct Hints {
        pub drivers: BTreeSet<String>,
        /// As [`host_hash`] gives them.
        pub hosts: BTreeSet<String>,
        pub installs_cni: bool,
    }
}

pub fn host_hash(namespace: &str, service: &str) -> String {
    digest(&[namespace, service])
}

pub fn of(workload: &Value) -> Value {
    if workload["hints"].is_object() {
        return json!(serde_json::from_value::<Hints>(workload["hints"].clone()).unwrap_or_default());
    }
    let (spec, namespace) = (&workload["spec"]["template"]["spec"], text(&workload["metadata"]["namespace"]));
    let containers = || items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let paths: Vec<_> = items(&spec["volumes"]).map(|volume| text(&volume["hostPath"]["path"])).collect();
    let arguments: Vec<_> =
        containers().flat_map(|it| items(&it["command"]).chain(items(&it["args"]))).map(text).collect();
    let words: Vec<_> = arguments.iter().flat_map(|argument| argument.split([' ', '=', ';', '\n'])).collect();

    let flagged =
        words.windows(2).filter(|pair| matches!(pair[0], "--drivername" | "--driver-name")).map(|pair| pair[1]);
    let by_socket = paths.iter().filter_map(|path| path.split_once("/plugins/")?.1.split('/').next());

    let is_address = |variable: &&Value| {
        let name = text(&variable["name"]);
        ADDRESS_VARIABLES.iter().any(|end| name.ends_with(end)) && !OF_TELEMETRY.iter().any(|word| name.contains(word))
    };
    let values: Vec<_> =
        containers().flat_map(|it| items(&it["env"])).filter(is_address).map(|it| text(&it["value"])).collect();
    let in_commands = words.windows(2).filter(|pair| BEFORE_A_HOST.contains(&pair[0])).map(|pair| pair[1]);
    let urls = words.iter().copied().filter(|word| word.contains("://"));
    let addresses = values.iter().flat_map(|value| value.split(',')).chain(in_commands).chain(urls);
    json!(Hints {
        drivers: flagged.chain(by_socket).filter(|name| name.contains('.')).map(str::to_owned).collect(),
        hosts: addresses.filter_map(|address| service_at(address, &namespace)).collect(),
        installs_cni: paths.iter().any(|path| path.contains("/cni/net.d")),
    })
}

/// From an address such as `db:5432` or `postgres://user@db.shop.svc/name`.
fn service_at(address: &str, own_namespace: &str) -> Option<String> {
    let after_scheme = address.rsplit("://").next()?;
    let host = after_scheme.rsplit('@').next()?.split([':', '/', '"', '\'']).next()?;
    match *host.split('.').collect::<Vec<_>>().as_slice() {
        [""] => None,
        [name] => Some(host_hash(own_namespace, name)),
        [name, namespace] | [name, namespace, "svc", ..] | [_, name, namespace, "svc", ..] => {
            Some(host_hash(namespace, name))
        }
        _ => None,
    }
}
