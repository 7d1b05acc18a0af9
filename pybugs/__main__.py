"""`python -m pybugs` is the `pybugs` command."""

from pybugs.cli import main

if __name__ == "__main__":
    main(prog_name="pybugs")
