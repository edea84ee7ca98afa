"""The parts from which the nodes are assembled."""
