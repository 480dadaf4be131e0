use std::io::Read;

use logchute_buffer::Records;
use logchute_core::api::{Layout, Unit, ValueClass};
use logchute_core::testing;

use super::*;

const SEED: [u8; 16] = *b"0123456789abcdef";

fn configure(body: &str) -> Result<Encoding, String> {
    let (section, context) = testing::section(&format!("<match>\n{body}\n</match>"));
    Encoding::configure(&section, &context).map_err(|_| testing::report(&section))
}

fn sequence_file(compress: &str, options: &str) -> Arc<dyn Codec> {
    let body = format!("compress {compress}\n<format>\n@type sequence_file\n{options}\n</format>");
    configure(&body).unwrap().spec.codec(SEED)
}

fn encode(codec: &dyn Codec, records: &[&[u8]]) -> Vec<u8> {
    let lengths: Vec<u32> = records.iter().map(|record| record.len() as u32).collect();
    let mut out = b"before".to_vec();
    codec.encode(&records.concat(), &lengths, &mut out).unwrap();
    out.strip_prefix(b"before").unwrap().to_vec()
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut all = Vec::new();
    reader.read_to_end(&mut all).unwrap();
    all
}

fn take_u32(rest: &mut &[u8]) -> usize {
    u32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap()) as usize
}

fn take_counted<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let len = take_u32(rest);
    rest.split_off(..len).unwrap()
}

fn unsnap(block: &[u8]) -> Vec<u8> {
    snap::raw::Decoder::new().decompress_vec(block).unwrap()
}

/// Decodes the next stream or block of a file.
fn decode_next(compress: &str, rest: &mut &[u8]) -> Vec<u8> {
    match compress {
        "text" => read_all(rest),
        "gzip" => read_all(flate2::bufread::GzDecoder::new(rest)),
        "deflate" => read_all(flate2::bufread::ZlibDecoder::new(rest)),
        "bzip2" => read_all(bzip2::bufread::BzDecoder::new(rest)),
        "zstd" => read_all(zstd::Decoder::with_buffer(rest).unwrap()),
        "snappy" => {
            *rest = rest
                .strip_prefix(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01")
                .unwrap_or(rest);
            unsnap(take_counted(rest))
        }
        _ => {
            let (raw_len, block) = (take_u32(rest), take_counted(rest));
            assert!(raw_len > 0 && raw_len.max(block.len()) <= 256 * 1024);
            let raw = match compress {
                "lz4" => lz4_flex::decompress(block, raw_len).unwrap(),
                _ => unsnap(block),
            };
            assert_eq!(raw.len(), raw_len);
            raw
        }
    }
}

#[test]
fn pieces_of_every_codec_can_follow_one_another() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..300_000).map(|_| random.u8(..)).collect();
    for (compress, extension) in [
        ("text", ""),
        ("gzip", ".gz"),
        ("deflate", ".deflate"),
        ("bzip2", ".bz2"),
        ("zstd", ".zst"),
        ("snappy", ".sz"),
        ("hadoop_snappy", ".snappy"),
        ("lz4", ".lz4"),
    ] {
        let encoding = configure(&format!("compress {compress}\nblock_size 1m")).unwrap();
        assert_eq!(encoding.extension, extension);
        assert_eq!(encoding.spec.is_plain(), compress == "text");
        let codec = encoding.spec.codec(SEED);
        let pieces = [b"one\n", &noise[..], b"two\n"];
        let file = pieces.map(|piece| encode(&*codec, &[piece])).concat();
        let (mut rest, mut decoded) = (&file[..], codec.header());
        while !rest.is_empty() {
            decoded.extend(decode_next(compress, &mut rest));
        }
        assert!(decoded == pieces.concat(), "{compress}");
    }
}

/// Blocks of 1,000 lines of 50 bytes that compress to about half.
fn blocks(count: usize) -> Vec<Records> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut line = || format!("{:049x}\n", random.u128(..)).into_bytes();
    let block = |_| Records {
        data: (0..1000).flat_map(|_| line()).collect(),
        lengths: vec![50; 1000],
    };
    (0..count).map(block).collect()
}

#[test]
fn a_batch_is_one_stream_that_ends_with_the_record_that_makes_it_enough() {
    let raw: Vec<u8> = blocks(25).into_iter().flat_map(|it| it.data).collect();
    for compression in [Compression::Zstd, Compression::Bzip2] {
        for enough in [u64::MAX, 100_000] {
            let (source, mut file) = (blocks(25).into_iter().map(Ok), Vec::new());
            let write = |bytes: &[u8]| io::Write::write_all(&mut file, bytes);
            let (records, bytes) =
                encode::encode_stream(&compression, source, raw.len(), enough, write).unwrap();
            assert_eq!(bytes, file.len() as u64);
            match enough {
                u64::MAX => assert_eq!(records, 25_000),
                _ => assert!((enough..enough + 4096).contains(&bytes), "{bytes}"),
            }
            let mut rest = &file[..];
            let first = match compression {
                Compression::Zstd => read_all(
                    zstd::Decoder::with_buffer(&mut rest)
                        .unwrap()
                        .single_frame(),
                ),
                _ => decode_next("bzip2", &mut rest),
            };
            assert!(rest.is_empty() && first == raw[..records as usize * 50]);
        }
    }
}

#[test]
fn appending_is_warned_of_where_readers_stop_after_one_batch() {
    for (lines, is_warned_of) in [
        ("compress zstd", true),
        ("compress bzip2", true),
        ("compress gzip", false),
        (
            "compress zstd\n<format>\n@type sequence_file\n</format>",
            false,
        ),
    ] {
        let (section, context) = testing::section(&format!("<match>\n{lines}\n</match>"));
        let spec = Encoding::configure(&section, &context).unwrap().spec;
        spec.warn_of_appending(&section, "the fix");
        assert_eq!(testing::report(&section).contains("the fix"), is_warned_of);
    }
}

#[test]
fn a_failing_lzop_fails_the_write() {
    let data = vec![b'x'; 1 << 20];
    for (program, cause) in [
        ("false", "failed"),
        ("true", "did not compress"),
        ("logchute-no-such-program", "could not be started"),
    ] {
        let mut out = Vec::new();
        let error = lzop::run(program, "-qf1", &data, &mut out).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(out.is_empty());
    }
}

#[test]
fn a_plain_sequence_file_has_hadoops_layout() {
    let codec = sequence_file("text", "");
    let header = b"SEQ\x06\x21org.apache.hadoop.io.LongWritable\x19org.apache.hadoop.io.Text\
                   \0\0\0\0\0\x000123456789abcdef";
    assert_eq!(codec.header(), header);
    let piece = b"\xff\xff\xff\xff0123456789abcdef\0\0\0\x0b\0\0\0\x08KEYKEYKE\x02hi";
    assert_eq!(encode(&*codec, &[b"KEYKEYKEhi"]), piece);
    assert!(encode(&*codec, &[&[b'x'; 8 + 300]])[36..].starts_with(b"\x8e\x01\x2cx"));
    assert!(codec.encode(b"short", &[5], &mut Vec::new()).is_err());
}

#[test]
fn compressed_sequence_files_hold_serialized_values() {
    let records: [&[u8]; 2] = [b"KEYKEYK1hi", b"KEYKEYK2"];
    let codec = sequence_file("gzip", "value_type bytes\ncompression_type record");
    let tail = b"BytesWritable\x01\0\x27org.apache.hadoop.io.compress.GzipCodec\0\0\0\0";
    assert!(codec.header().ends_with(&[&tail[..], &SEED].concat()));
    let piece = encode(&*codec, &records);
    let mut rest = &piece[20..];
    for (key, value) in [
        (b"KEYKEYK1", &b"\0\0\0\x02hi"[..]),
        (b"KEYKEYK2", b"\0\0\0\0"),
    ] {
        let (len, key_len) = (take_u32(&mut rest), take_u32(&mut rest));
        let (found_key, mut compressed) = rest.split_off(..len).unwrap().split_at(key_len);
        assert_eq!(found_key, key);
        assert_eq!(decode_next("gzip", &mut compressed), value);
    }

    let piece = encode(&*sequence_file("snappy", ""), &records);
    let mut rest = piece[20..].strip_prefix(&[2]).unwrap();
    for buffer in [
        &b"\x08\x08"[..],
        b"KEYKEYK1KEYKEYK2",
        b"\x03\x01",
        b"\x02hi\0",
    ] {
        let len = usize::from(*rest.split_off_first().unwrap());
        assert_eq!(
            decode_next("hadoop_snappy", &mut rest.split_off(..len).unwrap()),
            buffer
        );
    }
    assert!(rest.is_empty());
}

#[test]
fn sync_points_are_spread_out_and_never_end_a_piece() {
    let piece = encode(&*sequence_file("text", ""), &[&[b'x'; 60_000][..]; 6]);
    assert_eq!(memchr::memmem::find_iter(&piece, &SEED).count(), 3);
    assert!(piece.ends_with(b"x"));
    for compress in ["text", "gzip"] {
        assert!(encode(&*sequence_file(compress, ""), &[]).is_empty());
    }
}

#[test]
fn a_sequence_file_refuses_lzop() {
    let refused = configure("compress lzo_command\n<format>\n@type sequence_file\n</format>");
    assert!(refused.err().unwrap().contains("cannot hold lzop"));
}

#[test]
fn the_stored_form_of_a_spec_stays_readable() {
    use Compression::*;
    let layout = |value, unit| Some(Layout { value, unit });
    let stored: [(Compression, Option<Layout>, &[u8]); 9] = [
        (Text, None, b"\x92\xa4text\xc0"),
        (Gzip, None, b"\x92\xa4gzip\xc0"),
        (Bzip2, None, b"\x92\xa5bzip2\xc0"),
        (SnappyJava(7), None, b"\x92\x81\xabsnappy_java\x07\xc0"),
        (HadoopSnappy(7), None, b"\x92\x81\xadhadoop_snappy\x07\xc0"),
        (Lz4(7), None, b"\x92\x81\xa3lz4\x07\xc0"),
        (Lzop("-1".into()), None, b"\x92\x81\xa4lzop\xa2-1\xc0"),
        (
            Zstd,
            layout(ValueClass::Text, Unit::Block),
            b"\x92\xa4zstd\x92\xa4text\xa5block",
        ),
        (
            Deflate,
            layout(ValueClass::Bytes, Unit::Record),
            b"\x92\xa7deflate\x92\xa5bytes\xa6record",
        ),
    ];
    for (compression, sequence_file, bytes) in stored {
        let spec = Spec {
            compression,
            sequence_file,
            parquet: None,
        };
        assert_eq!(rmp_serde::to_vec(&spec).unwrap(), bytes);
        assert_eq!(rmp_serde::from_slice::<Spec>(bytes).unwrap(), spec);
    }
    let named = r#"{"compression":"gzip","sequence_file":{"value":"text","unit":"block"}}"#;
    let spec: Spec = serde_json::from_str(named).unwrap();
    assert_eq!(serde_json::to_string(&spec).unwrap(), named);
}
