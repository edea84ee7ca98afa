#!/usr/bin/env bash
# Installs the committed source by one route, into a clean environment outside the checkout, and
# runs the main job there.
# Usage: check_install.sh wheel | git | library | kilted | jazzy
set -euo pipefail
route=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH _ROS_WHEELS_BOOTSTRAP_COMPLETE
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST ROS_DOMAIN_ID=$((81 + $$ % 20)) GZ_IP=127.0.0.1
read -ra sandbox <<< "${SANDBOX:-env}"  # A command to run the nodes under.

cd "$work"
git clone --quiet "$checkout" src/uncertain_dynamics
source=$work/src/uncertain_dynamics
"${PYTHON:-python3}" -m venv venv
cp "$source/requirements.txt" pins.txt
pip_install() { venv/bin/pip install --quiet --constraint pins.txt "$@"; }

main_job() {
  "${sandbox[@]}" "$@" simulated --set simulation.duration=300 --config default --json > result.json
  venv/bin/python -c 'import json; r = json.load(open("result.json")); print(r)
assert r["samples"] > 1100 and r["r2"] > 0.5'
}

colcon_route() {
  # The library's dependencies, without the library.
  venv/bin/python "$source/scripts/dependencies.py" > dependencies.txt
  pip_install -r dependencies.txt cmake catkin-pkg pytest pytest-timeout "$@"
  "${PYTHON:-python3}" -m venv tools
  tools/bin/pip install --quiet colcon-bash colcon-cmake colcon-library-path \
    colcon-recursive-crawl colcon-ros colcon-test-result
  export PATH=$work/venv/bin:$PATH AMENT_PREFIX_PATH=$work/venv CMAKE_PREFIX_PATH=$work/venv
  tools/bin/colcon build --base-paths src --cmake-args "-DPython3_EXECUTABLE=$work/venv/bin/python" \
    > build.log 2>&1 || { tail -n 40 build.log; exit 1; }
  "${sandbox[@]}" tools/bin/colcon test --base-paths src --return-code-on-test-failure \
    > test.log 2>&1 || { tail -n 80 test.log; exit 1; }
  tools/bin/colcon test-result
  set +u
  source install/local_setup.bash
  main_job uncertain-dynamics run --rate max
}

ros=(rclpy[fastrtps] {diagnostic,nav,sensor,std}-msgs std-srvs ament-package ament-cmake
  ament-cmake-include-directories rosidl-{default,core}-generators)
case $route in
  wheel)
    venv/bin/pip wheel --quiet --no-deps --wheel-dir dist "$source"
    pip_install "$(echo dist/*.whl)[ros]"
    rm -rf src
    main_job venv/bin/uncertain-dynamics run --rate max ;;
  git)
    pip_install "uncertain_dynamics[ros] @ git+file://localhost$source"
    rm -rf src
    main_job venv/bin/uncertain-dynamics run --rate max ;;
  library)  # As on a platform without the ROS wheels.
    pip_install setuptools
    pip_install --no-build-isolation "$source"
    rm -rf src
    main_job venv/bin/uncertain-dynamics evaluate ;;
  kilted)
    colcon_route "${ros[@]/#/ros-}" ros-ament-cmake-ros-core ;;
  jazzy)
    sed -i '/^ros-/d' pins.txt  # Those are Kilted's.
    ros+=(ament-cmake-{ros,gmock,gtest,pytest} {python,fastrtps}-cmake-module)
    colcon_route "${ros[@]/#/ros-jazzy-}" ;;
  *) echo "unknown route '$route'" >&2; exit 2 ;;
esac
echo "install route $route works"
