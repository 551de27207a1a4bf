//! A breadth-first search of every state that a scenario can reach.

use std::{
    collections::{HashMap, VecDeque},
    hash::{Hash, Hasher},
};

use super::world::{Scenario, Step, World};

/// A repair loop raises the epoch or the numbers for ever, so it shows as a search without end.
const MAX_STATES: usize = 400_000;

#[derive(Debug)]
pub(super) struct Violation {
    pub(super) fault: &'static str,
    /// A shortest way to it: which device took which step.
    pub(super) trace: Vec<(usize, Step)>,
}

pub(super) struct Explored {
    pub(super) states: usize,
    /// The most steps that any undisturbed run takes to come to rest.
    pub(super) longest_run: usize,
}

#[derive(Default)]
struct Node {
    parent: Option<(usize, (usize, Step))>,
    /// The states that follow it without a disturbance.
    next: Vec<usize>,
}

pub(super) fn search(scenario: &Scenario) -> Result<Explored, Violation> {
    let start = World::new(scenario);
    let mut seen = HashMap::from([(fingerprint(&start), 0)]);
    let mut nodes = vec![Node::default()];
    let mut queue = VecDeque::from([(0, start)]);
    while let Some((index, world)) = queue.pop_front() {
        let work = world.work(scenario);
        world.check(work.is_empty(), scenario).map_err(|fault| violation(fault, &nodes, index))?;
        if nodes.len() > MAX_STATES {
            return Err(violation("the search does not end", &nodes, index));
        }
        for (position, &step) in work.iter().chain(&world.disturbances(scenario)).enumerate() {
            let after = world.after(step, scenario);
            let next = *seen.entry(fingerprint(&after)).or_insert_with(|| {
                queue.push_back((nodes.len(), after));
                nodes.push(Node { parent: Some((index, step)), next: Vec::new() });
                nodes.len() - 1
            });
            if position < work.len() {
                nodes[index].next.push(next);
            }
        }
    }
    Ok(Explored { states: nodes.len(), longest_run: longest_run(&nodes)? })
}

/// Sorts the states topologically, which fails if an undisturbed run can go in a circle.
fn longest_run(nodes: &[Node]) -> Result<usize, Violation> {
    let (mut incoming, mut depth) = (vec![0_usize; nodes.len()], vec![0; nodes.len()]);
    for &next in nodes.iter().flat_map(|node| &node.next) {
        incoming[next] += 1;
    }
    let mut ready: Vec<_> = (0..nodes.len()).filter(|index| incoming[*index] == 0).collect();
    while let Some(index) = ready.pop() {
        for &next in &nodes[index].next {
            depth[next] = depth[next].max(depth[index] + 1);
            incoming[next] -= 1;
            if incoming[next] == 0 {
                ready.push(next);
            }
        }
    }
    match incoming.iter().position(|count| *count > 0) {
        Some(index) => Err(violation("a run goes in a circle", nodes, index)),
        None => Ok(depth.into_iter().max().unwrap_or(0)),
    }
}

fn violation(fault: &'static str, nodes: &[Node], index: usize) -> Violation {
    let parents = std::iter::successors(nodes[index].parent, |(index, _)| nodes[*index].parent);
    let mut trace: Vec<_> = parents.map(|(_, step)| step).collect();
    trace.reverse();
    Violation { fault, trace }
}

fn fingerprint(world: &World) -> u64 {
    let mut hasher = Fingerprint(1);
    world.hash(&mut hasher);
    hasher.finish()
}

/// Takes a word at a time. Unoptimised, the default hasher would take most of the search's time.
struct Fingerprint(u64);

impl Hasher for Fingerprint {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.write_u8(*byte);
        }
    }

    fn write_u8(&mut self, value: u8) {
        self.write_u64(value as u64);
    }

    fn write_u16(&mut self, value: u16) {
        self.write_u64(value as u64);
    }

    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    fn write_u64(&mut self, value: u64) {
        let product = (self.0 ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = product ^ (product >> 32);
    }
}
