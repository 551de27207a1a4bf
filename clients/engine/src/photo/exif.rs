//! The little that is read of Exif, which is laid out as a TIFF file is.

use super::{Read, take_number};
use crate::error::Result;

const ORIENTATION: u64 = 0x0112;
/// The tags of GPS data, of XMP, and of the two forms of IPTC data.
const PLACES: [u64; 4] = [0x8825, 0x02bc, 0x83bb, 0x8649];
const ENTRY_BYTES: usize = 12;

/// The number at `at`, in the byte order that `header` names.
fn number(header: &[u8], bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    let mut digits = bytes.get(at..at.checked_add(length)?)?.to_vec();
    if header.starts_with(b"II") {
        digits.reverse();
    }
    take_number(&mut digits.as_slice(), length)
}

/// Exif that says only how `exif` turns its picture, if it does.
pub(super) fn orientation_only(exif: &[u8]) -> Option<Vec<u8>> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let number = |at, length| number(tiff, tiff, at, length);
    let directory = usize::try_from(number(4, 4)?).ok()?;
    let mut entries =
        (0..number(directory, 2)? as usize).map(|index| directory + 2 + index * ENTRY_BYTES);
    let entry = entries.find(|entry| number(*entry, 2) == Some(ORIENTATION))?;
    // It should be a short, and some cameras write a long.
    let turn = number(entry + 8, if number(entry + 2, 2)? == 4 { 4 } else { 2 })?;
    let one_short = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    (2..=8).contains(&turn).then(|| [&one_short[..], &[turn as u8], &[0; 6]].concat())
}

/// Whether the first directory of a TIFF file has a tag that can hold a place.
pub(super) fn has_place(size: u64, read: Read<'_>) -> Result<bool> {
    let header = read(0..size.min(8))?;
    let Some(start) = number(&header, &header, 4, 4).filter(|start| *start < size) else {
        return Ok(false);
    };
    let directory = read(start..size.min(start + 2 + u64::from(u16::MAX) * ENTRY_BYTES as u64))?;
    let count = number(&header, &directory, 0, 2).unwrap_or(0) as usize;
    let mut tags =
        (0..count).filter_map(|index| number(&header, &directory, 2 + index * ENTRY_BYTES, 2));
    Ok(tags.any(|tag| PLACES.contains(&tag)))
}
