"""`python -m fplab` is the `fplab` command."""

from fplab.lab.cli import app

if __name__ == "__main__":
    app(prog_name="fplab")
