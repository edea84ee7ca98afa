"""Recorded sources: CSV files, rosbags and the Dagon download."""
