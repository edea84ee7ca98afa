# The vehicle, relative to its healthy self. Every number is finite, and header.stamp is wall-clock
# time, for rqt_plot. The topic is latched.
std_msgs/Header header

string[] thrusters           # their names, in the order of the next two
float64[] effectiveness      # 1 is the healthy thrust, 0 is none, and below 0 is reversed
float64[] effectiveness_std  # near 1 for a thruster about which nothing is known
float64 least_effectiveness  # the weakest thruster's, for a plot that fits any vehicle
float64 drag                 # of the most clearly changed axis; 1 is healthy
float64 drag_std
float64 buoyancy             # change of net buoyancy, as an acceleration in m/s²; 0 is healthy
float64 buoyancy_std

bool fault                     # a fault stands; the rest describe it
string cause                   # "thruster", "supply", "inertia", "drag", "buoyancy", "external"
                               # or "unknown"; empty without a fault
int32 thruster -1              # index of the thruster named, or -1
uint32[] suspects              # other thrusters that cannot be told apart from it
builtin_interfaces/Time since  # when it began, on the samples' clock
bool acknowledged              # by the learner's ~/acknowledge_fault service
string summary                 # in words, such as "port: 40% of its thrust since 12:03". Fault or
                               # not, it also names the thrusters that cannot be watched now
uint32 faults                  # alarms on record, this one included
