import resource
import runpy

LOOPS = """
from rbfflow.builtin.compiled import compiled

@compiled
def inner(x):
    return x + 1

@compiled
def outer(x):
    return 2 * inner(x)
"""


def test_loops_run_though_their_cache_cannot_be_written(tmp_path, monkeypatch):
    # Python would leave cut-off bytecode behind, on which later imports fail.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "loops.py").write_text(LOOPS)
    outer = runpy.run_path(tmp_path / "loops.py")["outer"]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    # This fails writes as a full disk does, and needs no privileges.
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, usual[1]))
    try:
        answer = outer(2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert answer == 6
    assert not any(tmp_path.rglob("*.nbc"))
    assert outer(0.5) == 3
    assert any(tmp_path.rglob("*.nbc"))
