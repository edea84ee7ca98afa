"""What every node does, tried on the learner."""

from ros_harness import sample
from uncertain_dynamics import DynamicsLearner, msg
from uncertain_dynamics.nodes.main import REFUSED
from uncertain_dynamics.nodes.runtime.shell import REPLAY_MARK


def test_alone_it_ignores_an_unrelated_parameter_and_saves_by_default(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = bench.start("learner", robot_name="auv")
    bench.feed(bench.publisher(msg.Sample, "sample"), simulated_rows[:100], predictions)

    assert process.stop() == 0
    (file,) = (bench.folder / "ros_home").rglob("*.ckpt")
    assert DynamicsLearner.load(file).n_thrusters == 3
    assert f"go to {file.parent};" in process.log
    assert "no setting: robot_name" in process.log


def test_it_runs_and_reports_it_if_no_folder_can_be_made(bench):
    (bench.folder / "ros_home").write_text("a file")
    process = bench.start("learner")

    status = bench.wait(lambda: bench.statuses.get(process.popen.pid))

    assert [problem[:16] for problem in status.problems] == ["nothing is saved"]


def test_a_live_node_takes_nothing_from_a_replay(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    decision = bench.start("decision").popen.pid
    learner = bench.start("learner").popen.pid
    replayed = sample(simulated_rows[0])
    replayed.header.frame_id = REPLAY_MARK
    samples = bench.publisher(msg.Sample, "sample")
    whole = bench.publisher(msg.SampleWithMotion, "sample_with_motion")
    foreign = bench.publisher(msg.Prediction, "prediction_by_rollout")

    samples.publish(replayed)
    whole.publish(msg.SampleWithMotion(sample=replayed))
    bench.wait(lambda: bench.statuses[learner].dropped == {"other_graph": 2})
    assert not predictions
    foreign.publish(msg.Prediction(header=replayed.header, sample=replayed))
    bench.wait(lambda: bench.statuses[decision].dropped == {"other_graph": 1})


def test_the_younger_of_two_gives_way_but_not_to_one_that_crashed(bench):
    def start():
        process = bench.start("monitor")
        bench.wait(lambda: process.popen.pid in bench.statuses)
        return process

    first = start()
    second = bench.start("monitor")
    assert bench.finish(second, timeout=30) == REFUSED
    assert f"another monitor is running in the namespace '{bench.namespace}'" in second.log
    assert first.popen.poll() is None

    first.popen.kill()
    third = start()
    bench.spin(1)
    assert third.stop() == 0
