//! The client against the embedded WebHDFS.

mod failover;
mod misleading;
mod operations;
mod security;
mod slow_peers;
mod uploads;

use std::time::Duration;

use logchute_simhdfs::{self as sim, Front, Options, SimHdfs};

use super::{Client, Login, Settings};
use crate::{Body, Error, ErrorKind, Hdfs, Probe, Upload, WriteOp};

const PASSWORD: &str = "hunter2";

fn start(change: impl FnOnce(&mut Options)) -> SimHdfs {
    let mut options = Options::default();
    change(&mut options);
    SimHdfs::with(options).unwrap()
}

fn knox() -> Front {
    Front::Knox {
        user: "me".into(),
        password: PASSWORD.into(),
    }
}

fn client_with(hdfs: &SimHdfs, change: impl FnOnce(&mut Settings)) -> Client {
    let mut settings = Settings::new(hdfs.urls().iter().map(|u| u.parse().unwrap()).collect());
    settings.user = Some("me".into());
    change(&mut settings);
    Client::new(settings).unwrap()
}

fn client(hdfs: &SimHdfs) -> Client {
    client_with(hdfs, |_| {})
}

/// A cluster with a client that suits its front.
fn behind(front: Front) -> (SimHdfs, Client) {
    let hdfs = start(|options| options.front = front.clone());
    let client = client_with(&hdfs, |settings| match front {
        Front::NameNode => {}
        Front::HttpFs => settings.httpfs = true,
        Front::Knox { password, .. } => settings.login = Login::Password(password),
    });
    (hdfs, client)
}

fn every_front() -> [(SimHdfs, Client); 3] {
    [Front::NameNode, Front::HttpFs, knox()].map(behind)
}

fn body(bytes: &[u8]) -> Body {
    let pieces: Vec<_> = bytes.chunks(1 << 16).map(|p| Ok(p.to_vec())).collect();
    Box::new(pieces.into_iter())
}

async fn write(client: &Client, op: WriteOp, path: &str, bytes: &[u8]) -> Upload {
    let location = client.locate(op, path).await.unwrap();
    let length = bytes.len() as u64;
    client.upload(location, body(bytes), length).await
}

async fn create(client: &Client, path: &str) -> Upload {
    write(client, WriteOp::Create, path, b"data").await
}

/// How an upload ended, and its error.
fn ending(upload: Upload) -> (&'static str, Error) {
    match upload {
        Upload::Accepted => panic!("the upload was accepted"),
        Upload::NotSent(error) => ("not sent", error),
        Upload::Failed(error) => ("failed", error),
        Upload::Unanswered(error) => ("unanswered", error),
    }
}

fn verdict(upload: Upload) -> (&'static str, ErrorKind) {
    let (how, error) = ending(upload);
    (how, error.kind)
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let limit = Duration::from_secs(60);
    tokio::time::timeout(limit, waiting).await.unwrap();
}
