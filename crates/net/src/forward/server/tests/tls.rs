//! `<transport tls>`, with certificates made for each test.

use std::path::Path;

use crate::forward::{Chunk, Client, Endpoint};
use crate::tls::{Connector, Identity, Trust, Version};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use super::*;

/// Writes `NAME.crt` and `NAME.key`: a certificate from `issuer`, or one like `openssl req -x509` makes.
fn issue(
    folder: &Path,
    name: &str,
    issuer: Option<&Issuer<'_, KeyPair>>,
) -> Issuer<'static, KeyPair> {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(
        DnType::CountryName,
        rcgen::DnValue::PrintableString("US".try_into().unwrap()),
    );
    let certificate = match issuer {
        Some(issuer) => params.signed_by(&key, issuer),
        None => {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.self_signed(&key)
        }
    };
    std::fs::write(
        folder.join(format!("{name}.crt")),
        certificate.unwrap().pem(),
    )
    .unwrap();
    std::fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
    Issuer::new(params, key)
}

fn certificates() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let [ca, rogue, _] = ["ca", "rogue", "lone"].map(|name| issue(folder.path(), name, None));
    for (name, issuer) in [("server", &ca), ("client", &ca), ("stranger", &rogue)] {
        issue(folder.path(), name, Some(issuer));
    }
    folder
}

fn transport(folder: &Path, lines: &str) -> String {
    format!(
        "<transport tls>\n{}\n</transport>",
        lines.replace("~", folder.to_str().unwrap())
    )
}

#[tokio::test]
async fn events_get_in_only_when_both_sides_accept_the_others_certificate() {
    let folder = certificates();
    let file = |name: &str, extension: &str| folder.path().join(format!("{name}.{extension}"));
    let signed = "cert_path ~/server.crt\nprivate_key_path ~/server.key";
    let mutual = |ca: &str| format!("{signed}\nclient_cert_auth true\nca_path ~/{ca}.crt");
    let lone = "cert_path ~/lone.crt\nprivate_key_path ~/lone.key";
    let generated =
        "ca_cert_path ~/ca.crt\nca_private_key_path ~/ca.key\ngenerate_cert_common_name server";
    // The server's lines, whom the client trusts, the name it expects, its own certificate, success.
    let cases = [
        (signed, Some("ca"), "server", None, true),
        (
            &format!("{signed}\nmax_version TLSv1_2"),
            Some("ca"),
            "server",
            None,
            true,
        ),
        (signed, Some("ca"), "other", None, false),
        (signed, Some("rogue"), "server", None, false),
        (lone, Some("lone"), "lone", None, true),
        (lone, Some("rogue"), "lone", None, false),
        (generated, Some("ca"), "server", None, true),
        ("insecure true", None, "any", None, true),
        ("insecure true", Some("ca"), "any", None, false),
        (&mutual("ca"), Some("ca"), "server", Some("client"), true),
        (&mutual("ca"), Some("ca"), "server", None, false),
        (&mutual("ca"), Some("ca"), "server", Some("stranger"), false),
        (&mutual("ca"), Some("ca"), "server", Some("lone"), false),
        (&mutual("lone"), Some("ca"), "server", Some("lone"), true),
    ];
    for (lines, trusted, name, own, succeeds) in cases {
        let source = start(&transport(folder.path(), lines)).await;
        let trust = trusted.map_or(Trust::Anyone, |ca| Trust::Authorities {
            files: vec![file(ca, "crt")],
            check_name: true,
        });
        let identity = own.map(|own| Identity {
            chain: file(own, "crt"),
            key: file(own, "key"),
            passphrase: None,
        });
        let mut endpoint = Endpoint::new("127.0.0.1", source.address.port());
        endpoint.tls = Some(Connector::new(&trust, identity, Version::V1_2).unwrap());
        endpoint.certificate_name = Some(name.into());
        let chunk = Chunk::acked(
            "t",
            &msgpack(r#"[1,{"pad":"0123456789"}]"#).repeat(9000),
            9000,
        )
        .unwrap();
        let sent = async { Client::connect(&endpoint).await?.send(&chunk).await }.await;
        assert_eq!(
            sent.is_ok(),
            succeeds,
            "{lines} {trusted:?} {own:?}: {sent:?}"
        );
        assert_eq!(
            source.recorder.events().len(),
            if succeeds { 9000 } else { 0 }
        );
    }
}

#[test]
fn an_encrypted_key_needs_its_passphrase_and_unusable_files_are_named() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let folder = certificates();
    let plain =
        KeyPair::from_pem(&std::fs::read_to_string(folder.path().join("server.key")).unwrap())
            .unwrap();
    let scheme =
        pkcs8::pkcs5::pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(1000, &[7; 8], [8; 16])
            .unwrap();
    let encrypted = pkcs8::PrivateKeyInfoRef::try_from(plain.serialized_der())
        .unwrap()
        .encrypt_with_params(scheme, "open sesame")
        .unwrap();
    let body = BASE64_STANDARD.encode(encrypted.as_bytes());
    let pem = format!(
        "-----BEGIN ENCRYPTED PRIVATE KEY-----\n{body}\n-----END ENCRYPTED PRIVATE KEY-----\n"
    );
    std::fs::write(folder.path().join("locked.key"), pem).unwrap();
    let locked = "cert_path ~/server.crt\nprivate_key_path ~/locked.key";
    let report = |lines: &str| configure(&transport(folder.path(), lines)).err();
    assert_eq!(
        report(&format!("{locked}\nprivate_key_passphrase open sesame")),
        None
    );
    let cases = [
        (locked, "no passphrase"),
        (
            &format!("{locked}\nprivate_key_passphrase guess"),
            "passphrase is wrong",
        ),
        (
            "cert_path ~/server.crt\nprivate_key_path ~/client.key",
            "is not the key of",
        ),
        (
            "cert_path ~/server.key\nprivate_key_path ~/server.key",
            "no certificate",
        ),
        (
            "cert_path ~/absent.crt\nprivate_key_path ~/server.key",
            "absent.crt",
        ),
        ("cert_path ~/server.crt", "needs `private_key_path`"),
        ("insecure true\nclient_cert_auth true", "needs `ca_path`"),
        ("insecure true\nmax_version TLSv1_1", "neither"),
        ("insecure true\ncert_verifier x.rb", "no Ruby"),
        ("", "TLS needs"),
    ];
    for (lines, cause) in cases {
        let report = report(lines).unwrap();
        assert!(report.contains(cause), "{report}");
    }
}
