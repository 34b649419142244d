# A helper that makes the runtime's calls itself needs no commands. It needs root, runsc and Python 3.11.
provider: command
helper: helper.py
