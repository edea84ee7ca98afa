# The DFKI AUV Dagon, as in its published CSV file and in the bag that `convert` makes of it.
/**:
  ros__parameters:
    velocities: [u, v, r]        # m/s, m/s, rad/s
    thrusters: [th1, th2, th3]   # rev/s
    acceleration: topic          # the recording has them
    # The file has no time. Its accelerations fit its velocity steps at about 4 Hz.
    sample_period: 0.25
