"""A headless Chromium, for the dashboard's test and for its picture."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def browser_page(**options):
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where the sandbox cannot start
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, chromium_sandbox=not as_root, args=["--disable-quic"]
        )
        yield browser.new_page(**options)
        browser.close()
