"""Builds the messages for pip, with the same CMakeLists.txt that colcon uses."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

PACKAGE = "uncertain_dynamics"
AMENT = find_spec("ament_package")


def data_files(root: Path, *folders: str, prefix: str = "") -> list[tuple[str, list[str]]]:
    files = sorted(file for folder in folders for file in (root / folder).rglob("*"))
    return [
        (str(prefix / file.parent.relative_to(root)), [os.path.relpath(file)])
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
    ]


class FreshBuild(build_py):
    """Leaves no deleted module behind from an earlier build."""

    def run(self) -> None:
        shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()


class MessageBuild(build_ext):
    def run(self) -> None:
        ros_prefix = Path(AMENT.origin).parents[4]  # PREFIX/lib/pythonX.Y/site-packages/NAME/FILE
        work = Path(self.build_temp).resolve()
        shutil.rmtree(work, ignore_errors=True)
        stage = work / "stage"
        options = {
            "BUILD_TESTING": "OFF",
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_PREFIX": stage,
            "CMAKE_PREFIX_PATH": ros_prefix,
            "EXPORT_VENV": "OFF",
            "PYTHON_INSTALL_DIR": "python",
            "Python3_EXECUTABLE": sys.executable,
        }
        environment = os.environ | {
            "AMENT_PREFIX_PATH": str(ros_prefix),
            "PATH": os.pathsep.join([str(ros_prefix / "bin"), os.environ["PATH"]]),
        }
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        for arguments in (
            ["-S", ".", "-B", work, "-G", "Ninja", *definitions],
            ["--build", work, "--target", "install"],
        ):
            subprocess.run(["cmake", *arguments], check=True, env=environment)
        shutil.copytree(
            stage / "python" / PACKAGE,
            Path(self.build_lib) / PACKAGE,
            ignore=shutil.ignore_patterns("__pycache__", "*.c"),
            dirs_exist_ok=True,
        )
        self.distribution.data_files[:] = data_files(stage, "include", "lib", "share")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return AMENT is not None


setup(
    distclass=PlatformDistribution,
    cmdclass={"build_py": FreshBuild, "build_ext": MessageBuild},
    data_files=[
        (f"share/{PACKAGE}", ["pyproject.toml"]),
        *data_files(Path(), "config", "launch", "resource", prefix=f"share/{PACKAGE}"),
    ],
)
