//! From a kubeconfig to a client's settings, by kubectl's rules. No error here quotes a credential.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig},
};
use x509_parser::pem::Pem;

use super::proxy::proxy_for;

/// The context that is named, or else the current one.
///
/// kube's own loader refuses a `NO_PROXY` that kubectl takes, sends loopback through the proxy, and prefers a stale
/// `token` to its `tokenFile`.
pub fn of_context(file: &Kubeconfig, context: Option<&str>) -> Result<Config, String> {
    let name = context.or(given(&file.current_context)).ok_or("it has no current context; pass --context")?;
    let context = file.contexts.iter().find(|it| it.name == name).and_then(|it| it.context.as_ref());
    let context = context.ok_or_else(|| format!("it has no context {name}"))?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster.as_ref());
    let cluster = cluster.ok_or_else(|| format!("it has no cluster {}", context.cluster))?;
    let user = file.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());

    let server = given(&cluster.server).ok_or("its cluster has no server")?;
    let mut config = Config::new(server.parse().map_err(|_| "its server is not a URL")?);
    config.default_namespace = given(&context.namespace).unwrap_or("default").to_owned();
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name = given(&cluster.tls_server_name).map(str::to_owned);
    config.root_cert =
        certificates("certificate-authority", &cluster.certificate_authority_data, &cluster.certificate_authority)?;
    config.proxy_url = proxy_for(&config.cluster_url, given(&cluster.proxy_url), |name| std::env::var(name).ok())?;
    config.auth_info = credentials(user.and_then(|it| it.auth_info.clone()).unwrap_or_default(), cluster)?;
    Ok(config)
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|value| !value.is_empty())
}

/// In DER.
fn certificates(field: &str, data: &Option<String>, path: &Option<String>) -> Result<Option<Vec<Vec<u8>>>, String> {
    let pem = match (given(data), given(path)) {
        (Some(data), _) => {
            STANDARD.decode(data.replace(['\r', '\n'], "")).map_err(|_| format!("{field}-data is not base64"))?
        }
        (None, Some(path)) => std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?,
        (None, None) => return Ok(None),
    };
    let blocks = Pem::iter_from_buffer(&pem).map_while(Result::ok).filter(|block| block.label == "CERTIFICATE");
    let found: Vec<_> = blocks.map(|block| block.contents).collect();
    if found.is_empty() { Err(format!("its {field} holds no certificate")) } else { Ok(Some(found)) }
}

fn credentials(mut user: AuthInfo, cluster: &Cluster) -> Result<AuthInfo, String> {
    // The file wins over a token beside it, for as long as it can be read.
    if let Some(path) = user.token_file.take().filter(|path| !path.is_empty()) {
        match std::fs::read_to_string(&path) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(format!("cannot read the tokenFile {path}: {error}")),
        }
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(cluster.try_into().map_err(|_| "its cluster cannot be described to its exec plugin")?);
    }
    Ok(user)
}
