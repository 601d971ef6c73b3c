def price(cents: int) -> str:
    return "$%.2f" % (cents / 100)
