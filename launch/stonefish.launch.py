"""Starts Stonefish, headless, with the shipped AUV and the graph. excite:=true drives it."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.nodes.launching import graph_actions, on_any_exit


def generate_launch_description() -> LaunchDescription:
    folder = share_directory() / "resource" / "stonefish"
    # In the order in which the simulator takes them.
    arguments = {
        "simulation_data": str(folder),
        "scenario_desc": str(folder / "basin.scn"),
        "simulation_rate": "200.0",
    }
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, default_value=each) for name, each in arguments.items()),
            *graph_actions({"config": "stonefish", "excite": "false"}),
            Node(
                package="stonefish_ros2",
                executable="stonefish_simulator_nogpu",
                arguments=[LaunchConfiguration(name) for name in arguments],
                output="screen",
                on_exit=on_any_exit,
            ),
        ]
    )
