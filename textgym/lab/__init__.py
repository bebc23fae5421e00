"""See what a reward will teach before training on it."""

from textgym.lab.audit import Audit, Exploit
from textgym.lab.design import Design
from textgym.lab.explanation import Explanation
from textgym.lab.lab import Lab
from textgym.lab.preview import Preview

__all__ = ["Audit", "Design", "Explanation", "Exploit", "Lab", "Preview"]
