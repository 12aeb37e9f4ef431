//! Kubeconfigs found in Secrets. They are untrusted, and no error here quotes them.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use super::{client_config, views};
use crate::text::digest;

views! {
    /// All that may be said of one key of a Secret.
    pub struct Summary {
        pub form: Form,
        pub server: String,
        /// A fingerprint of the certificate authority.
        pub authority: String,
        pub credential: Credential,
        pub expires: Option<Timestamp>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Empty,
    #[default]
    Unparsable,
    Kubeconfig,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Credential {
    #[default]
    None,
    Jwt,
    /// A token that is no JWT, or a password.
    Opaque,
    Certificate,
    /// A program, an auth provider or a file.
    External,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("it is not a kubeconfig whose current context names a server")]
    Unparsable,
    #[error("it uses `{0}`, and a kubeconfig from a Secret may hold inline credentials only")]
    NotInline(&'static str),
    #[error("{0}")]
    Unusable(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Entry<Context>>>,
    clusters: Option<Vec<Entry<Cluster>>>,
    users: Option<Vec<Entry<User>>>,
}

#[derive(Deserialize)]
struct Entry<T> {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    body: Option<T>,
}

#[derive(Deserialize)]
struct Context {
    cluster: String,
    user: Option<String>,
}

/// Only the fields that are serialised reach a client.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: String,
    certificate_authority_data: Option<String>,
    tls_server_name: Option<String>,
    insecure_skip_tls_verify: Option<bool>,
    #[serde(skip_serializing)]
    certificate_authority: Option<String>,
    #[serde(skip_serializing)]
    proxy_url: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    token: Option<String>,
    username: Option<String>,
    password: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    #[serde(skip_serializing)]
    exec: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    auth_provider: Option<IgnoredAny>,
    #[serde(skip_serializing, rename = "tokenFile")]
    token_file: Option<String>,
    #[serde(skip_serializing)]
    client_certificate: Option<String>,
    #[serde(skip_serializing)]
    client_key: Option<String>,
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|value| !value.is_empty())
}

impl User {
    fn external(&self) -> Option<&'static str> {
        let uses = [
            ("exec", self.exec.is_some()),
            ("auth-provider", self.auth_provider.is_some()),
            ("tokenFile", given(&self.token_file).is_some()),
            ("client-certificate", given(&self.client_certificate).is_some()),
            ("client-key", given(&self.client_key).is_some()),
        ];
        uses.into_iter().find_map(|(field, used)| used.then_some(field))
    }
}

fn current(bytes: &[u8]) -> Option<(Cluster, User)> {
    fn named<T>(entries: Option<Vec<Entry<T>>>, name: &str) -> Option<T> {
        entries?.into_iter().find(|entry| entry.name == name)?.body
    }
    let file: File = serde_saphyr::from_slice(bytes).ok()?;
    let context = named(file.contexts, &file.current_context?)?;
    let user = context.user.and_then(|name| named(file.users, &name)).unwrap_or_default();
    Some((named(file.clusters, &context.cluster).filter(|cluster| !cluster.server.is_empty())?, user))
}

pub fn summarise(bytes: &[u8]) -> Summary {
    let Some((cluster, user)) = current(bytes) else {
        let form = if bytes.trim_ascii().is_empty() { Form::Empty } else { Form::Unparsable };
        return Summary { form, ..Summary::default() };
    };
    let (credential, expires) = match (given(&user.token), given(&user.client_certificate_data)) {
        (Some(token), _) => jwt_expiry(token).map_or((Credential::Opaque, None), |expires| (Credential::Jwt, expires)),
        (_, Some(certificate)) => match (certificate_expiry(certificate), given(&user.client_key_data)) {
            (Some(expires), Some(_)) => (Credential::Certificate, Some(expires)),
            _ => (Credential::None, None),
        },
        _ if user.external().is_some() => (Credential::External, None),
        _ if given(&user.password).is_some() => (Credential::Opaque, None),
        _ => (Credential::None, None),
    };
    let authority = given(&cluster.certificate_authority_data).and_then(|data| STANDARD.decode(data).ok());
    Summary {
        form: Form::Kubeconfig,
        server: address(&cluster.server),
        authority: authority.map(|pem| digest(&[String::from_utf8_lossy(&pem).trim()])).unwrap_or_default(),
        credential,
        expires,
    }
}

/// Scheme, host and port. The other parts of a URL can hold a credential.
pub fn address(url: &str) -> String {
    let Ok(uri) = url.parse::<http::Uri>() else { return String::new() };
    let scheme = uri.scheme_str().unwrap_or("https");
    let port = uri.port_u16().unwrap_or(if scheme == "http" { 80 } else { 443 });
    uri.host().map(|host| format!("{scheme}://{}:{port}", host.to_lowercase())).unwrap_or_default()
}

/// `None` for a token that is no JWT, and `Some(None)` for one that never expires.
fn jwt_expiry(token: &str) -> Option<Option<Timestamp>> {
    #[derive(Deserialize)]
    struct Claims {
        exp: Option<f64>,
    }
    let [_, payload, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let claims: Claims = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?).ok()?;
    Some(claims.exp.and_then(|seconds| Timestamp::from_second(seconds as i64).ok()))
}

fn certificate_expiry(data: &str) -> Option<Timestamp> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(&STANDARD.decode(data).ok()?).ok()?;
    let seconds = pem.parse_x509().ok()?.validity().not_after.timestamp();
    // "No expiry" is spelt as the last second of the year 9999, which a Timestamp cannot hold.
    Some(Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX))
}

/// Client settings built anew from the inline fields alone, so that nothing else in the file can take effect.
pub fn inline_config(bytes: &[u8]) -> Result<kube::Config, Rejection> {
    let (cluster, user) = current(bytes).ok_or(Rejection::Unparsable)?;
    let external = user.external().or(given(&cluster.certificate_authority).map(|_| "certificate-authority"));
    if let Some(field) = external.or(given(&cluster.proxy_url).map(|_| "proxy-url")) {
        return Err(Rejection::NotInline(field));
    }
    let clean = json!({
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": cluster}],
        "users": [{"name": "only", "user": user}],
    });
    let clean = serde_json::from_value(clean).map_err(|_| Rejection::Unparsable)?;
    client_config::of_context(&clean, None).map_err(Rejection::Unusable)
}

/// Equal for two kubeconfigs that lead to the same server, whatever their credentials. A gateway may route by path.
pub fn endpoint(bytes: &[u8]) -> Option<String> {
    let (cluster, _) = current(bytes)?;
    endpoint_at(&cluster.server, given(&cluster.tls_server_name))
}

pub fn endpoint_at(server: &str, tls_server_name: Option<&str>) -> Option<String> {
    let path = server.parse::<http::Uri>().ok()?.path().trim_end_matches('/').to_owned();
    Some(digest(&[&address(server), &path, tls_server_name.unwrap_or_default()]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{jwt, kubeconfig, time};

    #[test]
    fn whatever_is_not_inline_is_refused_by_name() {
        for (cluster, user, field) in [
            ("", "exec: {command: /bin/true}", "exec"),
            ("", "token: t, auth-provider: {name: gcp}", "auth-provider"),
            ("", "tokenFile: /a", "tokenFile"),
            ("", "client-certificate: /a", "client-certificate"),
            ("", "client-key: /a", "client-key"),
            (", certificate-authority: /a", "token: t", "certificate-authority"),
            (", proxy-url: 'http://127.0.0.1:1'", "token: t", "proxy-url"),
        ] {
            let text = kubeconfig(&format!("server: 'https://127.0.0.1:1'{cluster}"), user);
            assert_eq!(inline_config(text.as_bytes()).err(), Some(Rejection::NotInline(field)));
        }
    }

    #[test]
    fn impersonation_does_not_reach_the_client() {
        let text = kubeconfig("server: 'https://127.0.0.1:1'", "token: t, as: admin");
        let config = inline_config(text.as_bytes()).unwrap();
        assert!(config.auth_info.token.is_some() && config.auth_info.impersonate.is_none());
    }

    #[test]
    fn a_summary_has_the_expiry_and_no_credential() {
        let expires = time("12:00:00");
        let text = kubeconfig("server: 'https://bob:pw@API.example/x?key=1'", &format!("token: {}", jwt(expires)));
        let summary = summarise(text.as_bytes());
        assert_eq!(summary.server, "https://api.example:443");
        assert_eq!((summary.credential, summary.expires), (Credential::Jwt, Some(expires)));
        assert_eq!(summarise(b" \n").form, Form::Empty);
        assert_eq!(summarise(b"kind: Config").form, Form::Unparsable);
    }
}
