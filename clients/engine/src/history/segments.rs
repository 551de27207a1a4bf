//! A segment is a list of messages in CBOR. The backup and every handover are made of them.

use restante_protocol::cbor;
use serde::{Serialize, de::DeserializeOwned};

/// A segment is closed once it holds this much.
const SEGMENT_BYTES: usize = 1024 * 1024;
/// It grows in steps of this size, so that it tells little about how much has been said.
const PADDING_STEP: usize = 16 * 1024;

pub(crate) struct SegmentWriter<T> {
    pub(crate) items: Vec<T>,
    bytes: usize,
}

impl<T> Default for SegmentWriter<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bytes: 0 }
    }
}

impl<T: Serialize> SegmentWriter<T> {
    pub(crate) fn push(&mut self, item: T) {
        self.bytes += cbor::encode(&item).len();
        self.items.push(item);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= SEGMENT_BYTES
    }

    pub(crate) fn plaintext(&self) -> Vec<u8> {
        let mut bytes = cbor::encode(&self.items);
        bytes.resize(bytes.len().next_multiple_of(PADDING_STEP), 0);
        bytes
    }
}

pub(crate) fn read_segment<T: DeserializeOwned>(plaintext: &[u8]) -> Option<Vec<T>> {
    cbor::decode(plaintext).ok()
}
