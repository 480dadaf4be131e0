//! What a `Content-Encoding` asks for.

use hyper::StatusCode;
use logchute_core::Warning;
use logchute_net::inflate::Method;

use super::Rejection;

/// Compressions that are not supported. A body in one of them would be stored as garbage.
const UNSUPPORTED: [&str; 9] = [
    "br",
    "bzip2",
    "compress",
    "lz4",
    "snappy",
    "x-bzip2",
    "x-compress",
    "x-snappy-framed",
    "xz",
];

/// The compression of `body`. As in Fluentd, a name that is no compression is passed over.
pub fn compression(
    header: &str,
    body: &[u8],
    unknown: &Warning,
) -> Result<Option<Method>, Rejection> {
    let mut found = None;
    for name in header.to_ascii_lowercase().split(',').map(str::trim) {
        let method = match name {
            // Clients put their charset here, and UTF-8 needs no conversion.
            "" | "identity" | "utf-8" | "utf8" => continue,
            "gzip" | "x-gzip" => Method::Gzip,
            "deflate" if has_zlib_header(body) => Method::Zlib,
            "deflate" => Method::Deflate,
            "zstd" => Method::Zstd,
            _ if UNSUPPORTED.contains(&name) => return Err(unsupported()),
            _ => {
                let message = format_args!(
                    "the Content-Encoding {name:?} is no compression, so the body is read as it \
                     is; send UTF-8, and leave that header out"
                );
                unknown.raise(1, message);
                continue;
            }
        };
        if found.replace(method).is_some() {
            return Err(unsupported());
        }
    }
    Ok(found)
}

fn unsupported() -> Rejection {
    Rejection(
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        "the Content-Encoding must be one of gzip, deflate and zstd".into(),
    )
}

fn has_zlib_header(body: &[u8]) -> bool {
    body.first_chunk().is_some_and(|&header: &[u8; 2]| {
        header[0] & 0x0f == 8 && u16::from_be_bytes(header) % 31 == 0
    })
}
