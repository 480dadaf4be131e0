"""A real Apache Knox, with HTTPS and one user, in front of one NameNode."""

import os
import subprocess
import zipfile
from pathlib import Path

from .cluster import USER, write_site
from .process import LOOPBACK, PATIENCE, Process, free_port
from .secure import Authority

PASSWORD = "knox-password-7391"

_MASTER_SECRET = "only-for-tests"


class Knox(Process):
    def __init__(self, home: Path, namenode: str) -> None:
        self.port = free_port()
        self.authority = Authority(home / "tls")
        jars = (Path(os.environ["LOGCHUTE_TEST_KNOX"]) / "classpath").read_text()
        definitions = next(jar for jar in jars.split(":") if "service-definitions" in jar)
        with zipfile.ZipFile(definitions) as archive:
            names = [name for name in archive.namelist() if name.startswith("services/webhdfs/")]
            archive.extractall(home / "data", names)
        for name in ("topologies", "descriptors", "shared-providers"):
            (home / "conf" / name).mkdir(parents=True)
        (home / "conf/topologies/default.xml").write_text(_topology(namenode))
        site = {
            "gateway.host": LOOPBACK,
            "gateway.port": self.port,
            "gateway.httpclient.socketTimeout": f"{PATIENCE:.0f}s",
            "gateway.tls.keystore.type": "pkcs12",
            "gateway.tls.keystore.path": self.authority.key_store("knox", _MASTER_SECRET),
            "gateway.tls.key.alias": "knox",
        }
        write_site(home / "conf/gateway-site.xml", site)
        # Knox's distribution supplies this, and its jars do not.
        (services := home / "classes/META-INF/services").mkdir(parents=True)
        package = "org.apache.knox.gateway.services"
        (services / f"{package}.GatewayServices").write_text(f"{package}.DefaultGatewayServices")

        java = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        java += [f"-DGATEWAY_HOME={home}", f"-Djava.io.tmpdir={home}"]
        # Knox 2.0 is made for Java 11.
        java += ["-Dcom.sun.xml.bind.v2.bytecode.ClassTailor.noOptimize=true"]
        java += ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
        env = {"CLASSPATH": f"{home / 'classes'}:{jars}"}
        cli = ["org.apache.knox.gateway.util.KnoxCLI", "create-master", "--master", _MASTER_SECRET]
        subprocess.run([*java, *cli], env=os.environ | env, cwd=home, check=True)
        super().__init__([*java, "org.apache.knox.gateway.GatewayServer"], home / "knox.log", env)

    def start(self) -> None:
        super().start()
        self.wait_for_port(self.port)

    @property
    def conf(self) -> str:
        """The lines of a `<match>` that write through it."""
        return f"""
            gateway_url https://localhost:{self.port}/gateway/default
            ssl_ca_file {self.authority.certificate}
            username {USER}
            password {PASSWORD}
        """


def _topology(namenode: str) -> str:
    return f"""\
<topology>
  <gateway>
    <provider>
      <role>authentication</role><name>ShiroProvider</name><enabled>true</enabled>
      <param><name>users.{USER}</name><value>{PASSWORD}</value></param>
      <param><name>urls./**</name><value>authcBasic</value></param>
    </provider>
    <provider>
      <role>identity-assertion</role><name>Default</name><enabled>true</enabled>
      <param><name>hadoop.proxyuser.impersonation.enabled</name><value>true</value></param>
      <param><name>hadoop.proxyuser.{USER}.users</name><value>*</value></param>
      <param><name>hadoop.proxyuser.{USER}.hosts</name><value>*</value></param>
    </provider>
  </gateway>
  <service><role>WEBHDFS</role><url>http://{namenode}/webhdfs</url></service>
</topology>
"""
