"""How layers show their settings."""


def listed(module: object, names: str) -> str:
    """`name=value` for each attribute named. `inplace` is shown only if it is set."""
    values = {name: getattr(module, name) for name in names.split()}
    return ", ".join(f"{name}={value}" for name, value in values.items() if value or name != "inplace")
