from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.support.examples import make_dataset, make_examples, make_model
from tests.support.services import refused, small_dataset
from woodlot.cache import Cache
from woodlot.model.files import read_bags, read_model, read_table, read_table_of, write_model, write_table
from woodlot.model.state import TrainingData


@pytest.mark.parametrize(
    "ids", [None, pa.array([f"é{row}" if row else None for row in range(60)]), pa.array(range(60))]
)
def test_a_table_comes_back_exactly(tmp_path, ids):
    plain = small_dataset()
    examples = replace(plain.examples, weights=np.linspace(0, 1, 60), groups=np.arange(60) // 2)
    dataset = plain if ids is None else replace(plain, examples=examples, row_numbers=np.arange(60) * 2, ids=ids)
    write_table(tmp_path / "table", dataset)
    back = read_table(tmp_path / "table")
    assert (back.spec, back.ids) == (dataset.spec, ids)
    np.testing.assert_equal(vars(back.examples), vars(dataset.examples))
    np.testing.assert_array_equal(back.row_numbers, dataset.row_numbers)


def test_a_table_is_narrowed_to_the_features_of_its_forest(tmp_path):
    dataset = small_dataset()
    model = make_model(dataset.examples)
    write_table(tmp_path / "table", dataset)
    spec = dataset.spec.model_copy(update={"features": dataset.spec.features[::2]})
    training = TrainingData(lambda: read_table_of(tmp_path / "table", model.info, spec), model.training.read_bags)
    back = replace(model, spec=spec, training=training, cache=Cache()).dataset
    assert back.spec == spec
    np.testing.assert_array_equal(back.examples.x, dataset.examples.x[:, ::2])
    assert back.examples.n_levels.tolist() == [0, 3]


@pytest.mark.parametrize("shape", [(61, 2, 2), (60, 3, 2), (60, 2, 3)])
def test_the_table_of_another_model_is_refused(tmp_path, shape):
    write_table(tmp_path / "table", make_dataset(make_examples(60, 2, 2)))
    model = make_model(make_examples(*shape))
    with refused("model_damaged"):
        read_table_of(tmp_path / "table", model.info, model.spec)


def test_a_forest_comes_back_exactly(tmp_path):
    model = make_model(n_estimators=5, class_weight="balanced", aggregation="mean", max_depth=2)
    x = model.dataset.examples.x
    write_model(tmp_path / "forest", model)
    info, spec, ensemble, _ = read_model(tmp_path / "forest")
    (member,) = ensemble.members
    assert (info, spec, member.params) == (model.info, model.spec, model.trained.params)
    assert member.forest.in_bag.size == 0
    np.testing.assert_array_equal(read_bags(tmp_path / "forest"), model.bags)
    np.testing.assert_array_equal(member.forest.predict(x), model.forest.predict(x))
