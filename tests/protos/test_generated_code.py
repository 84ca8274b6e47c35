import subprocess
import sys
import zipfile

from tests.support.programs import ROOT

PROTOS = ROOT / "protos"


def generated_under(folder):
    paths = [path for path in folder.rglob("*_pb2*") if path.suffix in (".py", ".pyi")]
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def test_the_generated_code_is_up_to_date(tmp_path):
    subprocess.run([sys.executable, PROTOS / "generate.py", tmp_path], check=True, capture_output=True)

    assert generated_under(tmp_path) == generated_under(PROTOS), "run `make protos`"


def test_the_wheel_holds_every_proto_file_and_stub(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    wanted = {str(path.relative_to(PROTOS)) for path in PROTOS.rglob("*.proto")} | set(
        generated_under(PROTOS)
    )

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "taintwise_protos/autoscaler/externalgrpc.proto" in wanted
        assert wanted <= set(wheel.namelist())
