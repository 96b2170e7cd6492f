"""Seeded frames, and small models of them."""

import numpy as np
import pandas as pd

import woodlot


def houses(n_rows=400, seed=0):
    """The price is noisier in large houses. `dear` is there to take its place as the target."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.uniform(20, 200, n_rows),
            "age": random.uniform(0, 80, n_rows),
            "noise": random.normal(size=n_rows),
            "town": random.choice(["north", "south", "east"], n_rows),
        }
    )
    price = 3 * frame["size"] - 2 * frame["age"] + 60 * (frame["town"] == "east") + 300
    return frame.assign(y=price + random.normal(size=n_rows) * frame["size"] / 2)


def dear(frame, above=550):
    return frame.assign(y=np.where(frame["y"] > above, "yes", "no"))


def fit(frame, **options):
    return woodlot.train(frame, **{"target": "y", "n_estimators": 60, "random_state": 0, **options})


def without_table(model):
    return woodlot.load(model.export(format="woodlot"))
