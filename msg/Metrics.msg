# Finite scalars for rqt_plot, at a fixed rate. header.stamp is always wall-clock time.
# Errors are of predictions made before learning. MSE is summed over the axes, in the
# acceleration's unit squared. R² is floored at -1. "Recent" is the monitor's window.
std_msgs/Header header

uint64 samples             # predictions seen
uint64 dropped             # messages and samples left out by any node
float64 accepted_fraction  # share of all samples that entered the buffer
float64 training_seconds   # wall time of the latest retraining, in s
float64 shift_probability  # that the vehicle or the task has just changed

bool has_scores            # false until the learner is ready; the next six are then 0
float64 mse                # recent
float64 r2                 # recent; the mean over the axes
float64[] axis_r2          # recent; one per velocity
float64 cumulative_mse     # the sum of every sample's squared error
float64 uncertainty        # recent mean of Prediction.uncertainty
float64 coverage           # recent share of errors within 1.645 std; 0.9 if calibrated

bool has_test_scores       # false without a test file; the next two are then 0
float64 test_mse
float64 test_r2

bool has_decision_scores   # false until the decision node has scored a batch; the rest are then 0
float64 decision_accuracy  # recent, one batch ahead, from 0 to 1
float64 decision_log_loss  # recent, one batch ahead, in nats
uint32 experts             # in the decision node's pool
