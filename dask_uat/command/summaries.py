"""A table's or a model's summary in words: one line after a job, and a page for ``info``."""

import re
from typing import Any

from dask_uat.command.reporting import counted, readable

Facts = dict[str, Any]

_MOST_TERMS = 12


def table_summary(facts: Facts) -> str:
    cubes = counted(facts["n_cubes"], "cube")
    return f"{counted(facts['n_samples'], 'sample')} in {cubes} of {_shape(facts['q'])}"


def model_summary(facts: Facts) -> str:
    error = facts["estimated_error"]
    return (
        f"{counted(facts['n_samples'], 'sample')}, q = {_shape(facts['q'])}, "
        f"{counted(facts['n_clusters'], 'class', 'classes')}"
        + ("" if error is None else f", estimated error {readable(error)} with the noise")
    )


def surface_summary(facts: Facts) -> str:
    return (
        f"{counted(facts['n_samples'], 'sample')}: noise {_amounts(facts, 'noise')}; error "
        f"{_amounts(facts, 'error')} near samples and {_amounts(facts, 'gap_error')} in gaps, "
        "noise included"
    ) + "".join(f"; {label}: {text}" for label, text in _found_lines(facts).items())


def network_summary(facts: Facts) -> str:
    return (
        f"{counted(facts['n_samples'], 'sample')} of {counted(len(facts['columns']), 'input')}, "
        f"width {facts['width']:,}, error {_amounts(facts, 'error')} with the noise"
    )


def page(facts: Facts) -> Facts:
    """Labels, and what to print beside each."""
    own = {
        "table": _table_lines,
        "model": _model_lines,
        "surface": _surface_lines,
        "network": _network_lines,
    }
    lines = _sample_lines(facts) | own[facts["kind"]](facts)
    if bound := facts.get("error_bound"):
        noise = "estimated" if bound["sigma"] is None else readable(bound["sigma"])
        lines["error bound"] = (
            f"{readable(bound['bound'])} in every occupied cube, with probability "
            f"{1 - bound['delta']:.12g} (lipschitz {readable(bound['lipschitz'])}; sigma {noise})"
        )
    return lines


def _sample_lines(facts: Facts) -> Facts:
    *others, last = (f"{number:,} {cause}" for cause, number in facts["dropped"].items())
    lines = {
        "kind": facts["kind"],
        "inputs": _with_units(facts["inputs"], facts.get("input_units")),
        "outputs": _with_units(facts["outputs"], facts.get("output_units")),
        "bounds": [" to ".join(map(_coordinate, ends)) for ends in facts["bounds"]],
    }
    if any(facts.get("periods") or ()):
        lines["periods"] = facts["periods"]
    if crs := facts.get("crs"):
        # WKT runs to pages, and its first quoted text is the system's name.
        name = re.match(r'\s*\w+\[\s*"([^"]+)"', crs)
        lines["crs"] = name[1] if name else crs
    lines["samples"] = f"{facts['n_samples']:,} used; dropped {', '.join(others)} and {last}"
    return lines


def _table_lines(facts: Facts) -> Facts:
    spacing = {"spacing": facts["spacing"]} if facts.get("spacing") else {}
    statistics = ["count", "mean", "variance", *facts.get("statistics", ())]
    return _cube_lines(facts) | spacing | {"statistics": statistics}


def _cube_lines(facts: Facts) -> Facts:
    return {
        "q": _setting(facts, "q", _shape(facts["q"])),
        "distinct points" if facts["q"] is None else "occupied cubes": facts["n_cubes"],
    }


def _model_lines(facts: Facts) -> Facts:
    from dask_uat.export.meanings import STD_CAVEAT

    lines = _cube_lines(facts) | _settings(facts, "smoothing", "eps", "width")
    lines |= {
        "keys": facts["n_keys"],
        "classes": facts["n_clusters"],
        "network": f"{facts['method']}, {facts['codes']} codes, seed {facts['random_state']}",
        "condition": facts["diagnostics"]["condition"],
        "residual": facts["diagnostics"]["residual"],
    }
    figures = {
        "estimated error": ("estimated_error", "leave-one-out RMSE, noise included"),
        "noise": ("noise", "the samples' own scatter, which no model can remove"),
        "model's own error": ("model_error", "what is left of that RMSE without the noise"),
    }
    known = {label: pair for label, pair in figures.items() if facts.get(pair[0]) is not None}
    return lines | _explained(facts, known) | {"std": STD_CAVEAT}


def _surface_lines(facts: Facts) -> Facts:
    figures = {
        "noise": ("noise", "the samples' own scatter, which no surface can remove"),
        "error near samples": ("error", "RMSE at samples held out one by one, noise included"),
        "error in gaps": ("gap_error", "RMSE at samples held out in holes, noise included"),
        "std near samples": ("std_near", "the surface's likely distance from the true field"),
    }
    size = (
        f"{counted(facts['n_coefficients'], 'coefficient')} in "
        f"{counted(facts['n_levels'], 'level')} and {counted(facts['n_tiles'], 'tile')}, "
        f"from {counted(facts['n_cubes'], 'occupied cube')}"
    )
    settings = _settings(facts, "statistic", "spacing", "smoothing", "tolerance")
    return (
        _explained(facts, figures)
        | settings
        | _variogram_lines(facts)
        | _effect_lines(facts)
        | {"size": size}
    )


def _network_lines(facts: Facts) -> Facts:
    figures = {
        "noise": ("noise", "the samples' own scatter, which no model can remove"),
        "error": ("error", "RMSE at held-out samples, noise included"),
        "std near samples": ("std_near", "the model's likely distance from the true mean"),
    }
    shares = sorted(zip(facts["importances"], facts["columns"], strict=True), reverse=True)
    path = zip(facts["path"]["width"], facts["path"]["rmse"], strict=True)
    lines = {"classes and covariates": facts["covariates"], "group held out": facts["group"]}
    return (
        {label: value for label, value in lines.items() if value}
        | _explained(facts, figures)
        | _settings(facts, "width")
        | {
            "error by width": "; ".join(f"{readable(rmse)} at {width:,}" for width, rmse in path),
            "importances": [f"{name} {share:.0%}" for share, name in shares[:_MOST_TERMS]],
        }
    )


def _variogram_lines(facts: Facts) -> Facts:
    lines, units = {}, dict(zip(facts["inputs"], facts.get("input_units") or (), strict=False))
    # Dates are text in the bounds.
    dates = [
        n for n, ends in zip(facts["inputs"], facts["bounds"], strict=True) if type(ends[0]) is str
    ]
    for name, found in zip(facts["outputs"], facts.get("variogram", ()), strict=False):
        if found is None:
            continue
        ranges, words = dict(found["ranges"]), []
        if found["angle"] is not None:
            unit = "° of latitude" if facts.get("sphere") else f" {_map_unit(facts)}".rstrip()
            longest, shortest = (_lag(ranges.pop(key)) + unit for key in ("longest", "shortest"))
            words.append(
                f"{longest} toward {found['angle']:.0f}° from north, and {shortest} across that "
                f"({found['ratio']:.1f} to 1)"
            )
        for axis, lag in ranges.items():
            amount = _duration(lag) if axis in dates else f"{_lag(lag)} {units.get(axis) or ''}"
            words.append(f"{amount.strip()} along {axis}")
        share = found["nugget"] / (found["nugget"] + found["sill"] or 1)
        label = "variogram" + f" of {readable(name)}" * (len(facts["outputs"]) > 1)
        lines[label] = (
            f"samples are alike for {', and for '.join(words)}; the nugget is "
            f"{readable(found['nugget'])}, or {share:.0%} of the variance"
        )
    return lines


def _map_unit(facts: Facts) -> str:
    from dask_uat.samples.crs import axis_units

    units = [unit for unit in facts.get("input_units") or () if unit]
    shared = [unit for unit in units if units.count(unit) > 1]
    return shared[0] if shared else axis_units(facts.get("crs")).get("x") or ""


def _lag(value: float) -> str:
    return readable(float(f"{value:.2g}"))


def _duration(seconds: float) -> str:
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    name = next((name for name, size in units.items() if seconds >= 2 * size), "seconds")
    return f"{_lag(seconds / units.get(name, 1))} {name}"


def _effect_lines(facts: Facts) -> Facts:
    lines: Facts = {}
    if sphere := facts.get("sphere"):
        names = " and ".join(readable(facts["inputs"][axis]) for axis in sphere)
        lines["sphere"] = f"{names} are places on the globe"
    if tension := facts.get("tension"):
        lines["tension"] = tension
    if transform := facts.get("transform"):
        notes = {"log": "errors, coefficients and offsets are of the logarithm", "angle": "degrees"}
        lines["transform"] = f"{transform} ({notes[transform]})"
    if limits := facts.get("limits"):
        lines["limits"] = [" to ".join(map(_limit, ends)) for ends in limits]
    if margin := facts.get("margin"):
        lines["margin"] = margin
    return lines | _found_lines(facts)


def _found_lines(facts: Facts) -> Facts:
    lines = {}
    if known := facts.get("n_known"):
        pairs = zip(facts["outputs"], known, strict=True)
        lines["samples of each target"] = ", ".join(
            f"{n:,} of {readable(name)}" for name, n in pairs
        )
    if lasting := facts.get("lasting"):
        lines["lasting part"] = (
            f"{counted(lasting['n_places'], 'place')} keep their levels along "
            f"{readable(lasting['along'])}, with the spread {readable(lasting['spread'])}, of "
            f"which {readable(lasting['own_spread'])} is each place's own"
        )
    for name, term in list(facts.get("coefficients", {}).items())[:_MOST_TERMS]:
        lines[f"coefficient of {readable(name)}"] = (
            f"{readable(term['value'])} (std {readable(term['std'])})"
        ) + " on average, and it bends" * (name in facts.get("bent", ()))
    if (n_more := len(facts.get("coefficients", ())) - _MOST_TERMS) > 0:
        lines["other coefficients"] = f"{n_more:,}, which `info --json` lists"
    if group := facts.get("group"):
        largest = group["largest"]
        lines["offsets"] = (
            f"{counted(group['n_groups'], 'group')} of {readable(group['name'])}, spread "
            f"{readable(group['spread'])}, at most {readable(largest['offset'])} "
            f"(group {readable(str(largest['group']))})"
        )
        if reference := group.get("reference"):
            lines["offsets"] += f", against {', '.join(readable(str(each)) for each in reference)}"
    counts = facts.get("lines", {})
    if "faults" in counts:
        lines["faults"] = counted(counts["faults"], "line")
    if throw := facts.get("throw"):
        lines["faults"] += (
            f", with a throw of up to {readable(throw['value'])} (std {readable(throw['std'])})"
        )
    if "breaklines" in counts:
        lines["breaklines"] = counted(counts["breaklines"], "line")
    if "flatten" in counts:
        levels = (" to ".join(dict.fromkeys(map(_level, ends))) for ends in facts["levels"])
        lines["flattened"] = f"{counted(counts['flatten'], 'polygon')}, at {', '.join(levels)}"
    if facts.get("robust"):
        lines["robust"] = f"{counted(facts['suspects'], 'suspect')} left out"
    return lines


def _level(value: float) -> str:
    return f"{value:.6g}"


def _limit(end: float | None) -> str:
    return "none" if end is None else _coordinate(end)


def _explained(facts: Facts, figures: dict[str, tuple[str, str]]) -> Facts:
    return {label: f"{_amounts(facts, key)} ({why})" for label, (key, why) in figures.items()}


def _amounts(facts: Facts, key: str) -> str:
    """A figure for each output, in its unit."""
    values = facts[key] or [None]
    units = facts.get("output_units") or [None] * len(values)
    units = ["in the log"] * len(values) if facts.get("transform") == "log" else units
    return ", ".join(
        "unknown" if value is None else f"{readable(value)} {readable(unit or '')}".strip()
        for value, unit in zip(values, units, strict=False)
    )


def _settings(facts: Facts, *names: str) -> Facts:
    return {name: _setting(facts, name, readable(facts[name])) for name in names}


def _setting(facts: Facts, name: str, text: str) -> str:
    return text + (" (automatic)" if name in facts.get("automatic", ()) else "")


def _with_units(names: list[str], units: list[str | None] | None) -> list[str]:
    pairs = zip(names, units or [None] * len(names), strict=True)
    return [f"{name} ({unit})" if unit else name for name, unit in pairs]


def _shape(q: list[int] | None) -> str:
    return "none" if q is None else " x ".join(map(str, q))


def _coordinate(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
