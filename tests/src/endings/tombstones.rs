//! Who can have the name of a deleted account, and what counts as a login.

use std::{sync::Mutex, time::Duration};

use aws_sdk_dynamodb::types::AttributeValue;
use ed25519_dalek::SigningKey;
use futures_util::future::join;
use restante::{Client, Registration};

use restante_dev::{Fault, Gate, Stack};
use restante_protocol::{
    Clock, Code, Problem,
    api::{
        account::{DeleteAccount, Register, RestoreDevices},
        conversation::MemberKeys,
    },
    identity::Identity,
    limits,
};

use crate::{
    login::{App, MANAGER},
    restore::{copy, restore},
    support::{
        Person, World,
        queues::{Row, put_back, set_counters},
        raw::RawAccount,
    },
};

/// A login's time is in whole seconds.
const LATER: Duration = Duration::from_secs(2);

/// On a new phone. A refusal is given as its code.
async fn register(world: &World, registration: Registration) -> Result<Person, String> {
    let options = world.options(&rand::random::<u64>().to_string());
    let registered = Box::pin(Client::register(options.clone(), registration)).await;
    let (client, phrase) = registered.map_err(|error| error.code().to_owned())?;
    Ok(Person { client, options, phrase: phrase.as_str().to_owned() })
}

async fn refusal(world: &World, registration: Registration) -> String {
    register(world, registration).await.err().expect("it is refused")
}

/// On a new phone, with no code and no token.
async fn recover(world: &World, name: &str, phrase: &str) -> Result<Person, String> {
    let options = world.options(&rand::random::<u64>().to_string());
    let client = Box::pin(Client::recover(options.clone(), name, world.stack.http(), phrase)).await;
    let client = client.map_err(|error| error.code().to_owned())?;
    Ok(Person { client, options, phrase: phrase.to_owned() })
}

async fn identity(world: &World, person: &Person) -> Identity {
    world.stack.store().account(person.address()).await.unwrap().unwrap().identity
}

/// Leaves a deletion begun, and nothing purged.
async fn begin_deletion(world: &World, person: &Person) {
    world.stack.on_call(|call| {
        (call.function == "directory" && call.operation == "BatchWriteItem")
            .then_some(Fault::Error { status: 400, code: "ValidationException" })
    });
    Box::pin(person.delete_account()).await.unwrap_err();
    world.stack.clear_faults();
    let left = world.stack.store().account_in_any_state(person.address()).await.unwrap();
    assert!(left.unwrap().is_deleted());
}

/// A first device of `alice`, without the SDK.
struct Phone {
    account: RawAccount,
    call: Register,
}

impl Phone {
    /// `secret` stands for a recovery phrase.
    fn new(secret: u8, generation: u32) -> Self {
        let (address, key) =
            ("alice.localhost".parse().unwrap(), SigningKey::from_bytes(&[secret; 32]));
        let (account, call) = RawAccount::unregistered(address, &key, generation);
        Self { account, call }
    }

    /// Whether it has finished.
    async fn register(&self, stack: &Stack) -> Result<bool, Problem> {
        Ok(self.account.call(stack, &self.call).await?.finished)
    }

    async fn refusal(&self, stack: &Stack) -> (Code, Option<u64>) {
        let problem = self.register(stack).await.unwrap_err();
        (problem.error, problem.current)
    }

    async fn delete(&self, stack: &Stack) -> bool {
        self.account.call(stack, &DeleteAccount {}).await.unwrap().finished
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_phrase_beats_a_thiefs_deletion_finished_or_not_and_needs_no_code() {
    for is_finished in [true, false] {
        let world = World::with(|options| options.registration_code = Some("c".to_owned())).await;
        let with_code = |name: &str, invite_only: bool| {
            let mut registration = Registration::new(name, world.stack.http());
            (registration.code, registration.invite_only) = (Some("c".to_owned()), invite_only);
            registration
        };
        let stolen = register(&world, with_code("alice", true)).await.unwrap();
        let bob = register(&world, with_code("bob", false)).await.unwrap();
        let key = identity(&world, &stolen).await.recovery_key;
        if is_finished {
            stolen.delete_account().await.unwrap();
        } else {
            begin_deletion(&world, &stolen).await;
        }

        assert_eq!(refusal(&world, with_code("alice", false)).await, "name_taken");
        let without_code = Registration::new("alice", world.stack.http());
        assert_eq!(refusal(&world, without_code).await, "registration_closed");
        assert_eq!(recover(&world, "alice", &bob.phrase).await.err().unwrap(), "forbidden");

        let alice = recover(&world, "alice", &stolen.phrase).await.unwrap();
        let store = world.stack.store();
        let account = store.account(alice.address()).await.unwrap().unwrap();
        assert_eq!((account.identity.recovery_key, account.identity.list.generation), (key, 2));
        assert!(account.invite_only);
        assert!(store.tombstone(alice.address()).await.unwrap().is_none());
        alice.say(&bob, "back").await;
        bob.sync().await.unwrap();
        assert_eq!(bob.texts(&alice), ["back"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_registers_only_in_the_generation_after_its_last() {
    let world = World::frozen().await;
    let stack = &world.stack;
    assert_eq!(Phone::new(1, 2).refusal(stack).await, (Code::StaleGeneration, Some(0)));
    let stolen = Phone::new(1, 1);
    assert!(stolen.register(stack).await.unwrap() && stolen.delete(stack).await);

    assert_eq!(stolen.refusal(stack).await, (Code::StaleGeneration, Some(1)));
    for generation in [0, 3, u32::MAX] {
        assert_eq!(
            Phone::new(1, generation).refusal(stack).await,
            (Code::StaleGeneration, Some(1))
        );
    }
    assert_eq!(Phone::new(2, 2).refusal(stack).await, (Code::NameTaken, None));

    let address = &stolen.account.identity.address;
    assert!(stack.store().free_name(address, stack.clock().now()).await.unwrap());
    assert_eq!(stolen.refusal(stack).await, (Code::StaleGeneration, Some(1)));
    assert!(Phone::new(1, 2).register(stack).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_return_whose_answer_was_lost_is_repeated_without_a_code() {
    let world = World::with(|options| options.registration_code = Some("c".to_owned())).await;
    let (stack, mut first) = (&world.stack, Phone::new(1, 1));
    first.call.code = Some("c".to_owned());
    assert!(first.register(stack).await.unwrap() && first.delete(stack).await);
    let back = Phone::new(1, 2);
    for _ in 0..2 {
        assert!(back.register(stack).await.unwrap());
    }
    assert_eq!(Phone::new(1, 3).refusal(stack).await, (Code::RegistrationClosed, None));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_phrase_starts_only_so_many_generations_a_day() {
    let world = World::frozen().await;
    let (stack, last) = (&world.stack, limits::DEVICE_LINKS_PER_DAY as u32 + 1);
    for generation in 1..=last {
        let phone = Phone::new(1, generation);
        assert!(phone.register(stack).await.unwrap() && phone.delete(stack).await);
    }
    let next = Phone::new(1, last + 1);
    assert_eq!(next.refusal(stack).await, (Code::OverBudget, None));
    world.advance(limits::DAY);
    assert!(next.register(stack).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_deletion_is_finished_in_steps_by_whoever_opens_the_name() {
    let world = World::frozen().await;
    let (stack, stolen) = (&world.stack, Phone::new(1, 1));
    stolen.register(stack).await.unwrap();
    let item = |number: usize| {
        let key = [("pk", "A#alice.localhost".to_owned()), ("sk", format!("filler#{number}"))];
        Row::from(key.map(|(name, value)| (name.to_owned(), AttributeValue::S(value))))
    };
    put_back(stack, (0..2_100).map(item).collect()).await;
    assert!(!stolen.delete(stack).await);

    assert_eq!(Phone::new(2, 1).refusal(stack).await, (Code::NameTaken, None));
    let back = Phone::new(1, 2);
    assert!(!back.register(stack).await.unwrap());
    assert!(back.register(stack).await.unwrap());
    assert!(!format!("{:?}", stack.dump("TransitTable").await.unwrap()).contains("filler#"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_deletion_takes_nothing_from_the_next_account() {
    let world = World::frozen().await;
    let (stack, gate) = (&world.stack, Gate::default());
    let (stolen, back) = (Phone::new(1, 1), Phone::new(1, 2));
    stolen.register(stack).await.unwrap();
    let hold = Mutex::new(Some(Fault::Hold(gate.clone())));
    stack.on_call(move |call| {
        let lists_all = call.operation == "Query" && !call.body.contains("BETWEEN");
        hold.lock().unwrap().take_if(|_| lists_all && call.body.contains("A#alice"))
    });
    let overtake = async {
        gate.reached().await;
        assert!(back.register(stack).await.unwrap());
        gate.open();
    };
    join(stolen.delete(stack), overtake).await;

    let (store, identity) = (stack.store(), &back.account.identity);
    assert_eq!(store.account(&identity.address).await.unwrap().unwrap().identity, *identity);
    assert_eq!(store.signed_prekeys(identity).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_device_whose_inbox_is_left_cannot_restore_its_account() {
    let world = World::frozen().await;
    let (stack, stolen) = (&world.stack, Phone::new(1, 1));
    stolen.register(stack).await.unwrap();
    assert!(stolen.delete(stack).await);
    // As a slow upload of one-time keys leaves it.
    set_counters(stack, stolen.account.inbox(), &[("ku", 1)]).await;
    let identity = &stolen.account.identity;
    let keys = MemberKeys { identity: identity.clone(), prekeys: Vec::new() };
    let call = RestoreDevices { keys, invite_only: false };
    for is_held in [true, false] {
        assert_eq!(stolen.account.call(stack, &call).await.unwrap_err().error, Code::UnknownDevice);
        let freed = stack.store().free_name(&identity.address, stack.clock().now()).await;
        assert_eq!(freed.unwrap(), is_held);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_manager_frees_only_the_name_of_a_deleted_account() {
    for is_finished in [true, false] {
        let app = App::new().await;
        let (ann, manager) = (app.user("ann").await, app.manager(&MANAGER).await);
        assert_eq!(manager.free_name(ann.address()).await.unwrap_err().code(), "conflict");
        if is_finished {
            ann.delete_account().await.unwrap();
        } else {
            begin_deletion(&app, &ann).await;
        }
        let stranger = app.manager(&[8; 32]).await;
        assert_eq!(stranger.free_name(ann.address()).await.unwrap_err().code(), "forbidden");
        let registration = app.registration(&app.refreshed_token("ann"));
        assert_eq!(refusal(&app, registration.clone()).await, "stale_login");

        for _ in 0..2 {
            manager.free_name(ann.address()).await.unwrap();
        }
        assert_eq!(recover(&app, "ann", &ann.phrase).await.err().unwrap(), "forbidden");
        register(&app, registration).await.unwrap().sync().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_managers_deletion_neither_the_phrase_nor_a_refreshed_token_is_enough() {
    for owner_was_first in [false, true] {
        let app = App::new().await;
        let manager = app.manager(&MANAGER).await;
        let by_token = || app.registration(&app.refreshed_token("ann"));
        let ann = register(&app, by_token().recovery_secret(&[1; 32])).await.unwrap();
        if owner_was_first {
            ann.delete_account().await.unwrap();
        }
        manager.delete_account(ann.address()).await.unwrap();
        assert_eq!(recover(&app, "ann", &ann.phrase).await.err().unwrap(), "registration_closed");

        let back = register(&app, by_token().recovery_secret(&[1; 32])).await.unwrap();
        assert_eq!(identity(&app, &back).await.list.generation, 2);
        manager.delete_account(ann.address()).await.unwrap();
        assert_eq!(register(&app, by_token()).await.err().unwrap(), "stale_login");
        manager.free_name(ann.address()).await.unwrap();
        let next = register(&app, by_token()).await.unwrap();
        assert_eq!(identity(&app, &next).await.list.generation, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_makes_only_so_many_accounts_a_day() {
    let app = App::new().await;
    let (manager, limit) =
        (app.manager(&MANAGER).await, restante_protocol::limits::ACCOUNTS_PER_USER_PER_DAY);
    let address = manager.address_of("ann").unwrap();
    let name = format!(
        "accounts of one user#{}",
        restante_protocol::Transcript::new("accounts").field(&address).digest()
    );
    let budget = restante_store::budgets::Budget {
        name: &name,
        limit,
        period: restante_protocol::limits::DAY,
    };
    for _ in 1..limit {
        assert!(app.stack.store().charge_shared(budget, app.stack.clock().now()).await.unwrap());
    }
    app.user("ann").await.delete_account().await.unwrap();
    manager.free_name(&address).await.unwrap();
    let again = register(&app, app.registration(&app.token("ann"))).await;
    assert_eq!(again.err().unwrap(), "over_budget");
    app.user("bea").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspension_during_an_unfinished_deletion_holds_against_the_phrase() {
    let app = App::new().await;
    let (ann, manager) = (app.user("ann").await, app.manager(&MANAGER).await);
    begin_deletion(&app, &ann).await;
    manager.suspend_account(ann.address(), true).await.unwrap();
    assert_eq!(recover(&app, "ann", &ann.phrase).await.err().unwrap(), "suspended");
    manager.suspend_account(ann.address(), false).await.unwrap();
    recover(&app, "ann", &ann.phrase).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refreshed_token_neither_resets_nor_opens_a_tombstone_and_a_fresh_login_does() {
    let app = App::new().await;
    let used = app.token("ann");
    let stolen = register(&app, app.registration(&used)).await.unwrap();
    app.advance(LATER);
    let refreshed = app.refreshed_token("ann");
    let error = app.refusal(app.resetting(&refreshed)).await;
    assert_eq!(error.code(), "stale_login");
    assert!(error.to_string().contains("auth_time"), "{error}");

    stolen.delete_account().await.unwrap();
    for token in [&used, &refreshed] {
        for registration in [app.registration(token), app.resetting(token)] {
            assert_eq!(refusal(&app, registration).await, "stale_login");
        }
    }
    let fresh = app.token("ann");
    let ann = register(&app, app.registration(&fresh)).await.unwrap();
    assert_eq!(refusal(&app, app.resetting(&fresh)).await, "stale_login");
    assert_eq!(recover(&app, "ann", &stolen.phrase).await.err().unwrap(), "forbidden");
    ann.sync().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_account_that_its_phrase_brought_back_can_still_be_reset_by_a_later_login() {
    let app = App::new().await;
    let stolen = app.user("ann").await;
    app.advance(LATER);
    let earlier = app.token("ann");
    stolen.delete_account().await.unwrap();
    let back = recover(&app, "ann", &stolen.phrase).await.unwrap();

    assert_eq!(refusal(&app, app.resetting(&earlier)).await, "stale_login");
    app.reset("ann").await;
    assert_eq!(back.sync().await.unwrap_err().code(), "unknown_device");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reset_back_to_an_earlier_secret_continues_its_generations() {
    let app = App::new().await;
    for (secret, generation) in [(1, 1), (2, 1), (1, 2), (2, 2), (1, 3)] {
        app.advance(LATER);
        let registration = app.resetting(&app.token("ann")).recovery_secret(&[secret; 32]);
        let ann = register(&app, registration).await.unwrap();
        assert_eq!(identity(&app, &ann).await.list.generation, generation);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_managers_approval_counts_as_one_login_of_one_user() {
    let app = App::new().await;
    let (lost, bob) = (app.user("ann").await, app.user("bob").await);
    let (manager, stranger) = (app.manager(&MANAGER).await, app.manager(&[8; 32]).await);
    let approved = |approval: &str| {
        let mut registration = app.resetting(&app.refreshed_token("ann"));
        registration.approval = Some(approval.to_owned());
        registration
    };
    app.advance(LATER);
    let aged = manager.approve_login(lost.address());
    app.advance(limits::FRESH_LOGIN + LATER);
    let cases = [
        (aged, "stale_login"),
        (stranger.approve_login(lost.address()), "forbidden"),
        (manager.approve_login(bob.address()), "invalid_login"),
        ("made up".to_owned(), "invalid_login"),
    ];
    for (approval, code) in cases {
        assert_eq!(refusal(&app, approved(&approval)).await, code);
    }
    let approval = manager.approve_login(lost.address());
    let mut without_token = Registration::new("ann", app.stack.http());
    without_token.approval = Some(approval.clone());
    register(&app, without_token).await.err().expect("an approval is no token");
    lost.sync().await.unwrap();

    let ann = register(&app, approved(&approval)).await.unwrap();
    assert_eq!(lost.sync().await.unwrap_err().code(), "unknown_device");
    app.advance(LATER);
    assert_eq!(refusal(&app, approved(&approval)).await, "stale_login");
    ann.delete_account().await.unwrap();
    assert_eq!(refusal(&app, approved(&approval)).await, "stale_login");
    register(&app, approved(&manager.approve_login(lost.address()))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_undoes_no_tombstone_freed_name_or_generation() {
    let app = App::new().await;
    let manager = app.manager(&MANAGER).await;
    let by_token = |name: &str| app.registration(&app.refreshed_token(name));
    let mut people = Vec::new();
    for name in ["deleted", "imposed", "freed", "back"] {
        people.push(register(&app, by_token(name).recovery_secret(&[1; 32])).await.unwrap());
    }
    let [deleted, imposed, freed, back] = &people[..] else { unreachable!() };
    let before_all = copy(&app).await;
    for person in &people {
        Box::pin(person.delete_account()).await.unwrap();
    }
    let with_tombstones = copy(&app).await;
    manager.delete_account(imposed.address()).await.unwrap();
    manager.free_name(freed.address()).await.unwrap();
    let back = recover(&app, "back", &back.phrase).await.unwrap();

    let store = app.stack.store();
    for old in [with_tombstones, before_all] {
        restore(&app, old).await;
        assert_eq!(refusal(&app, by_token("deleted")).await, "stale_login");
        let refused = recover(&app, "imposed", &imposed.phrase).await.err().unwrap();
        assert_eq!(refused, "registration_closed");
        for opened in [freed, &back] {
            assert!(store.tombstone(opened.address()).await.unwrap().is_none());
        }
        back.sync().await.unwrap();
    }
    let deleted = recover(&app, "deleted", &deleted.phrase).await.unwrap();
    let freed = register(&app, by_token("freed").recovery_secret(&[1; 32])).await.unwrap();
    for person in [&deleted, &freed, &back] {
        assert_eq!(identity(&app, person).await.list.generation, 2);
    }
}
