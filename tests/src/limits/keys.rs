//! How many replaced keys still open mail.

use ed25519_dalek::SigningKey;
use restante_crypto::{
    channel::Channel,
    device::{EnvelopeKeys, OlmAccount},
    enclosure::{End, Numbered, PairSecrets, Path, Stationery, Unverified},
    envelope,
};
use restante_protocol::{Address, Time, Transcript, identity::Device, public_key};

#[test]
fn the_last_three_envelope_keys_open_mail() {
    let (key, rng) = (SigningKey::from_bytes(&[1; 32]), &mut rand::rng());
    let (mut olm, mut keys) = (OlmAccount::generate(), EnvelopeKeys::default());
    let (first, context) = (olm.rotate(&mut keys, &key, 1, rng), Transcript::new("test"));
    let late =
        envelope::seal(&first.envelope_key, &context, &|_| Ok(b"late".to_vec()), rng).unwrap();
    for serial in 2..=4 {
        olm.rotate(&mut keys, &key, serial, rng);
        assert_eq!(keys.open(&context, &late).is_ok(), serial <= 3, "{serial}");
    }
}

#[test]
fn the_last_six_pair_secrets_open_mail() {
    let (key, rng, now) = (SigningKey::from_bytes(&[1; 32]), &mut rand::rng(), Time::default());
    let (mut olm, mut keys) = (OlmAccount::generate(), EnvelopeKeys::default());
    let prekeys = olm.rotate(&mut keys, &key, 1, rng);
    // One device plays both ends, with a set of secrets for each.
    let address: Address = "alice.localhost".parse().unwrap();
    let device = Device::certify(&address, &key, public_key(&key), olm.public_key());
    let end = End { address: &address, device: device.id() };
    let (path, mut channel) = (Path { from: end, to: end }, Channel::default());
    channel.start(&olm, &device, &prekeys, None).unwrap();
    let content = Numbered::new(1, channel.encrypt(b"late").unwrap());

    let (mut ours, mut theirs) = (PairSecrets::default(), PairSecrets::default());
    let stationery =
        Stationery { signing_key: &key, identity: None, link: None, prekeys: &prekeys };
    let offer = ours.seal(path, &stationery, &content, now, rng).unwrap();
    Unverified::open(&keys, end, &offer).unwrap().verify(&device, end, &mut theirs, now).unwrap();
    let late = theirs.wrap(path, &content, rng).unwrap();
    for count in 2..=7 {
        ours.renew(now, rng);
        assert_eq!(ours.unwrap(path, &late).is_ok(), count <= 6, "{count}");
    }
}
