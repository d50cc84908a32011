"""Real browsers, at a desk's width and a phone's."""

import os
import shutil

import pytest

BROWSERS = {"chromium": "chromedriver", "firefox": "geckodriver"}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def start(name):
    from selenium import webdriver

    program = shutil.which(name) or shutil.which(f"{name}-esr")
    driver = shutil.which(BROWSERS[name])
    if not (program and driver):
        pytest.skip(f"needs {name} and {BROWSERS[name]} on the PATH")
    is_chromium = name == "chromium"
    options = webdriver.ChromeOptions() if is_chromium else webdriver.FirefoxOptions()
    options.binary_location = program
    options.enable_bidi = True
    options.add_argument("--headless")
    if not is_chromium:
        return webdriver.Firefox(options, webdriver.FirefoxService(driver))
    for flag in OFFLINE + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="session", params=BROWSERS)
def any_width(request):
    with start(request.param) as driver:
        driver.set_page_load_timeout(60)
        yield driver


def resized(driver, width):
    viewport = {"width": width, "height": 800}
    driver.browsing_context.set_viewport(driver.current_window_handle, viewport)
    return driver


@pytest.fixture(params=[1280, 390])
def browser(any_width, request):
    return resized(any_width, request.param)


@pytest.fixture
def phone(any_width):
    return resized(any_width, 390)


@pytest.fixture
def desk(any_width):
    return resized(any_width, 1280)
