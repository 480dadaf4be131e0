"""A Kafka broker with TLS, SCRAM, PLAIN, a real MIT KDC, and ACLs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from .cluster import USER
from .kafka import Broker
from .secure import REALM, TICKET_SECONDS, Authority, Kdc

PASSWORD = "s3cret-of-the-tests"
# Has only the rights that a test gives it. `USER` has all.
LIMITED = "limited"

_SASL = "org.apache.kafka.common.security"


class SecureBroker(Broker):
    """Listens for `TLS`, `MUTUAL` TLS, and SASL over `SASL_SSL` and `SASL_PLAINTEXT`."""

    def __init__(self, folder: Path) -> None:
        self.kdc = Kdc(folder / "kdc")
        self.authority = Authority(folder / "tls")
        self.principal = f"{USER}@{REALM}"
        self.keytab = folder / f"{USER}.keytab"
        self.kdc.add_principal(self.principal, self.keytab, TICKET_SECONDS)
        self.kdc.add_principal("kafka/localhost", folder / "kafka.keytab")
        logins = {
            "plain": f"{_SASL}.plain.PlainLoginModule required "
            f'user_{USER}="{PASSWORD}" user_{LIMITED}="{PASSWORD}";',
            "scram-sha-256": f"{_SASL}.scram.ScramLoginModule required;",
            "scram-sha-512": f"{_SASL}.scram.ScramLoginModule required;",
            "gssapi": "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true "
            f'storeKey=true keyTab="{folder / "kafka.keytab"}" principal="kafka/localhost";',
        }
        settings = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN={USER}",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": self.authority.key_store("localhost", PASSWORD),
            "ssl.keystore.password": PASSWORD,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
            "sasl.kerberos.service.name": "kafka",
            **{
                f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
                for listener in ("sasl_ssl", "sasl_plaintext")
                for mechanism, login in logins.items()
            },
        }
        super().__init__(folder, settings)
        # Kerberos knows the broker by its name.
        advertised = [f"{it}://{self.address(it)}" for it in self.ports if it != "CONTROLLER"]
        self._settings["advertised.listeners"] = ",".join(advertised)

    def __enter__(self) -> Self:
        self.kdc.start()
        self.kdc.wait_for_port(self.kdc.port)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.kdc.kill()

    def address(self, listener: str) -> str:
        return f"localhost:{self.ports[listener]}"

    def allow(self, right: str, kind: str, name: str) -> None:
        """Gives `LIMITED` a right. A name that ends in a dot is a prefix."""
        pattern = ResourcePatternType["PREFIXED" if name.endswith(".") else "LITERAL"]
        who, operation = f"User:{LIMITED}", AclOperation[right.upper()]
        resource = ResourceType[kind.upper()]
        acl = AclBinding(resource, name, pattern, who, "*", operation, AclPermissionType.ALLOW)
        for done in self.kafka.admin.create_acls([acl]).values():
            done.result()

    def _listeners(self) -> dict[str, str]:
        sasl = {name: name for name in ("SASL_SSL", "SASL_PLAINTEXT")}
        return {**super()._listeners(), "TLS": "SSL", "MUTUAL": "SSL", **sasl}

    def _jvm_options(self) -> Sequence[str]:
        return [f"-Djava.security.krb5.conf={self.kdc.conf_path}"]

    def _format_options(self) -> Sequence[str]:
        return [
            f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)
        ]
