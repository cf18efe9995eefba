"""Optimizers whose whole step is one fused C kernel."""

from .adamw import AdamW8bit
from .lamb import Lamb
from .rmsprop import CenteredRMSprop

__all__ = ["AdamW8bit", "CenteredRMSprop", "Lamb"]
