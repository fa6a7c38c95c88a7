"""A bar for each of many deciders, coloured by its choice, with a mark at the optimum."""

from collections.abc import Iterable, Sequence

from nodeq_envs.canvas import AMBER, BLUE, GREEN, GREY, INK, RED, Canvas, Frame

_COLOURS = (BLUE, GREEN, AMBER, RED, "#8456c8")


def draw_bars(
    choices: Iterable[int],
    heights: Iterable[float],
    optima: Iterable[float],
    choice_names: Sequence[str],
    caption: str,
) -> Frame:
    """Return the picture, scaled to its tallest bar or mark."""
    canvas = Canvas(-0.03 - 0.06j, 1.03 + 0.43j, 720)
    bars = list(zip(choices, heights, optima, strict=True))
    tallest = max((max(bar[1:]) for bar in bars), default=0) or 1
    for index, (choice, height, optimum) in enumerate(bars):
        left, width = (index + 0.1) / len(bars), 0.8 / len(bars)
        canvas.box(complex(left), complex(width, 0.4 * height / tallest), _COLOURS[choice])
        mark = complex(left, 0.4 * optimum / tallest)
        canvas.line((mark, mark + width), INK)
    canvas.line((0j, 1 + 0j), GREY, 1)
    legend = [*zip(choice_names, _COLOURS, strict=False), ("optimum", INK)]
    for index, (name, colour) in enumerate(legend):
        canvas.text(complex((index + 0.5) / len(legend), -0.03), name, colour, 14)
    return canvas.finish(caption)
