//! `_HOST` in a Kerberos principal.

use std::path::Path;

const PLACEHOLDER: &str = "_HOST";

/// Replaces `_HOST` with the canonical name of `hostname`, as Hadoop does. That asks the resolver.
pub(super) fn for_this_host(principal: &str, hostname: &str, keytab: Option<&Path>) -> String {
    if !principal.contains(PLACEHOLDER) {
        return principal.to_owned();
    }
    // A keytab that cannot be read is reported when the client is made.
    let keys = keytab.and_then(|path| std::fs::read(path).ok());
    let name = choose(
        canonical_name(hostname),
        hostname,
        &keys.unwrap_or_default(),
    );
    principal.replace(PLACEHOLDER, &name)
}

/// The name that the host's first address leads back to.
fn canonical_name(hostname: &str) -> Option<String> {
    let address = dns_lookup::lookup_host(hostname).ok()?.next()?;
    dns_lookup::lookup_addr(&address).ok()
}

/// The host's own name is kept if there is no other, or if the keytab has keys for it alone.
fn choose(canonical: Option<String>, hostname: &str, keytab: &[u8]) -> String {
    // A keytab holds each part of a principal after its length.
    let has_keys = |name: &str| {
        let part = [&(name.len() as u16).to_be_bytes(), name.as_bytes()].concat();
        memchr::memmem::find(keytab, &part).is_some()
    };
    let own = hostname.to_lowercase();
    let canonical = canonical.map(|name| name.to_lowercase());
    let usable = canonical.filter(|name| has_keys(name) || !has_keys(&own));
    usable.unwrap_or(own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_canonical_name_is_used_unless_only_the_short_one_has_keys() {
        let chosen = |keytab: &[u8]| choose(Some("Web1.Example.com".into()), "WEB1", keytab);
        assert_eq!(chosen(b""), "web1.example.com");
        assert_eq!(
            chosen(b"\0\x04web1\0\x10web1.example.com"),
            "web1.example.com"
        );
        assert_eq!(chosen(b"\0\x04logs\0\x04web1"), "web1");
        assert_eq!(choose(None, "WEB1", b""), "web1");
    }

    #[test]
    fn the_resolver_gives_the_canonical_name() {
        let principal = for_this_host("logs/_HOST@R", "127.0.0.1", None);
        assert!(principal.starts_with("logs/localhost"), "{principal}");
    }
}
