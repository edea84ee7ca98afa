from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.nodes.runtime.services import PollingClient


def test_a_lost_request_is_repeated_and_only_one_copy_is_answered(bench):
    served, answers, first_may_answer = [], [], Future()

    async def serve(request, response):
        served.append(request)
        response.message = f"copy {len(served)}"
        if len(served) == 1:
            await first_may_answer
        return response

    async def on_answer(response):
        answers.append(response.message)

    bench.node.create_service(Trigger, "slow", serve, callback_group=ReentrantCallbackGroup())
    client = PollingClient(bench.node, Trigger, "slow", on_answer)
    # The controller goes to neutral if it has had no model for this long.
    patience = Configuration().controller.model_timeout
    bench.wait(lambda: answers or client.ask(Trigger.Request()), timeout=patience)
    first_may_answer.set_result(None)
    bench.spin(0.3)

    assert answers == ["copy 2"]
