"""Run the command in this process, as a user would from a shell."""

import json
import shlex

from click.testing import CliRunner

from dask_uat.command import main


def invoke(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def run(line):
    result = invoke(line)
    assert result.exit_code == 0, result.output
    return result


def refused(line):
    """The message of a command that must fail."""
    result = invoke(line)
    assert result.exit_code != 0
    assert result.stdout == ""
    assert "Traceback" not in result.stderr
    return result.stderr


def facts(line):
    def not_json(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(run(f"{line} --json").stdout, parse_constant=not_json)
