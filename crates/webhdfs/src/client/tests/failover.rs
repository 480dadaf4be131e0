use sim::{Hop::NameNode, Role};

use super::*;
use crate::client::Role::{Active, Standby};

fn cluster(namenodes: usize) -> SimHdfs {
    let hdfs = start(|options| options.namenodes = namenodes);
    hdfs.write("/a", b"abc");
    hdfs
}

fn address(hdfs: &SimHdfs, index: usize) -> Option<String> {
    hdfs.namenode().split(',').nth(index).map(str::to_owned)
}

#[tokio::test]
async fn all_clones_follow_the_active_namenode_round_the_ring() {
    let hdfs = cluster(3);
    let (client, order) = (client(&hdfs), [0, 1, 2, 0, 2, 1, 0]);
    for (failovers, active) in order.into_iter().enumerate() {
        hdfs.fail_over_to(active);
        let status = client.clone().status("/a").await.unwrap();
        assert_eq!(status.unwrap().length, 3);
        let view = client.cluster_status();
        assert_eq!(view.active, address(&hdfs, active));
        assert_eq!(view.failovers, failovers as u64);
    }
}

#[tokio::test]
async fn only_the_active_namenode_is_believed() {
    let hdfs = cluster(6);
    hdfs.fail_over_to(5);
    hdfs.set_role(0, Role::Observer);
    hdfs.set_role(1, Role::Starting);
    hdfs.set_role(2, Role::Hung);
    hdfs.set_running(NameNode, 3, false);
    let client = client_with(&hdfs, |s| s.stall_timeout = Duration::from_secs(3));
    assert!(client.status("/a").await.unwrap().is_some());
    let asked = hdfs.calls().len();
    assert_eq!(client.probe("/a").await, Ok(Probe::Closed(3)));
    assert_eq!(hdfs.calls().len(), asked + 1);
}

#[tokio::test]
async fn a_standbys_redirect_does_not_make_it_the_active_one() {
    let hdfs = cluster(2);
    hdfs.fail_over_to(1);
    let client = client(&hdfs);
    assert_eq!(create(&client, "/b").await, Upload::Accepted);
    assert_eq!(client.cluster_status().active, address(&hdfs, 1));
}

#[tokio::test]
async fn without_an_active_namenode_one_round_is_made_and_each_reason_given() {
    let hdfs = cluster(3);
    let client = client(&hdfs);
    client.probe("/a").await.unwrap();
    hdfs.set_running(NameNode, 0, false);
    let error = client.probe("/a").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::NoNameNode);
    assert_eq!(error.reason.matches("state standby").count(), 2, "{error}");
    assert_eq!(hdfs.count("TRUNCATE", NameNode), 3);
    assert_eq!(client.cluster_status().active, None);
}

#[tokio::test]
async fn safe_mode_is_the_active_namenodes_answer() {
    let hdfs = cluster(2);
    hdfs.set_safe_mode(true);
    let client = client(&hdfs);
    let error = client.probe("/a").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::SafeMode);
    assert!(client.status("/a").await.unwrap().is_some());
    assert!(hdfs.calls().iter().all(|call| call.server == 0));
}

#[tokio::test]
async fn another_gateway_takes_over_from_one_that_is_down_or_cut_off() {
    let hdfs = start(|options| (options.namenodes, options.front) = (3, Front::HttpFs));
    let client = client_with(&hdfs, |settings| settings.httpfs = true);
    hdfs.set_running(NameNode, 0, false);
    let cut_off = sim::Fault::Exception("ConnectException", "Call From a to b failed".into());
    hdfs.inject("CREATE", NameNode, cut_off);
    assert_eq!(create(&client, "/a").await, Upload::Accepted);
    assert_eq!(hdfs.calls().pop().unwrap().server, 2);
}

#[tokio::test]
async fn a_server_is_a_standby_by_its_exception_and_not_by_a_host_name() {
    let hdfs = cluster(3);
    hdfs.set_role(2, Role::Observer);
    let client = client(&hdfs);
    let roles = Vec::from_iter(client.roles().await.into_iter().map(|(_, role)| role));
    assert_eq!(roles, [Active, Standby, Standby].map(Ok));

    let (hdfs, client) = behind(Front::HttpFs);
    let message = "Call From gateway to Standby1:8020 failed".into();
    hdfs.inject(
        "TRUNCATE",
        NameNode,
        sim::Fault::Exception("ConnectException", message),
    );
    let (_, role) = client.roles().await.remove(0);
    assert_eq!(role.unwrap_err().kind, ErrorKind::NoNameNode);
}
