from examples.casadi_mpc import track


def test_the_mpc_example_flies_a_climbing_turn_in_a_current(rov_learner):
    result = track(rov_learner, seconds=6)

    assert result["share_solved"] > 0.9
    assert max(result["rms_error"].values()) < 0.04
    assert result["largest_tilt"] < 0.05
