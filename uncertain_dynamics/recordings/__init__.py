"""Recorded sources: tables, MATLAB files, autopilot logs, rosbags and the Dagon download."""
