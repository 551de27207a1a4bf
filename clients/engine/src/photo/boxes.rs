//! Files made of boxes: HEIC, AVIF, MP4 and QuickTime. Their parts point at each other by offset, so
//! what has to go is written over where it lies.

use std::ops::Range;

use super::{Patch, Read, contains, has_mark, heif, read_whole, refusal, take_number};
use crate::error::Result;

/// The boxes that lead from `moov` to the descriptions of its tracks.
const PARENTS: [&[u8; 4]; 4] = [b"trak", b"mdia", b"minf", b"stbl"];
const DEPTH: usize = PARENTS.len();
/// Tracks that record a route.
const ROUTES: [&[u8]; 3] = [b"gpmd", b"camm", b"location.ISO6709"];

/// Where one box is in the file.
pub(super) struct Part {
    pub(super) name: [u8; 4],
    start: u64,
    pub(super) body: Range<u64>,
}

impl Part {
    /// The box that `header` begins, at `start`, in something that ends at `end`.
    fn at(mut header: &[u8], start: u64, end: u64) -> Option<Self> {
        let (length, name) = (take_number(&mut header, 4)?, *header.split_off(..4)?.first_chunk()?);
        let (length, skipped) = match length {
            0 => (end - start, 8),
            1 => (take_number(&mut header, 8)?, 16),
            _ => (length, 8),
        };
        let body = start + skipped..start.checked_add(length)?;
        (body.start <= body.end && body.end <= end).then_some(Self { name, start, body })
    }

    /// Turns it into free space.
    fn blank(&self) -> [Patch; 2] {
        let name =
            Patch { range: self.start + 4..self.start + 8, start: b"free".to_vec(), fill: 0 };
        [name, Patch { range: self.body.clone(), start: Vec::new(), fill: 0 }]
    }
}

/// The boxes in `bytes`, which begin at `offset`, each with its body. Then what is left over.
pub(super) fn children(mut bytes: &[u8], mut offset: u64) -> (Vec<(Part, &[u8])>, &[u8]) {
    let mut found = Vec::new();
    while let Some(part) = Part::at(bytes, offset, offset + bytes.len() as u64) {
        let (whole, rest) = bytes.split_at((part.body.end - offset) as usize);
        let body = &whole[(part.body.start - offset) as usize..];
        (bytes, offset) = (rest, part.body.end);
        found.push((part, body));
    }
    (found, bytes)
}

/// None for a file of another kind.
pub(super) fn patches(head: &[u8], size: u64, read: Read<'_>) -> Result<Vec<Patch>> {
    let (name, brands) = (head.get(4..8).unwrap_or_default(), head.get(8..).unwrap_or_default());
    if ![b"ftyp", b"moov", b"mdat", b"wide", b"JXL "].iter().any(|known| name == *known) {
        return Ok(Vec::new());
    }
    let has_brand = |brand: &[u8; 4]| name == b"ftyp" && brands.as_chunks().0.contains(brand);
    if has_brand(b"crx ") {
        return Err(refusal("this raw photo"));
    }
    let is_photo = [b"mif1", b"msf1", b"heic", b"heix", b"avif"].into_iter().any(has_brand);
    let (mut patches, mut offset, mut has_index) = (Vec::new(), 0, false);
    while let Some(part) = Part::at(&read(offset..size.min(offset + 16))?, offset, size) {
        let mut body = || read_whole(part.body.clone(), read);
        match &part.name {
            b"ftyp" | b"mdat" | b"moof" => {}
            b"moov" => clean_movie(&body()?, part.body.start, DEPTH, &mut patches)?,
            b"meta" if is_photo => {
                let index = body()?;
                patches.extend(heif::patches(&index, part.body.start, size, read)?);
            }
            b"Exif" | b"xml " | b"brob" => return Err(refusal("this JPEG XL picture")),
            _ if is_photo => patches.extend(part.blank()),
            b"meta" | b"udta" | b"uuid" | b"free" | b"skip" if has_mark(&body()?) => {
                patches.extend(part.blank())
            }
            _ => {}
        }
        has_index |= &part.name == b"meta" || &part.name == b"moov";
        offset = part.body.end;
    }
    if is_photo && offset < size {
        // What is no box is a vendor's trailer, unless the file has been cut short.
        let rest = read(offset..size.min(offset + 8))?;
        if !has_index || rest.ends_with(b"mdat") {
            return Err(refusal("this damaged picture"));
        }
        patches.push(Patch {
            range: offset..size,
            start: vec![0, 0, 0, 0, b'f', b'r', b'e', b'e'],
            fill: 0,
        });
    } else if offset < size
        && !read(offset..size.min(offset + 8))?.ends_with(b"mdat")
        && has_mark(&read_whole(offset..size, read)?)
    {
        return Err(refusal("this damaged video"));
    }
    Ok(patches)
}

/// Tags that hold no place stay, such as those of a song.
fn clean_movie(bytes: &[u8], offset: u64, depth: usize, patches: &mut Vec<Patch>) -> Result<()> {
    let (parts, rest) = children(bytes, offset);
    for (part, body) in parts {
        match &part.name {
            b"udta" | b"meta" | b"uuid" | b"free" if has_mark(body) => patches.extend(part.blank()),
            b"gps " => return Err(refusal("this video's track of positions")),
            b"stsd" if ROUTES.iter().any(|route| contains(body, route)) => {
                return Err(refusal("this video's track of positions"));
            }
            name if depth > 0 && PARENTS.contains(&name) => {
                clean_movie(body, part.body.start, depth - 1, patches)?
            }
            _ => {}
        }
    }
    if has_mark(rest) { Err(refusal("this damaged video")) } else { Ok(()) }
}
