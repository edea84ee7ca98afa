# The DFKI AUV FlatFish, with its four horizontal thrusters.
# Its older bags do not define thruster_enitech/msg/ThrusterStatus. Put ThrusterStatus.msg in or
# beside the bag, or name it with --set message_files=[path/to/ThrusterStatus.msg].
/**:
  ros__parameters:
    velocities: [u, v, r]
    thrusters: [surge_left, surge_right, sway_front, sway_rear]
    acceleration: differentiate
    # The DVL is noisy and repeats each value, so the filter is wider than one sample.
    smoothing: 1.0
    channels:
      u: {topic: /flatfish/odom_simple/odom}
      v: {topic: /flatfish/odom_simple/odom}
      r: {topic: /flatfish/odom_simple/odom}
      # Measured shaft speeds at about 11 Hz, with silences of a few seconds.
      surge_left:  {topic: /flatfish/thruster_surge_left/thruster_status, field: speed, timeout: 2.0}
      surge_right: {topic: /flatfish/thruster_surge_right/thruster_status, field: speed, timeout: 2.0}
      sway_front:  {topic: /flatfish/thruster_sway_front/thruster_status, field: speed, timeout: 2.0}
      sway_rear:   {topic: /flatfish/thruster_sway_rear/thruster_status, field: speed, timeout: 2.0}
