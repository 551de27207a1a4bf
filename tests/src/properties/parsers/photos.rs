//! Small files in each format, which say where they were made.

use restante_engine::photo::clean_bytes;

use super::Parser;

pub(crate) const PLACE: &str = "Lighthouse Lane";
pub(crate) const PIXELS: &str = "the very pixels";

pub(super) fn all() -> Parser {
    Parser::new([jpeg(), png(), webp(), heic(), mp4()], |input| clean_bytes(input.to_vec()).is_ok())
}

/// With the low byte first, an orientation, and a directory of GPS data.
pub(crate) fn tiff() -> Vec<u8> {
    let first = b"II*\0\x08\0\0\0\x02\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\x25\x88\x04\0\x01\0\0\0\x26\0\0\0\0\0\0\0";
    let gps = b"\x01\0\x1c\0\x07\0\x0f\0\0\0\x38\0\0\0\0\0\0\0";
    [first, &gps[..], PLACE.as_bytes()].concat()
}

fn exif() -> Vec<u8> {
    [b"Exif\0\0".to_vec(), tiff()].concat()
}

fn xmp() -> Vec<u8> {
    format!("<x:xmpmeta xmlns:x=\"adobe:ns:meta/\"><exif:GPSLatitude>{PLACE}</exif:GPSLatitude></x:xmpmeta>").into()
}

/// A motion photo: its video follows its end.
pub(crate) fn jpeg() -> Vec<u8> {
    let part = |marker: u8, body: &[u8]| {
        [&[0xff, marker], &(body.len() as u16 + 2).to_be_bytes(), body].concat()
    };
    let metadata = [
        part(0xe1, &exif()),
        part(0xe1, &xmp()),
        part(0xed, PLACE.as_bytes()),
        part(0xfe, PLACE.as_bytes()),
    ];
    let picture =
        [part(0xdb, &[0; 65]), part(0xda, &[1; 10]), PIXELS.into(), vec![0xff, 0, 0xff, 0xd9]];
    [vec![0xff, 0xd8], metadata.concat(), picture.concat(), mp4()].concat()
}

pub(crate) fn png() -> Vec<u8> {
    let part = |name: &[u8], body: &[u8]| {
        [&(body.len() as u32).to_be_bytes(), name, body, &[0; 4]].concat()
    };
    let parts = [
        part(b"IHDR", &[1; 13]),
        part(b"eXIf", &tiff()),
        part(b"IDAT", PIXELS.as_bytes()),
        part(b"iTXt", &xmp()),
        part(b"IEND", b""),
    ];
    [b"\x89PNG\r\n\x1a\n".to_vec(), parts.concat()].concat()
}

pub(crate) fn webp() -> Vec<u8> {
    let part = |name: &[u8], body: &[u8]| {
        [name, &(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat()
    };
    let parts = [
        b"WEBP".to_vec(),
        part(b"VP8X", &[0x0c, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
        part(b"VP8 ", PIXELS.as_bytes()),
        part(b"EXIF", &tiff()),
        part(b"XMP ", &xmp()),
    ];
    part(b"RIFF", &parts.concat())
}

fn boxed(name: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 8).to_be_bytes(), &name[..], &body].concat()
}

pub(crate) fn heic() -> Vec<u8> {
    let items = [
        (b"hvc1", PIXELS.into()),
        (b"Exif", [vec![0, 0, 0, 6], exif()].concat()),
        (b"mime", xmp()),
    ];
    let brand = boxed(b"ftyp", &[b"heic\0\0\0\0mif1heic"]);
    let (mut names, mut places, mut data) = (Vec::new(), Vec::new(), Vec::new());
    for (id, (kind, bytes)) in (1_u8..).zip(items) {
        names.extend(boxed(b"infe", &[&[2, 0, 0, 0, 0, id, 0, 0], kind, b"\0"]));
        let span = [brand.len() + 8 + data.len(), bytes.len()].map(|it| (it as u32).to_be_bytes());
        places.extend([&[0, id, 0, 0, 0, 1], &span.concat()[..]].concat());
        data.extend(bytes);
    }
    let names = boxed(b"iinf", &[&[0, 0, 0, 0, 0, 3], &names]);
    let places = boxed(b"iloc", &[&[0, 0, 0, 0, 0x44, 0, 0, 3], &places]);
    [brand, boxed(b"mdat", &[&data]), boxed(b"meta", &[&[0; 4], &names, &places])].concat()
}

pub(crate) fn mp4() -> Vec<u8> {
    let tags = boxed(b"udta", &[&boxed(b"\xa9xyz", &[PLACE.as_bytes()])]);
    [
        boxed(b"ftyp", &[b"isom\0\0\0\0"]),
        boxed(b"mdat", &[PIXELS.as_bytes()]),
        boxed(b"moov", &[&tags]),
    ]
    .concat()
}
