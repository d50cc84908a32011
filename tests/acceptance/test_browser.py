"""The built book, opened from its files, and JupyterLab, as a reader uses them."""

import json
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import quote

import pytest
from helpers import ROOT

from companion.paths import ANSWERS

pytest.importorskip("selenium", reason="needs the extra 'dev'")

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

BOOK = ROOT / "build" / "book"
NOTEBOOKS = {path.name[:2]: path for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}
WITH_SLIDERS = [n for n, path in NOTEBOOKS.items() if b"run.sliders(" in path.read_bytes()]


def every(within, selector):
    return within.find_elements("css selector", selector)


def until(browser, condition, seconds=20):
    return WebDriverWait(browser, seconds, 0.1).until(lambda _: condition())


def visit(browser, page):
    path = BOOK / (f"notebooks/{NOTEBOOKS[page].stem}.html" if page in NOTEBOOKS else page)
    browser.get(path.as_uri())


def centred(browser, element):
    browser.execute_script(
        "arguments[0].scrollIntoView({block: 'center', behavior: 'instant'})", element
    )
    return element


def shown(form):
    return hash(every(form, "img")[0].get_attribute("src"))


def is_on_screen(browser, element):
    box = "const box = arguments[0].getBoundingClientRect();"
    inside = "box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth"
    return browser.execute_script(f"{box} return {inside}", element)


def search(browser, query):
    browser.get(f"{(BOOK / 'search.html').as_uri()}?q={quote(query)}")
    return every(browser, "#found li")


@pytest.mark.parametrize("number", WITH_SLIDERS)
def test_every_slider_moves_by_keyboard(browser, number):
    visit(browser, number)
    forms = every(browser, ".sliders form")
    assert len(forms) == NOTEBOOKS[number].read_text("utf-8").count("run.sliders(")
    for form in forms:
        assert is_on_screen(browser, centred(browser, form))
        for slider in every(form, "input"):
            slider.send_keys(Keys.END)
            frames = [shown(form)]
            for _ in range(int(slider.get_attribute("max"))):
                slider.send_keys(Keys.LEFT)
                frames.append(shown(form))
            assert len(set(frames)) == len(frames)
            slider.send_keys(Keys.END)


@pytest.mark.parametrize("number", ["04", "05"])
def test_training_plays_pauses_and_stops_at_its_end(browser, number):
    visit(browser, number)
    (button,) = every(browser, ".sliders button")
    (slider,) = every(browser, ".sliders [name=step]")
    centred(browser, button).click()
    until(browser, lambda: slider.get_property("valueAsNumber") > 0)
    button.send_keys(Keys.SPACE)
    paused = slider.get_property("value")
    time.sleep(1)
    assert slider.get_property("value") == paused != slider.get_attribute("max")
    button.send_keys(Keys.ENTER)
    until(browser, lambda: button.text == "Play")
    assert slider.get_property("value") == slider.get_attribute("max")


def test_without_scripts_a_strip_shows_and_no_dead_control(desk, tmp_path):
    page = (BOOK / "notebooks" / f"{NOTEBOOKS['05'].stem}.html").read_text("utf-8")
    policy = """<meta http-equiv="Content-Security-Policy" content="script-src 'none'">"""
    (tmp_path / "page.html").write_text(page.replace("<head>", f"<head>{policy}"), "utf-8")
    desk.get((tmp_path / "page.html").as_uri())
    stills = every(desk, ".sliders img")
    assert len({each.get_attribute("src") for each in stills if each.size["width"] > 300}) == 3
    assert not every(desk, ".sliders input, .sliders button")


@pytest.mark.parametrize("query", ["8.41", "1.45", "梯度", "激活", "隐藏"])
def test_the_search_finds_numbers_and_chinese(browser, query):
    found = search(browser, query)
    assert len(found) > 1
    assert all(query in each.text and "\\" not in each.text for each in found)


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("Figure 4", "05_fit_1in_1out"),
        ("he", "methods.html"),
        ("initialize", "api.html|reference.html"),
    ],
)
def test_the_best_match_is_first_and_leads_to_its_words(browser, query, place):
    (link,) = every(search(browser, query)[0], "a")
    assert re.search(place, link.get_attribute("href"))
    link.click()
    marks = until(browser, lambda: every(browser, ":target .highlighted"))
    until(browser, lambda: is_on_screen(browser, marks[0]))


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("Nguyen-Widrow", "Nguyen"),
        ("paper's rule", "paper’s rule"),
        ("normalization", "normalisation"),
        ("Fig. 4", "Figure 4"),
        ("initialize()", "initialize"),
    ],
)
def test_the_search_finds_what_people_type(desk, typed, printed):
    assert any(printed in each.text for each in search(desk, typed))


def test_a_result_marks_whole_words_and_raises_no_error(desk):
    errors = []
    handler = desk.script.add_javascript_error_handler(errors.append)
    every(search(desk, "He")[0], "a")[0].click()
    until(desk, lambda: every(desk, ".highlighted"))
    around = """return [...document.querySelectorAll('.highlighted')].map((m) =>
        (m.previousSibling?.data ?? '').slice(-1) + (m.nextSibling?.data ?? '').slice(0, 1))"""
    assert not re.search("[a-z]", "".join(desk.execute_script(around)))
    desk.script.remove_javascript_error_handler(handler)
    assert errors == []


def test_the_search_finds_no_answer(browser):
    assert "months of the year" in next(ANSWERS.glob("02_*")).read_text("utf-8")
    assert not search(browser, "months of the year")


def test_after_back_a_slider_agrees_with_its_label(desk):
    visit(desk, "03")
    every(desk, ".sliders input")[1].send_keys(Keys.END)
    centred(desk, every(desk, "a.right-next")[0]).click()
    until(desk, lambda: "04_" in desk.current_url)
    desk.execute_script("history.back()")
    slider = until(desk, lambda: "03_" in desk.current_url and every(desk, ".sliders input"))[1]
    time.sleep(0.5)  # a browser restores a form a moment after it loads
    labels = json.loads(slider.get_attribute("data-labels"))
    assert every(desk, ".sliders b")[1].text == labels[int(slider.get_property("value"))]


def test_only_the_first_page_offers_no_download(desk):
    for page, is_offered in [("index.html", False), ("02", True)]:
        visit(desk, page)
        assert bool(every(desk, ".btn-download-source-button")) == is_offered


def test_the_first_screen_links_to_the_overview_and_the_chinese_page(browser):
    visit(browser, "index.html")
    for page in ("00_overview", "chinese"):
        assert is_on_screen(browser, every(browser, f"article a[href*='{page}']")[0])


def test_a_link_in_the_contents_closes_the_drawer(phone):
    visit(phone, "02")
    next(each for each in every(phone, ".secondary-toggle") if each.is_displayed()).click()
    links = until(phone, lambda: every(phone, "dialog[open] a[href^='#']"))
    until(phone, lambda: is_on_screen(phone, links[1]))
    links[1].click()
    until(phone, lambda: not every(phone, "dialog[open]"))


@pytest.mark.parametrize("page", ["02", "08", "09", "10", "11", "docs/course.html", "index.html"])
def test_what_is_cut_off_says_that_it_scrolls_and_numbers_stay_whole(phone, page):
    visit(phone, page)
    until(phone, lambda: not every(phone, ".math:not(:has(mjx-container))"))
    assert phone.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    without_cue = """const edge = document.querySelector('article').getBoundingClientRect().right;
    return [...document.querySelectorAll('.bd-article :is(table, mjx-math)')].filter((each) =>
        each.getBoundingClientRect().right > edge + 1 && !each.closest('.scroll-cue + *')).length"""
    until(phone, lambda: phone.execute_script(without_cue) == 0)
    lines = "return [...document.querySelectorAll('.number')].map(n => n.getClientRects().length)"
    assert set(phone.execute_script(lines)) <= {1}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The address of a JupyterLab that serves a copy of notebook 03."""
    shutil.copy(NOTEBOOKS["03"], tmp_path / "copy.ipynb")
    for folder in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(folder, str(tmp_path / folder))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    options = [f"--port={port}", f"--IdentityProvider.token={token}", "--expose-app-in-browser"]
    quiet = ["--no-browser", "--allow-root", "--LabApp.news_url=", "--ip=127.0.0.1"]
    quiet += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, *quiet]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        next(line for line in server.stderr if "is running at" in line)
        yield f"http://127.0.0.1:{port}/lab/tree/copy.ipynb?token={token}"
        server.terminate()


def test_in_jupyterlab_the_hint_works_and_the_left_arrow_moves_a_slider(desk, lab):
    desk.get(lab)
    is_ready = "return jupyterapp.shell.currentWidget?.sessionContext?.isReady"
    until(desk, lambda: every(desk, ".jp-Cell") and desk.execute_script(is_ready), 60)
    desk.execute_script("jupyterapp.commands.execute('notebook:run-all-cells')")
    show = """const notebook = jupyterapp.shell.currentWidget.content;
    notebook.scrollToCell(notebook.widgets.find(
        (cell) => cell.model.sharedModel.source.includes('run.sliders(')));
    return notebook.widgets.at(-1).model.executionState == 'idle'"""
    until(desk, lambda: desk.execute_script(show) and every(desk, ".sliders form"), 120)
    (form,) = every(desk, ".sliders form")
    centred(desk, every(form, "input")[1]).click()
    before = shown(form)
    ActionChains(desk).send_keys(Keys.LEFT).perform()
    assert shown(form) != before
    desk.get("about:blank")
