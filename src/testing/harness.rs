//! Runs the real engine on a [`World`], under a policy that enforces one action. The test plays the other controllers.

use std::rc::Rc;

use super::{
    World,
    network::{Interceptor, Logged, Network},
    outline, policy, poll_once,
    server::Server,
    store::StoreState,
    time,
};
use crate::{
    api::{Action, Cause, Journal, Mode, Phase, RecordStatus},
    engine::{
        Comparison, Depth, Engine, GatherRequest, Identity, Memory, Next, Repair, Report, StepContext, gate::Policies,
        marker::Signature,
    },
};

/// More passes in a row than this, each with a change, mean that the engine goes in circles.
const MOST_PASSES: usize = 20;

#[derive(Clone)]
pub struct Harness {
    pub world: World,
    pub store: StoreState,
    pub identity: Identity,
    pub(super) memory: Memory,
    /// The requests since the engine was last set going.
    pub(super) log: Vec<Logged>,
    /// What called for the repair.
    pub(super) first_causes: Rc<[Cause]>,
    action: Action,
    first_subject: String,
}

impl World {
    /// Under a policy with these further fields. Nothing has run yet.
    pub fn repair(self, action: Action, fields: &str) -> Harness {
        let rules = match self.key.runbook.as_str() {
            "" => format!("rules: [{{problem: {}, for: 0s, actions: [{action}]}}]", self.key.problem),
            name => format!("runbooks: [{{name: {name}, for: 0s, repair: true}}]"),
        };
        let fields = if fields.contains("runbooks:") { fields.to_owned() } else { format!("{rules}, {fields}") };
        let mut policy = policy("p", &fields);
        if !fields.contains("mode:") {
            policy.spec.mode = Mode::Enforce;
        }
        Harness {
            store: StoreState { policies: Rc::new(Policies::only(policy)), ..StoreState::default() },
            identity: Identity::Operator("here".to_owned()),
            memory: Memory::default(),
            log: Vec::new(),
            first_causes: self.causes().into(),
            action,
            first_subject: self.gather(&self.request(Depth::Repair)).subject(),
            world: self,
        }
    }
}

impl Harness {
    /// `None` if it crashed.
    pub(super) fn pass(&mut self, interceptor: Option<Interceptor>) -> Option<Report> {
        let (network, now) = (Network::new(self.world.clone(), self.store.clone(), interceptor), self.world.now);
        let engine = Engine {
            key: &self.world.key,
            runbook: &*self.world.runbook,
            cluster: Server::of(&network),
            store: &*network,
            identity: &self.identity,
            clock: &|| now,
        };
        let report = poll_once(engine.pass(&mut self.memory));
        if report.is_none() {
            self.restart();
        }
        (self.world, self.store) = (network.world.borrow().clone(), network.store.take());
        self.log.extend(network.log.take());
        report
    }

    /// What `unsnag preview` says of the target. It must send nothing.
    pub fn rehearse(&self) -> Option<RecordStatus> {
        let (network, now) = (Network::new(self.world.clone(), self.store.clone(), None), self.world.now);
        let (key, runbook, cluster) = (&self.world.key, &*self.world.runbook, Server::of(&network));
        let engine = Engine {
            key,
            runbook,
            cluster: cluster.clone(),
            store: &*network,
            identity: &self.identity,
            clock: &|| now,
        };
        let record = poll_once(crate::engine::Records::create_record(&*network, self.world.case().target()));
        network.log.take();
        let status = poll_once(engine.rehearse(crate::cluster::Reader::live("", cluster), &record?.ok()??))?.unwrap();
        assert!(network.log.take().iter().all(|logged| matches!(logged.request, super::network::Request::Read(_))));
        status
    }

    /// Returns whether the last pass ended in an error.
    pub fn run_until_at_rest(&mut self) -> bool {
        self.log.clear();
        let last = (0..MOST_PASSES).map(|_| self.pass(None).unwrap()).find(|report| !report.changed);
        last.unwrap_or_else(|| panic!("it never rests: {:?}", self.requests())).error.is_some()
    }

    /// Runs passes until one changes nothing. Names each write but dry runs, and then where the record rests.
    pub fn run(&mut self) -> String {
        self.run_until_at_rest();
        let (mut words, rest) = (outline::events(&self.log), self.rest());
        if words.last() != Some(&rest) {
            words.push(rest);
        }
        words.join(", ")
    }

    /// Edits the world, and runs.
    pub fn after(&mut self, edits: &str) -> String {
        self.world.edit(edits);
        self.run()
    }

    pub fn at(&mut self, clock: &str) -> &mut Self {
        self.world.now = time(clock);
        self
    }

    /// Pauses the policy, names each write that follows, and lifts the pause again for the next run.
    pub fn undo(&mut self) -> String {
        self.store.set_paused(true);
        let is_blocked = self.run_until_at_rest();
        self.store.set_paused(false);
        let writes = self.log.iter().filter_map(outline::write);
        writes.chain(is_blocked.then(|| "blocked".to_owned())).collect::<Vec<_>>().join(", ")
    }

    /// As `unsnag abort` does.
    pub fn abort(&mut self) -> &mut Self {
        self.store.record.as_mut().unwrap().abort = Some(self.status().attempt_number());
        self
    }

    /// As `unsnag retry` does.
    pub fn retry(&mut self) -> &mut Self {
        self.store.record.as_mut().unwrap().retry = self.status().attempts.last().map(|attempt| attempt.number);
        self
    }

    pub fn restart(&mut self) {
        self.memory = Memory::default();
    }

    /// As when someone deletes the record while the operator is down.
    pub fn lose_record(&mut self) {
        (self.store.record, self.store.may_have_leftovers) = (None, true);
        self.restart();
    }

    pub fn status(&self) -> &RecordStatus {
        self.store.status().expect("there is no record")
    }

    /// The names of all the requests of the last run, in order.
    pub fn requests(&self) -> Vec<String> {
        self.log.iter().map(|logged| logged.request.name()).collect()
    }

    /// For a failed repair that has changed its own subject, so that the runbook would gladly begin again.
    #[track_caller]
    pub fn assert_failure_stands(&self) {
        let mut released = self.status().clone();
        let attempt = released.attempts.last_mut().unwrap();
        attempt.inputs.clear();
        assert_ne!(attempt.subject, self.world.case().subject());
        assert_eq!(self.plan(), "fits");

        // The first release stored the subject without its inputs.
        for status in [self.status().clone(), released] {
            let mut repair = self.clone();
            repair.store.set_status(status);
            repair.restart();
            assert_eq!((repair.run(), repair.status().phase), (self.rest(), Phase::Failed));
        }
    }

    /// The runbook's own plan: `fits`, `does not fit`, or the hold.
    pub fn plan(&self) -> String {
        match self.ask(|case, context, _| case.plan(context)) {
            Ok(proposal) => proposal.hold.map_or("fits".to_owned(), |hold| outline::hold(&hold)),
            Err(_) => "does not fit".to_owned(),
        }
    }

    /// The runbook's own next step. It must be safe even where the engine would not have started the repair.
    pub fn step(&self) -> String {
        outline::next(&self.next())
    }

    /// The seconds that the present wait is known to need, on top of the timeout.
    pub fn allowance(&self) -> i64 {
        let Next::Wait(wait) = self.next() else { panic!("no wait") };
        wait.needs.as_secs()
    }

    /// How the runbook would have the repair end if its time ran out now.
    pub fn timed_out(&self) -> String {
        outline::failure(&self.ask(|case, context, journal| case.left_behind(context, journal)))
    }

    fn next(&self) -> Next {
        self.next_and_journal().0
    }

    /// The first step that is no dry run, and the journal that would be saved with it.
    pub(super) fn next_and_journal(&self) -> (Next, Journal) {
        self.ask(|case, context, saved| {
            loop {
                let mut journal = saved.clone();
                let next = case.next(context, &mut journal).unwrap().next;
                let Next::Check(write) = &next else { return (next, journal) };
                let Some(reply) = self.world.dry_run(write) else { return (next, journal) };
                let is_taken = poll_once(case.take_answer(&self.world.reader(), write, reply.as_deref()));
                assert!(is_taken.unwrap().unwrap(), "the answer to {write} is not taken");
            }
        })
    }

    /// Calls one of the runbook's pure functions, on the world and the record as they are.
    fn ask<T>(&self, call: impl FnOnce(&mut dyn Repair, &StepContext, &mut Journal) -> T) -> T {
        let (status, now) = (self.store.status(), self.world.now);
        let run = status.and_then(|status| status.run.as_ref());
        let mut journal = run.map(|run| run.journal.clone()).unwrap_or_default();
        let (install, problem) = (self.identity.install(), self.world.key.problem);
        let context = StepContext {
            is_held: false,
            action: self.action,
            policy: &self.store.policies.readable[0].spec,
            signature: Signature {
                install,
                record: "r",
                problem,
                runbook: &self.world.key.runbook,
                expires: None,
                now,
            },
            subject: run.map_or(&self.first_subject, |run| &run.subject),
            inputs: Comparison::Same,
            changed_at: status.and_then(RecordStatus::open_attempt).map(|attempt| attempt.started_at),
            progress_at: run.map_or(now, |run| run.progress_at),
            now,
        };
        // As in the engine, a gather is told of the action only once the repair is in hand.
        let request = GatherRequest {
            action: run.map(|_| self.action),
            journal: journal.clone(),
            rollout: context.policy.rollout.clone(),
            ..self.world.request(Depth::Repair)
        };
        call(&mut *self.world.gather(&request), &context, &mut journal)
    }
}
