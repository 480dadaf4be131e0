import fcntl
import os
import pickle
import uuid
from contextlib import ExitStack

import pytest
from harness.cluster import Cluster, has_httpfs
from harness.collector import Collector
from harness.kafka import Broker, unique
from harness.kafka_proxy import KafkaProxy
from harness.kafka_scenario import Files
from harness.kafka_secure import SecureBroker
from harness.proxy import Proxy
from harness.secure import SecureCluster


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A module with servers of its own runs in one worker, and first, since it takes longest."""

    def has_own_servers(item):
        return bool({"own_cluster", "secure", "broker", "secure_broker"} & {*item.fixturenames})

    for item in filter(has_own_servers, items):
        item.add_marker(pytest.mark.xdist_group(item.module.__name__))
    items.sort(key=lambda item: not has_own_servers(item))


@pytest.fixture(scope="session")
def share(tmp_path_factory):
    """Gives the part `handle` of a server that all workers use.

    The first worker that needs it starts it, and stops it when the others have let go. One lock
    covers all servers, so that two workers cannot wait for each other.
    """
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with (root / "using").open("w") as using, ExitStack() as started:
        fcntl.flock(using, fcntl.LOCK_SH)
        own = []

        def get(handle, make):
            published = root / f"shared-{handle}"
            with (root / f"starting-{handle}").open("w") as starting:
                fcntl.flock(starting, fcntl.LOCK_EX)
                if not published.exists():
                    server = started.enter_context(make(tmp_path_factory.mktemp("shared")))
                    published.write_bytes(pickle.dumps(getattr(server, handle)))
                    started.callback(published.unlink)
                    own.append(server)
            return pickle.loads(published.read_bytes())

        yield get
        if own:
            fcntl.flock(using, fcntl.LOCK_EX)


@pytest.fixture(scope="session")
def shared(share):
    """The `Addresses` of a cluster that no test may disturb: 2 NameNodes, 3 DataNodes, HttpFS."""
    return share("addresses", lambda folder: Cluster(folder, 2, 3, httpfs=True))


@pytest.fixture(scope="session")
def kafka(share):
    """The `Kafka` of a broker that no test may disturb."""
    return share("kafka", Broker)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """A `Broker` that the module may kill."""
    with Broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture(scope="module")
def secure_broker(tmp_path_factory):
    with SecureBroker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def group():
    """A consumer group that does not exist yet, which also serves as a prefix for an output."""
    return unique("group")


@pytest.fixture
def kafka_proxy(kafka, group):
    with KafkaProxy(kafka, group) as proxy:
        yield proxy


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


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
