# The geometry of the source `simulated`, from uncertain_dynamics/simulation/vehicle.py.
/**:
  ros__parameters:
    frame: flu
    geometry:   # Commands are in rev/s.
      th1: {position: [0.0, 0.12, 0.0], direction: [1.0, 0.0, 0.0], rated: [8.0, 2.88]}
      th2: {position: [0.0, -0.12, 0.0], direction: [1.0, 0.0, 0.0], rated: [8.0, 2.88]}
      th3: {position: [0.15, 0.0, 0.0], direction: [0.0, 1.0, 0.0], rated: [8.0, 2.88]}
