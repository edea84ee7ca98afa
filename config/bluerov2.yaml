# A BlueROV2 with six thrusters, under ArduSub and MAVROS. Not tried on a vehicle.
# It also reads that vehicle's .BIN and .tlog files, turned into MAVROS's axes, so one model serves
# all three. The armed state comes from mavros/state, or from the log.
# Horizontal velocities need a DVL or another position source in the autopilot's filter.
/**:
  ros__parameters:
    velocities: [u, v, w, r]
    thrusters: [motor1, motor2, motor3, motor4, motor5, motor6]   # see also bluerov2-heavy
    context: [roll, pitch]   # for the restoring forces
    acceleration: differentiate
    smoothing: 0.5
    channels:
      # MAVROS gives this twist in the body frame, best-effort. If your odometry has it in the
      # world frame instead, add `frame: world` to u, v and w.
      u: {topic: mavros/local_position/odom}
      v: {topic: mavros/local_position/odom}
      w: {topic: mavros/local_position/odom}
      r: {topic: mavros/local_position/odom}
      roll: {topic: mavros/local_position/odom}
      pitch: {topic: mavros/local_position/odom}
      # PWM in microseconds, scaled to run from -1 to 1. An output that is off reads 0.
      # MAVROS stamps these from 32 bits of microseconds, which wrap after 71.6 minutes, so the
      # receive time is used.
      # Ask the autopilot for SERVO_OUTPUT_RAW at 10 Hz or more.
      motor1: {topic: mavros/rc/out, field: "channels[0]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
      motor2: {topic: mavros/rc/out, field: "channels[1]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
      motor3: {topic: mavros/rc/out, field: "channels[2]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
      motor4: {topic: mavros/rc/out, field: "channels[3]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
      motor5: {topic: mavros/rc/out, field: "channels[4]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
      motor6: {topic: mavros/rc/out, field: "channels[5]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
    # x is ahead, y to port and z up. Positions are those of the simulation models in
    # github.com/clydemcqueen/bluerov2_gz, less their centre of mass. Directions are those of
    # ArduSub's mixer, in AP_Motors6DOF.cpp: negate one whose MOT_n_DIRECTION is -1. The force is
    # Blue Robotics' figure for a T200 at 1700 µs and 16 V, in the open. In the frame it gives less.
    geometry:
      motor1: {position: [0.14, -0.092, -0.011], direction: [-1.0, -1.0, 0.0], rated: [0.5, 17.8]}
      motor2: {position: [0.14, 0.092, -0.011], direction: [-1.0, 1.0, 0.0], rated: [0.5, 17.8]}
      motor3: {position: [-0.14, -0.092, -0.011], direction: [1.0, -1.0, 0.0], rated: [0.5, 17.8]}
      motor4: {position: [-0.14, 0.092, -0.011], direction: [1.0, 1.0, 0.0], rated: [0.5, 17.8]}
      motor5: {position: [0.0, -0.109, 0.066], direction: [0.0, 0.0, -1.0], rated: [0.5, 17.8]}
      motor6: {position: [0.0, 0.109, 0.066], direction: [0.0, 0.0, -1.0], rated: [0.5, 17.8]}
