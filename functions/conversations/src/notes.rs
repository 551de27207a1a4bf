//! Receipts, which go to a message's author, and its key, which any member may give to one whom it was for.

use restante_protocol::{
    Address, Code, ConversationId, Problem,
    api::{
        Done,
        conversation::{News, Note, ObligationState, PostNote, check_body, check_copies},
        federation::Consignment,
    },
    conversation::{Breach, Seat},
    limits,
};
use restante_runtime::http::Request;
use restante_store::obligations::{Accepted, MessageRef};

use crate::{
    Conversations,
    access::{Party, not_a_member},
};

impl Conversations {
    pub(crate) async fn post_note(
        &self,
        request: &Request,
        call: PostNote,
    ) -> Result<Done, Problem> {
        let (head, party) = self.enter(request, call.conversation).await?;
        let Party::Seated(member, device) = &party else { return Err(not_a_member()) };
        let from = &member.keys.identity.address;
        let message = self
            .accepted(MessageRef { conversation: call.conversation, sequence: call.sequence })
            .await?;
        let was_for_caller = member.seat.is_member_at(message.revision);

        let (to, device, news) = match call.note {
            Note::Receipt(body) => {
                let author =
                    message.author.filter(|_| was_for_caller).ok_or(Breach::NotAllowed(
                        "the message has no author to answer, or was not for this account",
                    ))?;
                check_body(&body)?;
                (author, None, News::Receipt { body })
            }
            Note::KeyRequest { to, sequences } => {
                party.member()?;
                Problem::at_most("keys in a request", sequences.len(), limits::KEYS_PER_REQUEST)?;
                if !sequences.contains(&call.sequence) {
                    return Err(Problem::bad_request("sequence must be one of those asked for"));
                }
                if !was_for_caller || self.current_seat(call.conversation, &to).await?.is_none() {
                    return Err(Breach::NotAllowed(
                        "a key is asked of a member, by one that the message was for",
                    )
                    .into());
                }
                (to, None, News::KeyRequest { from: from.clone(), device: *device, sequences })
            }
            Note::Key { to, parcel } => {
                party.member()?;
                check_copies(std::slice::from_ref(&parcel))?;
                let seat = self.current_seat(call.conversation, &to).await?;
                if !seat.is_some_and(|seat| seat.is_member_at(message.revision)) {
                    return Err(Breach::NotAllowed(
                        "a key goes only to a member that the message was for",
                    )
                    .into());
                }
                (to, Some(parcel.device), News::Key { parcel: parcel.body })
            }
        };
        self.charge_sender(
            &head,
            &party,
            "receipts and key requests",
            limits::NOTES_PER_MEMBER_PER_DAY,
            1,
        )
        .await?;
        // Only a full inbox is passed on, as an error. Any other refusal would give a block away.
        if self
            .delivery
            .consign(&to.domain(), &head.ledger.uri, Consignment::Note { to, device, news })
            .await?
            == [ObligationState::Pending]
        {
            return Err(Problem::new(Code::Unavailable, "the note was not stored; try again"));
        }
        Ok(Done {})
    }

    async fn current_seat(
        &self,
        id: ConversationId,
        address: &Address,
    ) -> Result<Option<Seat>, Problem> {
        let member = self.context.store.member(id, address).await?;
        Ok(member.map(|member| member.seat).filter(|seat| seat.left.is_none()))
    }

    pub(crate) async fn accepted(&self, at: MessageRef) -> Result<Accepted, Problem> {
        let message = self.context.store.accepted(at, self.context.now()).await?;
        message.ok_or_else(|| {
            Problem::new(Code::NotFound, "there is no such message, or its record has expired")
        })
    }
}
