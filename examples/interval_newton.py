"""Every root of a function, with proof, by the interval Newton method on a tensor of boxes.

A dual number over intervals bounds the function and its derivative on a whole box. Where the
function's bounds leave out 0, the box has no root. Where a Newton step lands strictly inside its
box, the box has exactly one.
"""

import gentensor as gt
from gentensor.algebras import Dual, Interval, contains, intersection, midpoint, overlaps


def function(x):
    return gt.sin(x) - x / 20


@gt.elementwise
def halves(box):
    """They are not quite equal, so that a root at a round number does not fall on the cut."""
    cut = box.lo + 0.49 * (box.hi - box.lo)
    return Interval(box.lo, cut), Interval(cut, box.hi)


def newton_step(f, boxes):
    """For each box: an interval that holds all its roots, and whether it may have any."""

    def step(box):
        bounds, middle = f(Dual(box, 1)), midpoint(box)
        image = middle - f(Interval(middle, middle)) / bounds.eps
        image = gt.where(contains(bounds.eps, 0), box, image)
        return image, contains(bounds.re, 0) & overlaps(image, box)

    return gt.map(step, boxes)


def roots(f, lo, hi, depth=40, refinements=8):
    """Intervals that each hold exactly one root, and boxes that `depth` cuts did not decide."""
    boxes, proved = gt.tensor([[lo, hi]], Interval), []
    for _ in range(depth):
        images, may_have_root = newton_step(f, boxes)
        has_one = may_have_root & (boxes.lo < images.lo) & (images.hi < boxes.hi)
        proved.append(images[has_one])
        is_open = may_have_root & ~has_one
        boxes = gt.concat(halves(boxes[is_open]))
        if not len(boxes):
            break
    found = gt.concat(proved)
    for _ in range(refinements):
        found = intersection(found, newton_step(f, found)[0])
    return gt.sort(found, key=midpoint), boxes


def main():
    """Returns the enclosures of the roots of sin(x) = x / 20, and how many boxes are undecided."""
    found, undecided = roots(function, -100, 100)
    for root in found.tolist():
        print(f"[{root.lo!r}, {root.hi!r}]")
    print(f"{len(found)} roots are proved, and {len(undecided)} boxes are undecided")
    return found.tolist(), len(undecided)


if __name__ == "__main__":
    main()
