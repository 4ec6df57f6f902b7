"""Compiles a Protobuf schema with protoc, since text is the one form that every registry gives."""

import errno
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from google.type import date_pb2

from betastream.errors import BetastreamError

_MAIN = "registered-schema.proto"
_TIMEOUT_S = 60
_BAD_NAME = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
# Older registries spell out the entries of a map with this option, which protoc keeps for itself.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")

# A schema may import these with no reference, as it may google/protobuf and google/type.
_CONFLUENTS = {
    "confluent/meta.proto": """
        syntax = "proto3";
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
            string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }
    """
    + "".join(
        f"extend google.protobuf.{of.title().replace('_', '')}Options {{ Meta {of}_meta = 1088; }}"
        for of in ("file", "message", "field", "enum", "enum_value")
    ),
    "confluent/type/decimal.proto": """
        syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
}


def compile_proto(text: str, imports: dict[str, str]) -> bytes:
    """A FileDescriptorSet that ends with `text`. It blocks. A fault of the schema is a ValueError."""
    # We know the well-known types by their definitions in protoc.
    imports = {name: each for name, each in imports.items() if not name.startswith("google/protobuf/")}
    try:
        with TemporaryDirectory() as folder:
            sources, compiled = Path(folder, "sources").resolve(), Path(folder, "compiled")
            for name, each in (_CONFLUENTS | imports | {_MAIN: text}).items():
                _write(sources, name, _MAP_ENTRY.sub("", each))
            places = [f"-I{sources}", f"-Igoogle/type={Path(date_pb2.__file__).parent}"]
            command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--include_imports", f"-o{compiled}"]
            # In its own session, so that Ctrl-C cannot make a sound schema look broken.
            done = subprocess.run(
                [*command, *places, _MAIN],
                capture_output=True,
                start_new_session=True,
                timeout=_TIMEOUT_S,
                check=False,
            )
            if done.returncode:
                raise ValueError(done.stderr.decode(errors="replace"))
            return compiled.read_bytes()
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = f"cannot compile a Protobuf schema, which needs a folder to write in (TMPDIR): {error}"
        raise BetastreamError(cause) from error


def _write(sources: Path, name: str, text: str) -> None:
    try:
        path = (sources / name).resolve()
        if not path.is_relative_to(sources):
            raise ValueError(f"it imports {name!r}, which is outside its own folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        raise ValueError(f"it imports {name!r}, which cannot be the name of a file") from error
