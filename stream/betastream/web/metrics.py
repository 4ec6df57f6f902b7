"""The metrics of the clients' routes, on a worker and on `betastream serve` alike."""

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="betastream_http", registry=REGISTRY)


ASSIGNMENTS = _counter("assignments", "Arms given, by where they came from.", "source")
FALLBACKS = _counter("fallbacks", "Requests answered by the hash, as a shard's owner could not be asked.")
EVENTS = _counter("events", "Events posted, by fate (accepted, rejected).", "fate")
REFUSALS = _counter("refusals", "Requests to the clients' routes that were refused.", "status")
DROPPED = _counter("dropped_events", "Assignments and links that were never logged.")
WAITING = Gauge(
    "betastream_http_waiting_events", "Assignments and links that Kafka has yet to take.", registry=REGISTRY
)
