"""Starts Gazebo with the shipped AUV, ros_gz_bridge and the graph. excite:=true drives it."""

import atexit
import shutil
from pathlib import Path
from tempfile import mkdtemp

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from uncertain_dynamics.core.paths import share_directory, user_path
from uncertain_dynamics.nodes.graph.gazebo import server_command, with_vehicle
from uncertain_dynamics.nodes.launching import graph_actions, on_any_exit, relative_namespace


def simulator(context: LaunchContext) -> list[ExecuteProcess]:
    given = context.launch_configurations
    world, bridge = given["world"], given["bridge"]
    if given["vehicle"]:
        folder = Path(mkdtemp())
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        files = map(user_path, (world, bridge, given["vehicle"]))
        world, bridge = map(str, with_vehicle(*files, folder))
    return [
        ExecuteProcess(
            cmd=server_command(world),
            output="screen",
            on_exit=on_any_exit,
        ),
        ExecuteProcess(cmd=["gz", "sim", "-g"], condition=IfCondition(LaunchConfiguration("gui"))),
        Node(
            package="ros_gz_bridge",
            executable="parameter_bridge",
            namespace=relative_namespace(context),
            parameters=[{"config_file": bridge}],
            output="screen",
            on_exit=on_any_exit,
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    folder = share_directory() / "resource" / "gazebo"
    return LaunchDescription(
        [
            DeclareLaunchArgument("world", default_value=str(folder / "basin.sdf")),
            DeclareLaunchArgument("bridge", default_value=str(folder / "bridge.yaml")),
            DeclareLaunchArgument("vehicle", default_value="", description="An exported .sdf."),
            DeclareLaunchArgument("gui", default_value="false", description="Open a window."),
            *graph_actions({"config": "gazebo", "excite": "false"}),
            OpaqueFunction(function=simulator),
        ]
    )
