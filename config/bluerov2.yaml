# A BlueROV2 with six thrusters, under ArduSub and MAVROS. Not tried on a vehicle.
# It also reads that vehicle's .BIN and .tlog files, turned into MAVROS's axes, so one model serves
# all three. The armed state comes from mavros/state, or from the log.
# Horizontal velocities need a DVL or another position source in the autopilot's filter.
/**:
  ros__parameters:
    velocities: [u, v, w, r]
    thrusters: [motor1, motor2, motor3, motor4, motor5, motor6]   # the Heavy frame has eight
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
