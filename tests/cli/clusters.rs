//! The conf's way to a secured cluster.

#![allow(deprecated, reason = "ring is the provider")]

use std::sync::Arc;

use logchute_simhdfs::{Front, Options, SimHdfs};
use rustls::crypto::ring::default_provider;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;

use crate::support::{Setup, source};

const PASSWORD: &str = "correct-horse-7391";
const TRUSTED: &str = "ssl_ca_file server.pem\n";
const IDENTIFIED: &str = "ssl_cert_file client.pem\nssl_key_file client.key\n";

/// A gateway that wants HTTPS, a client certificate and a password, and a conf with `lines` in it.
fn gateway(lines: &str) -> Setup {
    let issue = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (server, client, provider) = (issue(), issue(), Arc::new(default_provider()));
    let mut roots = RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = server.signing_key.serialize_der().try_into().unwrap();
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], key);
    let hdfs = SimHdfs::with(Options {
        front: Front::Knox {
            user: "me".into(),
            password: PASSWORD.into(),
        },
        tls: Some(tls.unwrap().into()),
        ..Options::default()
    })
    .unwrap();
    let output = format!(
        "<match app>\n@type webhdfs\ngateway_url {}\nusername me\npassword {PASSWORD}\n{lines}\n\
         path /a.log\nflush_interval 0.1\n</match>",
        hdfs.urls()[0]
    );
    let setup = Setup::with_hdfs(&(source("") + &output), hdfs);
    for (name, pem) in [
        ("server.pem", server.cert.pem()),
        ("client.pem", client.cert.pem()),
        ("client.key", client.signing_key.serialize_pem()),
    ] {
        std::fs::write(setup.path(name), pem).unwrap();
    }
    setup
}

#[test]
fn a_gateway_is_written_to_with_a_certificate_and_a_password_that_no_log_shows() {
    for trust in [TRUSTED, "ssl_verify_mode none\n"] {
        let setup = gateway(&[trust, IDENTIFIED].concat());
        let collector = setup.start_with(setup.command().arg("-vv"));
        collector.connect().send("app", json!({"n": 1}));
        setup.wait_for_lines("/a.log", 1);
        let (calls, log) = (setup.hdfs.calls(), collector.stop());
        let encoded = calls[0]
            .header("authorization")
            .unwrap()
            .replace("Basic ", "");
        assert!(!log.contains(PASSWORD) && !log.contains(&encoded), "{log}");
    }
}

#[test]
fn by_default_a_server_with_an_unknown_certificate_receives_no_request() {
    let setup = gateway(IDENTIFIED);
    let collector = setup.start();
    collector.connect().send("app", json!({"n": 1}));
    collector.wait_for_log("name the certificate's CA in `ssl_ca_file`");
    assert!(setup.hdfs.calls().is_empty());
}

#[test]
fn a_missing_client_certificate_names_the_fix() {
    let setup = gateway(TRUSTED);
    let collector = setup.start();
    collector.connect().send("app", json!({"n": 1}));
    collector.wait_for_log("`ssl_cert_file`");
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (setup, proxy) = (gateway(&[TRUSTED, IDENTIFIED].concat()), SimHdfs::start());
    let mut command = setup.command();
    for name in ["http_proxy", "https_proxy", "HTTPS_PROXY", "ALL_PROXY"] {
        command.env(name, &proxy.urls()[0]);
    }
    command.env_remove("no_proxy").env_remove("NO_PROXY");
    assert!(command.arg("check").output().unwrap().status.success());
    assert!(proxy.calls().is_empty());
}
