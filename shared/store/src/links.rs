//! Contact links, by the hash of their token.

use futures_util::{StreamExt, TryStreamExt, stream};
use restante_protocol::{
    Address, DeviceId, LinkId, Time,
    api::{
        account::{CreateLink, LinkScope},
        lookup::LinkUse,
    },
    identity::Identity,
    limits,
};

use crate::{
    Result, Store,
    accounts::Account,
    item::{EXPIRES, Item, Key, binary, encoded, number, set_of, text, time},
    journal::entry_key,
};

pub(crate) const LINKS: &str = "L#";
/// Fewer links than this cost about one read unit to count.
const FEW_LINKS: u64 = 16;
const DELETES_IN_FLIGHT: usize = 64;

/// How many links the account may make before they are counted again.
fn allowance_key(owner: &Address) -> Key {
    Key::of(owner, "link-allowance")
}

fn link_key(owner: &Address, id: LinkId) -> Key {
    Key::of(owner, format!("{LINKS}{id}"))
}

/// A link that has admitted its holder.
pub struct UsedLink {
    scope: LinkScope,
    item: Item,
}

impl UsedLink {
    /// What it allows. It ends with the device that made it, whether or not it has been deleted yet.
    pub fn scope(self, owner: Option<&Account>) -> Option<LinkScope> {
        maker_is_listed(&self.item, &owner?.identity).then_some(self.scope)
    }
}

fn maker_is_listed(link: &Item, owner: &Identity) -> bool {
    owner.device_ids().any(|device| link.binary("made_by") == Some(device.as_ref()))
}

impl Store {
    /// Returns false if the account has no room for another link. A repeat changes nothing.
    pub async fn create_link(
        &self,
        identity: &Identity,
        by: DeviceId,
        link: &CreateLink,
        now: Time,
    ) -> Result<bool> {
        let key = link_key(&identity.address, link.hash.prefix().into());
        if !self.has_room_for_link(identity, &key, now).await? {
            return Ok(false);
        }
        let item = Item::new(&key)
            .with("digest", binary(link.hash))
            .with("made_by", binary(by))
            .with("allows", encoded(&link.scope))
            .with("uses", link.uses.map(number))
            .with(EXPIRES, link.expires.map(time));
        // One that has ended with its maker may not have been deleted yet.
        let (mut put, mut makers) = (self.put_journalled(item, now), Vec::new());
        for (at, device) in identity.device_ids().enumerate() {
            put = put.value(&format!(":d{at}"), binary(device));
            makers.push(format!("made_by <> :d{at}"));
        }
        let condition = format!("attribute_not_exists(pk) OR {}", makers.join(" AND "));
        put.when(&condition).commit().await?;
        Ok(true)
    }

    /// An invite-only account has a link for each contact. Counting them reads them all, so one
    /// count serves for up to as many new links as it finds. It also deletes those that have expired.
    async fn has_room_for_link(&self, identity: &Identity, key: &Key, now: Time) -> Result<bool> {
        let owner = &identity.address;
        let spend = (self.transit.update(allowance_key(owner), "SET n = n - :one"))
            .when(format!("n >= :one AND {EXPIRES} > :now"))
            .value(":one", number(1))
            .value(":now", time(now));
        if spend.run().await?.is_written() {
            return Ok(true);
        }
        let all = self.durable.scan(Key::of(owner, LINKS)).all().await?;
        let (mut links, expired): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|link| link.is_live(now));
        // These go with their maker's inbox. Another request may be replacing one right now.
        links.retain(|link| maker_is_listed(link, identity));
        let expired: Vec<_> = expired.iter().map(Item::key).collect();
        self.discard(expired).await?;
        let count = links.len() as u64;
        if count >= limits::LINKS_PER_ACCOUNT {
            return Ok(links.iter().any(|link| link.key() == *key));
        }
        if count >= FEW_LINKS {
            // Half of the room, since another request may be counting too.
            let allowance = count.min((limits::LINKS_PER_ACCOUNT - count - 1) / 2);
            let item = Item::new(&allowance_key(owner)).with("n", number(allowance));
            let until = (now + limits::days(90)).round_up(limits::DAY);
            self.transit.put(item.expiring(until)).apply().await?;
        }
        Ok(true)
    }

    pub async fn revoke_link(&self, owner: &Address, id: LinkId, now: Time) -> Result<()> {
        self.delete_journalled(link_key(owner, id), now).when_present().commit().await.map(drop)
    }

    /// A device that is no longer trusted may have made links that its owner has never seen.
    pub async fn revoke_links_by(&self, owner: &Address, device: DeviceId) -> Result<()> {
        let links = self.durable.scan(Key::of(owner, LINKS)).all().await?;
        let theirs = links.iter().filter(|link| link.binary("made_by") == Some(device.as_ref()));
        let theirs: Vec<_> = theirs.map(Item::key).collect();
        stream::iter(theirs)
            .map(|key| self.discard_link_by(key, device))
            .buffer_unordered(DELETES_IN_FLIGHT)
            .try_collect()
            .await
    }

    /// Spares a link that another device has registered again since it was read.
    async fn discard_link_by(&self, key: Key, device: DeviceId) -> Result<()> {
        for delete in [self.transit.delete(entry_key(&key)), self.durable.delete(key)] {
            delete.when("made_by = :device").value(":device", binary(device)).apply().await?;
        }
        Ok(())
    }

    /// The link, if it is valid for this holder. A new holder takes one of its uses.
    pub async fn use_link(
        &self,
        owner: &Address,
        shown: &LinkUse,
        now: Time,
    ) -> Result<Option<UsedLink>> {
        let hash = shown.token.hash();
        let key = link_key(owner, hash.prefix().into());
        let link = self.durable.get_live(key.clone(), now).await?;
        let Some(link) = link.filter(|link| link.bytes("digest") == Some(hash)) else {
            return Ok(None);
        };

        let holder = shown.holder.to_string();
        if link.has("uses") && !link.texts("holders").contains(&holder) {
            // A refused write is billed for the whole item, with all its holders.
            if link.texts("holders").len() as u64 >= link.number("uses") {
                return Ok(None);
            }
            let holders = Item::default().with("holders", set_of(&holder));
            let take = (self.update_journalled(key, holders, now).when_present())
                .when("attribute_not_exists(holders) OR size(holders) < :uses OR contains(holders, :holder)")
                .value(":uses", number(link.number("uses")))
                .value(":holder", text(&holder));
            if !take.commit().await? {
                return Ok(None);
            }
        }
        Ok(Some(UsedLink { scope: link.decode("allows")?, item: link }))
    }
}
