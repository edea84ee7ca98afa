#!/usr/bin/env bash
# Installs the committed source by one route, into a clean environment outside the checkout, and
# runs the main job there.
# Usage: check_install.sh wheel | git | library | lowest | aarch64 | kilted | ubuntu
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
python=$("${PYTHON:-python3}" -c 'import os, sys; print(os.path.realpath(sys.executable))')
"$python" -m venv venv
cp "$source/requirements.txt" pins.txt
pip_install() { venv/bin/pip install --quiet --constraint pins.txt "$@"; }

main_job() {
  "${sandbox[@]}" "$@" simulated --set simulation.duration=300 --config default --json > result.json
  venv/bin/python -c 'import json; r = json.load(open("result.json")); print(r)
assert r["samples"] > 1100 and r["r2"] > 0.5'
}

offline_commands() {
  "$1" convert simulated bag --set simulation.duration=120
  "$1" inspect bag > /dev/null
  "$1" evaluate bag --out report > /dev/null
  test -s report/report.html
  "$1" export report/learner.ckpt model.h
}

install_colcon() {
  "$python" -m venv tools
  tools/bin/pip install --quiet colcon-bash colcon-cmake colcon-library-path \
    colcon-recursive-crawl colcon-ros colcon-test-result
  touch tools/COLCON_IGNORE
  colcon() { "${sandbox[@]}" tools/bin/colcon "$@" > colcon.log 2>&1 || { tail -n 80 colcon.log; exit 1; }; }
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
  lowest)  # The same, with each dependency at the lowest version that is declared.
    pip_install setuptools
    venv/bin/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist "$source"
    venv/bin/python "$source/scripts/dependencies.py" logs plots | sed 's/>=/==/' > pins.txt
    # Apart from our build, since an old version with no wheel needs its own build tools.
    pip_install "$(echo dist/*.whl)[logs,plots]"
    rm -rf src
    main_job venv/bin/uncertain-dynamics evaluate
    offline_commands venv/bin/uncertain-dynamics ;;
  aarch64)  # The library on Debian's Python for ARM, under qemu. It needs Debian, but not root.
    mkdir -p apt/{lists,archives}/partial root
    touch apt/status
    host=$(dpkg --print-architecture)
    apt=(apt-get -qq -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status"
      -o "Dir::Cache=$work/apt" -o APT::Architecture=arm64 -o "APT::Architectures=arm64,$host"
      -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
    (cd apt/archives && "${apt[@]}" download "qemu-user-static:$host")
    for package in apt/archives/*.deb; do dpkg -x "$package" root; done
    arm=("$work/root/usr/bin/qemu-aarch64-static" -L "$work/root" "$work/root/usr/bin/python3")
    version=$("${arm[@]}" -c 'import sys; print(*sys.version_info[:2], sep=".")')
    pip_install setuptools
    pip_install --no-build-isolation --no-deps "$source"
    venv/bin/python "$source/scripts/dependencies.py" > dependencies.txt
    pip_install --target arm --no-compile --only-binary :all: --python-version "$version" \
      --platform=manylinux{2014,_2_{24..28}}_aarch64 -r dependencies.txt
    rm -rf src
    PYTHONPATH=$work/arm:$(echo "$work"/venv/lib/python3*/site-packages)
    export PYTHONPATH
    "${arm[@]}" -c 'import numba, platform
assert numba.njit(lambda x: 2 * x)(21) == 42 and platform.machine() == "aarch64"'
    main_job "${arm[@]}" venv/bin/uncertain-dynamics evaluate ;;
  kilted)
    venv/bin/python "$source/scripts/dependencies.py" > dependencies.txt
    pip_install -r dependencies.txt cmake catkin-pkg pytest pytest-timeout \
      "${ros[@]/#/ros-}" ros-ament-cmake-ros-core
    install_colcon
    export PATH=$work/venv/bin:$PATH AMENT_PREFIX_PATH=$work/venv CMAKE_PREFIX_PATH=$work/venv
    colcon build --base-paths src --cmake-args "-DPython3_EXECUTABLE=$work/venv/bin/python"
    colcon test --base-paths src --return-code-on-test-failure
    set +u
    source install/local_setup.bash
    main_job uncertain-dynamics run --rate max ;;
  ubuntu)
    # A copy of Python whose system packages are Ubuntu's and Jazzy's, and nothing else.
    rm -rf venv
    path_of() { "$python" -c "import sysconfig; print(sysconfig.get_path('$1'))"; }
    mkdir -p usr/{bin,include,lib}
    cp "$python" usr/bin/python3
    ln -s "$(path_of include)" usr/include
    ln -s "$(path_of stdlib)"/../libpython3* usr/lib
    mkdir "${stdlib:=usr/lib/$(basename "$(path_of stdlib)")}"
    find "$(path_of stdlib)" -mindepth 1 -maxdepth 1 ! -name site-packages -exec ln -st "$stdlib" {} +
    test "$(usr/bin/python3 -c 'import sys; print(sys.prefix)')" = "$work/usr"
    usr/bin/python3 -m ensurepip > /dev/null
    ros+=(ament-cmake-{ros,gmock,gtest,pytest} {python,fastrtps}-cmake-module)
    usr/bin/python3 -m pip install --quiet --no-compile --no-warn-script-location \
      -r "$source/scripts/ubuntu-24.04.txt" "cmake==3.28.*" catkin-pkg "${ros[@]/#/ros-jazzy-}"
    touch usr/COLCON_IGNORE
    install_colcon
    export PATH=$work/usr/bin:$PATH AMENT_PREFIX_PATH=$work/usr CMAKE_PREFIX_PATH=$work/usr
    # With the above, what Jazzy's setup.bash does. The wheels keep their libraries apart.
    LD_LIBRARY_PATH=$(printf '%s:' "$work/$stdlib"/site-packages/ros_*.libs)$work/usr/lib
    export LD_LIBRARY_PATH
    # The manual's recipe, from the line after rosdep's.
    sed -n '/^rosdep/,/^```/p' "$source/docs/install.md" | sed '1d;$d' > recipe.sh
    set +u
    source recipe.sh
    python3 -c 'import uncertain_dynamics.nodes.graph.description'  # as `ros2 launch` does
    main_job uncertain-dynamics run --rate max
    offline_commands uncertain-dynamics
    # Again with links. ament cannot turn its copies into links, but what is compiled may stay.
    rm -rf install build/uncertain_dynamics/ament_cmake_python
    colcon build --symlink-install --cmake-args "-DPython3_EXECUTABLE=$work/venv/bin/python"
    source install/setup.bash
    python3 -c 'import os, uncertain_dynamics as package, uncertain_dynamics.nodes.graph.description
assert os.path.islink(package.__file__) and package.read_log'
    main_job uncertain-dynamics run --rate max ;;
  *) echo "unknown route '$route'" >&2; exit 2 ;;
esac
echo "install route $route works"
