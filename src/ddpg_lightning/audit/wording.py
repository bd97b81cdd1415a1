"""An audit's figures, in words."""

from typing import Any

from ddpg_lightning.text import count_of, readable

KINDS = {
    "delay": "Actuator delay",
    "high_gain": "Actuator gain, too high",
    "low_gain": "Actuator gain, too low",
    "noise": "Sensor noise",
}
REASONS = {
    "return": "the agent's return collapses",
    "simulator": "the simulator fails",
    "lead": "the lead is gone",
}


def number(value: Any) -> str:
    if isinstance(value, float):
        return readable(value, 4)
    return "no value" if value is None else str(value)


def level_text(kind: str, level: float) -> str:
    if kind == "delay":
        return count_of(int(level), "step")
    return f"{level:.0%}" if kind == "noise" else f"×{level:g}"


def disturbance_text(kind: str, level: float) -> str:
    noun = {"delay": "a delay", "noise": "sensor noise"}.get(kind, "an actuator gain")
    return f"{noun} of {level_text(kind, level)}"


def reasons_text(reasons: list[str]) -> str:
    return " and ".join(REASONS.get(each) or f"{each} breaks" for each in reasons)


def why_no_floor(margins: dict[str, Any]) -> str:
    if margins["random_return"] is None:
        return "since random actions gave no return to compare"
    return "since its return is no better than that of random actions"


def limit_text(verdict: dict[str, Any]) -> str:
    side = "most" if verdict["side"] == "max" else "least"
    scope = "in every episode" if verdict["every_episode"] else "on average"
    return f"{verdict['metric']} at {side} {verdict['limit']:g} {scope}"


def rate_text(verdict: dict[str, Any]) -> str:
    """The episodes outside a bound, and the upper end of that share's 95% interval."""
    text = f"{verdict['outside']:,} of {count_of(verdict['episodes'], 'episode')}"
    if interval := verdict["outside_interval"]:
        text += f" (the true rate may be up to {interval[1]:.1%})"
    return text + f", with no value in {verdict['missing']:,}" * bool(verdict["missing"])
