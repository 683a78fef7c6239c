import sys

import pytest

from tests.skips import NO_GPU, NO_REAL_DATA
from tests.support import ROOT, run_command


@pytest.mark.parametrize(("ci", "summary"), [("true", "1 failed, 2 skipped"), ("", "3 skipped")])
def test_ci_fails_on_any_skip_but_a_missing_gpu_or_missing_data(tmp_path, ci, summary):
    reasons = [NO_GPU, NO_REAL_DATA, "the download failed"]
    (tmp_path / "test_example.py").write_text(
        f"import pytest\n@pytest.mark.parametrize('reason', {reasons})\ndef test_skip(reason): pytest.skip(reason)\n"
    )
    env = {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert summary in run_command(sys.executable, "-m", "pytest", "-p", "tests.skips", cwd=tmp_path, env=env, ok=not ci)
