//! The causes that the diagnosis and the checks before a repair both give, in words and with their fix.

use crate::{
    api::{Blame, Cause, Command},
    cluster::Resource,
    objects::{
        Node, Pod, PodSpec, Shape, Taint, TaintMeaning, Toleration, Workload, manager, messages, messages::Reason::*,
        port_holders, shortages, untolerated,
    },
    text::between,
};

impl Workload {
    pub fn fix(&self, change: impl std::fmt::Display) -> String {
        format!("{change} {}.", manager::source(self.meta()))
    }

    /// A node that is down is left to the caller, who knows whether that matters.
    pub fn explain_taints(&self, node: &Node, tolerations: &[Toleration]) -> Vec<Cause> {
        let name = node.name();
        let explain = |taint: &Taint| {
            let cause = match taint.meaning() {
                TaintMeaning::Outage => return None,
                TaintMeaning::Chosen => self.explain_chosen_taint(name, taint),
                TaintMeaning::Pressure => under_pressure(name, taint.key.trim_start_matches("node.kubernetes.io/")),
                TaintMeaning::NoNetwork => network_not_ready(),
                TaintMeaning::Starting => Cause::new(
                    NodeUnavailable,
                    format!("nodes have not finished starting, and still have the taint {taint}"),
                )
                .advise("Fix the agent or the controller that is to remove this taint.")
                .blaming(Blame::StartupTaint(taint.key.clone())),
                TaintMeaning::Retiring => Cause::new(NodeUnavailable, "nodes that the pods need are being removed")
                    .advise("Wait for them to go, and see that the autoscaler brings others."),
            };
            Some(cause.at([name]).seen(format!("Node {name} has the taint {taint}")))
        };
        untolerated(node, tolerations).into_iter().filter_map(explain).collect()
    }

    fn explain_chosen_taint(&self, node: &str, taint: &Taint) -> Cause {
        let consequence = match self.shape {
            Shape::DaemonSet(_) => "so a pod that leaves such a node is never replaced",
            Shape::Deployment(..) | Shape::StatefulSet(_) | Shape::Other(_) => {
                "which keeps it off the nodes that it selects"
            }
        };
        let removal = format!("{}:{}-", taint.key, taint.effect);
        Cause::new(UntoleratedTaint, format!("the pod does not tolerate the taint {taint}, {consequence}"))
            .advise(self.fix(format!("If it belongs on these nodes, add the toleration {}", taint.toleration())))
            .advise_running(
                "If the taint is a mistake",
                Command::kubectl("", "taint").words("node").value(node).value(&removal),
            )
    }

    /// What keeps a pod with `spec` off a node, once `except` is gone from it.
    pub fn explain_room(&self, spec: &PodSpec, node: &Node, except: &Pod) -> Vec<Cause> {
        let Some(neighbours) = self.neighbours_of(node.name(), except) else { return Vec::new() };
        let short =
            shortages(spec, node, &neighbours).into_iter().map(|it| self.short_of(&it.resource).seen(it.detail));
        let taken = port_holders(spec, &neighbours).into_iter().map(|(port, holder)| {
            self.port_taken(&port).seen(format!("Pod {} holds {port} on {}", holder.metadata.path(), node.name()))
        });
        short.chain(taken).map(|cause| cause.at([node.name()])).collect()
    }

    pub fn short_of(&self, resource: &str) -> Cause {
        Cause::new(InsufficientResources, format!("nodes lack the {resource} that the new pod asks for"))
            .advise(self.fix("Make room on the nodes, or lower the request or raise the pod's priority"))
    }

    pub fn port_taken(&self, port: &str) -> Cause {
        Cause::new(HostPortConflict, format!("the host port {port} is taken"))
            .advise(self.fix("Move the pod that holds it, or choose another port"))
    }

    pub fn missing(&self, what: &str) -> Cause {
        Cause::new(MissingReference, format!("the pod needs {what}, which does not exist"))
            .advise(self.fix("Create it, or correct the reference"))
    }

    pub fn over_quota(&self) -> Cause {
        Cause::new(QuotaExceeded, "a ResourceQuota does not admit the new pod")
            .advise_running(
                "See what is left",
                Command::kubectl(&self.meta().namespace, "describe").words("resourcequota"),
            )
            .advise(self.fix("Raise the quota, or set requests and limits that fit it"))
    }

    /// The caller adds the evidence.
    pub fn explain_refusal(&self, message: &str) -> Cause {
        let cause = self.name_refusal(message);
        let is_by_a_rule = cause.is(AdmissionDenied);
        match messages::blame_in(message, &self.meta().namespace) {
            Some(blame) if !is_by_a_rule => cause.blaming(blame),
            _ => cause,
        }
    }

    fn name_refusal(&self, message: &str) -> Cause {
        let webhook = between(message, "webhook \"", "\"");
        match messages::of_refusal(message) {
            Some(WebhookUnavailable) if message.contains("x509: ") => Cause::new(
                WebhookUnavailable,
                format!("the API server does not trust the certificate of the admission webhook {}", webhook.unwrap_or("")),
            )
            .advise("Renew its certificate, or put the CA that signed it into the webhook's caBundle."),
            Some(QuotaExceeded) => self.over_quota(),
            Some(MissingReference) => self.missing(&match messages::missing_object(message) {
                Some((kind, name)) => format!("the {kind} {name}"),
                None => between(message, "no PriorityClass with name ", " ")
                    .map_or("its ServiceAccount".to_owned(), |name| format!("the PriorityClass {name}")),
            }),
            Some(WebhookUnavailable) => Cause::new(
                WebhookUnavailable,
                format!("the admission webhook {} does not answer, so no pod can be created", webhook.unwrap_or("")),
            )
            .advise("Bring its Service and its pods back. If its add-on was removed, delete the webhook's configuration too."),
            Some(AdmissionDenied) => {
                let level =
                    between(message, "PodSecurity \"", "\"").map(|level| format!("the Pod Security level {level}"));
                let judge =
                    level.or(webhook.map(|name| format!("the webhook {name}"))).unwrap_or("admission".to_owned());
                Cause::new(AdmissionDenied, format!("{judge} refuses the new pod"))
                    .advise(self.fix("Exempt the workload from that rule, or make the pod meet it"))
            }
            _ => Cause::new(Unknown, "the API server refuses the new pod")
                .advise_running("Look at its Events", self.kubectl("describe")),
        }
    }
}

fn look_at(node: &str) -> Command {
    if node.is_empty() { Command::kubectl("", "get").words("nodes") } else { Node::KIND.kubectl("describe", "", node) }
}

pub fn node_unavailable(node: &str) -> Cause {
    Cause::new(NodeUnavailable, "nodes that the pods need are down or cordoned")
        .advise_running("Bring the nodes back, or delete those that are gone for good", look_at(node))
}

pub fn under_pressure(node: &str, pressure: &str) -> Cause {
    Cause::new(NodeUnderPressure, format!("nodes are under {pressure}, so their kubelets evict or refuse the pod"))
        .advise_running("Free what the nodes are short of, or replace them", look_at(node))
}

pub fn network_not_ready() -> Cause {
    Cause::new(NetworkNotReady, "the node's network plugin cannot give the pod a network")
        .advise("Fix the CNI's own pods on these nodes first.")
}
