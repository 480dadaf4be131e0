//! Servers whose answers cannot be taken as they are.

use sim::Fault;
use sim::Hop::NameNode;

use super::*;

fn router() -> (SimHdfs, Client) {
    let (hdfs, client) = behind(Front::NameNode);
    hdfs.act_as_router();
    hdfs.write("/a", b"abc");
    (hdfs, client)
}

#[tokio::test]
async fn the_probe_finds_a_file_that_a_routers_truncate_calls_missing() {
    let (hdfs, client) = router();
    assert_eq!(client.probe("/a").await, Ok(Probe::Closed(3)));
    assert_eq!(client.probe("/b").await, Ok(Probe::Missing));
    hdfs.hold_lease("/a");
    assert_eq!(client.probe("/a").await, Ok(Probe::Open));
    hdfs.remove_operation("GET_BLOCK_LOCATIONS");
    let error = client.probe("/a").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_file_in_a_subcluster_that_is_down_is_not_missing() {
    let (hdfs, client) = router();
    let missing = || Fault::Exception("FileNotFoundException", "File does not exist".into());
    let down = Fault::Exception("RetriableException", "No namenodes available".into());
    hdfs.inject("GETFILESTATUS", NameNode, missing());
    hdfs.inject("GET_BLOCK_LOCATIONS", NameNode, down);
    let error = client.status("/a").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::NoNameNode);

    hdfs.inject("GETFILESTATUS", NameNode, missing());
    assert_eq!(client.status("/a").await.unwrap().unwrap().length, 3);
}

#[tokio::test]
async fn a_gateway_that_refuses_the_second_witness_is_still_of_use() {
    let (hdfs, client) = behind(knox());
    hdfs.inject("GET_BLOCK_LOCATIONS", NameNode, Fault::Page(403, "".into()));
    hdfs.inject("SETTIMES", NameNode, Fault::Page(405, "".into()));
    assert_eq!(client.status("/a").await, Ok(None));
    assert_eq!(client.verify_active("/a").await, Ok(()));
}

#[tokio::test]
async fn a_rename_through_a_router_hides_no_file() {
    let (hdfs, client) = router();
    hdfs.write("/b", b"");
    let before = hdfs.files();
    let error = client.rename("/a", "/b").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::AlreadyExists);
    let error = client.replace("/a", "/b").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported);
    assert_eq!(hdfs.files(), before);
}

/// The first NameNode is deposed, and knows `/a` at 3 of its 6 bytes and `/d/new` not at all.
fn deposed() -> SimHdfs {
    let hdfs = start(|options| options.namenodes = 2);
    hdfs.write("/a", b"abc");
    hdfs.depose(0, 1);
    hdfs.write("/a", b"def");
    hdfs.write("/d/new", b"abcdef");
    hdfs
}

#[tokio::test]
async fn a_deposed_namenode_is_found_out_by_a_change_or_by_the_other_one() {
    for path in ["/a", "/d/new"] {
        let hdfs = deposed();
        let alone = client_with(&hdfs, |settings| settings.namenodes.truncate(1));
        assert_ne!(alone.probe(path).await, Ok(Probe::Closed(6)));
        let error = alone.verify_active(path).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::NoNameNode);

        let hdfs = deposed();
        hdfs.remove_operation("SETTIMES");
        let client = client(&hdfs);
        assert_ne!(client.probe(path).await, Ok(Probe::Closed(6)));
        client.verify_active(path).await.unwrap();
        assert_eq!(client.probe(path).await, Ok(Probe::Closed(6)));
    }
}

#[tokio::test]
async fn a_file_that_a_deposed_namenode_does_not_know_is_deleted() {
    let hdfs = deposed();
    assert_eq!(client(&hdfs).delete("/d/new").await, Ok(true));
}

#[tokio::test]
async fn a_failover_does_not_lead_back_to_a_deposed_namenode() {
    let hdfs = deposed();
    let client = client_with(&hdfs, |settings| settings.namenodes.reverse());
    client.verify_active("/a").await.unwrap();
    hdfs.inject("TRUNCATE", NameNode, Fault::LostRequest);
    let error = client.probe("/a").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::NoNameNode);
    assert_eq!(client.probe("/a").await, Ok(Probe::Closed(6)));
}

#[tokio::test]
async fn plus_and_percent_survive_a_server_that_decodes_twice() {
    let (hdfs, client) = behind(Front::NameNode);
    hdfs.decode_paths_twice();
    let path = "/UTC+9/a b%41東京";
    assert_eq!(create(&client, path).await, Upload::Accepted);
    let appended = write(&client, WriteOp::Append, path, b"more").await;
    assert_eq!(appended, Upload::Accepted);
    assert_eq!(hdfs.paths(), [path]);
    assert_eq!(client.status(path).await.unwrap().unwrap().length, 8);
    assert_eq!(client.read(path, 3, 2).await.unwrap(), b"am");
    client.rename(path, "/UTC+9/+").await.unwrap();
    assert_eq!(client.list("/UTC+9").await.unwrap()[0].name, "+");
}

#[tokio::test]
async fn a_redirect_never_takes_a_bare_plus_to_a_datanode() {
    let (_hdfs, client) = behind(Front::NameNode);
    let location = client.locate(WriteOp::Create, "/a+b").await.unwrap();
    assert_eq!(location.url.path(), "/webhdfs/v1/a%2Bb");
}

#[tokio::test]
async fn a_huge_folder_is_listed_in_pages_or_as_it_arrives() {
    let hdfs = SimHdfs::start();
    let names = Vec::from_iter((0..4500).map(|n| format!("{n:05}]{}", "東".repeat(80))));
    for name in &names {
        hdfs.write(&format!("/d/{name}"), b"");
    }
    let listed = async || {
        let entries = client(&hdfs).list("/d").await.unwrap();
        Vec::from_iter(entries.into_iter().map(|entry| entry.name))
    };
    assert_eq!(listed().await, names);
    assert_eq!(hdfs.count("LISTSTATUS_BATCH", NameNode), 5);
    assert_eq!(hdfs.count("LISTSTATUS", NameNode), 0);
    hdfs.act_as_router();
    assert_eq!(listed().await, names);
}

#[tokio::test]
async fn a_folder_that_comes_as_one_huge_page_is_listed_whole() {
    let (hdfs, client) = behind(Front::HttpFs);
    hdfs.write("/d/a", b"");
    let page = format!(r#"{{"DirectoryListing":"{}"}}"#, "x".repeat(33 << 20));
    hdfs.inject("LISTSTATUS_BATCH", NameNode, Fault::Page(200, page));
    assert_eq!(client.list("/d").await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_listing_that_repeats_itself_or_breaks_off_is_an_error() {
    let (hdfs, client) = behind(Front::NameNode);
    let file = r#"{"pathSuffix":"a","length":0,"type":"FILE"}"#;
    let page = format!(
        r#"{{"DirectoryListing":{{"remainingEntries":1,
        "partialListing":{{"FileStatuses":{{"FileStatus":[{file}]}}}}}}}}"#
    );
    for _ in 0..2 {
        hdfs.inject("LISTSTATUS_BATCH", NameNode, Fault::Page(200, page.clone()));
    }
    let error = client.list("/d").await.unwrap_err();
    assert!(error.reason.contains("same page"), "{error}");

    hdfs.act_as_router();
    let files = format!("{file},").repeat(50_000);
    let cut = format!(r#"{{"FileStatuses":{{"FileStatus":[{files}"#);
    hdfs.inject("LISTSTATUS", NameNode, Fault::Page(200, cut));
    let error = client.list("/d").await.unwrap_err();
    assert!(error.reason.contains("not a whole listing"), "{error}");
}

#[tokio::test]
async fn knox_gets_do_as_in_its_own_spelling_on_both_hops() {
    let hdfs = start(|options| options.front = knox());
    let client = client_with(&hdfs, |settings| {
        settings.login = Login::Password(PASSWORD.into());
        settings.doas = Some("etl".into());
    });
    create(&client, "/a").await;
    let calls = hdfs.calls();
    let users = Vec::from_iter(calls.iter().map(|call| call.parameter("doAs")));
    assert_eq!(users, [Some("etl"); 2]);
}
