//! The metadata of a HEIC or AVIF picture, which its index lists as items beside the pixels.

use std::ops::Range;

use super::{
    Patch, Read, boxes::children, exif::orientation_only, read_whole, refusal, take_number,
};
use crate::error::Result;

const EMPTY_EXIF: &[u8] = b"MM\0*\0\0\0\x08";
const EMPTY_XMP: &[u8] = b"<x:xmpmeta xmlns:x=\"adobe:ns:meta/\"/>";

/// `index` is the body of the box `meta`, at `offset` in a file of `size` bytes.
pub(super) fn patches(index: &[u8], offset: u64, size: u64, read: Read<'_>) -> Result<Vec<Patch>> {
    let items = metadata_items(index, offset)
        .filter(|items| items.iter().flat_map(|it| &it.1).all(|span| span.end <= size));
    let mut patches = Vec::new();
    for (is_exif, spans) in items.ok_or_else(|| refusal("this damaged picture"))? {
        for (number, range) in spans.into_iter().enumerate() {
            let start = match (number, is_exif) {
                (0, true) => {
                    let old = read_whole(range.clone(), read)?;
                    let mut exif = old.as_slice();
                    let exif =
                        take_number(&mut exif, 4).and_then(|skipped| exif.get(skipped as usize..));
                    [
                        vec![0; 4],
                        exif.and_then(orientation_only).unwrap_or_else(|| EMPTY_EXIF.to_vec()),
                    ]
                    .concat()
                }
                (0, false) => EMPTY_XMP.to_vec(),
                _ => Vec::new(),
            };
            patches.push(Patch { range, start, fill: if is_exif { 0 } else { b' ' } });
        }
    }
    Ok(patches)
}

/// For each, whether it is Exif, and where its bytes are.
fn metadata_items(index: &[u8], offset: u64) -> Option<Vec<(bool, Vec<Range<u64>>)>> {
    let (parts, rest) = children(index.get(4..)?, offset + 4);
    let part = |name: &[u8; 4]| parts.iter().find(|(part, _)| part.name == *name);
    if !rest.is_empty() || part(b"xml ").is_some() {
        return None;
    }
    let mut names = part(b"iinf")?.1;
    let count_bytes = if take_number(&mut names, 4)? >> 24 == 0 { 2 } else { 4 };
    let (entries, rest) = children(names.get(count_bytes..)?, 0);
    let mut wanted = Vec::new();
    for (_, mut entry) in entries {
        let version = take_number(&mut entry, 4)? >> 24;
        let id = take_number(&mut entry, if version > 2 { 4 } else { 2 })?;
        // Before version 2 an item has no type, and is no picture.
        let kind = if version < 2 { b"mime" } else { entry.get(2..)?.first_chunk()? };
        wanted.extend([b"Exif", b"mime", b"uri "].contains(&kind).then_some((id, kind == b"Exif")));
    }
    let places = item_places(part(b"iloc")?.1, part(b"idat").map(|(part, _)| part.body.start))?;
    let place = |(id, spans): (u64, Option<Vec<_>>)| {
        wanted.iter().find(|(wanted, _)| *wanted == id).map(|(_, is_exif)| Some((*is_exif, spans?)))
    };
    places.into_iter().filter_map(place).collect::<Option<_>>().filter(|_| rest.is_empty())
}

type Places = Vec<(u64, Option<Vec<Range<u64>>>)>;

/// Reads the box `iloc`. An item whose bytes are not plainly in the file has no spans.
fn item_places(mut bytes: &[u8], inline_start: Option<u64>) -> Option<Places> {
    let mut next = |length: u64| take_number(&mut bytes, length as usize);
    let (version, sizes) = (next(4)? >> 24, next(2)?);
    let (offset_size, length_size, base_size) = (sizes >> 12, sizes >> 8 & 15, sizes >> 4 & 15);
    let (index_size, id_size) =
        (if version > 0 { sizes & 15 } else { 0 }, if version < 2 { 2 } else { 4 });
    let mut places = Vec::new();
    for _ in 0..next(id_size).filter(|_| length_size > 0)? {
        let (id, method) = (next(id_size)?, if version > 0 { next(2)? & 15 } else { 0 });
        let (file, base) = (next(2)?, next(base_size)?);
        let origin = match (file, method) {
            (0, 0) => Some(base),
            (0, 1) => inline_start.and_then(|start| start.checked_add(base)),
            _ => None,
        };
        let mut spans = Vec::new();
        for _ in 0..next(2)? {
            let (_, offset, length) = (next(index_size)?, next(offset_size)?, next(length_size)?);
            let start = origin.and_then(|origin| origin.checked_add(offset)).filter(|_| length > 0);
            spans.push(start.and_then(|start| Some(start..start.checked_add(length)?)));
        }
        places.push((id, spans.into_iter().collect()));
    }
    Some(places)
}
