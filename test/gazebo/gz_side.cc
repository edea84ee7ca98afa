// The Gazebo half of the relay. It is C++, since conda-forge has no Python bindings for gz-sim 8.
// Arguments: the clock topic, the odometry topic, then the command topics.
// It reads lines of "TOPIC VALUE", and writes lines of "TOPIC SECONDS NANOSECONDS [VALUES...]".

#include <functional>
#include <initializer_list>
#include <iostream>
#include <map>
#include <mutex>
#include <string>

#include <gz/msgs/clock.pb.h>
#include <gz/msgs/double.pb.h>
#include <gz/msgs/odometry.pb.h>
#include <gz/transport/Node.hh>

int main(int argc, char **argv) {
  const std::string clock = argv[1], odometry = argv[2];
  std::mutex output;
  std::map<std::string, gz::transport::Node::Publisher> commands;
  gz::transport::Node node;
  for (int i = 3; i < argc; ++i) commands[argv[i]] = node.Advertise<gz::msgs::Double>(argv[i]);
  std::cout.precision(17);

  auto send = [&](const std::string &topic, const gz::msgs::Time &stamp,
                  std::initializer_list<double> values) {
    // Until the thrusters listen, the nodes must not see time pass, or commands would be lost.
    for (const auto &command : commands)
      if (!command.second.HasConnections()) return;
    const std::lock_guard<std::mutex> lock(output);
    std::cout << topic << ' ' << stamp.sec() << ' ' << stamp.nsec();
    for (double value : values) std::cout << ' ' << value;
    std::cout << std::endl;
  };
  std::function<void(const gz::msgs::Clock &)> on_clock = [&](const auto &message) {
    send(clock, message.sim(), {});
  };
  std::function<void(const gz::msgs::Odometry &)> on_odometry = [&](const auto &message) {
    const auto &p = message.pose().position(), &v = message.twist().linear(),
               &w = message.twist().angular();
    const auto &q = message.pose().orientation();
    send(odometry, message.header().stamp(),
         {p.x(), p.y(), p.z(), q.x(), q.y(), q.z(), q.w(), v.x(), v.y(), v.z(), w.x(), w.y(), w.z()});
  };
  gz::transport::SubscribeOptions throttled;
  throttled.SetMsgsPerSec(100);
  node.Subscribe(clock, on_clock, throttled);
  node.Subscribe(odometry, on_odometry);

  std::cin.tie(nullptr);  // Else reading would flush the output, outside its lock.
  std::string topic;
  for (double value; std::cin >> topic >> value;) {
    gz::msgs::Double message;
    message.set_data(value);
    commands.at(topic).Publish(message);
  }
}
