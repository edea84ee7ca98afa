# A BlueROV2 Heavy, with eight thrusters, under ArduSub and MAVROS. Not tried on a vehicle.
# bluerov2.yaml explains each setting, and gives the sources of the geometry.
/**:
  ros__parameters:
    velocities: [u, v, w, p, q, r]
    thrusters: [motor1, motor2, motor3, motor4, motor5, motor6, motor7, motor8]
    acceleration: differentiate
    smoothing: 0.5
    channels:
      u: {topic: mavros/local_position/odom}
      v: {topic: mavros/local_position/odom}
      w: {topic: mavros/local_position/odom}
      p: {topic: mavros/local_position/odom}
      q: {topic: mavros/local_position/odom}
      r: {topic: mavros/local_position/odom}
      motor1: &pwm {topic: mavros/rc/out, field: "channels[0]", offset: 1500.0, scale: 0.0025, timeout: 1.0, stamp: receive}
      motor2: {<<: *pwm, field: "channels[1]"}
      motor3: {<<: *pwm, field: "channels[2]"}
      motor4: {<<: *pwm, field: "channels[3]"}
      motor5: {<<: *pwm, field: "channels[4]"}
      motor6: {<<: *pwm, field: "channels[5]"}
      motor7: {<<: *pwm, field: "channels[6]"}
      motor8: {<<: *pwm, field: "channels[7]"}
    geometry:   # Negate a direction whose MOT_n_DIRECTION is -1.
      motor1: {position: [0.14, -0.092, -0.011], direction: [-1.0, -1.0, 0.0], rated: [0.5, 17.8]}
      motor2: {position: [0.14, 0.092, -0.011], direction: [-1.0, 1.0, 0.0], rated: [0.5, 17.8]}
      motor3: {position: [-0.14, -0.092, -0.011], direction: [1.0, -1.0, 0.0], rated: [0.5, 17.8]}
      motor4: {position: [-0.14, 0.092, -0.011], direction: [1.0, 1.0, 0.0], rated: [0.5, 17.8]}
      motor5: {position: [0.118, -0.215, 0.053], direction: [0.0, 0.0, -1.0], rated: [0.5, 17.8]}
      motor6: {position: [0.118, 0.215, 0.053], direction: [0.0, 0.0, -1.0], rated: [0.5, 17.8]}
      motor7: {position: [-0.118, -0.215, 0.053], direction: [0.0, 0.0, -1.0], rated: [0.5, 17.8]}
      motor8: {position: [-0.118, 0.215, 0.053], direction: [0.0, 0.0, -1.0], rated: [0.5, 17.8]}
