# robot_localization's EKF, fed by the navigator node. See docs/navigation.md.
#
#   ros2 launch uncertain_dynamics learner.launch.py config:=my_vehicle.yaml navigator:=true
#   ros2 run robot_localization ekf_node --ros-args --params-file robot_localization.yaml
#
# DO NOT list the DVL here as well. The navigator's velocity already holds every DVL reading, so
# the EKF would count each twice and be too sure. And do not wire the navigator or the learner to
# odometry/filtered: they would then measure their own prediction.
ekf_filter_node:
  ros__parameters:
    frequency: 20.0
    two_d_mode: false
    odom_frame: odom            # navigator.frame_id
    base_link_frame: base_link  # navigator.child_frame_id: x forward, y left, z up
    world_frame: odom

    # Linear velocity only. The navigator's position is the integral of it, and adds nothing.
    # An axis that is not among `velocities` has a variance of 1e6; set it to false.
    odom0: navigator/odom
    odom0_config: [false, false, false,  # x, y, z
                   false, false, false,  # roll, pitch, yaw
                   true,  true,  true,   # their rates in the body frame: u, v, w
                   false, false, false,  # p, q, r
                   false, false, false]  # accelerations

    # Attitude and rates, straight from the IMU.
    imu0: imu/data
    imu0_config: [false, false, false,
                  true,  true,  true,
                  false, false, false,
                  true,  true,  true,
                  false, false, false]

    # Depth, as a geometry_msgs/PoseWithCovarianceStamped in the odom frame, with z up.
    pose0: depth
    pose0_config: [false, false, true,
                   false, false, false,
                   false, false, false,
                   false, false, false,
                   false, false, false]
