# An alarm that what a node has learnt no longer holds. header.stamp is when it was raised.
std_msgs/Header header

string source                  # the node that raised it: "learner" or "decision"
float64 probability            # that there was a change, from 0 to 1
builtin_interfaces/Time onset  # when the change probably began, on the header's clock
float64[] axis_scores          # evidence per velocity, larger where it changed; may be empty
