# The simulated AUV of resource/stonefish/basin.scn.
# Stonefish has no /clock and stamps with wall time, so use_sim_time stays false.
/**:
  ros__parameters:
    velocities: [u, v, r]   # in the sensor's frame: x ahead, y to starboard, z down
    frame: frd
    thrusters: [port, starboard, bow]
    acceleration: differentiate
    channels:
      u: {topic: /auv/odometry}
      v: {topic: /auv/odometry}
      r: {topic: /auv/odometry}
      # Setpoints from -1 to 1, in the order of the actuators. The scenario's watchdog stops a
      # thruster after 1 s without one.
      port:      {topic: /auv/setpoints, field: "data[0]", timeout: 1.0}
      starboard: {topic: /auv/setpoints, field: "data[1]", timeout: 1.0}
      bow:       {topic: /auv/setpoints, field: "data[2]", timeout: 1.0}
      # To learn from shaft speeds, give `rated` in rpm too. Such a model cannot steer by setpoints.
      # port: {topic: /auv/thruster_state, field: "rpm[0]", hold: false}
      # A stonefish_ros2/DVL reports an altitude of -1 when it has lost lock:
      # u: {topic: /auv/dvl, field: velocity.x, valid_field: altitude, invalid_value: -1.0}
    geometry:               # from basin.scn; half speed gives 0.002 · 50² N
      port:      {position: [-0.4, -0.12, -0.03], direction: [1.0, 0.0, 0.0], rated: [0.5, 5.0]}
      starboard: {position: [-0.4, 0.12, -0.03], direction: [1.0, 0.0, 0.0], rated: [0.5, 5.0]}
      bow:       {position: [0.15, 0.0, -0.03], direction: [0.0, 1.0, 0.0], rated: [0.5, 5.0]}

    # Used only with excite:=true.
    excitation:
      topics: [/auv/setpoints]
      limit: 0.8

    # Used only with controller:=true.
    controller:
      topics: [/auv/setpoints]
      limits: [-0.8, 0.8]
