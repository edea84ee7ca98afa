# The geometry of the source `simulated-rov`, from uncertain_dynamics/simulation/rov.py.
/**:
  ros__parameters:
    thrusters: [bow_port, bow_starboard, stern_port, stern_starboard,
                lift_bow_port, lift_bow_starboard, lift_stern_port, lift_stern_starboard]
    frame: flu
    geometry:
      bow_port: {position: [0.21, 0.15, -0.01], direction: [0.788, -0.616, 0.0], rated: [0.5, 11.67]}
      bow_starboard: {position: [0.21, -0.15, -0.01], direction: [0.788, 0.616, 0.0], rated: [0.5, 11.67]}
      stern_port: {position: [-0.21, 0.15, -0.01], direction: [0.788, 0.616, 0.0], rated: [0.5, 11.67]}
      stern_starboard: {position: [-0.21, -0.15, -0.01], direction: [0.788, -0.616, 0.0], rated: [0.5, 11.67]}
      lift_bow_port: {position: [0.16, 0.24, 0.06], direction: [0.0, 0.0, 1.0], rated: [0.5, 11.67]}
      lift_bow_starboard: {position: [0.16, -0.24, 0.06], direction: [0.0, 0.0, 1.0], rated: [0.5, 11.67]}
      lift_stern_port: {position: [-0.16, 0.24, 0.06], direction: [0.0, 0.0, 1.0], rated: [0.5, 11.67]}
      lift_stern_starboard: {position: [-0.16, -0.24, 0.06], direction: [0.0, 0.0, 1.0], rated: [0.5, 11.67]}
