# A sample, with the unfiltered rows since the previous one, oldest first. Arrays are row-major.
Sample sample

float64[] time      # (n,), s; a row's command holds from its time on
float64[] velocity  # (n, velocities); NaN marks a break
float64[] thrust    # (n, thrusters)
float64[] context   # (n, context inputs)
float64[] attitude  # (n, 3) roll, pitch and yaw in rad; empty where there is none
