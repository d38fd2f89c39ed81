"""Decides how much time the main line may spend on saving and fingerprinting large values."""

import math

from kale_ext.model.task import SavingRules

SMALL_SECONDS = 0.04
"""A value that takes no longer than this to save is small, and is always saved."""
_FREE_SECONDS = 0.3
"""What a process may spend on large values, however quick they are to make."""
_FREE_SECONDS_IF_AT_STAKE = 1.0
"""The same, once a value cannot be made again, or parts could read one side by side."""
_SHARE_OF_CODE = 0.08
"""What it may spend beyond that, as a share of the time that the notebook's code takes."""


class SavingBudget:
    """The time that one process has for large values. It grows as the notebook's code runs."""

    def __init__(self) -> None:
        self.rules: SavingRules | None = None
        """Those of the current part. Without any, all is saved whatever it costs."""
        self._is_ahead = False
        self._free = _FREE_SECONDS
        self._code_seconds = 0.0
        self._spent = 0.0
        self._remaking_seconds = 0.0
        self.is_irreplaceable = False

    def begin(self, rules: SavingRules | None, is_ahead: bool) -> None:
        self.rules = rules
        self._is_ahead = is_ahead
        self._remaking_seconds, self.is_irreplaceable = 0.0, False

    def end_code(self, seconds: float, remaking_seconds: float, is_irreplaceable: bool) -> None:
        """Take note of a part whose code has run for `seconds`.

        `remaking_seconds` is the time of all the parts that would have to run to make its values again.
        They are irreplaceable if that would repeat an outside effect, or give other values.
        """
        self._code_seconds += seconds
        self._remaking_seconds, self.is_irreplaceable = remaking_seconds, is_irreplaceable

    def spend(self, seconds: float) -> None:
        if seconds > SMALL_SECONDS:
            self._spent += seconds

    def to_fingerprint(self) -> float:
        """The most seconds that the next fingerprint may take."""
        if self.rules is None or self._is_ahead or self.rules.left_unsaved is not None:
            return math.inf
        return max(SMALL_SECONDS, self._left(self.rules))

    def to_save(self, name: str) -> float:
        """The most seconds that saving this variable's value may take."""
        rules = self.rules
        if rules is None or rules.left_unsaved is not None:
            return math.inf
        if self._is_ahead:  # The main line would have to load the value too, and can make it instead.
            worth = max(_FREE_SECONDS, self._remaking_seconds / 2)
            return math.inf if self.is_irreplaceable else worth
        if self.is_irreplaceable or name in rules.read_side_by_side:
            self._free = _FREE_SECONDS_IF_AT_STAKE
            seconds = self._left(rules)
        else:
            worth = self._remaking_seconds + rules.seconds_below
            seconds = max(min(self._left(rules), worth), _FREE_SECONDS - self._spent)
        if rules.version:  # The value has been missed once, and so is likely to be missed again.
            seconds = max(seconds, self._remaking_seconds / 2)
        return max(SMALL_SECONDS, seconds)

    def _left(self, rules: SavingRules) -> float:
        return self._free + _SHARE_OF_CODE * (self._code_seconds + rules.seconds_below) - self._spent
