"""Real `logger` and rsyslog as senders, over each transport."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.collector import webhdfs
from harness.process import LOOPBACK, PATIENCE, Process, free_port
from harness.secure import Authority

# So few datagrams fit in any receive buffer, and so none is dropped on a busy machine.
COUNTS = {"udp": 100, "tcp": 2000, "tls": 2000}
FRAMINGS = [("udp", "traditional"), ("tcp", "traditional"), ("tcp", "octet_count")]


def lines_for(transport):
    return [f"line {n}: größe [x]" for n in range(COUNTS[transport])]


def run_logger(port, lines, *options):
    if not shutil.which("logger"):
        pytest.skip("install util-linux's `logger` (bsdutils) to run this test")
    command = ["logger", "--server", LOOPBACK, "--port", str(port), *options]
    command += ["--tag", "shop", "--priority", "local3.warning"]
    text = "".join(f"{line}\n" for line in lines)
    subprocess.run(command, input=text.encode(), check=True, timeout=PATIENCE)


@pytest.fixture
def receive(shared, folder, collect):
    """Starts a collector. Gives its syslog port, and a check that these lines have landed once."""

    def start(transport, framing, tls=""):
        port = free_port()
        source = f"""
            <source>
              @type syslog
              bind {LOOPBACK}
              port {port}
              tag app
              frame_type {framing}
              <transport {transport}>
                {tls}
              </transport>
              <parse>
                message_format auto
              </parse>
            </source>
        """
        collector = collect(source + webhdfs(shared.conf, folder + "/${tag}.log", keys="tag"))

        def check(lines):
            collector.wait_for("all lines", lambda: collector.events("written") >= len(lines))
            collector.drain()
            [(path, content)] = shared.hdfs.contents(folder).items()
            assert path.endswith("app.local3.warn.log")
            records = [json.loads(line) for line in content.splitlines()]
            assert [(it["ident"], it["message"]) for it in records] == [
                ("shop", line) for line in lines
            ]
            assert collector.metric("warnings_total") == 0

        return port, check

    return start


@pytest.mark.parametrize("standard", ["--rfc3164", "--rfc5424"])
@pytest.mark.parametrize(("transport", "framing"), FRAMINGS)
def test_logger_delivers(receive, transport, framing, standard):
    port, check = receive(transport, framing)
    counted = ["--octet-count"] if framing == "octet_count" else []
    run_logger(port, lines_for(transport), f"--{transport}", standard, *counted)
    check(lines_for(transport))


def rsyslogd(needs_tls):
    """The command, from the unpacked packages in `RSYSLOG_ROOT` or else from the system."""
    root = Path(os.environ.get("RSYSLOG_ROOT", "/"))
    program = root / "usr/sbin/rsyslogd"
    needed = "lmnsd_ossl.so" if needs_tls else "imtcp.so"
    module = next(root.glob(f"usr/lib*/*/rsyslog/{needed}"), None)
    module = module or next(root.glob(f"usr/lib*/rsyslog/{needed}"), None)
    if not program.exists() or not module:
        pytest.skip("install rsyslog and rsyslog-openssl to run this test")
    return [program, "-M", f"{module.parent}/"]


@pytest.mark.parametrize(
    "template",
    ["RSYSLOG_TraditionalForwardFormat", "RSYSLOG_ForwardFormat", "RSYSLOG_SyslogProtocol23Format"],
)
@pytest.mark.parametrize(
    ("transport", "framing"), [*FRAMINGS, ("tls", "traditional"), ("tls", "octet_count")]
)
def test_rsyslog_delivers(receive, supervise, tmp_path, transport, framing, template):
    command = rsyslogd(needs_tls=transport == "tls")
    tls = files = driver = ""
    if transport == "tls":
        authority = Authority(tmp_path / "tls")
        certificate, key = authority.issue("collector")
        tls = f"""
            cert_path {certificate}
            private_key_path {key}
            ca_path {authority.certificate}
            client_cert_auth true
        """
        certificate, key = authority.issue("sender")
        files = f"""
            defaultNetstreamDriverCAFile="{authority.certificate}"
            defaultNetstreamDriverCertFile="{certificate}"
            defaultNetstreamDriverKeyFile="{key}"
        """
        driver = """
            streamDriver="ossl" streamDriverMode="1"
            streamDriverAuthMode="x509/name" streamDriverPermittedPeers="localhost"
        """
    port, check = receive(transport, framing, tls)
    own_port, conf = free_port(), tmp_path / "rsyslog.conf"
    conf.write_text(f"""
        global(workDirectory="{tmp_path}" {files})
        module(load="imtcp")
        input(type="imtcp" address="{LOOPBACK}" port="{own_port}")
        if $programname == "shop" then action(
          type="omfwd" target="{LOOPBACK}" port="{port}" template="{template}"
          protocol="{"udp" if transport == "udp" else "tcp"}"
          tcp_framing="{"octet-counted" if framing == "octet_count" else "traditional"}"
          {driver}
        )
    """)
    command += ["-n", "-f", conf, "-i", tmp_path / "rsyslog.pid"]
    supervise(Process(command, tmp_path / "rsyslog.log")).wait_for_port(own_port)
    # Each template keeps the text as it is only if it arrives by the same standard.
    standard = "--rfc5424" if "Protocol23" in template else "--rfc3164"
    run_logger(own_port, lines_for(transport), "--tcp", standard)
    check(lines_for(transport))
