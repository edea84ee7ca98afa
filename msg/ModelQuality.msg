# How far the model has come. header.stamp is wall-clock time, for rqt_plot.
std_msgs/Header header

bool has_rollout_score       # false until a 5 s rollout has been scored; the next is then 1
float64 rollout_score        # recent 5 s rollout error, as a share of that of holding the velocity;
                             # good up to 0.5, poor from 0.9, and capped at 2

string[] velocities          # their names, in the order of the next
bool[] axes_identified       # false for an axis that needs more motion
string[] thrusters           # their names, in the order of the next
bool[] thrusters_identified  # false for a thruster that needs more motion of its own
bool identified              # all of them are, so a calibration run can stop
