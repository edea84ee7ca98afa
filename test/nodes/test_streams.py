import pytest
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray

from uncertain_dynamics.nodes.runtime.shell import set_stamp
from uncertain_dynamics.nodes.runtime.streams import ClockOnDemand, Streams


def stream(bench, publishers, depth):
    """Return the publishers, and the lists of the values handled and of the counts lost."""
    handled, lost = [], []
    subscription = Streams(bench.node, lambda _, count: lost.append(count)).subscribe(
        Float64MultiArray, "data", lambda each: handled.extend(each.data), QoSProfile(depth=depth)
    )
    ends = [bench.node.create_publisher(Float64MultiArray, "data", 10) for _ in range(publishers)]
    bench.wait(lambda: subscription.get_publisher_count() == publishers)
    return ends, handled, lost


@pytest.mark.parametrize(("publishers", "sent"), [(1, 300), (2, 300), (1, 3000)])
def test_the_newest_messages_are_kept_and_the_rest_counted(bench, publishers, sent):
    ends, handled, lost = stream(bench, publishers, depth=50)
    for end in ends:
        end.publish(Float64MultiArray())
    bench.spin(0.1)

    for number in range(sent):
        ends[number % publishers].publish(Float64MultiArray(data=[number]))
    bench.wait(lambda: sent - 1 in handled)

    assert handled == list(range(sent - 50, sent))
    assert sum(lost) == sent - 50


def test_an_overflow_is_counted_with_no_earlier_sequence_number_to_go_by(bench):
    (end,), handled, lost = stream(bench, 1, depth=5)
    for number in range(20):
        end.publish(Float64MultiArray(data=[number]))

    bench.wait(lambda: 19 in handled)
    assert (len(handled), sum(lost)) == (5, 15)


def test_a_message_that_cannot_be_decoded_costs_only_itself(bench):
    (end,), handled, lost = stream(bench, 1, depth=5)
    end.publish(b"\0\1\0\0\1\0\0\0")
    end.publish(Float64MultiArray(data=[7]))

    assert (bench.wait(lambda: handled), lost) == ([7], [1])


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
