"""The pages, used as a person would use them. Each test runs in Chromium and in Firefox."""

import io
import os
import time

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains

from tests.server.pages.browser import PHONE
from tests.support.server import PENGUINS, post_table, running_server

MARKUP = "<img src=x onerror=alert(1)>\"'</script>"

# Chart text that lies outside its picture, and so is cut off.
CLIPPED_TEXT = """const ruler = new OffscreenCanvas(1, 1).getContext("2d"), chinese = /\\p{sc=Han}/u;
const drawsWideBoxes = ruler.measureText("顾").width > 10.5; // Firefox, if no font has the character
return [...document.querySelectorAll("svg text")].filter((text) => {
  if (drawsWideBoxes && chinese.test(text.textContent)) return false;
  const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
  return inner.width && (inner.left < outer.left - 2 || inner.right > outer.right + 2);
}).map((text) => text.textContent)"""
# Words and numbers that run over the end of a line, though they are short enough for one.
BROKEN_WORDS = """const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  for (const { 0: word, index } of texts.currentNode.data.matchAll(/(?<![\\w,.])[\\w,.]{2,25}(?![\\w,.])/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, index);
    range.setEnd(texts.currentNode, index + word.length);
    const tops = [...range.getClientRects()].filter((box) => box.width).map((box) => box.top);
    if (Math.max(...tops) - Math.min(...tops) > 8 && !texts.currentNode.parentElement.closest("svg")) broken.push(word);
  }
}
return broken"""
SCROLLS_SIDEWAYS = "return document.documentElement.scrollWidth > innerWidth"


def train_from_page(browser, target):
    browser.choose("Column to predict", target)
    browser.click("Train a model")


def shown_model(browser, client):
    browser.wait(lambda: browser.text(".verdict"))
    return client.get(f"/models/{browser.driver.current_url.split('=')[1]}").json()


def answer(browser):
    browser.click("Predict")
    browser.wait(lambda: browser.text("#reasons, #predict .problem"))
    return browser.text("#answer, #predict .problem")


def rewrite(path, text):
    path.write_text(text)
    os.utime(path, (time.time() + len(text),) * 2)  # as if some time had passed


@pytest.fixture(scope="package")
def keyed_server():
    keys = ",".join(f"{role}:a-key-for-this-test-{role}" for role in ("admin", "train", "predict"))
    with running_server(api_keys=keys) as server:
        yield server


def test_from_sign_in_through_all_that_a_model_offers(browser, keyed_server, tmp_path):
    browser.open(keyed_server.url)
    browser.type("API key", "a-key-for-this-test-predict\n")
    browser.see("That key may not open this page")
    browser.type("API key", "a-key-for-this-test-admin\n")
    browser.pick("Table", PENGUINS)
    browser.field("Quickest").click()
    browser.field("year").click()
    train_from_page(browser, "species")
    browser.see("fewer mistakes than guessing", ".verdict")
    browser.see("classic preset", "header")
    assert "because “species” holds 3 categories" in browser.text("#made")
    assert "'year'\tyou left it out" in browser.text("#made")

    for column, value in {"bill_length_mm": "48", "bill_depth_mm": "14.5", "flipper_length_mm": "220"}.items():
        browser.type(column, value)
    browser.choose("island", "Biscoe")
    browser.type("body_mass_g", "")
    assert answer(browser) == "Gentoo"
    assert "flipper_length_mm = 220" in browser.text("#reasons")
    browser.choose("island", "Dream")
    assert browser.text("#result") == ""

    browser.pick("Rows to predict", PENGUINS)
    browser.click("Predict the file")
    returned = pd.read_csv(io.BytesIO(browser.download("Download all 344 rows as CSV", "penguins-predictions.csv")))
    pd.testing.assert_frame_equal(returned.iloc[:, :8], pd.read_csv(PENGUINS))
    assert (returned["prediction"] == returned["species"]).mean() > 0.98
    browser.click("Why?")
    browser.see("bill_length_mm = 39.1", "#reasons")

    browser.click("Draw it")
    browser.see("all rows", "#drawing")
    model_id = browser.driver.current_url.split("=")[1]
    (tmp_path / "bundle").write_bytes(browser.download("Bundle", f"{model_id}.woodlot"))
    browser.type("Alias", "live\n")
    browser.see("/models/live/predict")
    browser.click("Remove live")
    browser.wait(lambda: "/models/live/" not in browser.text("body"))

    browser.pick("Newer table", PENGUINS)
    browser.field("Add it to this model's 344 rows").click()
    browser.run("document.querySelector('#retrain button').click()")
    browser.see("688 rows", "header")
    browser.click("Open the report")
    browser.see("Where it goes wrong")

    browser.open(keyed_server.url)
    browser.click("Import a model")
    browser.pick("Bundle", tmp_path / "bundle")
    browser.click("Import")
    browser.see("Fill in what you know")
    browser.type("flipper_length_mm", "230")
    browser.type("bill_depth_mm", "14")
    browser.choose("island", "Biscoe")
    assert answer(browser) == "Gentoo"
    browser.click("Delete this model")
    browser.see("Grow a forest")

    browser.click("Sign out")
    browser.type("API key", "a-key-for-this-test-train\n")
    browser.click("penguins.csv")
    browser.see("Train again")
    assert "Delete" not in browser.text("body")
    browser.click("Sign out")
    browser.field("API key")


def test_refused_files_are_mended_and_back_gives_another_try(browser, server, client, tmp_path):
    path, rows = tmp_path / "prices.csv", "".join(f"{size % 7},{size * 2.5}\n" for size in range(40))
    browser.open(server.url)
    rewrite(path, "")
    browser.pick("Table", path)
    browser.see("The file is empty", ".problem")
    rewrite(path, "price,price\n" + rows)
    browser.pick("Table", path)
    browser.see("or set “Header row”", ".problem")

    rewrite(path, "size,price\n" + rows + "3,POA\n")
    browser.click("Train a model")
    browser.see("Choose the column to predict", ".problem")
    train_from_page(browser, "price")
    browser.see("list it in “Missing values”", ".problem")

    # The field's change comes as the button goes down. Nor may a second click make a second model.
    name = f"mended in {browser.driver.name}"
    browser.click("More options")
    browser.type("Name", name)
    browser.type("Missing values", "POA")
    browser.run("arguments[0].scrollIntoView({block: 'center'})", button := browser.control("Train a model"))
    browser.run(
        "arguments[0].addEventListener('click', ({target}) => setTimeout(() => target.click()), {once: true})", button
    )
    ActionChains(browser.driver, duration=0).click_and_hold(button).pause(0.1).release().perform()
    assert shown_model(browser, client)["n_rows"] == 40
    assert [model["name"] for model in client.get("/models").json()["items"]].count(name) == 1

    rewrite(path, "size,price\n" + rows * 2)
    browser.driver.back()
    if browser.value("Table"):
        browser.wait(lambda: browser.value("Column to predict") == "price")
    else:  # Firefox gives an empty form
        browser.pick("Table", path)
        browser.choose("Column to predict", "price")
    browser.click("Train a model")
    assert shown_model(browser, client)["n_rows"] == 80


def test_sheets_are_offered_and_another_file_gets_fresh_options(browser, server, client, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame([["See", "the next sheet"]], columns=["note", "note"]).to_excel(
            book, sheet_name="Read me", index=False
        )
        pd.DataFrame({"x": np.arange(40) % 7, "y": np.arange(40) / 3}).to_excel(book, sheet_name="Data", index=False)
    browser.open(server.url)
    browser.pick("Table", PENGUINS)
    browser.click("If the file is read wrongly")
    browser.type("Header row", "2\t")
    browser.see("Torgersen", "#column-list")
    browser.pick("Table", tmp_path / "book.xlsx")
    browser.see("2 columns are named 'note'", ".problem")
    browser.choose("Sheet", "2")
    browser.wait(lambda: browser.value("Sheet") == "Data")
    assert browser.value("Header row") == ""
    train_from_page(browser, "y")
    assert [feature["name"] for feature in shown_model(browser, client)["features"]] == ["x"]


def test_pages_follow_a_training_and_its_deletion(browser, server, client, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 6)), columns=list("abcdey"))
    table.to_csv(path := tmp_path / "noise.csv", index=False)
    assert path.stat().st_size > 1 << 20  # so that only its head is sent for the columns
    browser.open(server.url)
    browser.pick("Table", path)
    browser.click("More options")
    browser.type("Trees", "3000")
    train_from_page(browser, "y")
    browser.see("Growing trees", "#training")
    url = f"/models/{browser.driver.current_url.split('=')[1]}"
    assert client.get(url).json()["n_rows"] == 20_000
    client.delete(url)
    browser.see("There is no such model")

    model = post_table(client, "/models", table, target="y", n_estimators=3000, name="long job", wait=0).json()
    browser.open(server.url)
    browser.see("long job", "[data-unfinished]")
    client.delete(f"/models/{model['id']}")
    browser.wait(lambda: "long job" not in browser.text("#list"))


@pytest.fixture(scope="module")
def notations(train):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "heat": rng.uniform(35, 40, 200).round(1),
            "rate": [f"{each}%" for each in rng.integers(5, 25, 200)],
            "start": [f"4:{each}:00" for each in rng.integers(10, 60, 200)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=200), "D"),
            "flag": rng.random(200) < 0.5,
        }
    )
    return train(table.assign(y=1013 + table["heat"] / 100 + rng.normal(0, 0.004, 200)), target="y")


def test_values_are_typed_as_the_table_wrote_them(browser, server, notations):
    browser.open(f"{server.url}/?model={notations['id']}")
    assert browser.value("rate").endswith("%")
    assert browser.value("start").startswith("4:")
    browser.type("heat", "36,1")
    browser.type("rate", "10")
    browser.choose("flag", "true")
    assert float(answer(browser).replace(",", "")) == pytest.approx(1013.361, abs=0.01)
    assert {"heat = 36.1", "rate = 10%", "flag = true"} <= set(browser.text("#reasons text").splitlines())
    assert browser.text("#result .notice") == ""
    browser.type("day", "soon")
    assert answer(browser) == "For 'day', type a date, such as 2024-12-31 or 2024-12-31 23:59, rather than 'soon'."


def test_users_text_stays_text(browser, server, tmp_path):
    rows = pd.DataFrame({f"x{MARKUP}": [f"a{MARKUP}", "b"] * 15, f"y{MARKUP}": [f"c{MARKUP}", "d"] * 15})
    rows.to_csv(path := tmp_path / "<img src=x>.csv", index=False)
    browser.open(server.url)
    browser.pick("Table", path)
    train_from_page(browser, f"y{MARKUP}")
    browser.choose(f"x{MARKUP}", f"a{MARKUP}")
    assert answer(browser) == f"c{MARKUP}"
    browser.pick("Rows to predict", path)
    browser.click("Predict the file")
    browser.see(f"a{MARKUP}", "#rows")
    browser.click("Draw it")
    browser.see("all rows", "#drawing")
    assert browser.run("return document.images.length") == 0
    for url in (browser.control("Open the report").get_property("href"), server.url):
        browser.open(url)
        browser.see(f"y{MARKUP}", "main")
        assert browser.run("return document.images.length") == 0


@pytest.fixture(scope="module")
def long_names(train):
    rng = np.random.default_rng(0)
    classes = rng.integers(26, size=400)
    names = ["顾客在过去十二个月内的平均消费金额" * 4, "WIDE_MEASUREMENT_" * 8, "answer to the question " * 6]
    table = {name: classes * 1e6 + rng.normal(size=400) * 1e6 for name in names}
    table["地区"] = [f"华东地区第{number % 12}销售分公司的全部门店" for number in classes]
    table["类别" * 30] = [f"第{number}类 with a name that goes on and on" for number in classes]
    return train(table, target="类别" * 30)


def test_pages_and_saved_reports_fit_a_phone(browser, server, client, train, long_names, tmp_path):
    x = np.random.default_rng(0).normal(size=100)
    large = train({"floor_area_in_metres": x, "yearly_revenue_total": 4e9 * x}, target="yearly_revenue_total")
    urls = [server.url]
    for model in (large, long_names):
        saved = tmp_path / f"{model['id']}.html"
        saved.write_bytes(client.get(f"/models/{model['id']}/report").content)
        urls += [f"{server.url}/?model={model['id']}", saved.as_uri()]
    browser.resize(PHONE)
    for url in urls:
        browser.open(url)
        assert [browser.run(check) for check in (CLIPPED_TEXT, BROKEN_WORDS, SCROLLS_SIDEWAYS)] == [[], [], False], url
    assert len(browser.text("#map .legend li").splitlines()) == 26
    assert browser.run("return getComputedStyle(document.querySelector('.verdict')).paddingTop") != "0px"

    browser.open(f"{server.url}/models/{long_names['id']}/trees/0?format=svg")
    assert browser.run("return document.querySelectorAll('text').length") > 20
    assert browser.run(CLIPPED_TEXT) == []


def test_an_alias_loses_its_threshold_only_with_consent(browser, client):
    first, second = (post_table(client, "/models", PENGUINS, target="sex").json()["id"] for _ in range(2))
    client.put("/aliases/with-threshold", json={"model_id": first, "threshold": 0.3}).raise_for_status()
    browser.open(f"{client.base_url}/?model={first}")
    browser.run("window.isStale = true")
    browser.type("Alias", "with-threshold\n")
    browser.wait(lambda: not browser.run("return window.isStale"))

    browser.open(f"{client.base_url}/?model={second}")
    browser.run("window.confirm = (question) => void (window.asked = question)")
    browser.type("Alias", "with-threshold\n")
    assert "lose its threshold of 0.3" in browser.wait(lambda: browser.run("return window.asked"))
    alias = client.get("/aliases/with-threshold").json()
    assert (alias["model_id"], alias["threshold"]) == (first, 0.3)
    client.delete("/aliases/with-threshold")
