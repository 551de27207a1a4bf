//! Reading what people type and save.

use std::{
    ffi::OsStr,
    io::{BufRead, Read},
    path::Path,
    str::FromStr,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{Span, SpanRelativeTo, civil, tz::TimeZone};
use restante::{ConversationUri, ErrorCode, RelayMap, Time, decode_text, limits};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::failure::{Exit, Failure, Outcome};

/// Far more than any phrase, passphrase or ack.
const SMALL_FILE_BYTES: usize = 64 * 1024;
/// Room for a whole system's bundle of certificate authorities, also as UTF-16.
const CA_FILE_BYTES: usize = 4 * 1024 * 1024;
/// Room for a photo whose metadata is far larger than its picture.
const PICTURE_BYTES: usize = 16 * 1024 * 1024;
/// How a certificate in DER starts: a sequence with a length of two bytes. No text does.
const DER_START: [u8; 2] = [0x30, 0x82];

/// A length of time, or `off`.
#[derive(Clone, Copy)]
pub(crate) struct OptionalDuration(pub(crate) Option<Duration>);

impl FromStr for OptionalDuration {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let off =
            ["off", "never", "forever"].iter().any(|word| text.trim().eq_ignore_ascii_case(word));
        if off { Ok(Self(None)) } else { duration(text).map(Some).map(Self) }
    }
}

/// Seconds, or a span such as `90s`, `1h 30m` or `7 days`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let span = || {
        text.parse::<Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?
            .try_into()
            .ok()
    };
    let seconds = text.parse().ok().and_then(|secs| Duration::try_from_secs_f64(secs).ok());
    // A century is as good as forever, and still fits every clock.
    let duration =
        seconds.or_else(span).map(|duration| duration.min(Duration::from_hours(24 * 36_500)));
    duration.ok_or_else(|| "expected seconds, or a span such as 5m, 12h or 7d".to_owned())
}

/// An RFC 3339 time, or a date or time in the local zone.
pub(crate) fn instant(text: &str) -> Result<Time, String> {
    let text = text.trim();
    let local = || {
        text.parse::<civil::DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()?
            .timestamp()
            .to_string()
            .parse()
            .ok()
    };
    text.parse().ok().or_else(local).ok_or_else(|| {
        "expected a date such as 2026-12-25, or a time such as 2026-12-25T18:00:00Z".to_owned()
    })
}

/// One of the words that a type is written as in JSON.
pub(crate) fn word<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.trim().to_ascii_lowercase().replace('-', "_").into())
        .map_err(|error| error.to_string())
}

pub(crate) fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("not JSON: {error}"))
}

pub(crate) fn uri(text: &str) -> Outcome<ConversationUri> {
    Ok(text.parse::<ConversationUri>().map_err(restante::Error::from)?)
}

/// A list's entries, trimmed, without the empty ones.
pub(crate) fn given(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty())
}

/// Where other relays are, if the environment says so.
pub(crate) fn relays() -> Outcome<Option<RelayMap>> {
    std::env::var_os("RESTANTE_RELAYS")
        .map(|text| text.to_string_lossy().parse::<RelayMap>())
        .transpose()
        .map_err(|error| Failure::usage(format!("RESTANTE_RELAYS: {error}")))
}

/// A small file, or stdin for `-`.
pub(crate) fn small_file(path: &Path) -> Outcome<Vec<u8>> {
    read_file(path, SMALL_FILE_BYTES)
}

/// An avatar's file, or no bytes for an empty path. Its metadata does not count towards its limit.
pub(crate) fn picture(path: &OsStr) -> Outcome<Vec<u8>> {
    if path.is_empty() { Ok(Vec::new()) } else { read_file(Path::new(path), PICTURE_BYTES) }
}

/// A file's certificates as PEM. The file is PEM in any encoding and indentation, or DER.
pub(crate) fn certificates(path: &Path) -> Outcome<String> {
    let bytes = read_file(path, CA_FILE_BYTES)?;
    if bytes.starts_with(&DER_START) {
        let body = STANDARD.encode(&bytes);
        return Ok(format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"));
    }
    // PEM is ASCII, so only the comments around it can be in an encoding that is not read.
    let text = decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

fn read_file(path: &Path, limit: usize) -> Outcome<Vec<u8>> {
    let source: std::io::Result<Box<dyn Read>> = if path == Path::new("-") {
        Ok(Box::new(std::io::stdin()))
    } else {
        std::fs::File::open(path).map(|file| Box::new(file) as _)
    };
    let bytes = source.and_then(|source| read_up_to(source, limit));
    let bytes = bytes.map_err(|error| {
        Failure::new(Exit::Failed, ErrorCode::File, format!("{}: {error}", path.display()))
    })?;
    if bytes.len() > limit {
        return Err(Failure::new(
            Exit::Failed,
            ErrorCode::TooLarge,
            format!("{} is longer than {limit} bytes", path.display()),
        ));
    }
    Ok(bytes)
}

/// A file's text without the line break and spaces that editors leave around it.
pub(crate) fn secret_line(path: &Path) -> Outcome<String> {
    Ok(decode_text(&small_file(path)?)?.trim().to_owned())
}

/// UTF-8 is kept byte for byte. UTF-16, which Windows pipes send behind a mark, is converted.
pub(crate) fn stdin_text() -> Outcome<String> {
    let mut stdin = std::io::stdin();
    let mut bytes = read_up_to(&mut stdin, limits::TEXT_BYTES)?;
    let utf16 = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let limit = if utf16 { 2 * limits::TEXT_BYTES + 2 } else { limits::TEXT_BYTES };
    if utf16 {
        bytes.extend(read_up_to(&mut stdin, limit - bytes.len())?);
    }
    if bytes.len() > limit {
        return Err(too_long());
    }
    if utf16 {
        return Ok(decode_text(&bytes)?);
    }
    utf8(bytes)
}

/// Stdin's lines, without the blank ones. They are read on a thread that holds up no exit.
pub(crate) fn stdin_lines() -> mpsc::Receiver<Outcome<String>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        // A file or a Windows pipe may start with a byte-order mark, and be UTF-16.
        let piped = !std::io::IsTerminal::is_terminal(&std::io::stdin());
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .bom_sniffing(piped)
            .strip_bom(piped)
            .utf8_passthru(true)
            .build(std::io::stdin());
        let mut stdin = std::io::BufReader::new(decoded);
        while let Some(read) = read_line(&mut stdin).transpose() {
            let broken = read.is_err();
            let line = read.map_err(Failure::from).and_then(|bytes| {
                if bytes.len() > limits::TEXT_BYTES { Err(too_long()) } else { utf8(bytes) }
            });
            let blank = line.as_ref().is_ok_and(|text| text.trim().is_empty());
            if (!blank && sender.blocking_send(line).is_err()) || broken {
                break;
            }
        }
    });
    lines
}

/// A line without its ending. Of one that is too long, only enough is kept to show that it is.
fn read_line(source: &mut impl BufRead) -> std::io::Result<Option<Vec<u8>>> {
    let (mut line, limit) = (Vec::new(), limits::TEXT_BYTES + "\r\n".len());
    if Read::take(&mut *source, limit as u64).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.pop_if(|last| *last == b'\n').is_some() {
        line.pop_if(|last| *last == b'\r');
    } else if line.len() == limit {
        source.skip_until(b'\n')?;
    }
    Ok(Some(line))
}

fn too_long() -> Failure {
    Failure::new(
        Exit::Failed,
        ErrorCode::TooLarge,
        format!("the text is longer than the limit of {} bytes (1 MiB)", limits::TEXT_BYTES),
    )
}

fn utf8(bytes: Vec<u8>) -> Outcome<String> {
    String::from_utf8(bytes).map_err(|error| {
        let position = error.utf8_error().valid_up_to();
        Failure::new(
            Exit::Failed,
            ErrorCode::InvalidText,
            format!("the text is not UTF-8 at byte {position}; convert it, or send it with --file"),
        )
    })
}

/// Reads one byte past `limit` at most, so that too much is noticed without reading it all.
fn read_up_to(source: impl Read, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}
