//! A receiver of notifications, on loopback.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{Plane, RUNTIME, find};

pub struct Webhook {
    /// The path of a file with its URL.
    pub url_file: String,
    messages: Arc<Mutex<Vec<Value>>>,
    /// How many more posts get a 429, and when each such post came.
    throttle: Arc<Mutex<(usize, Vec<Instant>)>>,
    server: JoinHandle<()>,
}

impl Webhook {
    pub fn start(plane: &Plane) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let url_file = plane
            .write("webhook-url", &format!("http://{}/services/key\n", listener.local_addr().expect("an address")));
        let messages = Arc::<Mutex<Vec<Value>>>::default();
        let throttle = Arc::<Mutex<(usize, Vec<Instant>)>>::default();
        let (inbox, gate) = (messages.clone(), throttle.clone());
        let receive = async move |headers: HeaderMap, body: String| {
            assert_eq!(headers["content-type"], "application/json");
            let (left, times) = &mut *gate.lock().unwrap();
            if let Some(fewer) = left.checked_sub(1) {
                *left = fewer;
                times.push(Instant::now());
                return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "4")]);
            }
            inbox.lock().unwrap().push(serde_json::from_str(&body).expect("JSON"));
            (StatusCode::OK, [("retry-after", "0")])
        };
        let routes = Router::new().route("/services/key", post(receive));
        Self {
            url_file,
            messages,
            throttle,
            server: RUNTIME.spawn(async { axum::serve(listener, routes).await.expect("the receiver") }),
        }
    }

    /// Answers this many posts with 429 and `Retry-After: 4`.
    pub fn throttle(&self, posts: usize) {
        self.throttle.lock().unwrap().0 = posts;
    }

    pub fn throttled_at(&self) -> Vec<Instant> {
        self.throttle.lock().unwrap().1.clone()
    }

    pub fn untaken(&self) -> Vec<Value> {
        self.messages.lock().unwrap().clone()
    }

    /// Waits for the next message of this event.
    #[track_caller]
    pub fn take(&self, event: &str) -> Value {
        find(&format!("a message that says {event}"), || {
            let mut messages = self.messages.lock().unwrap();
            messages.iter().position(|message| message["event"] == event).map(|at| messages.remove(at))
        })
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}
