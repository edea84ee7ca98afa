"""Opens the learners that earlier releases saved."""
