"""The iterative single data algorithm (Kecman, Huang and Vogt) as a working set's inner step.

It moves one multiplier at a time, under a kernel with a constant added, which stands in for the
bias. The method of multipliers then brings their sum back, so that the result is the usual SVM.
The kernel is centred first: that changes no such move, and rows far from the origin would crawl.
"""

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import jit, no_alloc
from reduce_svm.runtime.simd import filled, item, lanes, largest_tag, load, maximum, store, tagged
from reduce_svm.solver.smo import Variables, barrier, close_set, least_curvature, open_set

OFFSET = 0.1  # the constant, as a share of the mean diagonal
_CENTRE_ROWS = 32  # whose mean becomes the origin


@jit
def optimise(
    square: Array, rows: Array, variables: Variables, tol: float, reduction: float, max_steps: int
) -> tuple[Array, Array, int]:
    """As `smo.optimise`."""
    (q, padded), width, barred = square.shape, lanes(square), barrier(square)
    (value, _, low, high), vectors, gap = open_set(square, rows, variables, False)
    r, diagonal, no_rise, no_fall = vectors[0], vectors[1], vectors[2], vectors[4]
    flat = least_curvature(diagonal)
    goal, largest, total = max(tol, reduction * gap), flat, 0.0
    lean = vectors[3]  # only a second side would need it
    _centre(square, lean)
    for k in range(q):
        diagonal[k] -= 2 * lean[k]
        largest, total = max(largest, diagonal[k]), total + diagonal[k]
    offset = OFFSET * max(total / q, flat)

    # `surplus` is what the moves add up to. Once `settling`, each move gives some of it back.
    steps, i, step, shift, surplus, settling = 0, 0, 0.0, 0.0, 0.0, False
    while gap > goal and (surplus != 0 or not settling):
        riser = faller = filled(square, -barred)
        for k in range(0, padded, width):
            centred = load(square, i * padded + k) - load(lean, k) - item(lean, i)
            updated = load(r, k) - centred * step - shift
            store(r, k, updated)
            riser = maximum(riser, tagged(updated - load(no_rise, k), k))
            faller = maximum(faller, tagged(0 - updated - load(no_fall, k), k))
        up, down = largest_tag(riser), largest_tag(faller)
        push, pull = r[up] - no_rise[up], -r[down] - no_fall[down]
        steps += 1
        if settling:
            i, wanted = down if surplus > 0 else up, -surplus
            if (pull if surplus > 0 else push) < -barred / 2:
                break  # nothing can move, so the surplus is rounding
        elif max(push, pull) > 0.35 * goal and steps < 4 * max_steps:
            i = up if push > pull else down
            wanted = r[i] / (max(diagonal[i], 0) + offset)
        else:
            settling = abs(surplus) * largest <= 0.1 * goal or steps >= 4 * max_steps
            step, shift = 0.0, offset * surplus
            continue
        step = min(max(wanted, low[i] - value[i]), high[i] - value[i])
        value[i] = value[i] + step if step == wanted else high[i] if wanted > 0 else low[i]
        no_rise[i] = 0 if value[i] < high[i] else barred
        no_fall[i] = 0 if value[i] > low[i] else barred
        shift, surplus = offset * step, surplus + step

    changed, changes = close_set(rows, value, variables.coef)
    return changed, changes, steps


@no_alloc
def _centre(square: Array, lean: Array) -> None:
    """Sets `lean` so that the centred kernel is `square[i, k] - lean[i] - lean[k]`."""
    picks, middle = range(0, len(square), 1 + len(square) // _CENTRE_ROWS), 0.0
    for k in range(len(lean)):
        total = 0.0
        for i in picks:
            total += square[i, k]
        lean[k] = total / len(picks)
    for i in picks:
        middle += lean[i] / len(picks)
    for k in range(len(lean)):
        lean[k] -= middle / 2
