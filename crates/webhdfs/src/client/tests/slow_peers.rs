//! Peers that drip, never end, or have another time.

use std::time::SystemTime;

use reqwest::header::{DATE, HeaderMap};
use sim::Fault;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::*;
use crate::client::pace::Pace;
use crate::client::reply::Reply;

const READ_TIMEOUT: Duration = Duration::from_secs(1);
const DRIP: Duration = Duration::from_millis(50);

const LONG_BODY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n";

/// What a peer sends first, what it then repeats, and the pause between.
type Script = (&'static str, &'static [u8], Duration);

const SCRIPTS: [Script; 4] = [
    (LONG_BODY, b" ", DRIP),
    (LONG_BODY, &[b' '; 1 << 16], Duration::ZERO),
    ("HTTP/1.1 200 OK\r\nX: ", b"x", DRIP),
    ("", b"HTTP/1.1 100 Continue\r\n\r\n", DRIP),
];

/// The URL of a server that answers every request by `script`.
async fn serve((first, repeated, pause): Script) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let _ = stream.read(&mut [0; 4096]).await;
                let _ = stream.write_all(first.as_bytes()).await;
                while stream.write_all(repeated).await.is_ok() {
                    sleep(pause).await;
                }
            });
        }
    });
    url
}

/// Runs `test` for every script at once. Without a deadline of the client's it would never end.
async fn for_each_script(test: impl AsyncFn(String)) {
    let tests = SCRIPTS.map(async |script| test(serve(script).await).await);
    let all = futures_util::future::join_all(tests);
    timeout(Duration::from_secs(120), all).await.unwrap();
}

#[tokio::test]
async fn a_namenode_that_drips_or_never_ends_is_left_for_the_next() {
    for_each_script(async |url| {
        let hdfs = SimHdfs::start();
        let client = client_with(&hdfs, |settings| {
            settings.namenodes.insert(0, url.parse().unwrap());
            settings.stall_timeout = READ_TIMEOUT;
        });
        until(async || client.probe("/a").await == Ok(Probe::Missing)).await;
    })
    .await;
}

#[tokio::test]
async fn a_datanode_that_drips_or_never_ends_is_given_up() {
    for_each_script(async |url| {
        let hdfs = SimHdfs::start();
        let redirect = |op| hdfs.inject(op, sim::Hop::NameNode, Fault::Redirect(url.clone()));
        redirect("CREATE");
        let location = client(&hdfs).locate(WriteOp::Create, "/a").await.unwrap();
        let client = client_with(&hdfs, |settings| settings.stall_timeout = READ_TIMEOUT);
        let upload = client.upload(location, body(b"data"), 4).await;
        assert_eq!(verdict(upload), ("unanswered", ErrorKind::DataNode));

        (0..20).for_each(|_| redirect("OPEN"));
        let error = client.read("/a", 0, 4).await.unwrap_err();
        assert_eq!(error.hop, crate::Hop::DataNode, "{error}");
    })
    .await;
}

#[tokio::test]
async fn a_fast_start_buys_no_time_for_dripping() {
    let pace = Pace::start(READ_TIMEOUT);
    pace.note(1 << 30);
    let drip = async {
        for _ in 0..1000 {
            sleep(DRIP).await;
            pace.note(1);
        }
    };
    tokio::select! {
        reason = pace.overdue() => assert!(reason.contains("read_timeout")),
        () = drip => panic!("the transfer was never given up"),
    }
}

#[test]
fn a_lifetime_is_counted_from_the_servers_clock() {
    let year = Duration::from_secs(365 * 86_400);
    for time in [SystemTime::now() - year, SystemTime::now() + year] {
        let date = httpdate::fmt_http_date(time).parse().unwrap();
        let reply = Reply {
            status: reqwest::StatusCode::OK,
            headers: HeaderMap::from_iter([(DATE, date)]),
            body: Vec::new(),
            rest: None,
        };
        let apart = reply.server_time().duration_since(time);
        assert!(apart.unwrap_or_else(|before| before.duration()) <= Duration::from_secs(1));
    }
}
