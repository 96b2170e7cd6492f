"""Headless Chromium and Firefox behind one small interface. They resolve no names, so they reach only loopback."""

import shutil
from contextlib import suppress

from selenium import webdriver
from selenium.common import StaleElementReferenceException, WebDriverException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
DESKTOP, PHONE = 1200, 375

_CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",  # it can't start as root, or in most containers
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_PREFERENCES = {
    "app.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "network.dns.disabled": True,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
_REPORT_FAULTS = """() => {
  addEventListener("error", (event) => console.error(`Fault: ${event.message}`));
  addEventListener("unhandledrejection", (event) => console.error(`Fault: ${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => console.error(`Fault: ${event.violatedDirective}`));
}"""
_LABELLED = """const label = [...document.querySelectorAll("label")].find(
  (each) => (each.querySelector("span") ?? each).textContent.trim() === arguments[0] && each.checkVisibility());
return label?.control"""


class _FirefoxService(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver has no such command, and Selenium leaves its refusal unclosed. The process is terminated next."""


def start_driver(name, downloads):
    program, driver = map(shutil.which, PROGRAMS[name])
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.arguments.extend(_CHROMIUM_FLAGS)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    else:
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        options.preferences.update(_FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)})
    options.binary_location, options.enable_bidi, options.unhandled_prompt_behavior = program, True, "accept"
    if name == "chromium":
        return webdriver.Chrome(options, webdriver.ChromeService(driver))
    return webdriver.Firefox(options, _FirefoxService(driver))


class Browser:
    """Finds things as a person does, by their words, and waits for them."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads
        self.open, self.run = driver.get, driver.execute_script
        self.faults = []  # a page raised, or broke its own policy
        driver.script.pin(_REPORT_FAULTS)
        driver.script.add_console_message_handler(self._note)

    def _note(self, message):
        if message.text.startswith("Fault:"):
            self.faults.append(message.text)

    def resize(self, width, height=800):
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle, viewport={"width": width, "height": height}
        )

    def wait(self, condition):
        """Its first true value. It may fail meanwhile, as one page gives way to the next."""
        try:
            return WebDriverWait(self.driver, 40, 0.03, [WebDriverException]).until(lambda _: condition())
        except WebDriverException as error:
            raise AssertionError(
                f"Waited in vain on this page:\n{self.text('h1, .problem, .notice')}\n{self.faults}"
            ) from error

    def text(self, selector):
        """What can be seen of all that match."""
        shown = "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
        return self.run(f"return {shown}.map((each) => each.innerText ?? each.textContent).join('\\n')", selector) or ""

    def see(self, words, selector="body"):
        self.wait(lambda: words in self.text(selector))

    def field(self, label):
        return self.wait(lambda: self.run(_LABELLED, label))

    def value(self, label):
        return self.field(label).get_property("value")

    def type(self, label, text):
        field = self.field(label)
        field.clear()
        field.send_keys(text.replace("\n", Keys.ENTER).replace("\t", Keys.TAB))

    def pick(self, label, path):
        self.field(label).send_keys(str(path))

    def choose(self, label, value):
        option = "return [...arguments[0].options].find((each) => each.value === arguments[1])"
        self.wait(lambda: self.run(option, self.field(label), value)).click()

    def control(self, words):
        path = f'//*[self::a or self::button or self::summary][normalize-space()="{words}"]'
        return self.wait(lambda: next(filter(lambda e: e.is_displayed(), self.driver.find_elements(By.XPATH, path)), 0))

    def click(self, words):
        # Chromium's driver looks at the control again after a dialog, by when the click may have led to another page.
        with suppress(StaleElementReferenceException):
            self.control(words).click()

    def download(self, words, name):
        path = self.downloads / name
        path.unlink(missing_ok=True)
        self.click(words)
        return self.wait(lambda: path.exists() and path.read_bytes())
