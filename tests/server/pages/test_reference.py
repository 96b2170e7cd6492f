"""The API reference, tried as a new user would try it."""

import json

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from tests.support.server import PENGUINS


def test_a_model_is_trained_and_called_with_what_the_page_offers(browser, server):
    def find(operation, selector):
        return browser.wait(lambda: browser.driver.find_element(By.CSS_SELECTOR, f"[id$=-{operation}] {selector}"))

    def execute(operation):
        find(operation, "button.execute").click()
        status = find(operation, ".live-responses-table tbody .response-col_status").text
        return status, json.loads(find(operation, ".live-responses-table pre code").get_property("textContent"))

    browser.open(f"{server.url}/docs")
    find("train_model", ".opblock-summary-control").click()
    find("train_model", "input[type=file]").send_keys(str(PENGUINS))
    find("train_model", "[data-property-name=target] input[type=text]").send_keys("species" + Keys.TAB)
    status, model = execute("train_model")
    assert (status, model["preset"], model["n_rows"]) == ("201", "tuned", 344)

    find("train_model", ".opblock-summary-control").click()
    find("predict_rows", ".opblock-summary-control").click()
    find("predict_rows", "[data-param-name=id] input").send_keys(model["id"] + Keys.TAB)
    Select(find("predict_rows", ".body-param-content-type select")).select_by_value("application/json")
    status, reply = execute("predict_rows")
    assert (status, reply["predictions"]) == ("200", ["Adelie"])
