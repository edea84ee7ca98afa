"""What people call a vehicle's signals in their logs."""

import re

from uncertain_dynamics.recordings.sheets.headings import words

_SPEED = "(?:vel|velo|velocity|speed|spd|rate)"
_UNIT_WORDS = re.compile(r"(?: (?:[cm]?m s|[cm]?ms|mps|m|rad s|rads?|deg s|degs?|degrees|dps))$")
_MEASURED = re.compile(r" (?:input|meas|measured|est|filt|filtered|body|b|angle)$")
_NOT_MEASURED = re.compile(
    r"cmd|command|setpoint|sp|des|desired|target|ref|err|error|bias|cov|covariance|std|var|sigma"
    r"|dot|acc|accel|acceleration|wind|current|mag|force|output|gain"
)


def _linear(axis: str, motion: str, letter: str) -> tuple[str, ...]:
    return (
        rf"^{axis}$|{motion}{_SPEED}?$|^{axis}{_SPEED}$|{_SPEED}{axis}$|^(?:body|nu|dvl){axis}$",
        rf"^(?:v|{_SPEED}|linear|linearvel|linearvelocity|dvl){letter}$|^{letter}(?:{_SPEED}|v)$",
    )


def _angular(axis: str, angle: str, letter: str) -> tuple[str, ...]:
    return (
        rf"^{axis}$|^{angle}(?:{_SPEED}|angularvelocity)$|^{axis}{_SPEED}$|^{_SPEED}{axis}$",
        rf"^(?:gyro?|g|w|omega|ang{_SPEED}|angular{_SPEED}?|rate){letter}$|^{letter}gyro?$",
    )


# Each quantity's spellings, best first. They match a heading's last words, joined.
SPELLINGS = {
    "u": _linear("u", "^surge", "x"),
    "v": _linear("v", "^sway", "y"),
    "w": _linear("w", "^heave", "z"),
    "p": _angular("p", "roll", "x"),
    "q": _angular("q", "pitch", "y"),
    "r": (*_angular("r", "(?:yaw|heading|turn)", "z"), "^(?:rot|rateofturn)$"),
    "speed": (r"^(?:speed|spd|sog|stw|groundspeed|velocity|vel)$",),
    "north": (rf"^(?:v|{_SPEED})(?:n|north)$|^north{_SPEED}$",),
    "east": (rf"^(?:v|{_SPEED})(?:e|east)$|^east{_SPEED}$",),
    "down": (rf"^(?:v|{_SPEED})(?:d|down)$|^down{_SPEED}$",),
    "x": (r"^(?:x|north|northing|(?:pose?|position|p)(?:x|n)|x(?:pos|position|ned|enu))$",),
    "y": (r"^(?:y|east|easting|(?:pose?|position|p)(?:y|e)|y(?:pos|position|ned|enu))$",),
    "z": (r"^(?:z|depth|(?:pose?|position|p)(?:z|d)|z(?:pos|position|ned|enu))$",),
    "roll": (r"^(?:roll|phi)$",),
    "pitch": (r"^(?:pitch|theta)$",),
    "yaw": (r"^(?:yaw|psi)$", r"^(?:heading|hdg)$"),
    "valid": (r"^(?:good|valid|lock|locked|bottomlock)$",),
}
_THRUSTER = re.compile(
    r"th|thr|thrust|thrusters?|throttle|motors?|mot|prop|propeller|pwm|rpm|rps|esc|servo|rcou|rcout"
)
_SURFACE = re.compile(r"rudder|rud|elevator|elev|aileron|fins?|flaps?|delta|steer|steering|planes?")
_FORCE = re.compile(r"force|tau|torque")
_NOT_COMMAND = re.compile(
    r"zero|bias|offset|trim|current|curr|amps?|temp|temperature|volts?|voltage|power|status|fault"
    r"|err|error|min|max|limit|time|timestamp|stamp|dot|name|seq|position|effort"
)
_PLACES = re.compile(
    r"\d+|l|r|left|right|port|stbd|starboard|front|fore|bow|aft|rear|back|stern|top|bottom|upper"
    r"|lower|[fbrvha][lrps]|vert|vertical|horiz|horizontal|surge|sway|heave|lateral|main|[xyzn]"
)


def rank(heading: str, quantity: str) -> tuple[int, int] | None:
    """Return how well a heading spells a measured quantity, lowest best, or None.

    >>> rank("IMU_GyrZ", "r"), rank("yaw_rate_cmd", "r"), rank("thr_r", "r")
    ((1, 1), None, None)
    """
    parts = words(heading[:200])
    if any(map(_NOT_MEASURED.fullmatch, parts)):
        return None
    parts = _MEASURED.sub("", _UNIT_WORDS.sub("", " ".join(parts))).split()
    if any(_THRUSTER.fullmatch(part) or _SURFACE.fullmatch(part) for part in parts):
        return None
    for place, spelling in enumerate(SPELLINGS[quantity]):
        for start in range(len(parts)):
            ending = "".join(parts[start:])
            # One letter says too little at the end of a longer name, such as battery_v.
            if (len(ending) > 1 or not start) and re.search(spelling, ending):
                return place, start
    return None


def with_sheet(heading: str, sheet: str) -> str:
    """Complete a heading that means nothing without its file's name.

    >>> with_sheet("x", "nav.dvl"), with_sheet("port", "fins"), with_sheet("surge", "dvl")
    ('dvl x', 'fins port', 'surge')
    """
    parts = words(heading[:200])
    if (
        parts
        and all(map(_PLACES.fullmatch, parts))
        and parts[0] not in ("surge", "sway", "heave", "r")
    ):
        return " ".join([*words(sheet)[-1:], heading])
    return f"{sheet} {heading}" if parts[-1:] in (["data"], ["value"]) else heading


def actuator_kind(heading: str) -> tuple[str, str] | None:
    """Return `thruster`, `surface` or `force`, and what the names of its siblings share.

    >>> actuator_kind("thr_left"), actuator_kind("thr_left_pwm_zero_point")
    (('thruster', 'thr'), None)
    """
    parts = words(heading[:200])
    if any(map(_NOT_COMMAND.fullmatch, parts)):
        return None
    family = " ".join(part for part in parts if not _PLACES.fullmatch(part))
    for kind, pattern in (("force", _FORCE), ("surface", _SURFACE), ("thruster", _THRUSTER)):
        if any(map(pattern.fullmatch, parts)):
            return kind, family
    if re.fullmatch(r"(?:m|t|n|ch|cmd|out|output|input) \d+", " ".join(parts)):
        return "thruster", parts[0]
    return None
