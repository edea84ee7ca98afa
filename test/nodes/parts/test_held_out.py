import pytest
from std_msgs.msg import String

from uncertain_dynamics import srv
from uncertain_dynamics.nodes.runtime.services import BUSY
from uncertain_dynamics.nodes.runtime.shell import LATCHED
from uncertain_dynamics.nodes.runtime.status import STATUS_TOPIC, Status


def test_the_monitor_asks_a_busy_learner_again(bench, simulated_csv, simulated_rows):
    exact = simulated_rows[:, 6:].ravel().tolist()
    answers = [srv.Predict.Response(message=BUSY)]

    def answer(request, _):
        ready = srv.Predict.Response(success=True, acceleration=exact, model_version=1)
        return answers.pop() if answers else ready

    bench.node.create_service(srv.Predict, "learner/predict", answer)
    learner = Status(node="learner", process=0, values={"model_version": 1})
    reporter = bench.node.create_publisher(String, STATUS_TOPIC, LATCHED)
    reporter.publish(String(data=learner.model_dump_json()))
    monitor = bench.start("monitor", monitor={"test_file": str(simulated_csv)}).popen

    def scores():
        assert monitor.poll() is None
        values = bench.statuses[monitor.pid].values if monitor.pid in bench.statuses else {}
        return "test_r2" in values and values

    assert bench.wait(scores)["test_r2"] == pytest.approx(1)
