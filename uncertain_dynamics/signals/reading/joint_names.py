"""Which of a topic's joints each signal means."""

from collections.abc import Sequence

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.names import words
from uncertain_dynamics.signals.reading.signal import Signal

_FILLERS = {"joint", "link", "th", "thr", "thrust", "thruster", "motor", "prop", "propeller", "t"}
_SYNONYMS = {"left": "port", "right": "starboard", "stbd": "starboard", "stb": "starboard"}
_SYNONYMS |= dict.fromkeys(("front", "fore", "forward", "fwd"), "bow")
_SYNONYMS |= dict.fromkeys(("rear", "aft", "back"), "stern")
_OPPOSITES = ({"port", "starboard"}, {"bow", "stern"})


class JointNames:
    """Pairs signals with joints: by the same name, else by a like name, else by position.

    A pair lasts until a better one is found, since each driver may publish only its own joints.

    Attributes:
        pairs: The joint that has been found for each wanted name.
    """

    def __init__(self, signals: Sequence[Signal]) -> None:
        self.pairs: dict[str, str] = {}
        self._wanted = [signal.joint for signal in signals if signal.joint is not None]
        self._fixed = {signal.channel.joint for signal in signals}
        self._by_position = False
        self._conflict: tuple[list[str], list[str]] | None = None
        self._latest: list[str] = []

    @property
    def note(self) -> str | None:
        """Name the pairs that rest on more than the same name."""
        pairs = [f"{name} from '{joint}'" for name, joint in self.pairs.items() if name != joint]
        how = "position, since the names do not match" if self._by_position else "their like names"
        cure = "if that is wrong, give each channel its `joint`"
        return f"joints are taken by {how}: {', '.join(pairs)}; {cure}" if pairs else None

    def learn(self, joints: list[str]) -> None:
        """Take in the names of one message, or raise RejectedError if they leave a doubt."""
        if joints == self._latest or all(self.pairs.get(name) == name for name in self._wanted):
            return
        if same := {name: name for name in self._wanted if name in joints}:
            self._adopt(same)
        loose = [name for name in self._wanted if name not in same and name not in self._fixed]
        if unsettled := [name for name in loose if self.pairs.get(name) != name]:
            if self._conflict:
                raise _unclear(*self._conflict)
            others = [joint for joint in joints if joint not in self._wanted]
            alike = {n: j for n, j in by_likeness(loose, others).items() if n in unsettled}
            if not self.pairs and len(alike) < len(loose) == len(self._wanted) == len(set(joints)):
                self.pairs, self._by_position = _by_position(loose, joints, alike), True
            elif alike and not alike.items() <= self.pairs.items():
                rivals = [self.pairs[n] for n, j in alike.items() if self.pairs.get(n, j) != j]
                if rivals and not self._by_position:
                    self._conflict, self._latest = (unsettled, rivals + others), []
                    raise _unclear(*self._conflict)
                self._adopt(alike)
        self._latest = joints

    def _adopt(self, pairs: dict[str, str]) -> None:
        self.pairs = ({} if self._by_position else self.pairs) | pairs
        self._by_position = False


def by_likeness(wanted: Sequence[str], joints: Sequence[str]) -> dict[str, str]:
    """Return the joint of each wanted name that clearly has one, or raise if it has several.

    >>> by_likeness(["port", "th2"], ["auv/thruster_2", "port_joint"])
    {'port': 'port_joint', 'th2': 'auv/thruster_2'}
    """
    keys, offered = [_key(name) for name in wanted], [_key(name) for name in joints]
    if _count_from(0, offered) and _count_from(1, keys) and len(keys) == len(offered):
        keys = [_renumbered(key, -1) for key in keys]
    elif _count_from(1, offered) and _count_from(0, keys) and len(keys) == len(offered):
        keys = [_renumbered(key, 1) for key in keys]
    same, within = {}, {}
    for name, key in zip(wanted, keys, strict=True):
        pairs = list(zip(joints, offered, strict=True)) if key else []
        same[name] = [joint for joint, each in pairs if each == key]
        within[name] = same[name] or [j for j, k in pairs if _words(j) > key and k not in keys]
    # A name within a longer one, as in port_fin, is no evidence unless all the others fit too.
    found = within if all(within.values()) else {n: each for n, each in same.items() if each}
    chosen = [joint for each in found.values() for joint in each]
    if not len(set(chosen)) == len(chosen) == len(found):
        raise _unclear(wanted, joints)
    return {name: each[0] for name, each in found.items()}


def _by_position(wanted: list[str], joints: list[str], alike: dict[str, str]) -> dict[str, str]:
    """Pair the names with the joints in their order, or raise if their words speak against it."""
    pairs, offered = dict(zip(wanted, joints, strict=False)), [_words(each) for each in joints]
    for name, joint in pairs.items():
        key, own = _words(name), _words(joint)
        if (
            alike.get(name, joint) != joint
            or any(len(p & key) == len(p & own) == 1 and p <= key | own for p in _OPPOSITES)
            or max(_shared(key, each) for each in offered) > _shared(key, own)
        ):
            raise _unclear(wanted, joints)
    return pairs


def _unclear(wanted: Sequence[str], joints: Sequence[str]) -> RejectedError:
    """Return the error for names that cannot be paired with certainty."""
    return RejectedError(
        "wrong_size",
        f"the joints {list(joints)} do not clearly match {list(wanted)}; list the joints' own "
        "names in the configuration, or give each channel its `joint`",
    )


def _words(name: str) -> frozenset[str]:
    """Return the words of a name that can say which actuator it is."""
    found = (word.lstrip("0") or "0" for word in words(name))
    return frozenset(_SYNONYMS.get(word, word) for word in found) - _FILLERS


def _key(name: str) -> frozenset[str]:
    """Return those words without the namespace, unless only that has any."""
    return next(filter(None, map(_words, reversed(name.split("/")))), frozenset())


def _shared(key: frozenset[str], other: frozenset[str]) -> int:
    """Count the words of `key` in `other`, even if run together there, as in portthruster."""
    return sum(any(w == each or (len(w) > 2 and w in each) for each in other) for w in key)


def _count_from(first: int, keys: Sequence[frozenset[str]]) -> bool:
    """Whether the names are numbered from `first`, in any order, apart from words they all have."""
    common = frozenset.intersection(*keys) if len(keys) > 1 else frozenset()
    return {key - common for key in keys} == {frozenset([str(first + n)]) for n in range(len(keys))}


def _renumbered(key: frozenset[str], step: int) -> frozenset[str]:
    return frozenset(str(int(word) + step) if word.isdecimal() else word for word in key)
