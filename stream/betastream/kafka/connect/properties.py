"""Reads Java's client.properties, and the JAAS line in it."""

import re
from fnmatch import fnmatchcase

from betastream.errors import BetastreamError

_JAAS_OPTIONS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
    "awsProfileName": "sasl.aws.profile",
    "awsRoleArn": "sasl.aws.role.arn",
    "awsRoleSessionName": "sasl.aws.role.session.name",
}
_HARMLESS_JAAS_OPTIONS = ("serviceName", "debug", "awsStsRegion", "awsDebugCreds", "awsMax*")
_EXTENSION = "extension_"


def security_lines(text: str) -> dict[str, str]:
    """The file's other lines are for other programs."""
    text = re.sub(r"^[ \t]*[#!].*", "", text, flags=re.M)
    text = re.sub(r"\\[ \t]*\n[ \t]*", "", text)
    lines = re.findall(r"^[ \t]*((?:security|ssl|sasl)\.[\w.]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", text, re.M)
    # Java writes `\:` and `\=`. librdkafka escapes nothing, and a secret of its may hold either.
    return {
        name: value if name.endswith(("password", "secret")) else re.sub(r"\\([:=])", r"\1", value)
        for name, value in lines
    }


def jaas_settings(line: str) -> dict[str, str]:
    """The options of `sasl.jaas.config`, under our names."""
    settings, extensions = {}, []
    for option, _, quoted, bare in re.findall(
        r"""([\w.]+)\s*=\s*(?:(["'])((?:\\.|.)*?)\2|([^\s;]+))""", line
    ):
        value = re.sub(r"\\(.)", r"\1", quoted or bare)
        if option in _JAAS_OPTIONS:
            settings[_JAAS_OPTIONS[option]] = value
        elif option.startswith(_EXTENSION):
            extensions.append(option.removeprefix(_EXTENSION) + "=" + value.replace(",", r"\,"))
        elif not any(fnmatchcase(option, pattern) for pattern in _HARMLESS_JAAS_OPTIONS):
            raise BetastreamError(
                f"the option {option} of sasl.jaas.config is not supported: docs/clusters.md lists ours"
            )
    return settings | ({"sasl.oauthbearer.extensions": ",".join(extensions)} if extensions else {})
