#!/bin/sh
# Makes ./venv: the distribution's Python packages, and over them what this package needs.
set -eu
python3 -m venv --system-site-packages venv
touch venv/COLCON_IGNORE
venv/bin/python "$(dirname "$0")/dependencies.py" logs plots > venv/needed.txt
# The distribution's messages were built against its numpy, so that stays.
numpy=$(python3 -c 'import numpy; print(numpy.__version__)')
venv/bin/python -m pip install --quiet --requirement venv/needed.txt "numpy==$numpy"
