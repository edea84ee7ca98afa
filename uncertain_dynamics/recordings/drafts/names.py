"""What a column's or a field's name proposes that it is."""

import re
from typing import NamedTuple

from uncertain_dynamics.recordings.sheets.headings import words

_RATE = "vel|velo|velocity|speed|spd|rate|twist|linear|dvl"
_SPIN = "ang|angular|angvel|angvelo|gyro?|omega"
_THRUSTER = "th|thr|thrust|thrusters?|throttle|motors?|mot|props?|propellers?|rpms?|rps|esc"
_NUMBERED = r"^(?:[mtn]|ch|cmd|out|output|input) \d+$"
_OUTPUT = f"pwm|servos?|rcou|rcout|rc out|actuators?|setpoints|{_NUMBERED}"
_COMMAND = (
    "cmd|commands?|setpoint|sp|des|desired|target|ref|reference|demand|joy|goal|control input|ctrl"
    r"|effort|joint states|^(?:left|right|port|stbd|starboard|u \d+)$"
)
_FUSED = re.compile(
    rf"\b(?:(v|vel|w|g|gyro?|q|p|pos|omega|rate|f|t|m)([xyz])|(q)(w)|(?!pose)(v|vel|p|pos)([ned])"
    rf"|([xyz]|surge|sway|heave|roll|pitch|yaw|heading)({_RATE}|gyro|pos)|(b|nu)([uvwpqr])"
    rf"|([lr]|left|right|port|stbd)(pwm|cmd|{_THRUSTER}))\b"
)
_IDLE = re.compile(
    r"(?: (?:[cm]?m s|[cm]?ms|mps|m|rad s|rads?|deg s|degs?|degrees|dps|kn|kts?|knots|km ?h))$"
    r"|^(?:field|b|nu) "
    r"| (?:input|meas|measured|est|hat|filt|filtered|body|b|mid|ned|enu|data|values?|signals)\b"
)
_OTHER = (
    "zero|bias|offset|trim|current|curr|amps?|temp|temperature|volts?|voltage|battery|ecef|fault"
    "|err|error|min|max|limit|time|timestamp|stamp|seq|id|cov|covariance|std|var|sigma|gain|flags?"
    "|acc|accel|acceleration|wind|mag|magnetic|lights?|leds?|gimbal|gripper|mode|count|rc in"
    "|camera|cam|pan"
)
_PLACES = re.compile(
    r"\b(?:\d+|l|r|left|right|port|stbd|star|starboard|front|fore|bow|aft|rear|back|stern|top"
    r"|bottom|upper|lower|[fbrvha][lrps]|vert|vertical|horiz|horizontal|surge|sway|heave|lateral"
    r"|main|fwd|forward|nose|tail|mid|middle|cent(?:re|er)|inner|outer|inboard|outboard|ps|sb|stb"
    r"|[vh][fbra][lrps]|[fbra][lrps][vh]|roll|pitch|yaw|linear|angular|[xyznvh])\b"
)
# Each kind of command, and the words that tell it. The first that fits counts.
_COMMANDS = {
    "angle": rf"azimuths?|(?:{_THRUSTER}|actuators?|pods?)\b.*\b(?:angles?|alpha)"
    r"|^(?:alpha|angle) \d+$",
    "surface": "rudders?|rud|elevators?|elev|ailerons?|fins?|flaps?|steer|steering|planes?"
    r"|^delta(?! [txyzv]\b)",
    "thruster": _THRUSTER,
    "output": _OUTPUT,
    "force": "forces?|tau|torque|wrench|^[ftm] [xyz]$",
    "command": _COMMAND,
}
_AXES = {"surge": "u", "sway": "v", "heave": "w", "rot": "r"} | {axis: axis for axis in "uvwpqr"}
_AHEAD = ("fwd", "forward", "ahead", "longitudinal", "long", "lon")
_ACROSS = ("stbd", "starboard", "right", "transverse", "lateral", "lat")
_ANGLES = {"roll": 0, "phi": 0, "pitch": 1, "theta": 1, "yaw": 2, "psi": 2, "heading": 2, "hdg": 2}
_ANGLES["compass"] = 2
_COMPASS = {"n": 0, "north": 0, "northing": 0, "e": 1, "east": 1, "easting": 1, "d": 2, "down": 2}
_COMPASS |= {"lat": 0, "latitude": 0, "lon": 1, "lng": 1, "long": 1, "longitude": 1}
# What a vector is, by the word that is nearest to its x, y or z.
_VECTORS = {
    rf"(?:{_SPIN})(?: (?:{_RATE}))?|^[wg]": ("p", "q", "r"),
    f"{_RATE}|v": ("u", "v", "w"),
    "q|quat|quaternion|orientation|rotation": ("qx", "qy", "qz"),
    "euler|rpy|attitude|angles?": ("roll", "pitch", "yaw"),
    "pose?|position|translation|p": ("x", "y", "z"),
}
COMMANDS = tuple(_COMMANDS)


class Meaning(NamedTuple):
    """`quantity` is an axis, a part of the pose, one of `COMMANDS`, `valid`, `other` or empty.

    `family` is what the names of its siblings share. `rank` is 0 for a name that leaves no doubt.
    `beside_surge` is the axis that it is if a sibling is u. Alone, `speed_stbd` may be a shaft's.
    """

    quantity: str = ""
    family: str = ""
    rank: int = 0
    beside_surge: str = ""


def meaning(topic: str, field: str) -> Meaning:
    """Read a field's name. Its topic's name completes it.

    >>> [meaning("", name).quantity for name in ("IMU_GyrZ", "yaw_rate_cmd", "thr_r", "battery_v")]
    ['r', 'command', 'thruster', 'other']
    >>> meaning("", "portcmd").quantity
    'command'
    """
    last = _spaced(re.split("[/.]", topic)[-1])
    if _has("eta", last) and not _has(f"{_RATE}|dot", last):  # Fossen's pose, often in a Twist.
        field = field.replace("linear", "position").replace("angular", "euler")
    own = last if field in ("data", "value") else _spaced(field)
    whole = f"{_spaced(topic)} {_spaced(field)}".strip()
    if _has("good|valid|lock|locked|bottomlock", own) and not _has("altitude", own):
        return Meaning("valid")
    if _has(_OTHER, own) or _has(_OTHER, last):
        return Meaning("other")
    # A joint's name sets it apart from its siblings, whatever it is.
    shared = f"{_spaced(topic)} {_spaced(re.sub(r'/[^/]+/(?=velocity$|effort$)', '/', field))}"
    for kind, pattern in _COMMANDS.items():
        if _has(pattern, own) or _has(pattern, whole):
            family = "force" if kind == "force" else " ".join(_PLACES.sub("", shared).split())
            return Meaning(kind, _spaced(topic) + family if kind == "force" else family)
    if _has("tilt|output|dot", own):
        return Meaning()
    return _motion(_IDLE.sub("", own), _IDLE.sub("", whole))


def _motion(own: str, whole: str) -> Meaning:
    is_rate = _has(f"{_RATE}|{_SPIN}", own)
    rest = [
        word for word in own.split() if not _has(f"{_RATE}|{_SPIN}|angle|body|pos|position", word)
    ]
    last = rest[-1] if rest else ""
    family = " ".join(word for word in whole.split() if word != last)
    if last in _AXES and (len(rest) == 1 or len(last) > 1):
        return Meaning(_AXES[last], family)
    is_speed = _has(f"{_RATE}|v", own) and not _has(_SPIN, own)
    if is_speed and last in (*_AHEAD, *_ACROSS):
        return Meaning("u", family) if last in _AHEAD else Meaning("", family, beside_surge="v")
    if last in _ANGLES or (last == "turn" and is_rate):
        return Meaning((("roll", "pitch", "yaw"), "pqr")[is_rate][_ANGLES.get(last, 2)], family)
    if last in _COMPASS:
        kinds = ("north", "east", "down") if is_rate or is_speed else ("x", "y", "z")
        return Meaning(kinds[_COMPASS[last]], family, 1, "w" * (is_speed and last == "down"))
    if last == "depth":
        return Meaning("" if is_rate else "z", family, 1)
    if last in ("x", "y", "z", "w", "0", "1", "2", "3"):
        found = [(m.end(), q) for p, q in _VECTORS.items() for m in _all(p, family)]
        vector = max(found, key=lambda each: each[0], default=(0, "xyz"))[1]
        if vector[0] == "qx":
            return Meaning("q" + ("wxyz"[int(last)] if last.isdigit() else last), family)
        if (index := max("xyz".find(last), "012".find(last))) >= 0:
            return Meaning(vector[index] if own != last or not last.isdigit() else "", family, 1)
    if _has("(?:speed|spd|sog|stw|groundspeed|velocity|vel)(?: over ground)?$", own):
        return Meaning("u", family, 2)
    return Meaning(family=_PLACES.sub("", whole))


def _spaced(name: str) -> str:
    return _FUSED.sub(lambda m: " ".join(filter(None, m.groups())), " ".join(words(name[:200])))


def _all(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"\b(?:{pattern})\b", text))


def _has(pattern: str, text: str) -> bool:
    return bool(_all(pattern, text))
