//! A client for a server whose own certificate is the kubeconfig's authority.
//!
//! kubectl trusts such a certificate as it is. rustls refuses one that is a CA or lacks its issuer, and kube's client
//! takes no other verifier.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            Connect, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::TokioExecutor,
};
use kube::{Client, Config, client::ConfigExt};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tower::{BoxError, ServiceBuilder};
use x509_parser::parse_x509_certificate;

use super::ApiError;

fn server_name(config: &Config) -> Option<ServerName<'static>> {
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host())?;
    host.trim_matches(['[', ']']).to_owned().try_into().ok()
}

fn check_name(certificate: &CertificateDer, name: &ServerName) -> Result<(), Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
}

pub fn is_needed(config: &Config) -> bool {
    let (Some(authorities), Some(name), false) = (&config.root_cert, server_name(config), config.accept_invalid_certs)
    else {
        return false;
    };
    let parsed = || authorities.iter().filter_map(|der| Some((der, parse_x509_certificate(der).ok()?.1)));
    let mut own = parsed().filter(|(der, _)| check_name(&der.as_slice().into(), &name).is_ok());
    own.any(|(_, own)| own.is_ca() || parsed().all(|(_, other)| other.subject() != own.issuer()))
}

pub fn client(config: &Config) -> Result<Client, ApiError> {
    build(config).map_err(|error| ApiError::Unavailable(format!("cannot set up TLS: {error}")))
}

fn build(config: &Config) -> Result<Client, BoxError> {
    let pins: Vec<_> = config.root_cert.iter().flatten().cloned().map(CertificateDer::from).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(pins.clone());
    let mut tls = config.rustls_client_config()?;
    let by_chain =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), tls.crypto_provider().clone()).build()?;
    tls.dangerous().set_certificate_verifier(Arc::new(Verifier { pins, by_chain }));
    let name = FixedServerNameResolver::new(server_name(config).ok_or("the server has no name")?);
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .with_server_name_resolver(name)
        .enable_http1();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    match config.proxy_url.clone().map(|url| (url.scheme_str().unwrap_or_default().to_owned(), url)) {
        None => over(config, https.wrap_connector(tcp)),
        Some((scheme, url)) if scheme.starts_with("socks5") => {
            over(config, https.wrap_connector(SocksV5::new(url, tcp)))
        }
        Some((scheme, url)) if scheme == "http" => over(config, https.wrap_connector(tunnel(url, tcp)?)),
        Some(_) => Err("a server that is its own authority can be reached only through an http or socks5 proxy".into()),
    }
}

fn tunnel(proxy: Uri, tcp: HttpConnector) -> Result<Tunnel<HttpConnector>, BoxError> {
    let login = proxy.authority().and_then(|it| it.as_str().split_once('@')).map(|(login, _)| STANDARD.encode(login));
    Ok(match login {
        Some(login) => Tunnel::new(proxy, tcp).with_auth(format!("Basic {login}").parse()?),
        None => Tunnel::new(proxy, tcp),
    })
}

fn over(config: &Config, connector: impl Connect + Clone + Send + Sync + 'static) -> Result<Client, BoxError> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, &config.default_namespace))
}

#[derive(Debug)]
struct Verifier {
    pins: Vec<CertificateDer<'static>>,
    by_chain: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.pins.iter().any(|pin| pin == certificate) {
            return self.by_chain.verify_server_cert(certificate, intermediates, name, ocsp, now);
        }
        check_name(certificate, name)?;
        let (_, parsed) = parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
        match now.as_secs().cast_signed() {
            now if now < parsed.validity().not_before.timestamp() => Err(CertificateError::NotValidYet.into()),
            now if now > parsed.validity().not_after.timestamp() => Err(CertificateError::Expired.into()),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_chain.supported_verify_schemes()
    }
}
