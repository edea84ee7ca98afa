# The defaults, to copy and edit. One file serves the nodes and the offline commands:
#   ros2 launch uncertain_dynamics learner.launch.py config:=my_vehicle.yaml
#   uncertain-dynamics evaluate my_bag --config my_vehicle.yaml
# A launch argument or flag beats this file, and this file beats the preset.
# docs/reference.md lists every setting.
/**:
  ros__parameters:
    # What to model. Left unset, a recording's own columns or joints are taken.
    # velocities: [u, v, r]        # of u, v, w, p, q, r, from `odom` (nav_msgs/Odometry)
    # thrusters: [th1, th2, th3]   # joints of `thrusters` (sensor_msgs/JointState, `velocity`)
    # context: [battery]           # further inputs; attitude needs no entry here

    # Signals found elsewhere need a channel each. The value is (raw - offset) * scale.
    # channels:
    #   th1: {topic: thrusters/pwm, field: "channels[0]", unit: pwm}
    #   w: {topic: depth, field: data, differentiate: true}   # a velocity from a position
    #   yaw: {topic: compass, field: data, degrees: true}     # attitude, if `odom` has none
    #   armed: {topic: thrusters/live}                        # disarmed time is left out

    # Where the thrusters are, for quicker learning and SI units. Every key is optional.
    # geometry:
    #   th1: {position: [-0.4, 0.12, 0.0], direction: [1.0, 0.0, 0.0], rated: [0.5, 14.0]}

    frame: auto           # the model's axes: `flu` has z up, `frd` z down
    acceleration: auto    # `topic` reads `accel`; `differentiate` uses the velocities
    sample_rate: 4.0      # Hz; inputs whose stamps all match pass through instead
    sample_period: 0.25   # seconds per row, for a CSV file without time

    learning_enabled: true   # also a topic: publish false on deck
    seed: 0

    learner:
      preset: adaptive
      # buffer_size: 300

    decision:
      task: trust     # or `external`, to learn your own classes from `labeled_batch`

    # With controller:=true, a node follows `cmd_vel`. Its commands are in the vehicle's own unit.
    # controller:
    #   limits: [1100, 1900]
    #   topics: [thrusters/pwm]   # left out, they go to `controller/thrust`, and move nothing

    # The models are saved every minute and at shutdown.
    autosave: true                   # each live run in a new folder, in ~/.ros/uncertain_dynamics
    # checkpoint_dir: ~/auv_models   # or every run in this one, from which the next resumes

    replay:
      loop: false
      paused: false   # ros2 param set /replay replay.paused true
      clock: false    # publish /clock

    monitor:
      rate: 5.0       # Hz, of `metrics`
      window: 400     # samples in the recent scores
      # test_file: held_out.csv
