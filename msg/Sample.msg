# The vehicle at one instant, header.stamp. Arrays follow the configured lists of names.
std_msgs/Header header

float64[] velocity      # body frame; m/s and rad/s unless the channels are scaled otherwise
float64[] thrust        # in the unit of the thruster channels, such as rev/s, N or PWM
float64[] context       # further inputs, each in its own unit; often empty
float64[] acceleration  # the velocity's unit per second
uint32 segment          # rises at each gap or clock jump
