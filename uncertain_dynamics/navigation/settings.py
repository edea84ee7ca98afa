"""The navigator node's settings."""

from pydantic import Field

from uncertain_dynamics.core.settings import Settings


class NavigatorSettings(Settings):
    """Whether the node runs, and how it labels its odometry."""

    enabled: bool = Field(False, description="Start the navigator node.")
    rate: float = Field(20.0, ge=2, le=100, description="Most messages per second of the data.")
    depth_topic: str = Field(
        "", description="A `PoseWithCovarianceStamped` whose z is the depth, with either sign."
    )
    frame_id: str = Field("odom", description="The frame of the odometry's pose.")
    child_frame_id: str = Field("base_link", description="The frame of the odometry's twist.")
