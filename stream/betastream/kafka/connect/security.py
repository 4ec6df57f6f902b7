"""TLS and SASL settings, under the names that Kafka's own clients give them."""

import os
import ssl
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from betastream.errors import BetastreamError
from betastream.kafka.connect.properties import jaas_settings, security_lines

SETTINGS = {
    "security.protocol": "PLAINTEXT (the default), SSL, SASL_SSL or SASL_PLAINTEXT.",
    "ssl.ca.location": "A PEM file of the authorities to trust, in place of the system's.",
    "ssl.certificate.location": "A PEM file with our certificate, for mutual TLS.",
    "ssl.key.location": "A PEM file with its key, if that is not in the same file.",
    "ssl.endpoint.identification.algorithm": "https (the default) checks the broker's name; none does not.",
    "ssl.enabled.protocols": "TLSv1.3 refuses TLS 1.2. The default is TLSv1.2,TLSv1.3.",
    "sasl.mechanism": "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.",
    "sasl.username": "For PLAIN and SCRAM.",
    "sasl.oauthbearer.token.endpoint.url": "https://... grants tokens; file:///... holds one.",
    "sasl.oauthbearer.client.id": "Our name at the token endpoint.",
    "sasl.oauthbearer.scope": "The scope to ask it for.",
    "sasl.oauthbearer.extensions": "KEY=VALUE pairs to send with the token, comma-separated.",
    "sasl.aws.region": "For AWS_MSK_IAM, if neither the broker's name nor AWS_REGION gives it.",
    "sasl.aws.profile": "The AWS profile to sign with, in place of the default credentials.",
    "sasl.aws.role.arn": "A role to assume with the default credentials.",
    "sasl.aws.role.session.name": "The name of that session. The default is betastream.",
}
SECRETS = ("sasl.password", "ssl.key.password", "sasl.oauthbearer.client.secret")
MSK_IAM = "AWS_MSK_IAM"

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", MSK_IAM)
# Ours are librdkafka's names. These are the Java client's, where they differ.
_ALIASES = {
    "sasl.mechanisms": "sasl.mechanism",
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.keystore.location": "ssl.certificate.location",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}
# They tune other clients, or tell them how to do what we do in one way only. None narrows whom we trust.
_HARMLESS = (
    "security.providers",
    "ssl.protocol",
    "ssl.provider",
    "ssl.*store.type",
    "ssl.*store.password",
    "ssl.*manager.algorithm",
    "ssl.secure.random.implementation",
    "sasl.*.callback.handler.class",
    "sasl.login.*",
    "sasl.kerberos.*",
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.header.urlencode",
    "sasl.oauthbearer.jwt.*.class",
    # These are for a broker, which checks the token.
    "sasl.oauthbearer.clock.skew.seconds",
    "sasl.oauthbearer.expected.*",
    "sasl.oauthbearer.jwks.*",
    "sasl.oauthbearer.*.claim.name",
)


class Security:
    """Checked settings. Each secret may instead be given as a file, under its name followed by `.file`."""

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        self._settings = _canonical(settings or {})
        self.protocol = self._choice("security.protocol", _PROTOCOLS, "PLAINTEXT")
        for family in ("ssl", "sasl"):
            unused = [name for name in self._settings if name.startswith(family)]
            if unused and family.upper() not in self.protocol:
                raise BetastreamError(
                    f"{unused[0]} is set, but security.protocol is {self.protocol}, which would not use it"
                )
        self.mechanism = self._choice("sasl.mechanism", _MECHANISMS) if "SASL" in self.protocol else None
        self.tls = self._tls_context() if "SSL" in self.protocol else None

    def __repr__(self) -> str:
        return f"Security({self.protocol}, {self.mechanism})"

    @classmethod
    def gather(cls, given: Mapping[str, str], properties: Path | None = None) -> Security:
        """What is given, over the environment, over a client.properties file."""
        names = [*SETTINGS, *SECRETS, *(f"{secret}.file" for secret in SECRETS)]
        environment = {name: value for name in names if (value := os.environ.get(variable(name)))}
        from_file = security_lines(_read(properties, str(properties))) if properties else {}
        return cls(_canonical(from_file) | _canonical(environment) | _canonical(given))

    def get(self, name: str) -> str | None:
        return self._settings.get(name)

    def require(self, name: str) -> str:
        if value := self.get(name):
            return value
        or_file = f" or {variable(name)}_FILE" if name in SECRETS else ""
        raise BetastreamError(f"{name} is needed: set {variable(name)}{or_file}")

    def _choice(self, name: str, choices: tuple[str, ...], default: str = "") -> str:
        value = self._settings.get(name, default).upper()
        if value not in choices:
            raise BetastreamError(f"{name} must be one of {', '.join(choices)}")
        return value

    def _tls_context(self) -> ssl.SSLContext:
        authorities = self.get("ssl.ca.location")
        try:
            context = ssl.create_default_context(cafile=authorities)
        except OSError as error:
            cause = "it must hold PEM certificates" if isinstance(error, ssl.SSLError) else error.strerror
            raise BetastreamError(f"cannot use ssl.ca.location {authorities}: {cause}") from None
        # Strict checking refuses certificates that keytool and Kafka's own guide make.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if "TLSv1.2" not in (self.get("ssl.enabled.protocols") or "TLSv1.2"):
            context.minimum_version = ssl.TLSVersion.TLSv1_3
        # Java spells `none` as an empty value.
        if self.get("ssl.endpoint.identification.algorithm") == "":
            context.check_hostname = False
        else:
            check = self._choice("ssl.endpoint.identification.algorithm", ("HTTPS", "NONE"), "https")
            context.check_hostname = check == "HTTPS"
        if self.get("ssl.certificate.location") or self.get("ssl.key.location"):
            self._load_certificate(context)
        return context

    def _load_certificate(self, context: ssl.SSLContext) -> None:
        certificate, key = self.require("ssl.certificate.location"), self.get("ssl.key.location")
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, self.get("ssl.key.password") or "")
        except OSError as error:
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = "they must be a matching pair in PEM, with ssl.key.password if the key has one"
            raise BetastreamError(
                f"cannot use the certificate in {certificate} with the key in {key or certificate}: {cause}"
            ) from None


def variable(setting: str) -> str:
    return "BETASTREAM_" + setting.upper().replace(".", "_")


def _canonical(settings: Mapping[str, str]) -> dict[str, str]:
    """The settings under our names, with the files of secrets read."""
    known = {}
    for name, value in settings.items():
        name = _ALIASES.get(name, name)
        if name in SETTINGS or name in SECRETS:
            known[name] = value
        elif (secret := name.removesuffix(".file")) in SECRETS:
            # The path is not repeated, in case the secret itself was put there.
            known[secret] = _read(Path(value), f"the file that {name} names").rstrip("\r\n")
        elif name == "sasl.jaas.config":
            known |= jaas_settings(value)
        elif not any(fnmatchcase(name, pattern) for pattern in _HARMLESS):
            raise BetastreamError(f"the Kafka setting {name} is not supported: docs/clusters.md lists ours")
    if settings.get("sasl.login.callback.handler.class", "").startswith("software.amazon.msk.auth.iam."):
        known["sasl.mechanism"] = MSK_IAM
    return known


def _read(path: Path, title: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BetastreamError(f"cannot read {title}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BetastreamError(f"cannot read {title}: it is not UTF-8 text") from None
