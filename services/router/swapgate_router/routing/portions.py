"""Shares out a whole number exactly. The heaviest part takes what rounding leaves."""


def apportion(total: int, weights: list[int]) -> list[int]:
    if len(weights) == 1:
        return [total]
    whole = sum(weights)
    parts = [total * weight // whole for weight in weights]
    parts[weights.index(max(weights))] += total - sum(parts)
    return parts


def apportion_by_floats(total: int, weights: list[float]) -> list[int]:
    """Compiled code would round an amount that was passed as a float, so the two kinds are kept apart."""
    if len(weights) == 1:
        return [total]
    whole = 0.0
    for weight in weights:
        whole += weight
    return apportion(total, [int(weight / whole * 2.0**60) for weight in weights])
