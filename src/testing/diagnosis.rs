//! What a runbook makes of a [`World`], gathered through the real reader.

use std::rc::Rc;

use serde_json::json;

use super::{World, network::Network, poll_once, server::Server, store::StoreState};
use crate::{
    api::Cause,
    cluster::{
        Reader,
        documents::Document,
        dump::{Dump, FILES},
    },
    engine::{Certainty, Depth, GatherRequest, Repair, Verdict},
};

impl World {
    pub fn key(&self) -> &crate::engine::Key {
        &self.key
    }

    pub fn live_reader(&self) -> Reader {
        Reader::live("home", Server::of(&Network::new(self.clone(), StoreState::default(), None)))
    }

    pub(super) fn reader(&self) -> Reader {
        if !self.is_files {
            return self.live_reader();
        }
        let fields = serde_json::from_value(json!({"kind": "List"})).unwrap();
        let items = self.objects.values().map(|stored| self.json(stored).to_owned()).collect();
        let mut dump = Dump::of_kinds(self.kinds.to_vec());
        dump.add("test", Document { fields, items });
        assert_eq!(dump.unread, []);
        Reader::of_dump(FILES, Rc::new(dump))
    }

    pub(super) fn request(&self, depth: Depth) -> GatherRequest {
        GatherRequest::new(&self.key, depth, self.now)
    }

    pub(super) fn gather(&self, request: &GatherRequest) -> Box<dyn Repair> {
        poll_once(self.runbook.gather(&self.reader(), request)).unwrap().unwrap().unwrap()
    }

    /// The facts, with no repair in hand.
    pub fn case(&self) -> Box<dyn Repair> {
        self.gather(&self.request(Depth::Diagnose))
    }

    pub fn verdict(&self) -> Verdict {
        self.case().diagnose(self.now)
    }

    pub fn causes(&self) -> Vec<Cause> {
        if let Verdict::Stuck(diagnosis) = self.verdict() { diagnosis.causes } else { Vec::new() }
    }

    /// `Healthy`, `Undecided`, or the causes' names, with `in time` before those that are not definite.
    pub fn diagnosis(&self) -> String {
        match self.verdict() {
            Verdict::Stuck(it) if it.certainty <= Certainty::Definite => reasons(&it.causes),
            Verdict::Stuck(it) => format!("in time {}", reasons(&it.causes)),
            other => format!("{other:?}"),
        }
    }

    /// All that the causes say.
    pub fn words(&self) -> String {
        let lines = self
            .causes()
            .into_iter()
            .map(|it| [vec![it.message], it.evidence, it.advice.into_iter().map(String::from).collect()].concat());
        lines.flatten().collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn reasons(causes: &[Cause]) -> String {
    causes.iter().map(|cause| cause.reason.as_str()).collect::<Vec<_>>().join(" ")
}
