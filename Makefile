PYTHON ?= python3
DATA ?= simulated
BIN := .venv/bin
# Folders are listed too, so that deleting a file also refreshes the install.
SOURCES := CMakeLists.txt package.xml pyproject.toml setup.py \
	$(shell find config launch msg resource scripts srv uncertain_dynamics -name __pycache__ -prune -o -print)

# DDS and Gazebo multicast on every interface unless told not to.
LOOPBACK := ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST ROS_STATIC_PEERS= GZ_IP=127.0.0.1

# ROS's logs and a live run's models would otherwise go to the user's home.
export ROS_HOME := $(CURDIR)/output/ros

# A sourced ROS distribution must not leak into the virtual environment's own ROS.
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH RMW_IMPLEMENTATION
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: setup demo test test-install test-gazebo setup-gazebo lint docs benchmark clean

setup: .venv/.installed

.venv/.requirements: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11 or later: set PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/.installed: .venv/.requirements $(SOURCES)
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --force-reinstall .
	touch $@

DEMO_OPTIONS := --set 'thrusters=[port,starboard,bow]' --controller \
	--set simulation.fault_time=210 --set simulation.duration=340

demo: setup
	rm -f output/demo.png
	$(LOOPBACK) ROS_DOMAIN_ID=$$((81 + $$$$ % 20)) $(BIN)/uncertain-dynamics run "$(DATA)" \
		--rate max $(if $(filter simulated,$(DATA)),$(DEMO_OPTIONS)) --plot output/demo.png

# One worker more than there are cores, since tests of nodes spend much of their time waiting.
# nproc would report OMP_NUM_THREADS in place of the cores.
TEST_WORKERS = $$(($$(env -u OMP_NUM_THREADS nproc) + 1))

test: setup
	$(BIN)/python -m pytest --numprocesses $(TEST_WORKERS) --maxprocesses 4 --dist worksteal

ROUTES ?= wheel git library lowest aarch64 kilted ubuntu

test-install:
	$(foreach route,$(ROUTES),PYTHON=$(PYTHON) scripts/check_install.sh $(route) &&) true

MICROMAMBA ?= micromamba
GAZEBO ?= $(CURDIR)/.gazebo
# Jazzy's. Give another its own folder: GZ_SIM=gz-sim9 GAZEBO=/tmp/gazebo9
GZ_SIM ?= gz-sim8=8.10

# About 3 GB, installed once.
setup-gazebo: $(GAZEBO)/.ready

$(GAZEBO)/.ready:
	@command -v $(MICROMAMBA) >/dev/null || { echo "needs micromamba; or set MICROMAMBA=conda"; exit 1; }
	$(MICROMAMBA) create --yes --quiet --prefix $(GAZEBO) --override-channels --channel conda-forge \
		$(GZ_SIM) cppzmq pkg-config zlib
	touch $@

test-gazebo: setup setup-gazebo
	UNCERTAIN_DYNAMICS_GAZEBO=$(GAZEBO) $(BIN)/python -m pytest -m gazebo -s test/gazebo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: setup
	$(BIN)/python -m scripts.reference

BENCHMARKS ?= sea geometry truth alarms learning_speed training_speed rollouts navigation control learners classifiers trust studies endurance load

benchmark: setup
	$(foreach name,$(BENCHMARKS),$(BIN)/python -m benchmarks.$(name) &&) true

clean:
	rm -rf .venv .gazebo build install log output *.egg-info
