//! Node affinity and tolerations, matched as the scheduler does.

use super::node::{Node, Taint};
use crate::{api::Selector, cluster::views};

views! {
    pub struct Toleration { pub key: String, pub operator: String, pub value: String, pub effect: String }

    pub struct Affinity {
        node_affinity: NodeAffinity,
        #[serde(skip_serializing)]
        pub pod_affinity: PodAffinity,
        #[serde(skip_serializing_if = "PodAffinity::is_empty")]
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
    }

    pub struct PodTerm {
        pub label_selector: Option<Selector>,
        pub namespaces: Vec<String>,
        pub namespace_selector: Option<Selector>,
        pub topology_key: String,
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Terms,
    }

    /// Where a PersistentVolume can be used.
    pub struct VolumeAffinity { required: Terms }

    struct Terms { node_selector_terms: Vec<Term> }

    struct Term { match_expressions: Vec<Test>, match_fields: Vec<Test> }

    struct Test { key: String, operator: String, values: Vec<String> }
}

impl Affinity {
    pub fn pinned_node(&self) -> &str {
        let mut fields = self.node_affinity.required.node_selector_terms.iter().flat_map(|term| &term.match_fields);
        fields.find(|test| test.operator == "In").and_then(|test| test.values.first()).map_or("", String::as_str)
    }

    /// For a pod that has its node. The pods of a DaemonSet differ in little else.
    pub fn forget_nodes(&mut self) {
        self.node_affinity = NodeAffinity::default();
    }

    /// Such as `zone In a/b`.
    pub fn node_tests(&self) -> impl Iterator<Item = String> {
        let tests = self.node_affinity.required.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
        tests.map(|test| format!("{} {} {}", test.key, test.operator, test.values.join("/")).trim_end().to_owned())
    }

    pub fn admits(&self, node: &Node) -> bool {
        let meta = &node.metadata;
        let terms = &self.node_affinity.required.node_selector_terms;
        let holds = |term: &Term| {
            *term != Term::default()
                && term.match_expressions.iter().all(|test| test.holds(meta.label(&test.key)))
                && term.match_fields.iter().all(|test| test.holds(Some(&meta.name)))
        };
        terms.is_empty() || terms.iter().any(holds)
    }
}

impl PodAffinity {
    pub fn is_empty(&self) -> bool {
        self.required.is_empty()
    }
}

impl VolumeAffinity {
    /// Such as `topology.kubernetes.io/zone=a`.
    pub fn places(&self) -> impl Iterator<Item = String> {
        let tests = self.required.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
        tests.filter(|test| test.operator == "In").map(|test| format!("{}={}", test.key, test.values.join("|")))
    }
}

impl Test {
    fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|it| it == value));
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first().map(String::as_str)));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = taint.value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        let accepts_value = match self.operator.as_str() {
            "Exists" => true,
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            _ => self.value == taint.value,
        };
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && accepts_value
    }
}

pub fn untolerated<'a>(node: &'a Node, tolerations: &[Toleration]) -> Vec<&'a Taint> {
    let repels =
        |taint: &&Taint| taint.effect != "PreferNoSchedule" && !tolerations.iter().any(|it| it.tolerates(taint));
    node.spec.taints.iter().filter(repels).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::PodSpec, testing::yaml};

    #[test]
    fn taints_are_matched_as_the_scheduler_does() {
        for (taint, spec, repels) in [
            ("{key: a, value: b, effect: NoSchedule}", "{}", true),
            ("{key: a, value: b, effect: PreferNoSchedule}", "{}", false),
            ("{key: a, value: b, effect: NoSchedule}", "tolerations: [{operator: Exists}]", false),
            ("{key: a, value: b, effect: NoSchedule}", "tolerations: [{key: a, value: c}]", true),
            ("{key: a, value: b, effect: NoSchedule}", "tolerations: [{key: a, value: b, effect: NoExecute}]", true),
            ("{key: node.kubernetes.io/unschedulable, effect: NoSchedule}", "{}", false),
            ("{key: node.kubernetes.io/network-unavailable, effect: NoSchedule}", "{}", true),
            ("{key: node.kubernetes.io/network-unavailable, effect: NoSchedule}", "hostNetwork: true", false),
        ] {
            let node: Node = yaml(&format!("spec: {{taints: [{taint}]}}"));
            let found = untolerated(&node, &yaml::<PodSpec>(spec).daemon_tolerations());
            assert_eq!(!found.is_empty(), repels, "{taint} with {spec}");
            let advised: Vec<_> = found.iter().map(|it| serde_json::from_value(it.toleration()).unwrap()).collect();
            assert!(!repels || untolerated(&node, &advised).is_empty());
        }
    }
}
