"""Draws the output of compare.py: `python compare.py | tee results.txt`, then `python chart.py results.txt speed.svg`."""

import re
import sys
from pathlib import Path

LEFT, UNIT, ROW, LONGEST = 130, 110, 24, 4


def ratios(text):
    """Each workload's speed over its fastest peer."""
    return {name: float(speed) for name, speed in re.findall(r"^(\S+) \(multiply.*?ratios: speed (\S+)", text, re.M | re.S)}


def chart(speeds):
    bottom = 36 + ROW * len(speeds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 {bottom + 26}" width="640" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">Steps a second, relative to the fastest peer</text>',
    ]
    for row, (name, speed) in enumerate(speeds.items()):
        top, length = 36 + ROW * row, UNIT * min(speed, LONGEST)
        point = 10 if speed > LONGEST else 0  # A bar that is cut short ends in an arrow.
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{name}</text>',
            f'<path d="M{LEFT} {top}h{length:.0f}l{point} 9l{-point} 9H{LEFT}z" fill="#3b6fb6"/>',
            f'<text x="{LEFT + length + point + 6:.0f}" y="{top + 13}">{speed:.2f}×</text>',
        ]
    parts += [
        f'<path d="M{LEFT + UNIT} 30V{bottom}" stroke="#222" stroke-dasharray="4 3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 16}" text-anchor="middle">PyTorch, torch.compile or JAX</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


Path(sys.argv[2]).write_text(chart(ratios(Path(sys.argv[1]).read_text())))
