"""What every node stands on: parameters, topics, services and status."""
