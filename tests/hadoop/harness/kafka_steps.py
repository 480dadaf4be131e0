"""The steps of "claim, then store" and of a write to Kafka, and a kill at one of them."""

from .collector import Collector
from .kafka_proxy import Api, KafkaProxy, Request, Step, before_and_after
from .process import Process

INIT = Step("InitProducerId", Api.INIT_PRODUCER_ID)
READ_CLAIM = Step("the private OffsetFetch", Api.OFFSET_FETCH, lambda it: it.is_private)
FETCH_CLAIM = Step("the recovery's Fetch", Api.FETCH, lambda it: not it.has_joined)
JOIN = Step("JoinGroup", Api.JOIN_GROUP)
SYNC = Step("SyncGroup", Api.SYNC_GROUP)


def _of_a_claim(name: str, api: Api, is_private: bool) -> Step:
    """An empty claim has nothing to lose, so it does not count."""
    return Step(name, api, lambda it: it.claimed > 0 and it.is_private == is_private)


# Its own claim is not known yet. It follows one that has just been stored.
BEGIN = _of_a_claim("the private AddOffsetsToTxn", Api.ADD_OFFSETS_TO_TXN, True)
CLAIM = _of_a_claim("the private TxnOffsetCommit", Api.TXN_OFFSET_COMMIT, True)
ADD_SHARED = _of_a_claim("the shared AddOffsetsToTxn", Api.ADD_OFFSETS_TO_TXN, False)
MOVE_SHARED = _of_a_claim("the shared TxnOffsetCommit", Api.TXN_OFFSET_COMMIT, False)
COMMIT = Step("EndTxn", Api.END_TXN, lambda it: it.claimed > 0)
# The broker has the claim, and no buffer has its events.
UNSTORED = COMMIT.answered

RECOVERING = before_and_after(INIT, READ_CLAIM, FETCH_CLAIM, JOIN, SYNC)
CLAIMING = before_and_after(BEGIN, CLAIM, ADD_SHARED, MOVE_SHARED, COMMIT)

PRODUCE = Step("Produce", Api.PRODUCE)
COMMIT_WRITE = Step("EndTxn", Api.END_TXN)
SETTLING = before_and_after(INIT, Step("OffsetFetch", Api.OFFSET_FETCH))
WRITING = before_and_after(
    Step("AddPartitionsToTxn", Api.ADD_PARTITIONS_TO_TXN),
    PRODUCE,
    Step("AddOffsetsToTxn", Api.ADD_OFFSETS_TO_TXN),
    Step("TxnOffsetCommit", Api.TXN_OFFSET_COMMIT),
    COMMIT_WRITE,
)


def kill_at(step: Step, collector: Collector, proxy: KafkaProxy) -> Request:
    """Starts the collector if it is down, and kills it when it comes to the step."""
    hold = proxy.hold(step)
    # The step may come before the collector is ready.
    Process.start(collector)
    request = hold.wait()
    assert collector.running, collector.log[-4000:]
    collector.kill()
    hold.drop()
    return request
