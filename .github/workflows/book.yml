# Publishes the book to GitHub Pages. It has not been tried on GitHub.
# In the repository's settings, set the source of Pages to "GitHub Actions", and run it by hand.
name: Book

on: workflow_dispatch

permissions:
  contents: read
  pages: write
  id-token: write

concurrency: pages

jobs:
  publish:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt '.[lab,book]'
      - run: make book PYTHON=python
      - uses: actions/upload-pages-artifact@v3
        with:
          path: build/book
      - id: deployment
        uses: actions/deploy-pages@v4
