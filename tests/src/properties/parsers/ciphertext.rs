//! Envelopes, wraps, group bodies, parcels and chunks: only the genuine bytes open.

use std::cell::RefCell;

use restante_crypto::{
    enclosure::{End, Numbered, PairSecrets, Path, Stationery, Unverified},
    group::{Parcel, Reader, ReaderKey, SenderKey, key_id},
    media::FileCipher,
};
use restante_protocol::{Blob, ConversationUri, Secret, Time, cbor, limits};

use super::{Account, Parser, URI};

const PLAIN: &[u8] = b"plain";

pub(super) fn all() -> Parser {
    let (alice, rng, now) = (Account::new(), &mut rand::rng(), Time::default());
    let uri: ConversationUri = URI.parse().unwrap();

    let ciphertext = cbor::decode(&cbor::encode(&(1_u8, Blob(PLAIN.to_vec())))).unwrap();
    let content = Numbered::new(1, ciphertext);
    let stationery = Stationery {
        link: None,
        signing_key: &alice.key,
        identity: Some(&alice.identity),
        prekeys: &alice.prekeys,
    };
    let sealed = PairSecrets::default().seal(path(&alice), &stationery, &content, now, rng);
    let (envelope, mut pairs) = (sealed.unwrap(), PairSecrets::default());
    open_envelope(&alice, &mut pairs, &envelope).unwrap();
    let wrap = pairs.wrap(path(&alice), &content, rng).unwrap();

    let mut sender = SenderKey::generate(rng);
    let key = sender.reader_key();
    let body = sender.encrypt(&uri, &alice.identity.address, PLAIN, rng).unwrap();
    let note = key.seal_note(&Blob(PLAIN.to_vec()), rng).unwrap();
    let parcel = cbor::encode(&Parcel::new(&uri, key.clone(), None, None));
    let sealed_parcel = reader(&alice, &uri).seal(&alice.prekeys, &parcel, rng).unwrap();
    let file = FileCipher { key: Secret::new([4; 32]), size: PLAIN.len() as u64 };
    let chunk = file.seal(0, PLAIN.to_vec(), rng).unwrap();

    let genuine = [envelope.0, wrap.0, body.0, note.0, sealed_parcel.0, chunk];
    let samples: Vec<_> = genuine.iter().cloned().chain([parcel]).collect();
    let pairs = RefCell::new(pairs);
    Parser::new(samples, move |input| {
        let pairs = &mut *pairs.borrow_mut();
        let is_ours = key_id(input) == Ok(key.id());
        let author = Some(&alice.identity.address);
        let opened = [
            open_envelope(&alice, pairs, input).is_some(),
            pairs.unwrap(path(&alice), input).is_ok(),
            is_ours && key.decrypt(&uri, author, input).is_ok(),
            is_ours && key.open_note::<Blob>(input).is_ok(),
            reader(&alice, &uri).open::<Parcel>(&alice.envelopes, input).is_ok(),
            file.open(0, input).is_ok(),
        ];
        assert_eq!(opened, genuine.each_ref().map(|sample| sample.as_slice() == input));

        if let Ok((key, body)) = ReaderKey::one_shot(input, &mut rand::rng()) {
            assert!(limits::CONVERSATION_BODY_SIZES.contains(&body.len()));
            assert_eq!(key.decrypt(&uri, None, &body).unwrap().0, input);
        }
        // Any member can seal any bytes as a parcel.
        let unsealed = cbor::decode::<Parcel>(input).inspect(|parcel| {
            if let Ok((plain, _)) = parcel.key.decrypt(&uri, author, &genuine[2]) {
                assert_eq!(plain, PLAIN);
            }
        });
        opened.contains(&true) || unsealed.is_ok()
    })
}

fn open_envelope(account: &Account, pairs: &mut PairSecrets, body: &[u8]) -> Option<Numbered> {
    let to = path(account).to;
    let opened = Unverified::open(&account.envelopes, to, body).ok()?;
    opened.verify(&account.identity.devices[0], to, pairs, Time::default()).ok()
}

/// From the account's device to itself.
fn path(account: &Account) -> Path<'_> {
    let end = End { address: &account.identity.address, device: account.identity.devices[0].id() };
    Path { from: end, to: end }
}

fn reader<'a>(account: &'a Account, uri: &'a ConversationUri) -> Reader<'a> {
    let End { address, device } = path(account).to;
    Reader { uri, address, device }
}
