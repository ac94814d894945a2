import os
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

MODEL = """\
import gpu

def step(layers=4, logs=False):
    for _ in range(layers):
        gpu.launch("layer")
    if logs:
        gpu.sync()  # loss.item()

def load():
    gpu.upload(64)
    gpu.allocate(3 << 20)
"""


def failures(tests, *flags, **variables):
    """The message of each test's failure, or None."""
    Path("model.py").write_text(MODEL)
    Path("test_model.py").write_text("import pytest\nfrom model import *\n" + textwrap.dedent(tests))
    words = [sys.executable, "-m", "pytest", "--strict-markers", "--junit-xml=report.xml", *flags, "test_model.py"]
    done = subprocess.run(words, env={**os.environ, **variables}, capture_output=True, text=True, timeout=300)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    report = ElementTree.parse("report.xml")
    assert not list(report.iter("error")), done.stdout
    return {case.get("name"): case.findtext("failure") for case in report.iter("testcase")}


def words(text):
    return " ".join(text.split())


def test_each_budget_holds_at_its_ceiling_and_names_the_line_above_it():
    found = failures("""
        @pytest.mark.gpu_budget(syncs=0, launches=3, pageable_copies=0, peak_memory="2 MiB", gpu_time="4.5 us")
        def test_over():
            load()
            step(logs=True)

        @pytest.mark.gpu_budget(syncs=1, launches=4, pageable_copies=1, peak_memory="6 MiB", gpu_time="5 us")
        def test_at():
            load()
            step(logs=True)
    """)
    assert found["test_at"] is None
    assert words(found["test_over"]) == words("""
        syncs: 1, over the budget of 0
            1 model.py:7 gpu.sync() # loss.item()
        launches: 4, over the budget of 3
            4 model.py:5 gpu.launch("layer")
        pageable_copies: 1, over the budget of 0
            1 model.py:10 gpu.upload(64)
        peak_memory: 3 MiB, over the budget of 2 MiB
            3 MiB model.py:11 gpu.allocate(3 << 20)
        gpu_time: 5 us, over the budget of 4.5 us
            4 us model.py:5 gpu.launch("layer")
            1 us model.py:10 gpu.upload(64)
    """)


def test_only_the_test_or_the_block_counts():
    found = failures("""
        @pytest.fixture
        def warm():
            step(logs=True)

        @pytest.mark.gpu_budget(syncs=0, launches=1)
        class TestModel:
            @pytest.mark.gpu_budget(launches=4)
            def test_marker(self, warm):
                step()

            @pytest.mark.gpu_budget(launches=4)
            def test_class(self):
                step(logs=True)

        def test_blocks(gpu_budget):
            step(logs=True)
            with gpu_budget(syncs=0) as run:
                step()
            assert run.stats()["launches"] == 4
            with gpu_budget(launches=1):
                step(2)
    """)
    assert found["test_marker"] is None
    assert found["test_class"].startswith("syncs: 1,")
    assert found["test_blocks"].startswith("launches: 2,")


def test_a_baseline_is_saved_on_request_and_then_judged():
    tests = """
        import os

        @pytest.mark.gpu_budget(baseline="baselines/step.gpu.json")
        def test_step():
            step(int(os.environ["LAYERS"]))
    """
    assert "--save-gpu-baselines" in failures(tests, LAYERS="40")["test_step"]
    assert failures(tests, "--save-gpu-baselines", LAYERS="40") == {"test_step": None}
    assert failures(tests, LAYERS="40") == {"test_step": None}
    assert "layer" in failures(tests, LAYERS="43")["test_step"]


def test_more_layers_fail_a_baseline_also_where_they_are_slow_enough_to_look_like_steps():
    tests = """
        import os, time

        @pytest.mark.gpu_budget(baseline="step.gpu.json")
        def test_step():
            for _ in range(int(os.environ["LAYERS"])):
                step(1)
                time.sleep(0.0001)
    """
    assert failures(tests, "--save-gpu-baselines", LAYERS="40") == {"test_step": None}
    assert words(failures(tests, LAYERS="43")["test_step"]) == words("""
        The launches repeat 43 times, and 40 times in the baseline.
            43 model.py:5 gpu.launch("layer")
    """)


def test_a_budget_never_passes_unseen():
    tests = """
        @pytest.mark.gpu_budget(syncs=0)
        def test_nothing():
            pass

        @pytest.mark.gpu_budget(syncs=0)
        def test_lost():
            step()
            gpu.cupti().stand_in_drop(3)

        @pytest.mark.gpu_budget(syncs=0)
        def test_own_failure():
            step(logs=True)
            assert 1 == 2

        @pytest.mark.parametrize("limits", [{}, {"sync": 0}, {"syncs": -1}, {"gpu_time": 5}, {"baseline": "a"}], ids=list("abcde"))
        def test_bad(gpu_budget, limits):
            with gpu_budget(**limits):
                step()
    """  # noqa: E501
    found = failures(tests)
    assert "no GPU kernels" in found["test_nothing"]
    assert "CUPTI dropped 3 records" in found["test_lost"]
    assert "assert 1 == 2" in found["test_own_failure"] and "over the budget" not in found["test_own_failure"]
    causes = ["give one or more", "sync is no budget", "a whole number", "one of ns, us, ms, s", "ends in .gpu.json"]
    for case, cause in zip("abcde", causes, strict=True):
        assert cause in found[f"test_bad[{case}]"]
    assert "--no-gpu-budgets" in failures(tests, "-k", "lost", STAND_IN_NO_GPU="1")["test_lost"]
    assert failures(tests, "-k", "nothing", "--no-gpu-budgets", STAND_IN_NO_GPU="1") == {"test_nothing": None}


def test_memory_is_not_judged_without_the_tensors_of_a_pytorch():
    silent = ["cc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libc10_cuda.so", "-o", "allocator.so"]
    subprocess.run(silent, check=True)
    found = failures("""
        import ctypes
        ctypes.CDLL("./allocator.so")

        @pytest.mark.gpu_budget(peak_memory="1 GiB")
        def test_memory():
            load()
            step()

        @pytest.mark.gpu_budget(syncs=0)
        def test_syncs():
            step()
    """)
    assert "does not report its tensors" in found["test_memory"]
    assert found["test_syncs"] is None
