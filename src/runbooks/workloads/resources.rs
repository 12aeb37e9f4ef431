//! Quantities, what a pod takes up, and whether it fits.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    objects::Node,
    pod::{Container, Pod, PodSpec},
};
use crate::cluster::views;

/// In thousandths of a unit, as the scheduler counts CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Amount(pub i128);

pub type Amounts = BTreeMap<String, Amount>;

views! {
    pub struct Requirements { pub requests: Amounts, pub limits: Amounts }
}

impl Amount {
    pub const ONE: Self = Self(1000);

    pub fn parse(text: &str) -> Option<Self> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let scale = match &text[number.len()..] {
            "n" => 1e-9,
            "u" => 1e-6,
            "m" => 1e-3,
            "" => 1.0,
            suffix => {
                let (letter, base) = suffix.strip_suffix('i').map_or((suffix, 1000f64), |letter| (letter, 1024.0));
                let power = ["K", "M", "G", "T", "P", "E"].iter().position(|it| it.eq_ignore_ascii_case(letter))?;
                base.powi(power as i32 + 1)
            }
        };
        // The bound keeps every sum over a cluster within range.
        Some(Self((number.parse::<f64>().ok()? * scale * 1000.0).round().clamp(0.0, 1e24) as i128))
    }

    pub fn show(self, resource: &str) -> String {
        const MEBIBYTE: i128 = 1000 << 20;
        let is_bytes = ["memory", "storage", "hugepages"].iter().any(|word| resource.contains(word));
        match self.0 {
            millis if is_bytes && millis > 0 => format!("{}Mi", (millis + MEBIBYTE - 1) / MEBIBYTE),
            millis if millis % 1000 == 0 => (millis / 1000).to_string(),
            millis => format!("{millis}m"),
        }
    }
}

impl TryFrom<Value> for Amount {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        value.as_str().map_or_else(|| Self::parse(&value.to_string()), Self::parse).ok_or("expected a quantity")
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.show("")
    }
}

pub fn amount(amounts: &Amounts, resource: &str) -> i128 {
    amounts.get(resource).map_or(0, |amount| amount.0)
}

fn combine(total: &mut Amounts, more: &Amounts, with: fn(i128, i128) -> i128) {
    for (resource, more) in more {
        let sum = total.entry(resource.clone()).or_default();
        sum.0 = with(sum.0, more.0);
    }
}

impl Requirements {
    /// A limit stands in for a request that is not given.
    fn requested(&self) -> Amounts {
        self.limits.clone().into_iter().chain(self.requests.clone()).collect()
    }
}

impl PodSpec {
    pub fn requests(&self) -> Amounts {
        self.total(Requirements::requested)
    }

    /// What the pod adds to a ResourceQuota, under each name that a quota can use.
    pub fn quota_share(&self) -> Amounts {
        let requests = self.requests();
        let limits =
            self.total(|it| it.limits.clone()).into_iter().map(|(name, amount)| (format!("limits.{name}"), amount));
        let prefixed = requests.iter().map(|(name, amount)| (format!("requests.{name}"), *amount));
        let counts = ["pods", "count/pods"].map(|name| (name.to_owned(), Amount::ONE));
        limits.chain(prefixed).chain(requests.clone()).chain(counts).collect()
    }

    /// Init containers run one at a time, beside the sidecars that came before them.
    fn total(&self, of: fn(&Requirements) -> Amounts) -> Amounts {
        let add = |a, b| a + b;
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for Container { resources, restart_policy, .. } in &self.init_containers {
            let mut now = running.clone();
            combine(&mut now, &of(resources), add);
            combine(&mut peak, &now, i128::max);
            if restart_policy == "Always" {
                running = now;
            }
        }
        self.containers.iter().for_each(|container| combine(&mut running, &of(&container.resources), add));
        combine(&mut running, &peak, i128::max);
        running.extend(of(&self.resources));
        combine(&mut running, &self.overhead, add);
        running
    }

    /// Whether it asks a node for anything that `old` does not already hold.
    pub fn outgrows(&self, old: &Self) -> bool {
        let held = old.requests();
        self.requests().iter().any(|(resource, wanted)| wanted.0 > amount(&held, resource))
            || !self.host_ports().is_subset(&old.host_ports())
    }
}

#[derive(Debug, PartialEq)]
pub struct Shortage {
    pub resource: String,
    /// The amounts, in words.
    pub detail: String,
}

pub fn shortages(spec: &PodSpec, node: &Node, neighbours: &[&Pod]) -> Vec<Shortage> {
    let mut used = Amounts::from([("pods".to_owned(), Amount(Amount::ONE.0 * neighbours.len() as i128))]);
    neighbours.iter().for_each(|pod| combine(&mut used, &pod.spec.requests(), |a, b| a + b));
    let slot = node.status.allocatable.contains_key("pods").then(|| ("pods".to_owned(), Amount::ONE));
    let short = |(resource, wanted): (String, Amount)| {
        let free = (amount(&node.status.allocatable, &resource) - amount(&used, &resource)).max(0);
        let [short, wanted, free] = [wanted.0 - free, wanted.0, free].map(Amount);
        let show = |amount: Amount| amount.show(&resource);
        let name = &node.metadata.name;
        let detail = format!(
            "{name} is {} {resource} short: the pod asks for {}, with {} free",
            show(short),
            show(wanted),
            show(free)
        );
        (short.0 > 0).then_some(Shortage { resource, detail })
    };
    spec.requests().into_iter().chain(slot).filter_map(short).collect()
}

/// The ports that are taken, each with the pod that holds it.
pub fn port_holders<'a>(spec: &PodSpec, neighbours: &[&'a Pod]) -> Vec<(String, &'a Pod)> {
    let wanted = spec.host_ports();
    let held = neighbours.iter().flat_map(|pod| pod.spec.host_ports().into_iter().map(|port| (port, *pod)));
    held.filter(|(port, _)| wanted.contains(port)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn quantities_are_read_in_every_notation() {
        for (text, millis) in [
            ("250m", 250),
            ("1.5", 1500),
            ("1e3", 1_000_000),
            ("2k", 2_000_000),
            ("1Ki", 1_024_000),
            ("1M", 1_000_000_000),
        ] {
            assert_eq!(Amount::parse(text), Some(Amount(millis)), "{text}");
        }
        for text in ["", "m", "1x", "1ii", "NaN"] {
            assert_eq!(Amount::parse(text), None, "{text}");
        }
    }

    #[test]
    fn requests_add_up_as_the_scheduler_does() {
        let one = "{resources: {requests: {cpu: 1}}}";
        for (spec, cpu) in [
            (format!("containers: [{one}, {{resources: {{limits: {{cpu: 2}}}}}}]"), 3),
            (format!("{{initContainers: [{{resources: {{requests: {{cpu: 4}}}}}}, {one}], containers: [{one}]}}"), 4),
            (
                format!(
                    "{{initContainers: [{{restartPolicy: Always, resources: {{requests: {{cpu: 2}}}}}}], containers: [{one}]}}"
                ),
                3,
            ),
            (format!("{{resources: {{requests: {{cpu: 5}}}}, overhead: {{cpu: 1}}, containers: [{one}]}}"), 6),
        ] {
            assert_eq!(amount(&yaml::<PodSpec>(&spec).requests(), "cpu"), cpu * 1000, "{spec}");
        }
    }
}
