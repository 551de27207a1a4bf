//! All devices list a chat alike, and a letter after all that its author could see.

use std::collections::{BTreeMap, HashMap};

use restante::Message;

use super::{Model, Place};

/// By letter, its position in one device's list of one chat.
type Ranks = HashMap<usize, usize>;

impl Model {
    /// Takes every chat as each device lists it.
    pub(crate) fn check_order(&mut self, chats: &[(usize, Vec<Message>)]) {
        let mut lists: BTreeMap<(Place, usize), Vec<(usize, Ranks)>> = BTreeMap::new();
        for (device, chat) in chats {
            let shows = &self.devices[*device].store.shows;
            let listed: Vec<usize> = (chat.iter())
                .filter_map(|message| self.numbers.get(&message.id).copied())
                // One that was sent again to new keys has a place in two conversations.
                .filter(|number| !self.letters[*number].resent)
                .filter(|number| shows.get(number).is_some_and(|shown| shown.placed))
                .collect();
            let Some(&first) = listed.first() else { continue };
            let ranks: Ranks =
                listed.iter().enumerate().map(|(at, number)| (*number, at)).collect();
            for number in self.early_answers(&listed, &ranks) {
                self.violate("answer before its question", *device, number);
            }
            let others = lists.entry(self.chat_key(first)).or_default();
            for (other, theirs) in others.iter() {
                if let Some(number) = first_out_of_order(&listed, theirs) {
                    let what = format!("order differs from {}", self.device_name(*other));
                    self.violate(&what, *device, number);
                }
            }
            others.push((*device, ranks));
        }
    }

    /// The same for both sides of a direct chat.
    fn chat_key(&self, number: usize) -> (Place, usize) {
        let letter = &self.letters[number];
        match letter.place {
            Place::Person(to) => (Place::Person(to.min(letter.author)), to.max(letter.author)),
            group => (group, 0),
        }
    }

    fn early_answers(&self, listed: &[usize], ranks: &Ranks) -> Vec<usize> {
        // By timeline and length: the last position here of any letter in that much of it.
        let mut latest: HashMap<usize, Vec<Option<usize>>> = HashMap::new();
        let mut early = Vec::new();
        for (at, number) in listed.iter().enumerate() {
            let (timeline, length) = self.letters[*number].follows;
            let positions = latest.entry(timeline).or_insert_with(|| {
                let (mut last, mut positions) = (None, vec![None]);
                for seen in &self.timelines[timeline] {
                    last = ranks.get(seen).copied().max(last);
                    positions.push(last);
                }
                positions
            });
            if positions[length] > Some(at) {
                early.push(*number);
            }
        }
        early
    }
}

fn first_out_of_order(listed: &[usize], theirs: &Ranks) -> Option<usize> {
    let shared: Vec<(usize, usize)> =
        listed.iter().filter_map(|number| Some((*number, *theirs.get(number)?))).collect();
    shared.windows(2).find(|pair| pair[0].1 > pair[1].1).map(|pair| pair[0].0)
}
