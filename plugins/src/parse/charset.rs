//! A parameter that names a character encoding.

use encoding_rs::Encoding;
use logchute_conf::Value;

/// An encoding by Ruby's name for it. `None` passes bytes on as they are.
#[derive(Clone, Copy, Debug)]
pub struct Charset(pub Option<&'static Encoding>);

impl Value for Charset {
    fn kind() -> String {
        "encoding".to_owned()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        let label = match name.as_str() {
            "ascii-8bit" | "binary" | "us-ascii" | "ascii" => return Ok(Self(None)),
            "cp65001" => "utf-8",
            "cp932" => "windows-31j",
            "cp936" => "gbk",
            "cp949" => "windows-949",
            "cp950" => "big5",
            "eucjp" | "eucjp-ms" | "cp51932" => "euc-jp",
            "euckr" => "euc-kr",
            other => other,
        };
        let encoding = Encoding::for_label_no_replacement(label.as_bytes());
        let unknown = || {
            format!("`{text}` is no known encoding; try UTF-8, UTF-16LE, Shift_JIS or Windows-1252")
        };
        encoding.map(|it| Self(Some(it))).ok_or_else(unknown)
    }
}
