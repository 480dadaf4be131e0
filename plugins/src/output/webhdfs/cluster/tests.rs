use logchute_core::testing;

use super::*;

fn configure(lines: &str) -> Result<Cluster, String> {
    let (section, context) = testing::section(&format!("<match **>\n{lines}\n</match>"));
    Cluster::configure(&section, &context).map_err(|_| testing::report(&section))
}

fn urls(lines: &str) -> Vec<String> {
    let namenodes = configure(lines).unwrap().client.namenodes;
    namenodes.into_iter().map(String::from).collect()
}

#[test]
fn every_way_to_name_a_cluster_gives_its_urls() {
    assert_eq!(urls("host a"), ["http://a:50070/"]);
    assert_eq!(urls("host '[::1]'\nport 1\nssl true"), ["https://[::1]:1/"]);
    assert_eq!(
        urls("namenode a:1, b:2\nstandby_namenode c:3,a:1"),
        ["http://a:1/", "http://b:2/", "http://c:3/"]
    );
    assert_eq!(
        urls("gateway_url https://k:1/gateway/x/webhdfs/v1/"),
        ["https://k:1/gateway/x"]
    );
}

#[test]
fn a_standby_beside_an_https_nameservice_is_reached_by_https() {
    let folder = tempfile::tempdir().unwrap();
    let site = r#"<configuration>
            <property name="dfs.nameservices" value="x"/>
            <property name="dfs.http.policy" value="HTTPS_ONLY"/>
            <property name="dfs.namenode.https-address" value="a:1"/>
            </configuration>"#;
    std::fs::write(folder.path().join("hdfs-site.xml"), site).unwrap();
    let folder = folder.path().display();
    let lines = format!("nameservice x\nhadoop_conf_dir {folder}\nstandby_namenode b:2");
    assert_eq!(urls(&lines), ["https://a:1/", "https://b:2/"]);
}

#[test]
fn the_identity_does_not_depend_on_order_or_scheme() {
    let one = configure("namenode b:2,a:1\nssl true").unwrap();
    let other = configure("host a\nport 1\nstandby_namenode b:2").unwrap();
    assert_eq!([one.identity(), other.identity()], ["a:1,b:2"; 2]);
}

#[test]
fn mistakes_are_refused_with_the_fix_and_without_the_secret() {
    for (lines, expected) in [
        ("", "name the cluster"),
        ("namenode http://a:1", "HOST:PORT"),
        ("namenode a:x", "HOST:PORT"),
        ("namenode a", "HOST:PORT"),
        ("namenode a:", "HOST:PORT"),
        ("host a\nstandby_namenode b", "HOST:PORT"),
        ("host a\nhttpfs true\nstandby_namenode b:1", "in `namenode`"),
        (
            "gateway_url https://k\nstandby_namenode b:1",
            "every gateway",
        ),
        ("gateway_url http://k\nssl true", "every URL"),
        ("gateway_url https://k,http://l", "every URL"),
        ("host a\nrenew_kerberos_delegation_token true", "an owner"),
        ("gateway_url knox", "expected a URL"),
        ("gateway_url https://u:hunter2@k/g", "not in the URL"),
        ("host a\npassword hunter2", "username"),
        ("host a\nkerberos true\npassword hunter2", "choose one"),
        ("host a\nproxy socks5://u:hunter2@p:1", "http://HOST:PORT"),
        ("host a\npermission 444", "owner must"),
        ("host a\nhdfs_block_size 1000", "multiple of 512"),
        ("host a\nread_timeout 0", "more than 0"),
        (
            "nameservice x\nhadoop_conf_dir /missing",
            "/missing/hdfs-site.xml",
        ),
    ] {
        let report = configure(lines).err().expect(lines);
        assert!(report.contains(expected), "{report}");
        assert!(!report.contains("hunter2"), "{report}");
    }
}
