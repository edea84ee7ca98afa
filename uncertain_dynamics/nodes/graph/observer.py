"""A node through which a command looks at a graph without joining it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from uncertain_dynamics.nodes.main import start_ros
from uncertain_dynamics.nodes.runtime.leaving import limit_on_leaving


@contextmanager
def observer(name: str, namespace: str) -> Iterator[Node]:
    """Give a hidden node in a context of its own. `node.executor` spins it."""
    with ExitStack() as stack:
        start_ros([], context := rclpy.Context())
        stack.callback(rclpy.shutdown, context=context)
        node = rclpy.create_node(f"_{name}_{os.getpid()}", namespace=namespace, context=context)
        stack.callback(limit_on_leaving()(node.destroy_node))
        executor = SingleThreadedExecutor(context=context)
        stack.callback(executor.shutdown)
        executor.add_node(node)
        yield node
