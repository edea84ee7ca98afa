// Steps a world in this process, so that a run repeats exactly however loaded the machine is.
// Arguments: the world, the steps in a row, the odometry topic, then the command topics.
// Each input row has a force for each topic. Its output row is the velocity and the quaternion after.

#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include <gz/msgs/double.pb.h>
#include <gz/msgs/odometry.pb.h>
#include <gz/sim/Server.hh>
#include <gz/transport/Node.hh>

int main(int argc, char **argv) {
  gz::sim::ServerConfig config;
  config.SetSdfFile(argv[1]);
  config.SetUpdateRate(1e6);
  gz::sim::Server server(config);
  gz::transport::Node node;
  std::vector<gz::transport::Node::Publisher> commands;
  for (int i = 4; i < argc; ++i) commands.push_back(node.Advertise<gz::msgs::Double>(argv[i]));

  gz::msgs::Odometry odometry;
  std::function<void(const gz::msgs::Odometry &)> keep = [&](const auto &each) { odometry = each; };
  node.Subscribe(argv[3], keep);
  // One thread delivers a process's own messages in order, so a marker comes after all before it.
  std::promise<void> arrived;
  std::function<void(const gz::msgs::Double &)> on_marker = [&](const auto &) {
    std::promise<void>(std::move(arrived)).set_value();
  };
  node.Subscribe("/marker", on_marker);
  auto marker = node.Advertise<gz::msgs::Double>("/marker");
  auto deliver = [&] {
    arrived = {};
    auto done = arrived.get_future();
    marker.Publish(gz::msgs::Double());
    done.wait();
  };

  std::ofstream output("motion.txt");
  for (double force; (std::cin >> std::ws).good();) {
    for (auto &command : commands) {
      gz::msgs::Double message;
      std::cin >> force;
      message.set_data(force);
      command.Publish(message);
    }
    deliver();
    server.Run(true, std::stoi(argv[2]), false);
    deliver();
    const auto &v = odometry.twist().linear(), &w = odometry.twist().angular();
    const auto &q = odometry.pose().orientation();
    for (double each : {v.x(), v.y(), v.z(), w.x(), w.y(), w.z(), q.x(), q.y(), q.z(), q.w()})
      output << each << ' ';
    output << std::endl;
  }
  std::_Exit(0);  // Gazebo's own shutdown is slow, and has nothing to save.
}
