//! The client against servers on loopback that misbehave.

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;
use crate::model::Model;
use crate::tests::definition;
use crate::thrift::{Message, REPLY};

#[derive(Clone, Copy)]
enum Server {
    Healthy,
    Silent,
    /// It takes the login, and hangs up at the next call.
    Breaking,
    Sending(&'static [u8]),
}

async fn start(server: Server) -> Address {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    tokio::spawn(async move {
        loop {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            while let Ok(mut message) = Message::read(&mut socket).await {
                message.body = Model::default().answer(&message.method, &message.body);
                message.kind = REPLY;
                let answer = match server {
                    Server::Silent => continue,
                    Server::Breaking if message.method != "set_ugi" => break,
                    Server::Sending(bytes) => bytes.to_vec(),
                    Server::Healthy | Server::Breaking => message.encode(),
                };
                socket.write_all(&answer).await.unwrap();
            }
        }
    });
    address
}

async fn client(servers: &[Server], timeout: Duration) -> Client {
    let mut addresses = Vec::new();
    for server in servers {
        addresses.push(start(*server).await);
    }
    let settings = Settings {
        addresses,
        connect_timeout: timeout,
        call_timeout: timeout,
    };
    Client::new(settings, Login::Simple("me".to_owned()))
}

async fn inspect(client: &Client) -> Result<(), Error> {
    let mut session = client.connect().await?;
    definition("a").inspect(&mut *session).await.map(drop)
}

const PATIENT: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_server_that_fails_at_the_login_or_later_is_passed_over() {
    let web_server = Server::Sending(b"HTTP/1.1 400 Bad Request\r\n\r\n");
    let client = client(&[web_server, Server::Breaking, Server::Healthy], PATIENT).await;
    let reason = inspect(&client).await.unwrap_err().to_string();
    assert_eq!(
        reason,
        format!("{}: it closed the connection", client.addresses()[1])
    );
    assert_eq!(inspect(&client).await, Ok(()));
    assert_eq!(inspect(&client).await, Ok(()));
}

#[tokio::test]
async fn silence_ends_at_the_deadline_with_advice() {
    let client = client(&[Server::Silent], Duration::from_millis(50)).await;
    let reason = inspect(&client).await.unwrap_err().to_string();
    assert!(reason.contains("no answer within 50ms"), "{reason}");
}

#[tokio::test]
async fn an_answer_that_is_huge_foreign_or_a_failure_is_named() {
    let cases: [(&[u8], &str); 4] = [
        (b"\x80\x01\0\x02\x7f\xff\xff\xff", "is over 16 MiB"),
        (
            b"\x04\0\0\0\x13Invalid status -128",
            "hive.metastore.sasl.enabled",
        ),
        (
            b"\x80\x01\0\x02\0\0\0\0\0\0\0\x09\0",
            "belongs to another call",
        ),
        (
            b"\x80\x01\0\x03\0\0\0\0\0\0\0\x01\x0b\0\x01\0\0\0\x05no\nat\0",
            "failed in set_ugi: no",
        ),
    ];
    for (answer, expected) in cases {
        let client = client(&[Server::Sending(answer)], PATIENT).await;
        let reason = inspect(&client).await.unwrap_err().to_string();
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn an_address_is_read_as_people_write_it() {
    for text in [
        "thrift://a.b:9083",
        " THRIFT://A.b:9083/",
        "a.b",
        "a.b:9083",
    ] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), "a.b:9083");
    }
    assert_eq!("[::1]:1".parse::<Address>().unwrap().to_string(), "[::1]:1");
    for text in [
        "",
        "jdbc:hive2://a:10000",
        "http://a",
        "a:1 b:1",
        "a;b",
        "u@a",
        "a:x",
    ] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
}
