# The README's commands, on each kind of laptop and at both ends of the supported Pythons.
name: README
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 4 1 * *" # libraries are released while the project rests
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  uv:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install uv
      - run: python -m uv run callmap run
      - name: Start callmap lessons and the dashboards, and fetch their pages
        run: python -m uv run python .ci/check_install.py
      - run: python -m uv run pytest

  pip:
    name: pip, with the newest libraries that the ranges allow
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install . --group dev
      - run: python .ci/check_install.py --wheel
      - run: python -m pytest
