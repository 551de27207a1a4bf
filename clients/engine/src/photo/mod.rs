//! Taking out of a photo or a video what tells where it was made. No pixel is touched.
//!
//! A file is known by its first bytes, whatever it is called. A picture keeps only the parts that are
//! needed to show it, and its orientation. One that may hold a place and cannot be cleaned is refused.

mod boxes;
mod exif;
mod heif;
mod pictures;

use std::ops::Range;

use restante_protocol::limits;

use crate::error::{Error, ErrorCode, Result};

/// What shows that some bytes hold a place, or metadata that can.
const MARKS: [&[u8]; 7] =
    [b"Exif\0\0", b"GPSLatitude", b"location.ISO6709", b"\xa9xyz", b"loci", b"GPMF", b"gps "];

const TAGS_BYTES: u64 = 1 << 20;

/// Gives these bytes of the file.
pub type Read<'a> = &'a mut dyn FnMut(Range<u64>) -> Result<Vec<u8>>;

/// What is to be sent in a file's place.
pub enum Cleaned {
    Replaced(Vec<u8>),
    /// The file itself, with these parts written over. There may be none.
    Patched(Vec<Patch>),
}

/// Writes `start` at the beginning of `range`, and `fill` over the rest of it.
pub struct Patch {
    range: Range<u64>,
    start: Vec<u8>,
    fill: u8,
}

impl Patch {
    /// For the part of the file that begins at `offset`.
    pub fn apply(&self, offset: u64, part: &mut [u8]) {
        let end = self.range.end.min(offset + part.len() as u64);
        for at in self.range.start.max(offset)..end {
            let written = self.start.get((at - self.range.start) as usize);
            part[(at - offset) as usize] = written.copied().unwrap_or(self.fill);
        }
    }
}

pub fn clean(size: u64, read: Read<'_>) -> Result<Cleaned> {
    let head = read(0..size.min(32))?;
    let strip = match head.as_slice() {
        [0xff, 0xd8, 0xff, ..] => pictures::jpeg,
        [0x89, b'P', b'N', b'G', ..] => pictures::png,
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => pictures::webp,
        [b'G', b'I', b'F', b'8', ..] => |_: &[u8]| None,
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] if !exif::has_place(size, read)? => {
            return Ok(Cleaned::Patched(Vec::new()));
        }
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => {
            return Err(refusal("this TIFF or raw photo"));
        }
        _ if [&b"FUJIFILMCCD-RAW"[..], b"IIRO\x08\0", b"IIU\0"]
            .iter()
            .any(|it| head.starts_with(it)) =>
        {
            return Err(refusal("this raw photo"));
        }
        // Matroska and WebM have their tags at either end.
        [0x1a, 0x45, 0xdf, 0xa3, ..] => {
            let ends =
                [read(0..size.min(TAGS_BYTES))?, read(size.saturating_sub(TAGS_BYTES)..size)?];
            let has_place = ends.iter().any(|end| contains(end, b"LOCATION"));
            return if has_place {
                Err(refusal("this video"))
            } else {
                Ok(Cleaned::Patched(Vec::new()))
            };
        }
        _ => return boxes::patches(&head, size, read).map(Cleaned::Patched),
    };
    let bytes = read_whole(0..size, read)?;
    match strip(&bytes) {
        Some(stripped) => Ok(Cleaned::Replaced(stripped)),
        // Only the longer marks, since the short ones turn up in compressed pixels.
        None if MARKS[..3].iter().any(|mark| contains(&bytes, mark)) => {
            Err(refusal("this picture"))
        }
        None if head.starts_with(b"GIF") => Ok(Cleaned::Patched(Vec::new())),
        None if [b"eXIf", b"EXIF", b"zTXt"].iter().any(|it| contains(&bytes, *it)) => {
            Err(refusal("this damaged picture"))
        }
        None => Ok(Cleaned::Patched(Vec::new())),
    }
}

/// As [`clean`], for a file in memory.
pub fn clean_bytes(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut read = |span: Range<u64>| Ok(bytes[span.start as usize..span.end as usize].to_vec());
    match clean(bytes.len() as u64, &mut read)? {
        Cleaned::Replaced(stripped) => return Ok(stripped),
        Cleaned::Patched(patches) => patches.iter().for_each(|patch| patch.apply(0, &mut bytes)),
    }
    Ok(bytes)
}

fn read_whole(span: Range<u64>, read: Read<'_>) -> Result<Vec<u8>> {
    if span.end - span.start > limits::PHOTO_BYTES {
        return Err(refusal(&format!("a picture of more than {} bytes", limits::PHOTO_BYTES)));
    }
    read(span)
}

fn contains(bytes: &[u8], mark: &[u8]) -> bool {
    bytes.windows(mark.len()).any(|window| window == mark)
}

fn has_mark(bytes: &[u8]) -> bool {
    MARKS.iter().any(|mark| contains(bytes, mark))
}

/// The big-endian number in the next `length` bytes, which are passed.
fn take_number(bytes: &mut &[u8], length: usize) -> Option<u64> {
    let digits = bytes.split_off(..length).filter(|_| length <= 8)?;
    Some(digits.iter().fold(0, |number, digit| number << 8 | u64::from(*digit)))
}

fn refusal(what: &str) -> Error {
    let message = format!(
        "{what} may tell where it was taken, and that cannot be taken out of it; \
         convert it to JPEG or MP4, or ask for the original to be sent"
    );
    Error::invalid(ErrorCode::PhotoMetadata, message)
}
