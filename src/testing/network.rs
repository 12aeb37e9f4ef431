//! What lies between the engine and all that it talks to. Each request passes here, is logged, and can go wrong.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    rc::Rc,
};

use tokio::sync::watch;

use super::{World, store::StoreState};
use crate::{
    api::RecordStatus,
    cluster::{ApiError, Purpose, Write},
    engine::gate::Policies,
};

#[derive(Clone, Debug)]
pub enum Request {
    /// Of a cluster, such as `get daemonsets.apps ns/agent`, `list nodes ` or `connect ns/a-kubeconfig`.
    Read(String),
    Send(Write, Purpose),
    ReadPolicies,
    ReadRecord,
    CreateRecord,
    SaveRecord(Rc<RecordStatus>),
}

impl Request {
    pub fn name(&self) -> String {
        match self {
            Self::Read(name) => name.clone(),
            Self::Send(write, _) => write.to_string(),
            Self::ReadPolicies => "read policies".to_owned(),
            Self::ReadRecord => "read record".to_owned(),
            Self::CreateRecord => "create record".to_owned(),
            Self::SaveRecord(_) => "save record".to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The request has no effect.
    Error(ApiError),
    /// The request takes effect, and the engine cannot know.
    LostReply,
    CrashBefore,
    CrashAfter,
}

#[derive(Clone)]
pub struct Logged {
    pub request: Request,
    pub took_effect: bool,
}

/// Sees each request before it is answered. It may change what the request will find, or make it go wrong.
pub type Interceptor = Box<dyn Fn(&Request, &mut World, &mut StoreState) -> Option<Fault>>;

/// It lasts for one pass.
pub struct Network {
    pub world: RefCell<World>,
    pub store: RefCell<StoreState>,
    pub policy_watch: watch::Sender<Rc<Policies>>,
    pub log: RefCell<Vec<Logged>>,
    interceptor: Option<Interceptor>,
    has_crashed: Cell<bool>,
}

impl Network {
    pub fn new(world: World, store: StoreState, interceptor: Option<Interceptor>) -> Rc<Self> {
        Rc::new(Self {
            policy_watch: watch::Sender::new(store.policies.clone()),
            world: RefCell::new(world),
            store: RefCell::new(store),
            log: RefCell::default(),
            interceptor,
            has_crashed: Cell::new(false),
        })
    }

    /// After a crash, no request is ever answered, not even one that was made at the same time.
    pub async fn call<T>(&self, request: Request, answer: impl FnOnce() -> Result<T, ApiError>) -> Result<T, ApiError> {
        if self.has_crashed.get() {
            return pending().await;
        }
        let fault = self.fault_for(&request);
        let reply = match &fault {
            Some(Fault::Error(error)) => Err(error.clone()),
            Some(Fault::CrashBefore) => Err(no_answer()),
            None | Some(Fault::LostReply | Fault::CrashAfter) => answer(),
        };
        self.log.borrow_mut().push(Logged { request, took_effect: reply.is_ok() });
        match fault {
            None | Some(Fault::Error(_)) => reply,
            Some(Fault::LostReply) => Err(no_answer()),
            Some(Fault::CrashBefore | Fault::CrashAfter) => {
                self.has_crashed.set(true);
                pending().await
            }
        }
    }

    fn fault_for(&self, request: &Request) -> Option<Fault> {
        let (mut world, mut store) = (self.world.borrow_mut(), self.store.borrow_mut());
        let fault = self.interceptor.as_ref().and_then(|intercept| intercept(request, &mut world, &mut store));
        if !store.is_watch_late && !Rc::ptr_eq(&store.policies, &self.policy_watch.borrow()) {
            self.policy_watch.send_replace(store.policies.clone());
        }
        let lasting = world.failures.iter().find(|(start, _)| (request.name() + "\n").starts_with(start));
        fault.or(lasting.map(|(_, error)| Fault::Error(error.clone())))
    }
}

pub fn no_answer() -> ApiError {
    ApiError::Unavailable("no answer".to_owned())
}
