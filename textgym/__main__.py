"""`python -m textgym`."""

from textgym.cli import main

main()
