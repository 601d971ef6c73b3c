def page_count(items: int, per_page: int) -> int:
    """Return how many pages it takes to show the items."""
    return items // per_page
