"""The book is built from the repository's root, so that links work both here and on a code host."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "Initializing MLPs"
copyright = "the contributors, under the MIT licence"
author = "the contributors"

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
    "sphinx_copybutton",
    "book_extension",
    "book_search",
]
include_patterns = ["index.md", "CHANGELOG.md", "notebooks/*.ipynb", "docs/*.md", "docs/*.rst"]
exclude_patterns = [".venv", "build"]

nb_execution_mode = "off"
nb_render_markdown_format = "myst"
nb_code_prompt_show = "Show the code"
nb_code_prompt_hide = "Hide the code"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "py:obj"  # a name in backticks links to its entry, if it has one
toc_object_entries_show_parents = "hide"

copybutton_selector = "div:not(.output) > div.highlight > pre"
copybutton_prompt_text = r">>> |\.\.\. "
copybutton_prompt_is_regexp = True

html_theme = "sphinx_book_theme"
templates_path = ["templates"]
html_static_path = ["static"]
html_css_files = ["book.css"]
html_js_files = ["words.js", "book.js"]
html_theme_options = {"navbar_persistent": []}  # the sidebar already has a search box
html_context = {"default_mode": "auto"}  # light or dark, as the reader's system is
html_use_index = html_domain_indices = False  # search covers an API this small
