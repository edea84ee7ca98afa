"""The Gazebo half of the relay. It runs in Gazebo's own Python, and speaks JSON lines.

Arguments: the clock topic, the odometry topic, then the command topics.
"""

import json
import sys
import threading


def main():
    from gz.msgs.clock_pb2 import Clock
    from gz.msgs.double_pb2 import Double
    from gz.msgs.odometry_pb2 import Odometry
    from gz.transport import Node, SubscribeOptions

    node, lock = Node(), threading.Lock()
    clock, odometry, *commands = sys.argv[1:]
    publishers = {topic: node.advertise(topic, Double) for topic in commands}

    def send(*values):
        # Until the thrusters listen, the nodes must not see time pass, or commands would be lost.
        if all(publisher.has_connections() for publisher in publishers.values()):
            with lock:
                print(json.dumps(values), flush=True)

    def on_odometry(message):
        stamp, twist = message.header.stamp, message.twist
        vectors = [[each.x, each.y, each.z] for each in (twist.linear, twist.angular)]
        send(odometry, stamp.sec, stamp.nsec, *vectors)

    throttled = SubscribeOptions()
    throttled.msgs_per_sec = 100
    node.subscribe(Clock, clock, lambda m: send(clock, m.sim.sec, m.sim.nsec), throttled)
    node.subscribe(Odometry, odometry, on_odometry)
    for line in sys.stdin:
        topic, value = json.loads(line)
        publishers[topic].publish(Double(data=value))


if __name__ == "__main__":
    main()
