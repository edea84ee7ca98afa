"""The rclpy nodes, and the graph that starts them. Nothing else imports ROS."""
