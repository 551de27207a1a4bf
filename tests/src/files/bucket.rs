//! What the relay and its bucket allow, keep and see.

use std::sync::{Arc, Mutex};

use restante_protocol::{
    Bytes, Code, Problem,
    api::{
        Call,
        media::{ChunkUpload, CreateMedia, Layout, SignDownloads, SignUploads, SignedUrl},
    },
    capability::{DownloadKey, UploadKey},
    limits,
};
use sha2::{Digest, Sha256};

use super::{empty_folder, share, write};
use crate::support::{
    World, contains, files_under,
    raw::{self, RawAccount},
};

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_url_stores_only_the_signed_bytes_and_only_once() {
    let world = World::new().await;
    let account = RawAccount::register(&world.stack, "alice").await;
    let key = reserve(&world, &account, 1).await.unwrap();
    let length = Layout::of(1).stored_len(0).unwrap() as usize;
    let (body, other, longer) = (vec![1; length], vec![2; length], vec![1; length + 1]);
    let signed = sign_upload(&world, &key, &body).await;
    assert_eq!(signed.headers["content-length"], length.to_string());

    assert_eq!(put(&signed, "", &other).await, 400);
    assert_eq!(put(&sign_upload(&world, &key, &longer).await, "", &longer).await, 403);
    for header in ["if-none-match", "x-amz-checksum-sha256"] {
        assert!(matches!(put(&signed, header, &body).await, 400 | 403), "{header}");
    }
    assert_eq!(files_under(&world.stack.media_folder()).len(), 0);

    assert_eq!(put(&signed, "", &body).await, 200);
    assert_eq!(put(&sign_upload(&world, &key, &other).await, "", &other).await, 412);
    assert!(files_under(&world.stack.media_folder())[0].1 == body);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_download_capability_alone_fetches_a_file_and_does_not_write_one() {
    let world = World::new().await;
    let (stack, account) = (&world.stack, RawAccount::register(&world.stack, "alice").await);
    let key = reserve(&world, &account, 1).await.unwrap();
    let body = vec![1; Layout::of(1).stored_len(0).unwrap() as usize];
    assert_eq!(put(&sign_upload(&world, &key, &body).await, "", &body).await, 200);
    let sign =
        async |key, index| raw::call(stack, &SignDownloads { key, chunks: vec![index] }).await;

    let url = sign(key.download_key(), 0).await.unwrap().urls.remove(0).url;
    assert!(raw::http().get(&url).send().await.unwrap().bytes().await.unwrap() == body);

    let unsigned = raw::http().get(url.split('?').next().unwrap()).send().await.unwrap();
    assert_eq!(unsigned.status().as_u16(), 403);
    assert_eq!(
        sign(DownloadKey::random(&mut rand::rng()), 0).await.unwrap_err().error,
        Code::NotFound
    );
    assert_eq!(sign(key.download_key(), 1).await.unwrap_err().error, Code::BadRequest);
    let chunks = vec![ChunkUpload { index: 0, sha256: Bytes([0; 32]) }];
    let upload = SignUploads { key: UploadKey(key.download_key().0), chunks };
    assert_eq!(raw::call(stack, &upload).await.unwrap_err().error, Code::NotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_account_has_a_daily_budget_of_bytes() {
    let world = World::new().await;
    let stack = &world.stack;
    stack.clock().freeze();
    let (alice, bob) =
        (RawAccount::register(stack, "alice").await, RawAccount::register(stack, "bob").await);
    let unsigned = CreateMedia { id: Bytes([0; 32]), layout: Layout::of(1) };
    assert_eq!(raw::call(stack, &unsigned).await.unwrap_err().error, Code::Unauthenticated);
    assert_eq!(
        reserve(&world, &alice, limits::FILE_BYTES + 1).await.unwrap_err().error,
        Code::TooLarge
    );

    for _ in 0..limits::MEDIA_BYTES_PER_DAY / limits::FILE_BYTES {
        let id = reserve(&world, &alice, limits::FILE_BYTES).await.unwrap().download_key().hash();
        // A resumed upload asks again, for free.
        alice
            .call(stack, &CreateMedia { id, layout: Layout::of(limits::FILE_BYTES) })
            .await
            .unwrap();
    }
    let problem = reserve(&world, &alice, 1).await.unwrap_err();
    assert_eq!(problem.error, Code::OverBudget);
    assert!(problem.message.contains(&limits::MEDIA_BYTES_PER_DAY.to_string()), "{problem}");

    reserve(&world, &bob, 1).await.unwrap();
    world.advance(limits::DAY);
    reserve(&world, &alice, 1).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_expires_even_if_its_objects_are_still_there() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let bob = bob.reopen(|options| options.file_cache_bytes = 0);
    let id = share(&alice, &bob, &write(&world, "photo", 100)).await.id;
    let folder = empty_folder(&world);

    world.advance(limits::RETENTION - limits::HOUR);
    assert_eq!(bob.download(id, &world.path("in time")).await.unwrap(), 100);
    world.advance(3 * limits::HOUR);

    assert_eq!(bob.download(id, &folder.join("late")).await.unwrap_err().code(), "file_expired");
    assert_eq!(files_under(&folder).len(), 0);
    assert_eq!(files_under(&world.stack.media_folder()).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bucket_admits_a_browser_and_collects_expired_objects() {
    let world = World::new().await;
    let account = RawAccount::register(&world.stack, "alice").await;
    let signed = sign_upload(&world, &reserve(&world, &account, 1).await.unwrap(), b"").await;
    let template: serde_yaml_ng::Value =
        serde_yaml_ng::from_str(include_str!("../../../template.yaml")).unwrap();
    let bucket = &template["Resources"]["MediaBucket"]["Properties"];

    let cors = &bucket["CorsConfiguration"]["CorsRules"][0];
    let allows = |list: &str, item: &str| {
        cors[list].as_sequence().unwrap().iter().any(|allowed| allowed.as_str() == Some(item))
    };
    assert!(allows("AllowedMethods", "GET") && allows("AllowedMethods", "PUT"));
    for header in signed.headers.keys() {
        assert!(allows("AllowedHeaders", header), "{header}");
    }

    let rules = bucket["LifecycleConfiguration"]["Rules"].as_sequence().unwrap();
    let expiry = rules.iter().find(|rule| rule.get("ExpirationInDays").is_some()).unwrap();
    assert_eq!(expiry["Status"].as_str(), Some("Enabled"));
    assert!(signed.url.contains(&format!("/{}", expiry["Prefix"].as_str().unwrap())));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_relay_handles_no_byte_of_a_file_and_sees_neither_its_size_nor_who_fetches_it() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let size = 500_000;
    let handled = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&handled);
    world.stack.on_call(move |call| {
        *counter.lock().unwrap() += call.body.len();
        None
    });
    world.stack.clear_trace();

    let id = share(&alice, &bob, &write(&world, "resignation.txt", size)).await.id;
    bob.download(id, &world.path("out")).await.unwrap();

    // Requests, frames, jobs and table writes together are far too small to hold it.
    assert!(*handled.lock().unwrap() < size / 5);
    let trace = world.stack.trace();
    assert!(trace.iter().map(|traced| traced.body.len()).sum::<usize>() < size / 5);
    let tables = [
        world.stack.dump("DurableTable").await.unwrap(),
        world.stack.dump("TransitTable").await.unwrap(),
    ]
    .concat();
    let blobs: Vec<u8> = tables
        .iter()
        .flat_map(|item| item.values())
        .filter_map(|value| value.as_b().ok())
        .flat_map(|blob| blob.as_ref().to_vec())
        .collect();
    assert!(blobs.len() < size / 5);
    let fetches: Vec<_> =
        trace.iter().filter(|traced| traced.route == SignDownloads::ROUTE).collect();
    assert!(!fetches.is_empty());
    assert!(fetches.iter().all(|traced| !traced.headers.contains_key("authorization")
        && !traced.body.contains("bob.localhost")));

    share(&alice, &bob, &write(&world, "a little longer", size + 1000)).await;
    let objects = files_under(&world.stack.media_folder());
    assert_eq!((objects.len(), objects[0].1.len()), (2, objects[1].1.len()));
    let requests = format!("{trace:?}");
    for seen in [requests.as_bytes(), &blobs, &objects[0].1, &objects[1].1] {
        assert!(!contains(seen, "private meeting") && !contains(seen, "resignation"));
    }
}

async fn reserve(world: &World, account: &RawAccount, size: u64) -> Result<UploadKey, Problem> {
    let key = UploadKey::random(&mut rand::rng());
    let call = CreateMedia { id: key.download_key().hash(), layout: Layout::of(size) };
    account.call(&world.stack, &call).await.map(|_| key)
}

/// The URL for storing `body` as the first chunk.
async fn sign_upload(world: &World, key: &UploadKey, body: &[u8]) -> SignedUrl {
    let chunks = vec![ChunkUpload { index: 0, sha256: Bytes(Sha256::digest(body).into()) }];
    raw::call(&world.stack, &SignUploads { key: key.clone(), chunks }).await.unwrap().urls.remove(0)
}

/// Puts `body`, under its true length, with the signed headers but for `omitted`.
async fn put(signed: &SignedUrl, omitted: &str, body: &[u8]) -> u16 {
    let headers =
        signed.headers.iter().filter(|(name, _)| *name != omitted && *name != "content-length");
    let request = headers
        .fold(raw::http().put(&signed.url), |request, (name, value)| request.header(name, value));
    request.body(body.to_vec()).send().await.unwrap().status().as_u16()
}
