//! What a pod takes up, and whether it fits.

use super::{
    node::Node,
    pod::{Container, Pod, PodSpec},
    quantity::{Amount, Amounts, Requirements, amount},
};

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
        self.total(Requirements::requested, &self.resources.requests)
    }

    /// What the pod adds to a ResourceQuota, under each name that a quota can use.
    pub fn quota_share(&self) -> Amounts {
        let requests = self.requests();
        let limits = self
            .total(|it| it.limits.clone(), &self.resources.limits)
            .into_iter()
            .map(|(name, amount)| (format!("limits.{name}"), amount));
        let prefixed = requests.iter().map(|(name, amount)| (format!("requests.{name}"), *amount));
        let counts = ["pods", "count/pods"].map(|name| (name.to_owned(), Amount::ONE));
        limits.chain(prefixed).chain(requests.clone()).chain(counts).collect()
    }

    /// Init containers run one at a time, beside the sidecars that came before them.
    fn total(&self, of: fn(&Requirements) -> Amounts, of_pod: &Amounts) -> Amounts {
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
        running.extend(of_pod.clone());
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

impl Pod {
    /// While it is resized in place, the scheduler counts the largest of what it asks for and what it has.
    pub fn footprint(&self) -> Amounts {
        let mut spec = PodSpec::clone(&self.spec);
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            let Some(status) = self.statuses().find(|status| status.name == container.name) else { continue };
            let mut requests = container.resources.requested();
            combine(&mut requests, &status.allocated_resources, i128::max);
            status.resources.iter().for_each(|actual| combine(&mut requests, &actual.requests, i128::max));
            container.resources.requests = requests;
        }
        spec.requests()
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
    neighbours.iter().for_each(|pod| combine(&mut used, &pod.footprint(), |a, b| a + b));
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
    held.filter(|(port, _)| wanted.iter().any(|own| own.clashes_with(port)))
        .map(|(port, pod)| (port.to_string(), pod))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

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
