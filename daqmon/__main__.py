"""Run the command line, as `python -m daqmon`."""

from daqmon.cli import main

main()
