"""`python -m helpers` is the `callmap` command."""

from callmap.presentation.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
