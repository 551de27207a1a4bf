//! The function `relay`: posts by every route, draining and releasing, mailboxes, and the change log.
//!
//! Internal to Restante, with no stable API.

mod changes;
mod forward;
mod inbox;
mod mailboxes;
mod tokens;
mod wake;

use restante_delivery::Delivery;
use restante_protocol::api::{
    Call,
    changes::ReadChanges,
    federation::{Forward, ForwardChunk, Vouch},
    mailbox::{
        CloseMailboxes, CreateMailbox, DrainMailboxes, FetchTokenKey, IssueTokens, ReleaseMailboxes,
    },
    post::{PostAcks, PostAnonymous, PostCover, PostIdentified, PostSealed, PostTyping},
    queue::{DrainInbox, ReleaseInbox},
    wake::{SetInboxWake, SetMailboxWake},
};
use restante_runtime::{
    ConfigError, Environment, HttpFunction,
    http::{HttpReply, Request},
};

pub struct Relay(Delivery);

impl HttpFunction for Relay {
    fn new(environment: &Environment) -> Result<Self, ConfigError> {
        Delivery::new(environment).map(Self)
    }

    async fn route(&self, request: &Request) -> HttpReply {
        let delivery = &self.0;
        let context = &delivery.context;
        match request.route.as_str() {
            PostAnonymous::ROUTE => {
                request.answer(|post: PostAnonymous| delivery.anonymous(post)).await
            }
            PostSealed::ROUTE => request.answer(|post: PostSealed| delivery.sealed(post)).await,
            PostIdentified::ROUTE => {
                request.answer(|post: PostIdentified| delivery.identified(request, post)).await
            }
            PostAcks::ROUTE => request.answer(|post: PostAcks| delivery.acks(request, post)).await,
            PostCover::ROUTE => request.answer(async |post: PostCover| delivery.cover(&post)).await,
            PostTyping::ROUTE => request.answer(|post: PostTyping| delivery.typing(post)).await,
            DrainInbox::ROUTE => {
                request.answer(|call: DrainInbox| inbox::drain(delivery, request, call)).await
            }
            ReleaseInbox::ROUTE => {
                request.answer(|call: ReleaseInbox| inbox::release(context, request, call)).await
            }
            ReadChanges::ROUTE => {
                request.answer(|call: ReadChanges| changes::read(delivery, call)).await
            }
            FetchTokenKey::ROUTE => request.answer(|_: FetchTokenKey| tokens::key(delivery)).await,
            IssueTokens::ROUTE => {
                request.answer(|call: IssueTokens| tokens::issue(delivery, request, call)).await
            }
            CreateMailbox::ROUTE => {
                request.answer(|call: CreateMailbox| mailboxes::create(delivery, call)).await
            }
            DrainMailboxes::ROUTE => {
                request.answer(|call: DrainMailboxes| mailboxes::drain(context, call)).await
            }
            ReleaseMailboxes::ROUTE => {
                request.answer(|call: ReleaseMailboxes| mailboxes::release(context, call)).await
            }
            CloseMailboxes::ROUTE => {
                request.answer(|call: CloseMailboxes| mailboxes::close(context, call)).await
            }
            SetInboxWake::ROUTE => {
                request.answer(|call: SetInboxWake| wake::for_inbox(delivery, request, call)).await
            }
            SetMailboxWake::ROUTE => {
                request.answer(|call: SetMailboxWake| wake::for_mailboxes(delivery, call)).await
            }
            Vouch::ROUTE => request.answer(|call: Vouch| delivery.vouch(request, call)).await,
            Forward::ROUTE => {
                request.answer(|call: Forward| forward::request(delivery, request, call)).await
            }
            ForwardChunk::ROUTE => {
                request.answer(|call: ForwardChunk| forward::chunk(delivery, request, call)).await
            }
            _ => request.unknown_route(),
        }
    }
}
