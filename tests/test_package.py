"""The command line, the dispatch, the examples, and every `>>>` in docstrings and docs."""

import doctest
import importlib
import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import rhofast
from rhofast._cli import main
from rhofast._cli.cases import CASES

ROOT = Path(__file__).parents[1]


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"MPLBACKEND": "agg"} | environment,
        capture_output=True,
        text=True,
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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing", "a case is 'nothing'"),
        ("regress --n 2", "too few rows"),
        ("regress --n 0", "positive whole"),
        ("regress --m 5", "not a size"),
        ("select --n 1e12", "limit"),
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


def test_docstrings_and_docs():
    names = [module.name for module in pkgutil.walk_packages(rhofast.__path__, "rhofast.")]
    names = [name for name in names if not name.startswith(("rhofast._core", "rhofast.__main"))]
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in names]
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        outcomes.append(doctest.testfile(str(page), module_relative=False, encoding="utf-8"))
    assert sum(outcome.failed for outcome in outcomes) == 0
    assert sum(outcome.attempted for outcome in outcomes) > 10
