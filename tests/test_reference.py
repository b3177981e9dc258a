"""The generated reference is that of the code as it stands."""

import pytest

from scripts.reference import PAGES, current_text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_generated_page_is_current(page):
    is_current = page.read_text(encoding="utf-8") == current_text(page)
    assert is_current, f"{page.name} is stale. Run: uv run python scripts/reference.py"
