"""The machinery of scripts/test cannot let a failure through."""

import json
import shutil
import sys

import pytest

from shell import PYTEST, ROOT, run


@pytest.mark.parametrize(
    "source",
    [
        "def test(): pytest.skip('no tool')",
        "@pytest.mark.skipif(True, reason='no tool')\ndef test(): pass",
        "pytest.skip('no tool', allow_module_level=True)",
    ],
)
def test_an_unexpected_skip_fails_in_ci_alone(tmp_path, source):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skipped.py").write_text(f"import pytest\n{source}")
    (tmp_path / "test_passed.py").write_text("def test(): pass")
    command = [*PYTEST, "--maxfail=9", "--continue-on-collection-errors", tmp_path]
    assert "1 skipped" in run(*command, env={"CI": ""}).stdout
    assert "CI may not skip this test: no tool" in run(*command, env={"CI": 1}, status=1).stdout


@pytest.mark.parametrize("start", ["phase", "start_phase"])
def test_a_phase_fails_the_script_at_its_first_failing_command(start):
    script = f"""set -e; source "$0"; work() {{ echo begun; (exit 7); echo ended; }}
                 phase first true; {start} second work; finish_phases"""
    output = run("bash", "-c", script, ROOT / "scripts/phases.sh", status=7).stdout
    assert "begun\n== FAILED\n" in output
    assert " s  first\n" in output


def test_clang_tidy_reports_a_batch_at_the_lines_of_its_files(tmp_path):
    first, second = tmp_path / "first.cpp", tmp_path / "second.cpp"
    first.write_text("namespace a {\nint used();\n}\n")
    second.write_text("\nusing a::used;\n")  # Only a main file is checked for this.
    (batch := tmp_path / "build/Unity/batch.cxx").parent.mkdir(parents=True)
    batch.write_text(f'#include "{first}"\n#include "{second}"\n')
    entry = {"file": str(batch), "command": f"c++ -o batch.o -c {batch}"}
    (tmp_path / "build/compile_commands.json").write_text(json.dumps([entry]))
    output = run(sys.executable, ROOT / "scripts/tidy.py", tmp_path / "build", status=1).stdout
    assert f"{second}:2:10: error: using decl 'used' is unused" in output
