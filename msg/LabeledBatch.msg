# Labelled rows for the decision node to learn.
std_msgs/Header header

uint32 n_features
float64[] features  # row-major: n_features values per label, in any fixed units
string[] labels     # one per row
