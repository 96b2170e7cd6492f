"""A model as /predict and /v2 call it: by a name that may be an alias, with that alias's threshold and counts."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request, Response

from woodlot.limits import MIB
from woodlot.model.model import Model
from woodlot.model.operations import intervals
from woodlot.model.operations.prediction import PredictOptions, is_quick, positive_class, predict
from woodlot.results import Result
from woodlot.server.api.dependencies import ModelReference, services_of, stoppable
from woodlot.server.api.usage import Usage
from woodlot.server.jobs.services import Services
from woodlot.server.store.records import Alias
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.formats.reading import Source


class Predictor(NamedTuple):
    name: str
    model: Model
    alias: Alias | None
    services: Services
    usage: Usage

    async def answer(self, table: Source, options: PredictOptions, reply: Callable[[Result], Response]) -> Response:
        """What costs as much as a diagnostic queues with those. Plain predictions never wait behind them."""

        def work() -> tuple[Encoded, Response]:
            encoded = model.encoder.read(table, options, model.limits)
            return encoded, reply(predict(model, encoded, self._with_stored(options)))

        model, pool = stoppable(self.model), self.services.pool
        is_costly = options.quantiles or (options.interval and not intervals.is_ready(model))
        encoded, response = await (pool.offload(work) if is_costly else pool.run(work))
        self.usage.count(self.name, model.id, encoded, self.services.known_aliases)
        return response

    def at_once(self, table: Source, options: PredictOptions) -> Result | None:
        """For the event loop. None if it would take long, or make a reply that the memory budget must admit."""
        model, options = self.model, self._with_stored(options)
        encoded = model.encoder.read(table, options, model.limits)
        n_rows = len(encoded.x)
        if not is_quick(model, n_rows, options) or (n_rows > 1 and n_rows * _longest_label(model) > MIB):
            return None
        result = predict(model, encoded, options)
        self.usage.count(self.name, model.id, encoded, self.services.known_aliases)
        return result

    def _with_stored(self, options: PredictOptions) -> PredictOptions:
        """The alias's threshold is for its `positive`, so a request that names the other class doesn't get it."""
        alias, model = self.alias, self.model
        if alias is None or (alias.threshold is None and alias.positive is None):
            return options
        if options.positive is None or positive_class(model, options.positive) == positive_class(model, alias.positive):
            threshold = alias.threshold if options.threshold is None else options.threshold
            return options.model_copy(update={"threshold": threshold, "positive": alias.positive})
        return options


def _longest_label(model: Model) -> int:
    return model.cache.get("longest label", lambda: max((len(str(label)) for label in model.spec.classes), default=0))


def find_predictor(name: str, model: Model | None, services: Services, usage: Usage) -> Predictor | None:
    """None if there is no model, or if the alias has moved on from it."""
    alias = services.known_aliases.get(name)
    if model is None or (alias is not None and alias.model_id != model.id):
        return None
    return Predictor(name, model, alias, services, usage)


async def _predictor(id: ModelReference, request: Request) -> Predictor:
    services = services_of(request)
    while True:
        if found := find_predictor(id, await services.load(id), services, request.app.state.usage):
            return found


ReadyPredictor = Annotated[Predictor, Depends(_predictor)]
