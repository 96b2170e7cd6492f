"""The pages, used as a person would use them."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.server import PENGUINS

MARKUP = "<img src=x onerror=alert(1)>\"'</script>"
PHONE = {"width": 375, "height": 700}

expect.set_options(timeout=30_000)

# Chart text that lies outside its picture, and so is cut off.
CLIPPED_TEXT = """() => [...document.querySelectorAll("svg text")].filter((text) => {
  const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
  return inner.width && (inner.left < outer.left - 2 || inner.right > outer.right + 2);
}).map((text) => text.textContent)"""


def pick_file(page, name, content):
    page.get_by_label("Table").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def train_from_page(page, target):
    page.get_by_label("Column to predict").select_option(target)
    page.get_by_role("button", name="Train a model").click()


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_from_sign_in_to_a_prediction_and_the_report(page, start_server):
    server = start_server(api_key="a-key-for-this-test-only")
    assert page.goto(server.url).status == 401
    page.fill("#key", "a-key-for-this-test-only")
    page.press("#key", "Enter")

    pick_file(page, "penguins.csv", PENGUINS.read_bytes())
    train_from_page(page, "species")
    expect(page.locator(".verdict")).to_contain_text("fewer mistakes than guessing")

    for column, value in {"bill_length_mm": "48", "bill_depth_mm": "14.5", "flipper_length_mm": "220"}.items():
        page.get_by_label(column).fill(value)
    page.get_by_label("island").select_option("Biscoe")
    page.get_by_label("body_mass_g").fill("")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_have_text("Gentoo")

    page.get_by_role("link", name="Open the report").click()
    expect(page.get_by_role("img", name="Confusion matrix")).to_be_visible()

    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/models/{id}/predict").first).to_be_visible()

    page.goto(server.url)
    page.get_by_role("link", name="penguins.csv").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this model").click()
    expect(page.get_by_text("None here yet")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#key")).to_be_visible()


def test_progress_is_shown_while_trees_grow(page, server, client):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(20_000, 6)), columns=list("abcdey")).to_csv(index=False).encode()
    assert len(table) > 1 << 20  # so that only its head is sent for the columns
    page.goto(server.url)
    with page.expect_response("**/columns"):
        pick_file(page, "noise.csv", table)
    page.get_by_text("Training options").click()
    page.get_by_label("Trees").fill("3000")
    train_from_page(page, "y")
    expect(page.locator("#training")).to_contain_text("Growing trees")
    model = client.get(f"/models/{page.url.split('=')[1]}").json()
    assert (model["n_rows"], model["params"]["n_estimators"]) == (20_000, 3000)

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this model").click()
    page.wait_for_url(f"{server.url}/")
    assert client.get(f"/models/{model['id']}").status_code == 404


def test_a_refusal_is_shown_and_can_be_mended(page, server):
    workbook = io.BytesIO()
    pd.DataFrame({"size": range(0, 80, 2), "price": [*np.linspace(10, 99, 39), "POA"]}).to_excel(workbook, index=False)
    page.goto(server.url)
    pick_file(page, "prices.xlsx", workbook.getvalue())
    train_from_page(page, "price")
    expect(page.get_by_role("alert")).to_contain_text("POA")

    page.get_by_text("If the file is read wrongly").click()
    with page.expect_response("**/columns"):
        page.get_by_label("missing_values").fill("POA")
        page.get_by_label("missing_values").blur()
    page.get_by_role("button", name="Train a model").click()
    page.get_by_role("button", name="Predict").click()
    assert 45 < float(page.locator("#answer:visible").inner_text()) < 65


def test_users_text_stays_text(page, server):
    rows = pd.DataFrame({f"x{MARKUP}": [f"a{MARKUP}", "b"] * 15, f"y{MARKUP}": [f"c{MARKUP}", "d"] * 15})
    page.goto(server.url)
    pick_file(page, "<img src=x>.csv", rows.to_csv(index=False).encode())
    train_from_page(page, f"y{MARKUP}")
    page.locator("#predict select").select_option(f"a{MARKUP}")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_have_text(f"c{MARKUP}")
    assert page.locator("img").count() == 0
    for url in (page.get_by_role("link", name="Open the report").evaluate("link => link.href"), server.url):
        page.goto(url)
        expect(page.locator("main")).to_contain_text(f"y{MARKUP}")
        assert page.locator("img").count() == 0


def test_every_type_of_feature_can_be_tried(page, server, train):
    days = pd.date_range("2024-01-01", periods=40)
    table = pd.DataFrame({"day": days, "flag": [True, False] * 20, "code": [1, 2, 3, 4] * 10, "y": [2**62 + 1, 5] * 20})
    model = train(table, target="y", task="classification", column_types={"code": "category"})
    page.goto(f"{server.url}/?model={model['id']}")
    page.get_by_label("flag").select_option("true")
    page.get_by_label("code").select_option("3")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_have_text(str(2**62 + 1))
    expect(page.locator("#cautions")).to_be_hidden()


@pytest.fixture(scope="module")
def long_names(train):
    rng = np.random.default_rng(0)
    classes = rng.integers(26, size=400)
    names = ["顾客在过去十二个月内的平均消费金额" * 4, "WIDE_MEASUREMENT_" * 8, "answer to the question " * 6]
    table = {name: classes * 1e6 + rng.normal(size=400) * 1e6 for name in names}
    table["地区"] = [f"华东地区第{number % 12}销售分公司的全部门店" for number in classes]
    table["类别" * 30] = [f"第{number}类 with a name that goes on and on" for number in classes]
    return train(table, target="类别" * 30)


def test_a_saved_report_with_long_names_fits_a_phone(page, client, long_names, tmp_path):
    saved = tmp_path / "report.html"
    saved.write_bytes(client.get(f"/models/{long_names['id']}/report").content)
    page.set_viewport_size(PHONE)
    page.goto(saved.as_uri())
    expect(page.locator("#map .legend li")).to_have_count(26)
    assert page.locator(".verdict").evaluate("box => getComputedStyle(box).paddingTop") != "0px"
    assert page.evaluate(CLIPPED_TEXT) == []
    assert not scrolls_sideways(page)


def test_the_other_pages_fit_long_names(page, server, long_names):
    page.set_viewport_size(PHONE)
    for path in ("/", f"/?model={long_names['id']}"):
        page.goto(server.url + path)
        assert not scrolls_sideways(page)
    page.goto(f"{server.url}/models/{long_names['id']}/trees/0?format=svg")
    assert page.locator("text").count() > 20
    assert page.evaluate(CLIPPED_TEXT) == []
