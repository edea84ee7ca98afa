# The simulated AUV of resource/gazebo/basin.sdf, through resource/gazebo/bridge.yaml.
/**:
  ros__parameters:
    # The commands have no header, so their receive time must be the simulator's.
    use_sim_time: true
    velocities: [u, v, r]   # Gazebo's odometry on `odom` is in the body frame already
    frame: flu
    thrusters: [port, starboard, bow]
    acceleration: differentiate
    channels:               # in newtons; Gazebo holds each until the next
      port:      {topic: thrusters/port, field: data, type: std_msgs/msg/Float64}
      starboard: {topic: thrusters/starboard, field: data, type: std_msgs/msg/Float64}
      bow:       {topic: thrusters/bow, field: data, type: std_msgs/msg/Float64}
    geometry:               # from basin.sdf
      port:      {position: [-0.4, 0.12, 0.0], direction: [1.0, 0.0, 0.0], rated: [5.0, 5.0]}
      starboard: {position: [-0.4, -0.12, 0.0], direction: [1.0, 0.0, 0.0], rated: [5.0, 5.0]}
      bow:       {position: [0.15, 0.0, 0.0], direction: [0.0, 1.0, 0.0], rated: [5.0, 5.0]}

    # Used only with excite:=true.
    excitation:
      topics: [thrusters/port, thrusters/starboard, thrusters/bow]
      limit: 7.0

    # Used only with controller:=true.
    controller:
      topics: [thrusters/port, thrusters/starboard, thrusters/bow]
      limits: [-7.0, 7.0]
