def greet(name: str) -> str:
    return "Hello, %s!" % name
