"""The command line, the dispatch, the examples, and every `>>>` in docstrings and docs."""

import doctest
import importlib
import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rhofast
from rhofast._cli import main
from rhofast._cli.bench import CASES

ROOT = Path(__file__).parents[1]


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"MPLBACKEND": "agg"} | environment,
        capture_output=True,
        encoding="utf-8",
    )


def test_the_override_chooses_the_build():
    info = python("-m", "rhofast", "info", "--json", RHOFAST_ISA="baseline")
    assert json.loads(info.stdout)["instruction_set"] == "baseline"
    assert json.loads(info.stdout)["version"] == rhofast.__version__
    assert "choose from baseline" in python("-c", "import rhofast", RHOFAST_ISA="z80").stderr


def test_import_is_light_and_leaves_subnormals_alone():
    code = "import sys, rhofast; print('scipy' in sys.modules, sys.float_info.min / 4 > 0)"
    assert python("-c", code).stdout.split() == ["False", "True"]


def test_bench(capsys):
    main(["bench", "--n", "400", "1e3", "--m", "41", "--repeat", "1", "--json"])
    results = json.loads(capsys.readouterr().out)["results"]
    assert {result["case"] for result in results} == set(CASES)
    assert all(result["seconds"] > 0 and result["answer"]["error"] < 1 for result in results)
    main(["bench", "regress", "--n", "100"])
    assert "n=100 p=5" in capsys.readouterr().out


def test_bench_compares_with_a_saved_run(capsys, tmp_path):
    saved = tmp_path / "saved.json"
    main(["bench", "loop-density", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["results"][0]["of_limit"] > 0 and report["results"][0]["answer"]["error"] < 1e-12
    report["results"][0]["seconds"] = 1e6
    saved.write_text(json.dumps(report))
    main(["bench", "loop-density", "--compare", str(saved), "--json"])
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert result["speed_up"] == 1e6 / result["seconds"]
    with pytest.raises(SystemExit):
        main(["bench", "loop-density", "--n", "500", "--compare", str(saved)])
    assert "none of these cases" in capsys.readouterr().err


def test_the_reference_is_current():
    run = python(ROOT / "scripts" / "reference.py", PYTHONIOENCODING="utf-8")
    assert run.stdout == (ROOT / "docs" / "api.md").read_text("utf-8"), "run scripts/reference.py"


def test_imports_point_one_way():
    layers = [
        "__main__ __init__ sklearn _cli", "_estimators", "_results kernels", "_smoothers",
        "_engine _densities", "_rho", "families",
    ]  # fmt: skip
    depth = {name: k for k, layer in enumerate(layers) for name in layer.split()}
    package, checked = Path(rhofast.__file__).parent, 0
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        text = path.read_text("utf-8")
        assert depth.get(own) == 0 or not re.search(r"^(from|import) rhofast\b[^.]", text, re.M)
        for other in set(re.findall(r"(?:from|import) rhofast\.(\w+)", text)) - {own}:
            ours, theirs = depth.get(own, 9), depth.get(other, 9)
            assert ours < theirs or ours == theirs in (0, 9), (path, other)
            checked += 1
    assert checked > 100


def test_a_missing_extra_names_its_install_command():
    code = "import sys, rhofast; sys.modules['sklearn'] = None; import rhofast.sklearn"
    assert "pip install scikit-learn" in python("-c", code).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing", "a case is 'nothing'"),
        ("regress --n 2", "too few rows"),
        ("regress --n 0", "positive whole"),
        ("regress --m 5", "not a size"),
        ("select --n 1e12", "limit"),
        ("select --compare absent.json", "cannot read"),
    ],
)
def test_bench_refuses(capsys, arguments, message):
    with pytest.raises(SystemExit):
        main(["bench", *arguments.split()])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_examples(script, tmp_path):
    run = python(script, tmp_path / "out.png")
    assert (run.returncode, run.stderr) == (0, "")
    assert (tmp_path / "out.png").stat().st_size > 10_000


def test_docstrings_and_docs(monkeypatch):
    monkeypatch.chdir(ROOT)  # the manual reads examples/data, as a reader does in a clone
    names = [module.name for module in pkgutil.walk_packages(rhofast.__path__, "rhofast.")]
    names = [name for name in names if not name.startswith(("rhofast._core", "rhofast.__main"))]
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in names]
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        if page.name == "api.md":  # its examples are copies of the docstrings'
            continue
        outcomes.append(doctest.testfile(str(page), module_relative=False, encoding="utf-8"))
    assert sum(outcome.failed for outcome in outcomes) == 0
    assert sum(outcome.attempted for outcome in outcomes) > 10
