#![allow(deprecated, reason = "ring is the provider")]

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::crypto::ring::default_provider;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use sim::{Fault, Hop::NameNode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::*;

/// A cluster on HTTPS, and what trusts it.
fn encrypted() -> (SimHdfs, Arc<ClientConfig>) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = issued.signing_key.serialize_der().try_into().unwrap();
    let server = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)
        .unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    let trust = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    (start(|o| o.tls = Some(server.into())), trust.into())
}

fn redirect_to(other: &SimHdfs) -> Fault {
    let target = "/webhdfs/v1/a?op=CREATE&data=true";
    Fault::Redirect(format!("{}{target}", other.urls()[0]))
}

#[tokio::test]
async fn a_server_with_an_unknown_certificate_receives_no_request() {
    let ((hdfs, trust), (stranger, _)) = (encrypted(), encrypted());
    let trusting = |hdfs| client_with(hdfs, |settings| settings.tls = Some(trust.clone()));
    let as_namenode = trusting(&stranger).status("/a").await.unwrap_err();
    hdfs.inject("CREATE", NameNode, redirect_to(&stranger));
    let (how, as_datanode) = ending(create(&trusting(&hdfs), "/a").await);
    assert_eq!(how, "not sent");
    for error in [as_namenode, as_datanode] {
        assert!(error.reason.contains("`ssl_ca_file`"), "{error}");
    }
    assert!(stranger.calls().is_empty());
    assert_eq!(create(&trusting(&hdfs), "/a").await, Upload::Accepted);
}

#[tokio::test]
async fn a_redirect_from_https_to_http_is_refused() {
    let ((hdfs, trust), plain) = (encrypted(), SimHdfs::start());
    hdfs.inject("CREATE", NameNode, redirect_to(&plain));
    let client = client_with(&hdfs, |settings| settings.tls = Some(trust));
    let error = client.locate(WriteOp::Create, "/a").await.err().unwrap();
    assert!(error.reason.contains("refused a redirect"), "{error}");
}

#[tokio::test]
async fn a_password_goes_to_the_gateway_and_not_to_where_it_redirects() {
    let ((gateway, client), (other, _)) = (behind(knox()), behind(Front::HttpFs));
    gateway.inject("CREATE", NameNode, redirect_to(&other));
    assert_eq!(create(&client, "/a").await, Upload::Accepted);
    assert!(gateway.calls()[0].header("authorization").is_some());
    assert_eq!(other.calls()[0].header("authorization"), None);
    assert_eq!(other.calls()[0].header("cookie"), None);
}

#[tokio::test]
async fn a_refused_login_names_the_fix() {
    let (hdfs, _) = behind(knox());
    for login in [Login::Simple, Login::Password("wrong".into())] {
        let client = client_with(&hdfs, |settings| settings.login = login);
        let error = client.status("/a").await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Authentication);
        assert!(error.reason.contains("`password`"), "{error}");
    }
}

#[tokio::test]
async fn an_error_page_that_quotes_secrets_is_redacted() {
    let (hdfs, client) = behind(knox());
    let page = format!("no {PASSWORD} for /a?op=OPEN&delegation=SECRET\u{1b}[0m here");
    hdfs.inject("GETFILESTATUS", NameNode, Fault::Page(500, page));
    let reason = client.status("/a").await.unwrap_err().reason;
    assert!(
        reason.ends_with("no xxxxxx for /a?op=OPEN&delegation=xxxxxx here"),
        "{reason}"
    );
}

#[tokio::test]
async fn an_error_page_that_quotes_the_headers_is_redacted() {
    let (hdfs, client) = behind(knox());
    client.status("/a").await.unwrap();
    let basic = hdfs.calls()[0].header("authorization").unwrap().to_owned();
    let page = format!("{basic}, KNOXSESSIONID=1; Authorization: Negotiate YII=");
    hdfs.inject("GETFILESTATUS", NameNode, Fault::Page(500, page));
    let reason = client.status("/a").await.unwrap_err().reason;
    let masked = "Basic xxxxxx, KNOXSESSIONID=xxxxxx; Authorization: Negotiate xxxxxx";
    assert!(reason.ends_with(masked), "{reason}");
}

#[tokio::test]
async fn a_password_that_occurs_in_an_answer_does_not_spoil_it() {
    let (user, password) = ("me".into(), "1234".into());
    let (hdfs, client) = behind(Front::Knox { user, password });
    hdfs.write("/a", &[0; 1234]);
    assert_eq!(client.probe("/a").await, Ok(Probe::Closed(1234)));
}

#[tokio::test]
async fn a_session_cookie_is_sent_back_with_the_password() {
    let (hdfs, client) = behind(knox());
    create(&client, "/a").await;
    let calls = hdfs.calls();
    let cookies = Vec::from_iter(calls.iter().map(|call| call.header("cookie")));
    assert_eq!(cookies, [None, Some("KNOXSESSIONID=1")]);
}

#[tokio::test]
async fn a_token_file_is_read_again_when_its_token_is_refused() {
    let (hdfs, file) = (SimHdfs::start(), tempfile::NamedTempFile::new().unwrap());
    hdfs.write("/a", b"");
    std::fs::write(&file, "first").unwrap();
    let client = client_with(&hdfs, |s| s.login = Login::TokenFile(file.path().into()));
    client.status("/a").await.unwrap();
    std::fs::write(&file, "second").unwrap();
    let refusal = Fault::Exception("InvalidToken", "token is expired".into());
    hdfs.inject("GETFILESTATUS", NameNode, refusal);
    until(async || client.status("/a").await.is_ok()).await;
    let calls = hdfs.calls();
    assert_eq!(calls[0].parameter("delegation"), Some("first"));
    assert_eq!(calls[2].parameter("delegation"), Some("second"));
    assert_eq!(calls[2].parameter("user.name"), None);
}

/// Relays each connection to where its first request points, and keeps the head of that request.
async fn proxy() -> (Url, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://u:p%40ss@{}", listener.local_addr().unwrap());
    let heads = Arc::new(Mutex::new(Vec::new()));
    let kept = heads.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(near.read_u8().await.unwrap().into());
            }
            kept.lock().push(head.clone());
            let target = head.split(' ').nth(1).unwrap().replace("http://", "");
            let mut far = TcpStream::connect(target.split('/').next().unwrap())
                .await
                .unwrap();
            match head.starts_with("CONNECT") {
                true => near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap(),
                false => far.write_all(head.as_bytes()).await.unwrap(),
            }
            tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    (url.parse().unwrap(), heads)
}

#[tokio::test]
async fn both_hops_go_through_the_proxy_with_its_login() {
    let (secure, trust) = encrypted();
    for (hdfs, method) in [(SimHdfs::start(), "PUT http://"), (secure, "CONNECT ")] {
        let (url, heads) = proxy().await;
        let client = client_with(&hdfs, |s| {
            (s.proxy, s.tls) = (Some(url), Some(trust.clone()))
        });
        assert_eq!(create(&client, "/a").await, Upload::Accepted);
        assert_eq!(hdfs.read("/a").unwrap(), b"data");
        let heads = heads.lock();
        assert_eq!(heads.len(), 2);
        let is_proper = |head: &String| head.starts_with(method) && head.contains("dTpwQHNz");
        assert!(heads.iter().all(is_proper), "{heads:?}");
    }
}
