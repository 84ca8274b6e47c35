"""Runs commands in this process, which is many times faster than starting one."""

import json

from click.testing import CliRunner

from taintwise.cli.main import main


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def printed(*arguments, objects=None):
    """`objects` are the cluster, on standard input."""
    result = run(*arguments) if objects is None else run(*arguments, "-f", "-", stdin=json.dumps(objects))
    assert result.exit_code == 0, result.output
    return result.stdout


def answer(*arguments, objects=None):
    return json.loads(printed(*arguments, "-o", "json", objects=objects))


def saved(path, content):
    path.write_text(json.dumps(content))
    return path
