import pytest

import reduce_svm as rs
from reduce_svm.events import SolveProgress, listening


class Enough(Exception):
    pass


@pytest.fixture
def long_solve():
    """Starts a solve of many seconds, and stops it after `look` has seen two signs of life."""

    def run(look=lambda _: None, **parameters):
        seen = []

        def listen(event):
            if isinstance(event, SolveProgress):
                seen.append(event)
                if len(seen) == 2:
                    look(seen)
                    raise Enough

        selector = rs.RandomSelection(150_000)
        model = rs.TwoStageSVC(C=30, gamma=0.115, selector=selector, **parameters)
        with listening(listen), pytest.raises(Enough):
            model.fit(rs.synthetic.overlap(150_000))
        return seen

    return run
