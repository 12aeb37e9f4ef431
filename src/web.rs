//! The HTTP client for what is no API server: the webhook, and Prometheus.

use std::time::Duration;

/// It follows no redirect, since a URL or a header may be a credential.
pub fn client(deadline: Duration) -> reqwest::Result<reqwest::Client> {
    // This fails only if it has been done before.
    #[allow(deprecated, reason = "kube's client uses ring too, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let agent = concat!("unsnag/", env!("CARGO_PKG_VERSION"));
    reqwest::Client::builder().user_agent(agent).timeout(deadline).redirect(reqwest::redirect::Policy::none()).build()
}
