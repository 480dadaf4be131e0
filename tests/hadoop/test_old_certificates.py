"""Handshakes with OpenSSL servers whose certificates are old. No cluster is needed."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
from harness.collector import webhdfs
from harness.diagnosis import check
from harness.process import LOOPBACK

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
RSA_2048, RSA_1024 = "rsa:2048", "rsa:1024"
P_521 = "ec -pkeyopt ec_paramgen_curve:P-521"
# What `check` says once the handshake has succeeded.
ACCEPTED = "this is not WebHDFS"


@pytest.fixture
def listener():
    with socket.create_server((LOOPBACK, 0)) as listener:
        yield listener
        listener.shutdown(socket.SHUT_RDWR)


def serve(listener, context):
    with suppress(OSError):
        while True:
            peer, _ = listener.accept()
            with suppress(OSError), context.wrap_socket(peer, server_side=True) as stream:
                stream.recv(65536)
                stream.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")


@pytest.mark.parametrize(
    ("key", "version", "pinned", "unverified"),
    [
        (RSA_2048, TLS_1_2, ACCEPTED, ACCEPTED),
        (RSA_2048, TLS_1_3, ACCEPTED, ACCEPTED),
        (RSA_1024, TLS_1_2, "an RSA key of only 1024 bits", ACCEPTED),
        (RSA_1024, TLS_1_3, "an RSA key of only 1024 bits", ACCEPTED),
        (P_521, TLS_1_3, "a P-521 key", ACCEPTED),
        # In TLS 1.2 the server may use only a curve that the client has for key exchange.
        (P_521, TLS_1_2, "P-521", "P-521"),
    ],
)
def test_a_version_1_certificate_signed_with_sha1(
    listener, tmp_path, key, version, pinned, unverified
):
    for arguments in (
        f"req -new -noenc -newkey {key} -subj /CN=localhost -keyout key.pem -out request.pem",
        "x509 -req -sha1 -in request.pem -key key.pem -out cert.pem",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.maximum_version = version
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    threading.Thread(target=serve, args=(listener, context), daemon=True).start()

    def outcome(trust):
        server = f"namenode localhost:{listener.getsockname()[1]}\nssl true\n{trust}"
        [failure] = check(tmp_path, webhdfs(server, "/a.log"))
        return failure

    assert pinned in outcome(f"ssl_ca_file {tmp_path / 'cert.pem'}")
    assert unverified in outcome("ssl_verify_mode none")
    assert "openssl req" in outcome("")
