"""How layers show their settings."""


def listed(module: object, names: str) -> str:
    """`name=value` for each attribute named. `inplace` is shown only if it is set."""
    values = {name: getattr(module, name) for name in names.split()}
    return ", ".join(f"{name}={value}" for name, value in values.items() if value or name != "inplace")


def changed(module: object, **usual: object) -> list[str]:
    """`name=value` for each of these attributes that the module has with another value than the usual one."""
    values = {name: getattr(module, name, default) for name, default in usual.items()}
    return [f"{name}={value}" for name, value in values.items() if value != usual[name]]
