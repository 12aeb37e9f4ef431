//! A container's probes, without their paths, headers and commands.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::cluster::views;

views! {
    pub struct Probe {
        pub initial_delay_seconds: i64,
        pub period_seconds: Option<i64>,
        pub timeout_seconds: Option<i64>,
                pub failure_threshold: Option<i64>,
        #[serde(alias = "httpGet", alias = "tcpSocket", alias = "grpc")]
        pub endpoint: Option<ProbeEndpoint>,
    }

    pub struct ProbeEndpoint { pub port: Option<IntOrString> }
}

impl Probe {
    pub fn port(&self) -> Option<&IntOrString> {
        self.endpoint.as_ref()?.port.as_ref()
    }

    pub fn seconds_to_fail(&self) -> i64 {
        let timeout = self.timeout_seconds.unwrap_or(1);
        let failures =
            self.period_seconds.unwrap_or(10).max(timeout).saturating_mul(self.failure_threshold.unwrap_or(3));
        self.initial_delay_seconds.saturating_add(failures).saturating_add(timeout)
    }
}
