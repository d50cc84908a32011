"""The book is built from the repository's root, so that links work both here and on a code host."""

project = html_title = "Initializing MLPs"
copyright = "the contributors, under the MIT licence"
author = "the contributors"

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
]
include_patterns = ["index.md", "notebooks/*.ipynb", "docs/*.md", "docs/*.rst"]
exclude_patterns = [".venv", "build"]

nb_execution_mode = "off"
nb_render_markdown_format = "myst"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"

html_theme = "sphinx_book_theme"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_theme_options = {"navbar_persistent": []}  # the sidebar already has a search box
html_use_index = html_domain_indices = False  # search covers an API this small
