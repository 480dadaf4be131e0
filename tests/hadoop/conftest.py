import fcntl
import os
import pickle
import uuid

import pytest
from harness.cluster import Cluster, has_httpfs
from harness.collector import Collector
from harness.proxy import Proxy
from harness.secure import SecureCluster


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A module with a cluster of its own runs in one worker, and first, since it takes longest."""

    def has_own_cluster(item):
        return not {"own_cluster", "secure"}.isdisjoint(item.fixturenames)

    for item in filter(has_own_cluster, items):
        item.add_marker(pytest.mark.xdist_group(item.module.__name__))
    items.sort(key=lambda item: not has_own_cluster(item))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """The `Addresses` of a cluster that no test may disturb: 2 NameNodes, 3 DataNodes, HttpFS.

    The first worker that needs it starts it, and stops it when the others have let go.
    """
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    published = root / "shared-cluster"
    with (root / "starting").open("w") as starting, (root / "using").open("w") as using:
        fcntl.flock(using, fcntl.LOCK_SH)
        fcntl.flock(starting, fcntl.LOCK_EX)
        if published.exists():
            fcntl.flock(starting, fcntl.LOCK_UN)
            yield pickle.loads(published.read_bytes())
            return
        with Cluster(tmp_path_factory.mktemp("shared"), 2, 3, httpfs=True) as cluster:
            published.write_bytes(pickle.dumps(cluster.addresses))
            fcntl.flock(starting, fcntl.LOCK_UN)
            yield cluster.addresses
            fcntl.flock(using, fcntl.LOCK_EX)
            published.unlink()


@pytest.fixture(scope="module")
def own_cluster(request, tmp_path_factory):
    shape = dict(getattr(request.module, "CLUSTER", {}))
    kind = shape.pop("kind", Cluster)
    with kind(tmp_path_factory.mktemp("cluster"), **shape) as cluster:
        yield cluster


@pytest.fixture
def cluster(own_cluster):
    """A healthy `Cluster` that the test may break. The module's `CLUSTER` describes it."""
    own_cluster.heal()
    return own_cluster


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A `SecureCluster` for the module."""
    with SecureCluster(tmp_path_factory.mktemp("secure")) as cluster:
        yield cluster


@pytest.fixture
def folder():
    """A folder in HDFS that does not exist yet."""
    return f"/test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def proxy():
    with Proxy() as proxy:
        yield proxy


@pytest.fixture(params=["webhdfs", "httpfs"] if has_httpfs() else ["webhdfs"])
def way(request):
    """Runs the test both ways. Gives the conf lines for a cluster's `Addresses`."""
    return lambda addresses: addresses.conf if request.param == "webhdfs" else addresses.httpfs_conf


@pytest.fixture
def supervise():
    """Starts a `Process`, kills it after the test, and shows its log if the test failed."""
    processes = []

    def start(process):
        processes.append(process)
        process.start()
        return process

    yield start
    for process in processes:
        process.kill()
        print(f"--- {process.log_path}\n{process.log[-8000:]}")
    assert not [process.log_path for process in processes if "panicked at" in process.log]


@pytest.fixture
def collect(tmp_path, supervise):
    """Starts a `Collector` with these outputs."""

    def start(outputs, **options):
        return supervise(Collector(tmp_path / uuid.uuid4().hex[:8], outputs, **options))

    return start
