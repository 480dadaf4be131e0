//! From Ruby's syntax to that of `fancy_regex`: characters and sets of them.

/// Each level of nested sets recurses, so the depth is bounded.
const MAX_DEPTH: usize = 32;

/// What follows a backslash.
pub(super) enum Escape {
    Character(char),
    /// A set, in a form that may also stand inside brackets.
    Set(String),
}

pub(super) fn next(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let character = characters.next();
    *rest = characters.as_str();
    character
}

pub(super) fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

/// A character, escaped so that it is literal both inside and outside brackets.
pub(super) fn literal(character: char) -> String {
    match character.is_ascii_alphanumeric() {
        true => character.to_string(),
        false => format!(r"\x{{{:x}}}", u32::from(character)),
    }
}

/// Reads what follows a `[`.
pub(super) fn bracketed(rest: &mut &str) -> Result<String, String> {
    nested(rest, 0)
}

fn nested(rest: &mut &str, depth: usize) -> Result<String, String> {
    if depth > MAX_DEPTH {
        return Err("brackets are nested too deeply".into());
    }
    let mut out = if eat(rest, "^") { "[^" } else { "[" }.to_owned();
    let start = out.len();
    while out.len() == start || !eat(rest, "]") {
        if eat(rest, "&&") {
            out += "&&";
            continue;
        }
        match member(rest, depth)? {
            Escape::Set(set) => out += &set,
            Escape::Character(first) => {
                out += &literal(first);
                if !rest.starts_with("-]") && !rest.starts_with("-&&") && eat(rest, "-") {
                    out += &match member(rest, depth)? {
                        Escape::Character(last) => format!("-{}", literal(last)),
                        Escape::Set(set) => literal('-') + &set,
                    };
                }
            }
        }
    }
    Ok(out + "]")
}

fn member(rest: &mut &str, depth: usize) -> Result<Escape, String> {
    Ok(match next(rest).ok_or("a `[` is not closed")? {
        '\\' if eat(rest, "b") => Escape::Character('\x08'),
        '\\' => escape(rest)?,
        '[' if let Some(set) = posix(rest) => Escape::Set(set),
        '[' => Escape::Set(nested(rest, depth + 1)?),
        character => Escape::Character(character),
    })
}

/// Reads the `:alpha:]` that follows a `[`.
fn posix(rest: &mut &str) -> Option<String> {
    let (mut name, after) = rest.strip_prefix(':')?.split_once(":]")?;
    let is_negated = eat(&mut name, "^");
    let members = match name {
        "punct" => r"\p{P}\x24+<=>\x5e`|\x7e",
        other => named_set(other)?,
    };
    *rest = after;
    Some(set(members, is_negated))
}

/// Unlike `\d` and `\w`, these reach beyond ASCII.
fn named_set(name: &str) -> Option<&'static str> {
    Some(match name {
        "alnum" => r"\p{Alphabetic}\p{Nd}",
        "alpha" => r"\p{Alphabetic}",
        "ascii" => r"\x00-\x7f",
        "blank" => r"\p{Zs}\t",
        "cntrl" => r"\p{Cc}",
        "digit" => r"\p{Nd}",
        "graph" => r"[^\p{White_Space}\p{Cc}\p{Cn}]",
        "lower" => r"\p{Lowercase}",
        "print" => r"[^\p{Cc}\p{Cn}]",
        "punct" => r"\p{P}",
        "space" => r"\p{White_Space}",
        "upper" => r"\p{Uppercase}",
        "word" => r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}",
        "xdigit" => "0-9a-fA-F",
        _ => return None,
    })
}

fn set(members: &str, is_negated: bool) -> String {
    format!("[{}{members}]", if is_negated { "^" } else { "" })
}

/// Reads what follows a backslash, of the kinds that mean the same in and outside brackets.
pub(super) fn escape(rest: &mut &str) -> Result<Escape, String> {
    if let Some(character) = encoded_character(rest)? {
        return Ok(Escape::Character(character));
    }
    let letter = next(rest).ok_or("it ends in a backslash")?;
    let ascii_set = |members| Ok(Escape::Set(set(members, letter.is_ascii_uppercase())));
    Ok(Escape::Character(match letter {
        'd' | 'D' => return ascii_set("0-9"),
        'w' | 'W' => return ascii_set("0-9a-zA-Z_"),
        's' | 'S' => return ascii_set(r"\t-\r\x20"),
        'h' | 'H' => return ascii_set("0-9a-fA-F"),
        'p' | 'P' if eat(rest, "{") => return property(rest, letter == 'P').map(Escape::Set),
        'a' => '\x07',
        'e' => '\x1b',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        'u' => unicode(rest).ok_or(r"`\u` needs four hex digits, or one code point in braces")?,
        'c' | 'C' if letter == 'c' || eat(rest, "-") => {
            let key = next(rest).filter(char::is_ascii);
            char::from(key.ok_or("a control character needs its letter")? as u8 & 0x1f)
        }
        'x' | 'M' => return Err(format!(r"this use of `\{letter}` is not supported")),
        other => other,
    }))
}

fn property(rest: &mut &str, is_negated: bool) -> Result<String, String> {
    let (mut name, after) = rest.split_once('}').ok_or(r"a `\p{` is not closed")?;
    *rest = after;
    let is_negated = is_negated != eat(&mut name, "^");
    Ok(match named_set(&name.to_ascii_lowercase()) {
        Some(members) => set(members, is_negated),
        None => set(&format!(r"\p{{{name}}}"), is_negated),
    })
}

fn unicode(rest: &mut &str) -> Option<char> {
    let (digits, after) = match rest.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => rest.split_at_checked(4)?,
    };
    *rest = after;
    char::from_u32(u32::from_str_radix(digits.trim(), 16).ok()?)
}

/// Reads a character given as one or more `\xHH` or octal bytes, after the first backslash.
fn encoded_character(rest: &mut &str) -> Result<Option<char>, String> {
    let Some(first) = byte(rest) else {
        return Ok(None);
    };
    let mut bytes = vec![first];
    for _ in 1..first.leading_ones() {
        bytes.extend(eat(rest, "\\").then(|| byte(rest)).flatten());
    }
    let text = str::from_utf8(&bytes).map_err(|_| "its escaped bytes are not UTF-8")?;
    Ok(text.chars().next())
}

fn byte(rest: &mut &str) -> Option<u8> {
    let (text, radix, most) = match rest.strip_prefix('x') {
        Some(hex) => (hex, 16, 2),
        None => (*rest, 8, 3),
    };
    let digits = text.chars().take(most).take_while(|c| c.is_digit(radix));
    let (digits, after) = text.split_at(digits.count());
    let byte = u8::from_str_radix(digits, radix).ok()?;
    *rest = after;
    Some(byte)
}
