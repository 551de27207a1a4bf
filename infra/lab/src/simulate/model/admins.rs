//! Who a group's admins are. When the last one goes, the longest-standing member follows.

use std::collections::BTreeSet;

use restante::{Address, GroupInfo, GroupStanding};

use super::Model;

impl Model {
    pub(crate) fn members(&self, group: usize) -> Vec<usize> {
        (0..self.people.len()).filter(|person| self.is_member(group, *person)).collect()
    }

    pub(crate) fn admins(&self, group: usize) -> Vec<usize> {
        self.admins.iter().filter(|(of, _)| *of == group).map(|(_, person)| *person).collect()
    }

    pub(crate) fn set_admin(&mut self, group: usize, person: usize, is_admin: bool) {
        if is_admin {
            self.admins.insert((group, person));
        } else {
            self.admins.remove(&(group, person));
        }
        if self.admins(group).is_empty() {
            let members = self.members(group).into_iter();
            let oldest = members.min_by_key(|member| self.member_since(group, *member));
            self.admins.extend(oldest.map(|member| (group, member)));
        }
    }

    /// Takes a group as a member's device shows it. While another admin stays, the seat of an
    /// account that is gone may have yet to be vacated, so only members count.
    pub(crate) fn check_admins(&mut self, device: usize, group: usize, shown: &GroupInfo) {
        let is_member = |it: &Address| self.person(it).is_some_and(|it| self.is_member(group, it));
        let admins = shown.roles.iter().filter(|(it, rights)| rights.is_admin() && is_member(it));
        let found: BTreeSet<&str> = admins.map(|(address, _)| address.name()).collect();
        let wanted: BTreeSet<&str> =
            self.admins(group).into_iter().map(|admin| self.people[admin].name()).collect();
        if found != wanted || shown.standing != GroupStanding::Member {
            let (name, standing) = (self.device_name(device), shown.standing);
            let finding = format!(
                "wrong admins: {name} is {standing:?} in group {group}, \
                 and shows {found:?} for {wanted:?}"
            );
            self.violations.insert(finding);
        }
    }
}
