//! Every name that the compiler accepts, and what to write in place of others.

use std::ops::RangeInclusive;

pub(crate) const ANY: usize = usize::MAX;

/// Names, with the fewest and the most arguments that any class takes for them.
type Table = [(RangeInclusive<usize>, &'static str)];

const METHODS: &Table = &[
    (
        0..=0,
        "abs ascii_only? b bytesize capitalize captures chars chop class clone compact day \
         downcase dup empty? even? finite? freeze getgm getutc gmt_offset gmtime hex hour inspect \
         invert keys length lines lstrip max mday min mon month name named_captures names nan? \
         negative? nil? nsec odd? ord pop positive? post_match pre_match reverse rstrip sec shift size \
         sort source strip sum swapcase to_a to_f to_h to_json to_sym to_time uniq upcase usec utc utc? \
         utc_offset valid_encoding? values wday yday year zero? zone any? all? none? new",
    ),
    (
        0..=1,
        "ceil chomp count first flatten floor getlocal iso8601 join last localtime round scrub \
         squeeze to_i to_s truncate xmlschema",
    ),
    (0..=2, "split"),
    (
        1..=1,
        "base64digest casecmp? cover? delete delete_prefix delete_suffix digest div divmod drop \
         eql? fdiv force_encoding has_key? has_value? hexdigest include? instance_of? is_a? key key? \
         kind_of? match match? member? partition rindex rpartition scan strftime take value? concat",
    ),
    (1..=2, "byteslice center fetch index ljust rjust slice"),
    (1..=3, "encode"),
    (2..=2, "between? clamp gsub store sub tr"),
    (
        1..=ANY,
        "append dig end_with? except merge merge! push start_with? unshift update values_at",
    ),
];

const FUNCTIONS: &Table = &[
    (
        0..=0,
        "SecureRandom.uuid Socket.gethostname Time.new Time.now",
    ),
    (0..=1, "SecureRandom.hex"),
    (
        1..=1,
        "Array Float String Base64.decode64 Base64.encode64 Base64.strict_decode64 \
         Base64.strict_encode64 Base64.urlsafe_decode64 CGI.escape CGI.unescape ENV.[] ENV.has_key? \
         ENV.include? ENV.key? JSON.dump JSON.generate JSON.parse OpenSSL::Digest.new Regexp.new \
         Time.iso8601 Time.parse URI.decode_www_form_component URI.encode_www_form_component",
    ),
    (1..=2, "Base64.urlsafe_encode64 ENV.fetch Integer"),
    (1..=3, "Time.at"),
    (1..=ANY, "format"),
    (
        2..=2,
        "OpenSSL::Digest.digest OpenSSL::Digest.hexdigest Time.strptime",
    ),
    (
        3..=3,
        "OpenSSL::HMAC.base64digest OpenSSL::HMAC.digest OpenSSL::HMAC.hexdigest",
    ),
];

const CLASSES: &str = "Array Base64 CGI Digest::MD5 Digest::SHA1 Digest::SHA256 Digest::SHA384 \
    Digest::SHA512 ENV FalseClass Float Hash Integer JSON MatchData NilClass Numeric Object \
    OpenSSL::Digest OpenSSL::HMAC Range Regexp SecureRandom Socket String Symbol Time TrueClass URI";

type Entry = (&'static str, RangeInclusive<usize>);

fn entries(table: &'static Table) -> impl Iterator<Item = Entry> {
    table
        .iter()
        .flat_map(|(arity, names)| names.split(' ').map(|name| (name, arity.clone())))
}

pub(crate) fn method(typed: &str) -> Option<Entry> {
    // A hash's `slice` takes any number of keys.
    let widen = |(name, arity)| (name, if name == "slice" { 1..=ANY } else { arity });
    entries(METHODS).find(|it| it.0 == typed).map(widen)
}

pub(crate) fn function(typed: &str) -> Option<Entry> {
    entries(FUNCTIONS).find(|it| it.0 == typed)
}

pub(crate) fn class(typed: &str) -> Option<&'static str> {
    let digest = typed
        .strip_prefix("OpenSSL::")
        .filter(|it| it.starts_with("Digest::"));
    let typed = digest.unwrap_or(if typed == "Digest::SHA2" {
        "Digest::SHA256"
    } else {
        typed
    });
    CLASSES.split(' ').find(|&name| name == typed)
}

/// Whether what is called on this class is among the functions. A digest is an ordinary value.
pub(crate) fn has_functions(class: &str) -> bool {
    !class.starts_with("Digest::")
}

pub(crate) fn changes_container(name: &str) -> bool {
    matches!(
        name,
        "[]="
            | "<<"
            | "append"
            | "concat"
            | "delete"
            | "merge!"
            | "pop"
            | "push"
            | "shift"
            | "store"
            | "unshift"
            | "update"
    )
}

pub(crate) fn instead_of_method(typed: &str) -> String {
    let plain = typed.strip_suffix('!').and_then(method);
    let advice = match typed {
        _ if let Some((plain, _)) = plain => {
            format!("use the value of `{plain}`, as in record['a'] = record['a'].{plain}")
        }
        "blank?" | "present?" | "presence" => "write value.to_s.strip.empty?".into(),
        "try" | "respond_to?" => "write value&.strip, or value.is_a?(String)".into(),
        "to_datetime" | "to_date" => "a Time has strftime and iso8601 itself".into(),
        "to_r" => "write time.to_f, or time.to_i * 1000 + time.usec / 1000".into(),
        _ => {
            let near = entries(METHODS).map(|(name, _)| (strsim::osa_distance(typed, name), name));
            match near.min().filter(|it| it.0 <= typed.len() / 3) {
                Some((_, name)) => format!("did you mean `{name}`?"),
                None => {
                    "docs/filters.md lists the methods, such as gsub, split, dig, to_s and strftime"
                        .into()
                }
            }
        }
    };
    format!("logchute does not run the Ruby method `{typed}`\n{advice}")
}

pub(crate) fn instead_of_function(typed: &str) -> String {
    let class = typed.split('.').next().unwrap_or(typed);
    let is_sibling = |name: &&str| name.split_once('.').is_some_and(|it| it.0 == class);
    let siblings: Vec<_> = entries(FUNCTIONS)
        .map(|it| it.0)
        .filter(is_sibling)
        .collect();
    let advice = match class {
        "DateTime" | "Date" => {
            "write Time.parse(text) or Time.strptime(text, '%d/%b/%Y'), then .strftime or .iso8601"
                .into()
        }
        "File" | "IO" | "Dir" | "Process" | "Kernel" => {
            "an expression reads no file and runs nothing: pass the value in ENV['NAME'], \
             and for a file's name write path.split('/').last"
                .into()
        }
        _ if siblings.is_empty() => format!("the constants are {}", CLASSES.replace(' ', ", ")),
        _ => format!("these work: {}", siblings.join(", ")),
    };
    format!("logchute does not run the Ruby `{typed}`\n{advice}")
}
