"""The learning-rate schedule: a linear warmup, then a linear decay to 0."""


def compute_lr_factor(step: int, total_steps: int, warmup_fraction: float) -> float:
    """Return the fraction of the peak learning rate for the optimizer step with the 0-based index `step`."""
    warmup_steps = warmup_fraction * total_steps
    warmup_factor = (step + 1) / max(warmup_steps, 1)
    decay_factor = (total_steps - step) / max(total_steps - warmup_steps, 1)
    return min(warmup_factor, decay_factor, 1)
