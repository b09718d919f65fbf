import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

# Tests run these programs, and some of them need optional dependencies.
collect_ignore = ["stored/released/examples"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_thread_for_each_test_worker():
    with threadpool_limits(1):
        yield


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """The directory in which failing claims and implementations record their process ids."""
    monkeypatch.setenv("TRACE_DIRECTORY", str(trace_directory := tmp_path / "traces"))
    trace_directory.mkdir()
    return trace_directory


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_file
