"""Generates Python code and type stubs from every .proto file: beside it, or under the folder given."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def generate(destination: Path) -> None:
    protos = sorted((ROOT / "taintwise_protos").rglob("*.proto"))
    services = [proto for proto in protos if re.search(r"^service ", proto.read_text(), re.MULTILINE)]
    _run_protoc(protos, ["python", "mypy"], destination)
    _run_protoc(services, ["grpc_python", "mypy_grpc"], destination)


def _run_protoc(protos: list[Path], generators: list[str], destination: Path) -> None:
    scripts = Path(sys.executable).parent
    plugins = [f"--plugin={scripts / f'protoc-gen-{name}'}" for name in generators if name.startswith("mypy")]
    outputs = [f"--{name}_out={destination}" for name in generators]
    command = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}", *plugins, *outputs]
    subprocess.run([*command, *map(str, protos)], check=True)


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)
