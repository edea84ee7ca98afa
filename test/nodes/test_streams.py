from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from uncertain_dynamics.nodes.runtime.shell import set_stamp
from uncertain_dynamics.nodes.runtime.streams import ClockOnDemand


def test_a_tick_wakes_nothing_and_is_there_when_asked_for(bench):
    ticks, tick = bench.node.create_publisher(Clock, "clock", 1), Clock()
    arguments = ["--ros-args", "-p", "use_sim_time:=true", "-r", f"/clock:={ticks.topic_name}"]
    node = Node("follower", context=bench.node.context, cli_args=arguments)
    clock, executor = ClockOnDemand(node), SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    set_stamp(tick.clock, 7)
    bench.wait(lambda: ticks.publish(tick) or clock.catch_up() == 7)

    set_stamp(tick.clock, 8)
    ticks.publish(tick)
    waits, can_execute = [], clock.can_execute
    clock.can_execute = lambda entity: waits.append(entity) or can_execute(entity)
    for _ in range(3):
        executor.spin_once(timeout_sec=0.2)

    assert len(waits) < 100  # An executor that spins asks thousands of times.
    assert node.get_clock().now().nanoseconds == 7
    bench.wait(lambda: clock.catch_up() == 8)
    executor.shutdown()
    node.destroy_node()
