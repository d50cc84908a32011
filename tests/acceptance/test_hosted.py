"""The manual's lines for a hosted notebook, in a new environment with only torch and Jupyter."""

import re
import subprocess
import venv
from importlib.metadata import version

import nbformat
from helpers import ROOT


def test_the_lines_make_a_clone_work_in_a_running_kernel(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "host", with_pip=True)

    def host(*arguments):
        command = [tmp_path / "host" / "bin" / "python", "-m", *arguments]
        done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    host("pip", "install", f"torch=={version('torch').partition('+')[0]}", "ipykernel", "nbclient")
    before = set(host("pip", "freeze").splitlines())

    page = (ROOT / "docs" / "reproducing.md").read_text("utf-8")
    (lines,) = re.findall(r"```ipython3\n(.*?)```", page, re.DOTALL)
    notebook = nbformat.read(ROOT / "notebooks" / "05_fit_1in_1out.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(lines.replace("URL", ROOT.as_uri())))
    nbformat.write(notebook, tmp_path / "uploaded.ipynb")
    monkeypatch.setenv("PATH", str(tmp_path / "host" / "bin"), prepend=":")
    host("jupyter", "execute", "--inplace", "uploaded.ipynb")

    outputs = str(
        [cell.get("outputs") for cell in nbformat.read(tmp_path / "uploaded.ipynb", 4).cells]
    )
    assert "his quick run" in outputs and "In yours that is not so" not in outputs
    assert before <= set(host("pip", "freeze").splitlines())
