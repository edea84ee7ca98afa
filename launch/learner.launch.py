"""Starts the sampler, learner, decision node and monitor and, given a source, its replay."""

from launch import LaunchDescription

from uncertain_dynamics.nodes.launching import graph_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(graph_actions())
