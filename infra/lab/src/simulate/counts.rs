//! What a run, or many, came to.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{model::Cause, world::World};

/// The actions and circumstances that each line counts.
const ACTIONS: [&str; 17] = [
    "reactions",
    "edits",
    "retractions",
    "revocations",
    "recoveries",
    "resets",
    "trusts",
    "suspensions",
    "resumptions",
    "deletions_by_owner",
    "deletions_by_manager",
    "returns_by_phrase",
    "new_registrations",
    "admins_left",
    "admins_demoted",
    "admins_appointed",
    "late_anonymous_sends",
];

#[derive(Default)]
pub(super) struct Counts {
    pub(super) runs: u64,
    /// The runs in which no message got tick 1.
    pub(super) empty_runs: u64,
    pub(super) messages: u64,
    pub(super) violations: u64,
    faults: u64,
    gaps: u64,
    consents: u64,
    missing: BTreeMap<Cause, u64>,
    actions: BTreeMap<&'static str, u64>,
}

impl Counts {
    pub(super) fn of(world: &World) -> Self {
        let model = &world.model;
        Self {
            runs: 1,
            empty_runs: u64::from(model.accepted() == 0),
            messages: model.accepted(),
            violations: model.violations.len() as u64,
            faults: world.faults,
            gaps: model.count_gaps(),
            consents: world.consents,
            actions: world.actions.clone(),
            missing: Cause::ALL.into_iter().map(|it| (it, model.count_missing(it))).collect(),
        }
    }

    /// For a run that could not start, or panicked.
    pub(super) fn broken() -> Self {
        Self { runs: 1, empty_runs: 1, violations: 1, ..Self::default() }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.empty_runs += other.empty_runs;
        self.messages += other.messages;
        self.violations += other.violations;
        self.faults += other.faults;
        self.gaps += other.gaps;
        self.consents += other.consents;
        for (name, count) in &other.actions {
            *self.actions.entry(*name).or_default() += *count;
        }
        for (cause, count) in &other.missing {
            *self.missing.entry(*cause).or_default() += *count;
        }
    }

    pub(super) fn line(&self, name: &str, value: u64) -> Value {
        let count = |cause: Cause| (cause.name(), self.missing.get(&cause).copied().unwrap_or(0));
        let missing = BTreeMap::from(Cause::ALL.map(count));
        let done = |name: &'static str| (name, self.actions.get(name).copied().unwrap_or(0));
        let actions = BTreeMap::from(ACTIONS.map(done));
        json!({
            name: value,
            "messages": self.messages,
            "faults": self.faults,
            "actions": actions,
            "missing": missing,
            "gaps": self.gaps,
            "consents": self.consents,
            "violations": self.violations,
        })
    }
}
