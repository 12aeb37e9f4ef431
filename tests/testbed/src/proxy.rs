//! Stands between the operator and the real API server, and makes requests go wrong.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::{net::TcpListener, sync::Notify, task::JoinHandle};

use crate::{Api, Bed, RUNTIME};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// The request does not get through, and is answered with this status.
    Refuse(u16),
    /// The request goes through, and its reply is a gateway timeout.
    LoseReply,
    /// The request goes through, and is never answered. Nor is any write after it, until [`Proxy::thaw`].
    Freeze,
}

/// Is asked about each write, with its method and path.
type Rule = Box<dyn FnMut(&str, &str) -> Fault + Send>;

struct Shared {
    upstream: Api,
    rule: Mutex<Rule>,
    ice: Mutex<Ice>,
    expiry: Notify,
    is_revoked: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Ice {
    None,
    Forming,
    Solid,
}

pub struct Proxy {
    /// The path of a kubeconfig that leads through the proxy, as the chart's ServiceAccount.
    pub kubeconfig: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl Proxy {
    pub fn start(bed: &Bed, rule: impl FnMut(&str, &str) -> Fault + Send + 'static) -> Self {
        let upstream = Api::new(bed.service_account().as_ref());
        let shared = Shared {
            upstream,
            rule: Mutex::new(Box::new(rule)),
            ice: Mutex::new(Ice::None),
            expiry: Notify::new(),
            is_revoked: AtomicBool::new(false),
        };
        let shared = Arc::new(shared);
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let routes = Router::new().fallback(relay).with_state(shared.clone());
        let server = RUNTIME.spawn(async { axum::serve(listener, routes).await.expect("the proxy") });
        Self { kubeconfig: bed.write("proxy", &bed.kubeconfig(&url, "unused").to_string()), shared, server }
    }

    /// Whether a write has gone through and hangs.
    pub fn is_frozen(&self) -> bool {
        *self.shared.ice.lock().unwrap() == Ice::Solid
    }

    pub fn thaw(&self) {
        *self.shared.ice.lock().unwrap() = Ice::None;
    }

    /// From now on, every request is Unauthorized.
    pub fn revoke(&self) {
        self.shared.is_revoked.store(true, Ordering::Relaxed);
        self.expire_watches();
    }

    /// Ends every watch with "too old resource version".
    pub fn expire_watches(&self) {
        self.shared.expiry.notify_waiters();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Shared {
    /// `None` for a write that comes too late.
    fn fault_for(&self, method: &str, path: &str) -> Option<Fault> {
        if self.is_revoked.load(Ordering::Relaxed) {
            return Some(Fault::Refuse(401));
        } else if method == "GET" || path.contains("selfsubject") || path.contains("dryRun") {
            return Some(Fault::None);
        }
        let mut ice = self.ice.lock().unwrap();
        let fault = (*ice == Ice::None).then(|| self.rule.lock().unwrap()(method, path))?;
        if fault == Fault::Freeze {
            *ice = Ice::Forming;
        }
        Some(fault)
    }
}

fn failure(code: u16) -> serde_json::Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": "", "message": "injected"})
}

fn refusal(code: u16) -> Response {
    (StatusCode::from_u16(code).expect("a status"), failure(code).to_string()).into_response()
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let path = head.uri.to_string();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return refusal(400) };
    let fault = match shared.fault_for(head.method.as_str(), &path) {
        None => return std::future::pending().await,
        Some(Fault::Refuse(code)) => return refusal(code),
        Some(fault) => fault,
    };
    for name in ["authorization", "host"] {
        head.headers.remove(name);
    }
    let Ok(reply) = shared.upstream.client.send(Request::from_parts(head, body.into())).await else {
        return refusal(502);
    };
    match fault {
        Fault::LoseReply => refusal(504),
        Fault::Freeze => {
            *shared.ice.lock().unwrap() = Ice::Solid;
            std::future::pending().await
        }
        _ if path.contains("watch=true") => reply.map(|body| {
            let expired = Bytes::from(format!("{}\n", json!({"type": "ERROR", "object": failure(410)})));
            let events = Body::new(body).into_data_stream().take_until(async move { shared.expiry.notified().await });
            Body::from_stream(events.chain(stream::iter([Ok(expired)])))
        }),
        _ => reply.map(Body::new),
    }
}
