import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def visits():
    """A table with ids, a date, gaps, a column to ignore, and no target in rows 0 and 7."""
    random = np.random.default_rng(0)
    is_ill = np.arange(60) % 2 == 1
    frame = pd.DataFrame(
        {
            "case": [f"c{row}" for row in range(60)],
            "fever": np.round(37 + 2 * is_ill + random.normal(0, 0.3, 60), 1),
            "ward": np.where(is_ill, "east", "west"),
            "seen": [f"2024-0{3 if ill else 7}-{10 + row % 9}" for row, ill in enumerate(is_ill)],
            "note": [f"={row}+1" for row in range(60)],
            "ill": np.where(is_ill, "yes", "no"),
        }
    )
    frame.loc[[0, 7], "ill"] = None
    frame.loc[3, "fever"] = frame.loc[4, "ward"] = frame.loc[5, "seen"] = None
    return frame


@pytest.fixture(scope="session")
def url(train, visits):
    model = train(visits.to_csv(index=False).encode(), target="ill", id_column="case", ignore=["note"], n_estimators=50)
    return f"/models/{model['id']}"
