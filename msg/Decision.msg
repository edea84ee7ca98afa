# The decision node's advice. It commands nothing.
uint8 UNKNOWN=0
uint8 PROCEED=1
uint8 SLOW=2
uint8 STOP=3

std_msgs/Header header

string[] classes
float64[] probabilities  # one per class, summing to 1; empty if there is no estimate
uint8 action             # one of the constants above
float64 speed_scale      # share of the planned speed to use, from 0 to 1
string reason            # why, in words
