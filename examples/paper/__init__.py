"""The experiments behind docs/paper.md. Each is a module whose ``run(small)`` gives a Result."""

EXPERIMENTS = (
    "figure_2",
    "figure_5",
    "figure_8",
    "figure_9",
    "figure_10",
    "uniform_error",
    "fine_tuning",
    "oracle_samples",
    "spectrum",
    "conditioning",
    "sample_size",
    "bias",
    "codes",
    "ties",
    "bumps",
    "risk_parts",
    "ridge_path",
    "barron",
)
