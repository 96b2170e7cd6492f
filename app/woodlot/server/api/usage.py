"""Counts of what the models behind aliases are asked to predict, for alerts on inputs that have changed."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily

from woodlot.server.store.records import Alias
from woodlot.tables.encode.encoding import Encoded

_COUNTERS = {
    "woodlot_predictions": "Rows predicted.",
    "woodlot_input_values": "Values in their features.",
    "woodlot_missing_values": "Of those, the missing ones.",
    "woodlot_unseen_values": "Categories that training never saw.",
    "woodlot_out_of_range_values": "Numbers beyond training's least and greatest.",
}
_MOST_ALIASES = 250  # so that the number of series is bounded


class Usage:
    def __init__(self) -> None:
        # By the name that was called and the model's id, in the order of _COUNTERS.
        self._counts: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(_COUNTERS))
        self._lock = threading.Lock()

    def count(self, name: str, model_id: str, encoded: Encoded, aliases: Mapping[str, Alias]) -> None:
        with self._lock:
            if len(self._counts) > 4 * _MOST_ALIASES:
                self._keep_only(aliases)
            counts = self._counts[name, model_id]
            counts[0] += len(encoded.x)
            counts[1] += encoded.x.size
            counts[2] += encoded.n_missing
            counts[3] += encoded.n_unseen
            counts[4] += encoded.n_out_of_range

    def families(self, aliases: Mapping[str, Alias]) -> Iterator[CounterMetricFamily]:
        with self._lock:
            self._keep_only(aliases)
            counts = dict(self._counts)
        for position, (metric, description) in enumerate(_COUNTERS.items()):
            family = CounterMetricFamily(metric, description, labels=["alias", "model_id"])
            for (name, model_id), values in counts.items():
                family.add_metric(["" if name == model_id else name, model_id], values[position])
            yield family

    def _keep_only(self, aliases: Mapping[str, Alias]) -> None:
        """Each alias, from zero, and the calls of its model by id."""
        named = sorted((name, alias.model_id) for name, alias in aliases.items())[:_MOST_ALIASES]
        by_id = [key for _, model_id in named if (key := (model_id, model_id)) in self._counts]
        kept = {key: self._counts[key] for key in named + by_id}
        self._counts.clear()
        self._counts.update(kept)
