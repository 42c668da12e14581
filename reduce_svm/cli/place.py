"""Where a command's work runs, and how it is watched."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from reduce_svm.cli.interrupts import impatient
from reduce_svm.execution.settling import remove_copies
from reduce_svm.monitor.terminal import restore_cursor, show_progress
from reduce_svm.monitor.text import printable


@contextmanager
def working(arguments: Namespace) -> Iterator[None]:
    with ExitStack() as stack:
        if arguments.workers or arguments.scheduler:
            from reduce_svm.cli.cluster import connected
            from reduce_svm.monitor.dashboard import add_page, page_link

            stack.enter_context(impatient(restore_cursor))  # a busy cluster is slow to answer
            client = stack.enter_context(connected(arguments.workers, arguments.scheduler))
            if not arguments.quiet:
                has_page = arguments.command == "train" and add_page(client)
                link = page_link(client) if has_page else client.dashboard_link
                print(f"Dashboard: {printable(link)}", file=sys.stderr)
        stack.callback(remove_copies)
        if not arguments.quiet:
            stack.enter_context(show_progress(keep=False))
        yield
