//! Makes one real API server look like many clusters, each under a path of its own, over TLS on loopback.
//!
//! Each has its own uid and its own connections. All have the same nodes.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    serve::Listener,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
    server::TlsStream,
};

use crate::{Api, Bed, RUNTIME};

pub struct SimulatedClusters {
    address: SocketAddr,
    certificate: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    upstream: Api,
    /// The clusters with a lower number answer nothing.
    silent: AtomicUsize,
    /// All but watches.
    requests: AtomicUsize,
    watches: AtomicUsize,
    objects: Objects,
}

#[derive(Clone, Copy)]
enum Objects {
    /// All see the same ones, but a DaemonSet with the label `only-in` shows in this cluster alone.
    Common { chosen: usize },
    /// Each sees one namespace of its own, under the name that all use for it.
    Apart,
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<std::io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                Ok((stream, peer)) = self.tcp.accept() => {
                    stream.set_nodelay(true).expect("a socket");
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => if let Ok(Ok(connection)) = done { return connection },
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

impl SimulatedClusters {
    /// Repairs claim their nodes in this namespace, so no cluster waits for another.
    pub const NAMESPACE: &str = "kube-public";

    /// What stands for [`Self::NAMESPACE`] in a cluster that is apart.
    pub fn own_namespace(number: usize) -> String {
        format!("simulated-{number:04}")
    }

    pub fn start(bed: &Bed, chosen: usize) -> Self {
        Self::serve(bed, Objects::Common { chosen })
    }

    pub fn start_apart(bed: &Bed) -> Self {
        Self::serve(bed, Objects::Apart)
    }

    fn serve(bed: &Bed, objects: Objects) -> Self {
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(serving.signing_key.serialize_der()).into();
        #[expect(deprecated, reason = "it lacks post-quantum algorithms, and is the provider that kube brings")]
        let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("TLS versions")
            .with_no_client_auth()
            .with_single_cert(vec![serving.cert.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.expect("TLS settings")));
        let tcp = RUNTIME.block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind(([127, 0, 0, 1], 0).into())?;
            socket.listen(4096)
        });
        let listener = TlsListener { tcp: tcp.expect("a port"), acceptor, handshakes: JoinSet::new() };
        let address = listener.local_addr().expect("an address");
        let upstream = Api::new(bed.kubeconfig_of("admin").as_ref());
        let (silent, requests, watches) = Default::default();
        let shared = Arc::new(Shared { upstream, silent, requests, watches, objects });
        let routes = Router::new().fallback(relay).with_state(shared.clone());
        let server = RUNTIME.spawn(async { axum::serve(listener, routes).await.expect("the proxy") });
        Self { address, certificate: serving.cert.pem(), shared, server }
    }

    pub fn kubeconfig(&self, number: usize) -> Value {
        let server = format!("https://{}/{number}", self.address);
        json!({
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {"server": server, "certificate-authority-data": STANDARD.encode(&self.certificate)}}],
            "users": [{"name": "only", "user": {"token": "unused"}}],
        })
    }

    /// From now on, the first `count` clusters take requests and never answer.
    pub fn silence(&self, count: usize) {
        self.shared.silent.store(count, Ordering::Relaxed);
    }

    /// How many there have been so far, watches aside.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::Relaxed)
    }

    pub fn watches(&self) -> usize {
        self.shared.watches.load(Ordering::Relaxed)
    }
}

impl Drop for SimulatedClusters {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let target = head.uri.to_string();
    let (number, path) = target[1..].split_once('/').expect("a cluster's number");
    let number: usize = number.parse().expect("a cluster's number");
    let count = if path.contains("watch=true") { &shared.watches } else { &shared.requests };
    count.fetch_add(1, Ordering::Relaxed);
    if number < shared.silent.load(Ordering::Relaxed) {
        return std::future::pending().await;
    } else if path.trim_end_matches('?') == "api/v1/namespaces/kube-system" {
        return json!({"metadata": {"name": "kube-system", "uid": format!("cluster-{number}")}})
            .to_string()
            .into_response();
    }
    for name in ["authorization", "host", "content-length"] {
        head.headers.remove(name);
    }
    let (mut body, own) =
        (to_bytes(body, usize::MAX).await.unwrap_or_default(), SimulatedClusters::own_namespace(number));
    let path = match shared.objects {
        Objects::Common { chosen } if number != chosen && path.contains("/daemonsets?") => {
            format!("{path}&labelSelector=!only-in")
        }
        Objects::Common { .. } => path.to_owned(),
        Objects::Apart => {
            head.headers.remove("accept-encoding");
            body = String::from_utf8_lossy(&body).replace(SimulatedClusters::NAMESPACE, &own).into();
            within(path, &own)
        }
    };
    head.uri = format!("/{path}").parse().expect("a path");
    match (shared.upstream.client.send(Request::from_parts(head, body.into())).await, shared.objects) {
        (Ok(reply), Objects::Common { .. }) => reply.map(Body::new),
        (Ok(reply), Objects::Apart) => under_the_common_name(reply.map(Body::new), own),
        (Err(_), _) => StatusCode::BAD_GATEWAY.into_response(),
    }
}

/// A list of all namespaces becomes a list of this one.
fn within(path: &str, namespace: &str) -> String {
    let is_namespaced = |list: &&str| ["daemonsets?", "pods?", "events?"].iter().any(|it| list.starts_with(it));
    let of_root = |root: &str| {
        let list = path.strip_prefix(root).filter(is_namespaced)?;
        Some(format!("{root}namespaces/{namespace}/{list}"))
    };
    let path = ["api/v1/", "apis/apps/v1/"].into_iter().find_map(of_root).unwrap_or_else(|| path.to_owned());
    path.replace(SimulatedClusters::NAMESPACE, namespace)
}

/// The API server ends each reply, and each event of a watch, with a newline.
fn under_the_common_name(mut reply: Response, own: String) -> Response {
    reply.headers_mut().remove("content-length");
    let mut held = Vec::new();
    let whole_lines = move |chunk: axum::body::Bytes| {
        held.extend_from_slice(&chunk);
        let end = held.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        String::from_utf8_lossy(held.drain(..end).as_slice()).replace(&own, SimulatedClusters::NAMESPACE)
    };
    reply.map(|body| Body::from_stream(body.into_data_stream().map_ok(whole_lines)))
}
