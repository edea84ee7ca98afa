# What the learner predicted for a sample, before learning from it. The header is the sample's.
std_msgs/Header header

Sample sample
float64[] acceleration   # per velocity, in the unit of sample.acceleration; zeros until ready
float64[] epistemic_std  # the model's doubt, in the same unit; infinite until ready
float64[] std            # expected error, noise included, in the same unit; infinite until ready
float64 uncertainty      # what the gate measured, in the preset's unit; infinite until ready
float64 threshold        # what uncertainty had to exceed; 0 for a preset without such a gate
bool accepted            # the sample entered the buffer
bool ready               # there was a model
uint64 model_version     # rises with each fit
