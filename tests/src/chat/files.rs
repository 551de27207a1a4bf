//! Several files to a message, and photos that do not tell where they were taken.

use restante::{Attachment, Blob, Draft, ProfileUpdate};

use crate::{
    properties::parsers::photos::{PIXELS, PLACE, heic, jpeg, mp4, png, tiff, webp},
    support::{World, contains},
};

/// The entry of Exif that turns a picture by a quarter.
const TURNED: &[u8] = b"\x01\x12\0\x03\0\0\0\x01\0\x06";

#[tokio::test(flavor = "multi_thread")]
async fn a_photo_keeps_its_pixels_and_its_turn_and_loses_its_place() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let files = [jpeg(), png(), webp(), heic(), mp4()];
    for original in [false, true] {
        let mut draft = Draft::default();
        // Their names say nothing of what they are.
        draft.attachments =
            files.iter().map(|bytes| Attachment::bytes("file", bytes.clone())).collect();
        draft.original = original;
        let id = alice.send(&bob.chat(), draft).await.unwrap().id;
        bob.sync().await.unwrap();
        for (index, sent) in files.iter().enumerate() {
            let path = world.path(&format!("{original}-{index}"));
            let size = bob.download_file(id, index, &path).await.unwrap();
            let got = std::fs::read(path).unwrap();
            assert_eq!(size, bob.message(id).unwrap().files[index].size);
            assert_eq!([got == *sent, contains(&got, PLACE)], [original; 2], "{index}");
            assert!(contains(&got, PIXELS), "{index}");
            assert!(original || *sent == mp4() || contains(&got, TURNED), "{index}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_photo_that_cannot_be_cleaned_is_refused_and_nothing_is_queued() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 20].to_vec();
    let matroska = b"\x1a\x45\xdf\xa3 \x45\xa3\x88LOCATION".to_vec();
    for bytes in [
        matroska,
        cut(mp4()).into_iter().chain(*b"\xa9xyz").collect(),
        tiff(),
        jpeg()[..60].to_vec(),
        cut(png()),
        cut(webp()),
        cut(heic()),
    ] {
        let mut draft = Draft::text("look");
        draft.attachments =
            vec![Attachment::bytes("fine.txt", "text"), Attachment::bytes("photo", bytes)];
        assert_eq!(alice.send(&bob.chat(), draft).await.unwrap_err().code(), "photo_metadata");
    }
    assert_eq!(alice.texts(&bob), ["hello", "hi"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_arrive_with_their_details_and_no_small_picture_has_a_place() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    std::fs::write(world.path("song.ogg"), "la").unwrap();
    let (mut song, mut picture) =
        (Attachment::path(world.path("song.ogg")), Attachment::bytes("../a.jpg", jpeg()));
    (song.details.duration_ms, song.details.media_type) = (Some(1_500), Some("audio/ogg".into()));
    (picture.details.width, picture.details.height) = (Some(4), Some(3));
    (picture.details.caption, picture.details.thumbnail) =
        (Some("Sunset".into()), Some(Blob(jpeg())));
    let mut draft = Draft::default();
    draft.attachments = vec![song.clone(), picture];
    let id = alice.send(&bob.chat(), draft).await.unwrap().id;
    let mut profile = ProfileUpdate::default();
    profile.avatar = Some(jpeg());
    alice.set_profile(profile).await.unwrap();
    world.settle(&[&alice, &bob]).await;

    let files = bob.message(id).unwrap().files;
    assert_eq!((files[0].name.as_str(), &files[0].details), ("song.ogg", &song.details));
    let details = &files[1].details;
    assert_eq!(
        (files[1].name.as_str(), details.width, details.height, details.caption.as_deref()),
        ("a.jpg", Some(4), Some(3), Some("Sunset"))
    );
    for small in [details.thumbnail.clone().unwrap().0, bob.avatar(&alice.chat()).unwrap().unwrap()]
    {
        assert!(contains(&small, PIXELS) && !contains(&small, PLACE));
    }
}
