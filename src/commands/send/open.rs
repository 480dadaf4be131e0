//! Unpacking a file, and telling from its start what it holds.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use logchute_event::{Cursor, DEFAULT_MAX_DEPTH, Time, Token, json};

/// How much is read at once, and so the usual size of a frame.
const READ_BYTES: usize = 1 << 20;

/// Every archive and binary format has a NUL this early, and so has UTF-16 without its mark.
const TEXT_CHECK_BYTES: usize = 1024;

/// The bytes of a file, unpacked, and in UTF-8 if it began with a byte order mark.
pub type Unpacked = BufReader<Box<dyn Read>>;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Lines,
    /// An array of objects, or objects that span lines.
    JsonDocument,
    /// Records, or the forward protocol's pairs of a time and a record.
    MessagePack,
    Binary,
}

/// The start of a file: its first line at least, unless that is very long.
pub struct Head(Vec<u8>);

pub fn unpack(file: impl Read + 'static) -> io::Result<(Unpacked, Head)> {
    let mut file = BufReader::with_capacity(READ_BYTES, file);
    let bytes: Box<dyn Read> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(file))
        }
        _ => Box::new(file),
    };
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(bytes, vec![0; READ_BYTES])?;
    let head = Head::read(&mut text)?;
    let whole = Box::new(io::Cursor::new(head.0.clone()).chain(text));
    Ok((BufReader::with_capacity(READ_BYTES, whole), head))
}

impl Head {
    /// Reads no further once it has a line, since the writer of a pipe may be slow to send another.
    fn read(text: &mut impl Read) -> io::Result<Self> {
        let (mut head, mut len) = (vec![0; READ_BYTES], 0);
        while !head[..len].trim_ascii_start().contains(&b'\n') {
            match text.read(&mut head[len..])? {
                0 => break,
                read => len += read,
            }
        }
        head.truncate(len);
        Ok(Self(head))
    }

    pub fn content(&self) -> Content {
        if self.is_message_pack() {
            Content::MessagePack
        } else if self.is_binary() {
            Content::Binary
        } else if self.is_json_document() {
            Content::JsonDocument
        } else {
            Content::Lines
        }
    }

    /// LF, unless the file has only CR, as Excel for the Mac writes it.
    pub fn line_end(&self) -> u8 {
        let text = self.0.trim_ascii_end();
        match text.contains(&b'\r') && !text.contains(&b'\n') {
            true => b'\r',
            false => b'\n',
        }
    }

    /// Its lines, of which the last may be cut.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let line_end = self.line_end();
        self.0.split(move |&byte| byte == line_end)
    }

    fn is_message_pack(&self) -> bool {
        let mut cursor = Cursor::new(&self.0);
        match cursor.token() {
            Some(Token::Array(2)) => {
                let time = cursor.value().and_then(Time::from_value);
                time.is_some() && matches!(cursor.token(), Some(Token::Map(_)))
            }
            // The wide headers are also the first byte of a character.
            Some(Token::Map(1..=0x7fff)) => matches!(cursor.token(), Some(Token::Str(_))),
            _ => false,
        }
    }

    /// A log may hold a stray NUL, but not among invalid UTF-8, and not in every fourth byte.
    fn is_binary(&self) -> bool {
        let start = &self.0[..self.0.len().min(TEXT_CHECK_BYTES)];
        let nuls = start.iter().filter(|&&byte| byte == 0).count();
        let is_invalid = str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
        nuls > 0 && (is_invalid || nuls >= start.len() / 4)
    }

    fn is_json_document(&self) -> bool {
        let text = self.0.trim_ascii_start();
        let first_line = text.split(|byte| b"\r\n".contains(byte)).next();
        let first_line = first_line.unwrap_or_default().trim_ascii_end();
        let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        match [(); 3].map(|()| marks.next().copied()) {
            [Some(b'['), Some(b'{'), Some(b'"') | None] | [Some(b'[' | b'{'), None, _] => true,
            [Some(b'['), Some(b']'), None] => true,
            [Some(b'{'), Some(b'"'), _] => {
                let parse =
                    |text| json::prefix_to_msgpack(text, DEFAULT_MAX_DEPTH, &mut Vec::new());
                first_line == b"{" || (parse(first_line).is_err() && parse(text).is_ok())
            }
            _ => false,
        }
    }
}
