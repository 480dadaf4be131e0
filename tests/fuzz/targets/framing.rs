//! A stream gives the same messages however it is cut, and little more than the limit is held.

#![no_main]

use libfuzzer_sys::fuzz_target;
use logchute_net::messages::{Framing, Piece, Splitter};

const LIMIT_BYTES: usize = 64;
/// An octet count, or the start of a delimiter.
const SLACK_BYTES: usize = 11;

fn messages(framing: &Framing, stream: &[u8], read_bytes: usize) -> Vec<Vec<u8>> {
    let mut splitter = Splitter::new(framing.clone(), LIMIT_BYTES);
    let (mut start, mut pieces) = (0, Vec::new());
    for read in (0..stream.len()).step_by(read_bytes) {
        let end = stream.len().min(read + read_bytes);
        let mut rest = &stream[start..end];
        pieces.extend(std::iter::from_fn(|| splitter.next(&mut rest)));
        assert!(rest.len() <= LIMIT_BYTES + SLACK_BYTES);
        start = end - rest.len();
    }
    pieces.extend(splitter.finish(&stream[start..]));
    let message = |piece| match piece {
        Piece::Message(bytes) | Piece::Unfinished(bytes) => {
            assert!(bytes.len() <= LIMIT_BYTES);
            Some(bytes.to_vec())
        }
        _ => None,
    };
    pieces.into_iter().filter_map(message).collect()
}

fuzz_target!(|bytes: &[u8]| {
    let Some((&read_bytes, stream)) = bytes.split_first() else {
        return;
    };
    for framing in [
        Framing::Delimited(b"\n".into()),
        Framing::Delimited(b"|a|".into()),
        Framing::OctetCount,
        Framing::MessagePack(b"\r\n".into()),
    ] {
        let cut = messages(&framing, stream, usize::from(read_bytes) + 1);
        assert_eq!(cut, messages(&framing, stream, stream.len() + 1));
    }
});
