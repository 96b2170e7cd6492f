"""The manual's commands work, its links lead somewhere, and it names every route, setting and error code."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tests.support.server import ROOT, running_server
from woodlot.cli.main import cli
from woodlot.server.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
SET_UP = re.compile(r"^(\w+=\S+ )*(make|git|docker|\S*pip|\S*woodlot serve)\b", re.MULTILINE)
DEFAULT_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):8000")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, script, server, folder):
    """Run as a reader would in a checkout, but against `server`, and stopping at any reply that is an error."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / ".venv").symlink_to(Path(sys.executable).parents[1])
    (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT),
        "CURL_HOME": str(folder),
        "WOODLOT_URL": server.url,
    }
    script = DEFAULT_ADDRESS.sub(f"127.0.0.1:{server.port}", script)
    result = subprocess.run([*command, script], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{result.stderr[-3000:]}\n{result.stdout[-1000:]}"
    return result.stdout


@pytest.fixture(scope="module")
def server():
    with running_server() as server:
        yield server


@pytest.mark.skipif(shutil.which("curl") is None, reason="needs curl")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/command-line.md"])
def test_the_commands_work(page, server, tmp_path):
    script = "".join(block for block in blocks(page, "sh") if not SET_UP.search(block))
    alias = 'woodlot() { python -m woodlot.cli "$@"; }\n'
    assert "prediction" in run(["bash", "-euxo", "pipefail", "-c"], alias + script, server, tmp_path)


def test_the_onnx_example_works(server, tmp_path):
    model = server.train(ROOT / "examples" / "penguins.csv", target="species")
    (tmp_path / "penguins.onnx").write_bytes(server.client.get(f"/models/{model['id']}/export").content)
    (script,) = blocks("docs/export.md", "python")
    assert "Adelie" in run([sys.executable, "-c"], script, server, tmp_path)


def test_every_make_target_named_exists():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)[ `\n]", "\n".join(code_in(MANUAL)), re.MULTILINE)) <= set(targets)


def code_in(text):
    return re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL)


def test_every_route_is_documented(server):
    """As `METHOD /path`, in full or from after `/models/{id}`. Parameters may go by any name."""

    def unnamed(text):
        return re.sub(r"{\w+}", "{}", text)

    documented = set(re.findall(r"\b([A-Z]+) (/[\w/{}.-]*)", unnamed(MANUAL)))
    missing = [
        f"{method.upper()} {route}"
        for route, methods in server.client.get("/openapi.json").json()["paths"].items()
        for method in methods
        if not documented & {(method.upper(), unnamed(path)) for path in (route, route.removeprefix("/models/{id}"))}
    ]
    assert missing == []


def test_the_settings_page_lists_every_setting_and_no_other():
    sources = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    settings = {f"WOODLOT_{name.upper()}" for name in Settings.model_fields}
    settings |= set(re.findall(r'"(WOODLOT_[A-Z_]+)"', sources))
    assert set(re.findall(r"^\| `(WOODLOT_\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)) == settings


def error_codes():
    """The snake_case text among the arguments of anything that builds an error, a problem or a failure."""
    for path in (ROOT / "app").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and re.search(r"(Error|problem\w*|fail\w*)$", ast.unparse(call.func)):
                for argument in call.args[:-1]:
                    if isinstance(argument, ast.Constant) and re.fullmatch(r"[a-z]+(_\w+)*", str(argument.value)):
                        yield argument.value


def test_every_error_code_is_documented():
    codes = set(error_codes())
    assert {"unknown_option", "unauthorized", "model_not_found"} <= codes
    assert sorted(code for code in codes if f"`{code}`" not in MANUAL) == []


def test_every_command_and_flag_is_documented():
    page = (ROOT / "docs/command-line.md").read_text()
    for name, command in typer.main.get_command(cli).commands.items():
        flags = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]
        assert [word for word in (f"woodlot {name}", *flags) if word not in page] == []


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (heading and heading not in headings(target)):
                broken.append(f"{page.name}: {path}#{heading}")
    assert broken == []
