"""An ensemble's blends as JSON facts and arrays: the model's own, and then one for each fold."""

from collections.abc import Sequence
from typing import Any

from woodlot.ensemble.calibration import Calibration, Line, Softmax
from woodlot.ensemble.ensemble import Blend
from woodlot.ensemble.trend import Terms, Trend
from woodlot.forest.arrays import read_only
from woodlot.model.array_file import Arrays


def blend_contents(blends: Sequence[Blend]) -> tuple[list[dict[str, Any]], Arrays]:
    facts, arrays = [], Arrays()
    for number, (weights, trend, calibration) in enumerate(blends):
        own: dict[str, Any] = {"weights": weights, "has_trend": trend is not None}
        if trend is not None:  # all blends have the same terms
            arrays |= {f"terms/{name}": array for name, array in trend.terms._asdict().items()}
            arrays |= {f"blend {number}/slopes": trend.slopes, f"blend {number}/intercepts": trend.intercepts}
        if isinstance(calibration, Line):
            own["line"] = calibration._asdict()
        elif calibration is not None:
            own["softmax"] = calibration._asdict()
            arrays[f"blend {number}/biases"] = own["softmax"].pop("biases")
        facts.append(own)
    return facts, arrays


def blends_from(facts: Sequence[dict[str, Any]], arrays: Arrays) -> list[Blend]:
    blends = []
    for number, own in enumerate(facts):
        trend = None
        if own["has_trend"]:
            terms = Terms._make(read_only(arrays[f"terms/{name}"]) for name in Terms._fields)
            trend = Trend(terms, arrays[f"blend {number}/slopes"], arrays[f"blend {number}/intercepts"])
        calibration: Calibration | None = None
        if "line" in own:
            calibration = Line._make(float(own["line"][name]) for name in Line._fields)
        elif "softmax" in own:
            power, floor, slope = (float(own["softmax"][name]) for name in ("power", "floor", "slope"))
            calibration = Softmax(power, floor, slope, arrays[f"blend {number}/biases"])
        blends.append(Blend(tuple(map(float, own["weights"])), trend, calibration))
    return blends
