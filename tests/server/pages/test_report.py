"""What a report says and shows, for ordinary models and for awkward ones."""

import html
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import woodlot
from tests.support.server import PENGUINS
from woodlot.cache import Cache
from woodlot.limits import Limits
from woodlot.report.wording import percent

STEPS = np.arange(40.0)


@pytest.fixture
def report(client):
    """A model's report, once it is known to stand alone and to hold only sound drawings."""

    def fetch(model):
        reply = client.get(f"/models/{model['id']}/report")
        assert reply.status_code == 200, reply.text
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert not re.search(r'<script|\bsrc=|href="(?!data:)|url\(', reply.text)
        assert not re.search(r"\b(nan|inf|None)\b(?! is far)", reply.text.split("</style>")[1])
        for drawing in re.findall(r"<svg xmlns.*?</svg>", reply.text, re.DOTALL):
            ElementTree.fromstring(drawing)
        return html.unescape(reply.text)

    return fetch


def charts(page):
    return {name.split(" on ")[0] for name in re.findall(r'role="img" aria-label="([^"]*)"', page)}


def scores(page):
    return re.findall(r'class="score">(.*?)<', page)


def section(page, key):
    return re.search(rf'<section id="{key}".*?</section>', page, re.DOTALL)[0]


COMMON = {"Feature importance", "Partial dependence", "Proximity map", "Top outliers"}
CURVE = "Out-of-bag error by number of trees"


def test_classification_leads_with_the_error_and_the_baseline(report, penguins):
    page = report(penguins)
    assert scores(page) == [f"{penguins['oob']['error']:.1%}", f"{1 - 152 / 344:.1%}"]
    assert page.index('class="score"') < page.index("<section")
    assert charts(page) == COMMON | {CURVE, "Confusion matrix", "ROC curve", "Calibration"}
    assert "sample" not in page.split('id="details"')[0]


def test_the_charts_show_the_numbers_that_the_api_gives(report, client, penguins):
    page, url = report(penguins), f"/models/{penguins['id']}"
    features = client.get(f"{url}/importance").json()["features"]
    assert f"relies most on “{features[0]['name']}”," in page
    assert all(f">{feature['importance']:.1%}<" in section(page, "importance") for feature in features[:4])
    counts = client.get(f"{url}/oob").json()["confusion_matrix"]
    cells = re.findall(r"<title>(\w+) predicted as (\w+): (\d+)", page)
    names = penguins["classes"]
    assert cells == [(names[i], names[j], str(counts[i][j])) for i, j in np.argwhere(counts)]
    worst = client.get(f"{url}/proximity/outliers?limit=10").json()["rows"]
    assert list(map(int, re.findall(r"<td>row (\d+)", section(page, "outliers")))) == worst


def test_regression_speaks_in_the_targets_units(report, penguin_mass):
    page = report(penguin_mass)
    spread = pd.read_csv(PENGUINS)["body_mass_g"].std(ddof=0)
    assert scores(page) == [f"±{penguin_mass['oob']['rmse']:.0f}", f"±{spread:.0f}"]
    assert charts(page) == COMMON | {CURVE, "Predicted against actual values"}
    assert penguin_mass["warnings"]
    assert all(warning in page for warning in penguin_mass["warnings"])


def test_a_selected_model_leads_with_its_validated_error(report, client, train):
    noise = pd.DataFrame(np.random.default_rng(0).normal(0, 300, (50, 201))).add_prefix("x")
    parent = train(noise, target="x200")
    model = client.post(f"/models/{parent['id']}/select-features", json={"validation_folds": 2}).json()
    page = report(model)
    assert scores(page)[0] == f"±{math.sqrt(model['search']['validated_error']):.0f}" != f"±{model['oob']['rmse']:.0f}"
    assert "Out-of-bag error by number of features" in charts(page)
    assert f"kept {len(model['features'])} of 200" in page
    assert model["oob"]["r2"] > 0
    assert "rely on it or on its charts" in page
    assert scores(page)[0] in client.get("/").text


def test_a_tuned_model_that_was_not_validated_says_so(report, client, train, penguins):
    options = {"grid": {"max_depth": [1, None]}, "validation_folds": 0}
    page = report(client.post(f"/models/{penguins['id']}/tune", json=options).json())
    assert "The search tried 2 settings. No other clearly beat the model's own" in page
    stumps = train(PENGUINS, target="species", max_depth=1)
    assert "The best was max_depth=null." in report(client.post(f"/models/{stumps['id']}/tune", json=options).json())
    assert "looks better than it will be on new rows" in page


def test_without_out_of_bag_rows_no_error_is_claimed(report, train):
    page = report(train(PENGUINS, target="species", bootstrap=False))
    assert scores(page) == []
    assert "error has not been measured" in page
    assert charts(page) == COMMON
    assert "look better separated than they are" in page


def test_a_constant_target(report, train):
    page = report(train({"x": STEPS % 7, "y": np.full(40, 2.5)}, target="y", task="regression"))
    assert scores(page) == ["±0", "±0"]
    assert "nothing to learn" in page
    assert "No feature helps" in page


def test_a_model_of_noise_is_called_useless(report, train):
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    page = report(train({"x": x, "y": y}, target="y"))
    assert "no better than guessing" in page


def test_a_lead_within_chance_is_not_called_skill(report, train):
    model = train({"sign": ["seen"] * 4 + ["absent"] * 96, "y": ["b"] * 30 + ["a"] * 70}, target="y")
    assert (model["oob"]["error"], model["oob"]["baseline_error"]) == pytest.approx((0.26, 0.30))
    assert "may be luck" in report(model)


def test_a_model_that_finds_a_rare_class_is_not_called_useless(report, train):
    rare = np.arange(600) < 30
    model = train({"x": np.random.default_rng(0).normal(2.0 * rare), "y": rare}, target="y", sampling="balanced")
    assert model["oob"]["error"] > model["oob"]["baseline_error"]
    assert "ranks the rows well" in report(model)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        pytest.param({"x": STEPS / 3, "y": STEPS > 19}, {}, id="one feature"),
        pytest.param({"x": STEPS / 3, "y": STEPS > 19}, {"n_estimators": 1}, id="one tree"),
        pytest.param({"x": [0.5, 1.5], "y": [True, False]}, {}, id="two rows"),
        pytest.param({"x": STEPS / 3, "y": ["a"] * 20 + ["b"] * 19 + ["c"]}, {}, id="a class of one row"),
        pytest.param({"x": (STEPS - 20) * 8e306, "y": STEPS * 1e200}, {"task": "regression"}, id="huge"),
        pytest.param({"x": STEPS * 1e-320, "y": STEPS * 1e-200}, {}, id="tiny"),
        pytest.param({"x": 1 + STEPS % 2 * 2.3e-16, "y": 1e12 + STEPS % 2}, {"task": "regression"}, id="close"),
        pytest.param({"x": [1.5, None] * 20, "y": ["a", "b"] * 20}, {}, id="only the gaps tell"),
        pytest.param({"x": ["0001-01-01", "9999-12-31"] * 20, "y": ["a", "b"] * 20}, {}, id="far dates"),
        pytest.param({"x\x01": ["\x02", "]]>"] * 20, "y": ["\x03", "&lt;"] * 20}, {}, id="control characters"),
        pytest.param({"x": STEPS / 3, "w": STEPS % 3, "y": STEPS > 19}, {"weight_column": "w"}, id="weights"),
    ],
)
def test_awkward_models_get_a_report_and_a_drawing(report, client, train, table, options):
    model = train(table, target="y", **options)
    assert len(scores(report(model))) == 2
    drawing = ElementTree.fromstring(client.get(f"/models/{model['id']}/trees/0?format=svg").content)
    assert "all rows" in drawing.itertext()


def test_outliers_go_by_their_ids(report, train):
    table = {"tag": [f"T{number}" for number in range(40)], "x": STEPS / 3, "y": ["a"] * 20 + ["b"] * 20}
    table["y"][3] = "b"
    page = report(train(table, target="y", id_column="tag"))
    assert re.search(r"<td>(.*?)</td><td>(.*?)</td><td>(.*?)</td>", section(page, "outliers")).groups() == (
        "T3",
        "b",
        "a (100%)",
    )


def verdict(page):
    return page[page.index('class="verdict') : page.index("<section")]


def test_a_searched_model_of_a_rare_class_is_judged_by_what_it_finds(report, client, train):
    rare = np.arange(1500) < 30
    parent = train({"x": np.random.default_rng(0).normal(2.8 * rare), "y": rare}, target="y", min_samples_leaf=5)
    options = {"grid": {"min_samples_leaf": [5, 20]}, "validation_folds": 2}
    model = client.post(f"/models/{parent['id']}/tune", json=options).json()
    words, rare_class = verdict(report(model)), client.get(f"/models/{model['id']}/oob").json()["by_class"][1]
    assert "Don't rely" not in words
    assert "“true” is 2.0% of the rows" in words
    assert f"{rare_class['best_f1']['recall']:.0%} (recall), and {rare_class['best_f1']['precision']:.0%}" in words


def test_a_class_that_is_always_missed_is_in_the_verdict(report, train):
    y = np.where(np.arange(300) % 25, np.where(np.arange(300) < 150, "a", "b"), "odd")
    model = train({"x": np.arange(300) // 50, "y": y}, target="y")
    assert "always misses “odd” (12 rows tested)" in verdict(report(model))


def test_one_mistyped_price_neither_condemns_the_model_nor_hides(report, train):
    size = np.random.default_rng(0).uniform(20, 200, 500)
    price = np.where(np.arange(500) == 77, 500_000, 10 * size)
    page = report(train({"size": size, "price": price}, target="price", min_samples_leaf=1))
    assert "Row by row it clearly beats guessing" in verdict(page)
    assert re.search(r"<td>(row \d+)</td><td[^>]*>(.*?)<", section(page, "misses")).groups() == ("row 77", "500,000")


@pytest.mark.parametrize(("n_trees", "advice"), [(3, "More trees should help"), (300, "would change little")])
def test_too_few_trees_are_told_from_enough(report, train, n_trees, advice):
    assert advice in section(report(train(PENGUINS, target="sex", n_estimators=n_trees)), "growth")


def test_only_features_that_pass_the_test_are_said_to_matter(report, train):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(400, 6)), columns=list("abcdey"))
    page = report(train(table, target="y"))
    assert "No single column clearly matters" in page
    assert "Partial dependence" not in charts(page)
    page = report(train(table.assign(y=table["y"] + 2 * table["c"]), target="y"))
    assert "relies most on “c”. Clearly more than chance: 1 of 5 features" in page
    assert re.findall(r"<figcaption>(.*?)<", page) == ["c"]


def test_a_drifting_target_is_judged_on_later_rows(report, client, train):
    days = np.arange(600)
    noise = np.random.default_rng(0).normal(size=600)
    model = train(pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "y": days / 5 + noise}), target="y")
    page, expected = report(model), model["expected_error"]
    assert (expected["basis"], scores(page)[0]) == ("later_rows", f"±{math.sqrt(expected['value']):.3g}")
    assert expected["reason"] in verdict(page)
    assert "Expect about the same" not in page
    assert scores(page)[0] in client.get("/").text


def test_every_stage_of_a_chained_search_is_shown(report, client, penguins):
    model = penguins
    for route, options in {
        "select-features": {"validation_folds": 0},
        "tune": {"grid": {"max_depth": [2, None]}, "validation_folds": 0},
        "grow": {"n_estimators": 40},
    }.items():
        model = client.post(f"/models/{model['id']}/{route}", json=options).json()
    page = report(model)
    for step, words in enumerate(["weakest features were dropped", "tried 2 settings", "grown to 40 trees"], 1):
        assert words in section(page, f"search-{step}")


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
@pytest.mark.parametrize("preset", ["tuned", "best"])
def test_a_preset_shows_what_it_tried(report, train, preset, target):
    model = train(PENGUINS, target=target, preset=preset)
    page = report(model)
    assert section(page, "trials").count("<tr><td") == len(model["trials"])
    assert ("main forest" in page) == (preset == "best")
    assert "votes" not in page
    assert 'id="not-shown"' not in page


def test_an_unsupervised_model_is_judged_by_the_structure_that_it_finds(report, client, train):
    model = train(PENGUINS, task="unsupervised")
    page = report(model)
    assert "The columns are related" in verdict(page)
    assert charts(page) == {"Feature importance", "Proximity map", "Top outliers", CURVE}
    assert "Try a prediction" not in client.get("/", params={"model": model["id"]}).raise_for_status().text
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    assert "found no relation" in verdict(report(train(noise, task="unsupervised")))


def test_a_model_without_its_table_shows_what_it_stored(report, client, penguins):
    bundle = client.get(f"/models/{penguins['id']}/export?format=woodlot").content
    page = report(client.post("/models/import", content=bundle).json())
    assert verdict(page) == verdict(report(penguins))
    assert charts(page) == {"Feature importance", "Confusion matrix", "Calibration", CURVE}
    assert section(page, "not-shown").count("need the training rows") == 1


def test_a_report_keeps_within_the_limits():
    model = woodlot.train(PENGUINS, target="species", preset="classic", n_estimators=30)
    page = replace(model, limits=Limits(max_diagnostic_steps=1000), cache=Cache()).report()
    assert not charts(page) & COMMON
    assert "limits allow" in section(page, "not-shown")
    assert len(scores(page)) == 2


def test_classes_that_differ_only_in_the_middle_are_told_apart_in_print(report, train):
    names = [f"{'a very long class name ' * 3}{middle}{' and it goes on' * 4}" for middle in ("north", "south")]
    matrix = section(report(train({"x": STEPS, "y": np.repeat(names, 20)}, target="y")), "confusion")
    printed = re.findall(r"<text[^>]*>([^<]*…[^<]*)</text>", matrix)
    assert ["north" in text for text in printed] == [True, True, False, False]
    assert ["south" in text for text in printed] == [False, False, True, True]


def drawn_text(client, model):
    drawing = ElementTree.fromstring(client.get(f"/models/{model['id']}/trees/0?format=svg").content)
    return " ".join(text.text for text in drawing.findall(".//{*}text"))


@pytest.mark.parametrize("n_cities", [2, 40])
def test_a_drawn_rule_names_every_level_and_says_where_gaps_go(client, train, n_cities):
    cities = [f"Town {number}, TX" for number in range(n_cities)]
    table = {"city": (cities + ["TX"] * (n_cities + 1)) * 3, "y": (["a"] * n_cities + ["b"] * (n_cities + 1)) * 3}
    shown = drawn_text(client, train(table, target="y", n_estimators=1, bootstrap=False))
    assert sorted(re.findall("“(Town.*?)”", shown)) == sorted(cities)
    assert "city is any other value, or missing b" in shown


def test_thousands_of_features_give_a_short_report(report, train):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6000))).add_prefix("gene ").assign(y=STEPS > 19)
    page = report(train(table, target="y"))
    assert "The top 15 of 6,000 features" in page
    assert len(page) < 100_000


def test_many_rows_and_classes_are_sampled_and_the_report_says_so(report, train):
    x = np.random.default_rng(0).uniform(0, 40, 2500)
    page = report(train({"x": x, "y": [f"c{int(value)}" for value in x]}, target="y"))
    assert "sample of 1,500 of the 2,500 rows" in section(page, "map")
    assert "smaller classes" in section(page, "map")
    assert "sample of 1,000 rows" in section(page, "dependence")
    assert "The 30 classes in most mistakes, of 40" in section(page, "confusion")


def test_one_extreme_value_does_not_flatten_a_dependence_plot(report, train):
    panel = section(report(train({"x": [*STEPS[:-1] / 4, 9e6], "y": STEPS > 19}, target="y")), "dependence")
    assert "extreme values are left off" in panel
    assert ">8</text>" in panel


def test_a_drawn_tree_keeps_the_cut_beside_a_long_name(client, train):
    name = "a very long column name " * 10 + "end"
    model = train({name: STEPS + 0.25, "y": ["low"] * 20 + ["high"] * 20}, target="y", n_estimators=1, bootstrap=False)
    drawing = ElementTree.fromstring(client.get(f"/models/{model['id']}/trees/0?format=svg").content)
    shown = " ".join(text.text for text in drawing.findall(".//{*}text"))
    assert re.search(r"end <= 19.75( or missing)? low .* end > 19.75( or missing)? high", shown)
    assert f"{name} > 19.75" in "".join(drawing.itertext())


def test_a_large_model_is_charted_from_a_sample_but_led_by_its_whole_error(report, client, train):
    x, noise = np.random.default_rng(0).normal(size=(2, 21_000))
    model = train({"x": x, "y": x + noise > 0}, target="y", n_estimators=1200, max_depth=1, max_samples=100)
    page = report(model)
    assert scores(page)[0] == f"{model['oob']['error']:.1%}"
    for key in ("importance", "confusion", "roc", "growth"):
        assert "sample of 10,000 of the 21,000 rows" in section(page, key)
    cells = np.array([int(cell.replace(",", "")) for cell in re.findall(r"predicted as \w+: ([\d,]+)", page)])
    assert cells.sum() == 10_000
    worst = client.get(f"/models/{model['id']}/oob/predictions?sort=worst&limit=1").json()["margins"][0]
    assert f"({percent((1 - worst) / 2)})" in section(page, "misses")
    assert cells[1:3].sum() / 10_000 == pytest.approx(model["oob"]["error"], abs=0.015)
