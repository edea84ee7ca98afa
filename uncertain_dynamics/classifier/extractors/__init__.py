"""Feature extractors for inputs of many dimensions."""
