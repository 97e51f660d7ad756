"""Headless Chromium, driven as a user would: by the texts of links, buttons and labels."""

import os
import shutil
from collections.abc import Callable
from datetime import datetime
from typing import Any, Self, TypeVar

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service

from .waiting import wait_until

T = TypeVar("T")

# Another site's name, which leads to loopback.
FOREIGN_HOST = "elsewhere.test"

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--lang=en-US",
    # It talks to the servers under test and to nothing else.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {FOREIGN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)

# While a dialog is open, a user reaches nothing else.
_FIND = """
const [selector, text] = arguments;
const scope = document.querySelector("dialog[open]") ?? document;
return [...scope.querySelectorAll(selector)].find((element) =>
    element.checkVisibility() && !element.disabled &&
    [element.innerText?.trim().split("\\n")[0], element.ariaLabel].includes(text));
"""

_COLUMN = """
const [within, label] = arguments;
const heading = [...document.querySelectorAll(`${within} th`)].find((each) =>
    each.textContent === label);
const rows = heading?.closest("table").tBodies[0].rows ?? [];
return [...rows].map((row) => row.cells[heading.cellIndex].textContent);
"""

_PICK = """
const [{control}, value] = arguments;
control.value = value;
control.dispatchEvent(new Event("input", {bubbles: true}));
"""

_FACTS = """
return [...document.querySelectorAll(`${arguments[0]} dt`)].map((name) =>
    [name.textContent, name.nextSibling.textContent]);
"""


def _program(name: str, package: str) -> str:
    if not (path := shutil.which(name)):
        raise FileNotFoundError(f"The tests need {name}. On Debian: apt install {package}")
    return path


class Browser:
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium", "chromium")
        for flag in _FLAGS:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # As root it does not start otherwise.
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        service = Service(_program("chromedriver", "chromium-driver"))
        self.driver = webdriver.Chrome(service=service, options=options)
        self.base = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def open(self, route: str = "") -> None:
        self.driver.get(f"{self.base}#/{route}")

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def resize(self, width: int, height: int) -> None:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def set_system_theme(self, theme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def complaints(self) -> list[str]:
        """The warnings and errors that the browser has logged since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def text(self, within: str = "body") -> str:
        return str(self.run("return document.querySelector(arguments[0])?.innerText ?? ''", within))

    def column(self, label: str, within: str = "main") -> list[str]:
        """The texts under that heading, in the first table there that has it."""
        return list(self.run(_COLUMN, within, label))

    def facts(self, within: str = "main") -> dict[str, str]:
        """The named values there: the figures of tiles, and lists of details."""
        return dict(self.run(_FACTS, within))

    def wait(self, what: str, probe: Callable[[], T | None]) -> T:
        try:
            return wait_until(what, probe)
        except TimeoutError as error:
            raise TimeoutError(f"{error}. The page says:\n{self.text()[:3000]}") from None

    def wait_text(self, *texts: str, within: str = "body") -> None:
        for text in texts:
            self.wait(repr(text), lambda text=text: text in self.text(within))  # type: ignore[misc]

    def wait_column(self, label: str, texts: list[str], within: str = "main") -> None:
        self.wait(f"{texts} under {label!r}", lambda: self.column(label, within) == texts)

    def wait_facts(self, facts: dict[str, str], within: str = "main") -> None:
        self.wait(str(facts), lambda: facts.items() <= self.facts(within).items())

    def find(self, text: str, selector: str = "a, button, label, input") -> Any:
        """The usable element with that text or label, or None."""
        return self.run(_FIND, selector, text)

    def click(self, text: str, selector: str = "a, button, label, input") -> None:
        def clicked() -> bool:
            try:
                if element := self.find(text, selector):
                    element.click()
                return bool(element)
            except StaleElementReferenceException:
                return False

        self.wait(f"{text!r} to click", clicked)

    def type(self, label: str, text: str) -> None:
        found = self.wait(f"the field {label!r}", lambda: self.find(label, "label, input"))
        control = self.run("return arguments[0].control ?? arguments[0]", found)
        control.clear()
        control.send_keys(text)

    def pick_time(self, label: str, time_ms: int) -> None:
        """The keys that a field for a time takes depend on the locale, so none are pressed."""
        found = self.wait(f"the field {label!r}", lambda: self.find(label, "label"))
        local = datetime.fromtimestamp(time_ms // 1000).isoformat()
        self.run(_PICK, found, local)
