"""Nested containers as flat lists of leaves. Anything that is not a known container, None included, is a leaf."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

PyTree = Context = Any
_Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
_Unflatten = Callable[[list[Any], Any], Any]
_IsLeaf = Callable[[Any], bool] | None


def _dict_flatten(node: Any) -> tuple[list[Any], list[Any]]:
    return list(node.values()), list(node)


def _dict_unflatten(items: Iterable[Any], keys: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, items, strict=True))


_BUILT_IN: dict[Any, tuple[_Flatten, _Unflatten]] = {
    tuple: (lambda node: (node, None), lambda items, _: tuple(items)),
    list: (lambda node: (node, None), lambda items, _: items),
    dict: (_dict_flatten, _dict_unflatten),
    collections.OrderedDict: (
        _dict_flatten,
        lambda items, keys: collections.OrderedDict(zip(keys, items, strict=True)),
    ),
    collections.defaultdict: (
        lambda node: (node.values(), (node.default_factory, list(node))),
        lambda items, context: collections.defaultdict(context[0], zip(context[1], items, strict=True)),
    ),
    collections.namedtuple: (lambda node: (node, type(node)), lambda items, kind: kind(*items)),
}


class NodeDef(NamedTuple):
    """How one kind of container is taken apart and rebuilt."""

    type: Any
    flatten_fn: _Flatten
    unflatten_fn: _Unflatten


SUPPORTED_NODES = {kind: NodeDef(kind, *functions) for kind, functions in _BUILT_IN.items()}


def register_pytree_node(
    cls: type,
    flatten_fn: _Flatten,
    unflatten_fn: _Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: Any = None,
) -> None:
    """Makes `cls` a container. `flatten_fn` gives (children, context), from which `unflatten_fn` rebuilds it."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn)


@dataclasses.dataclass(slots=True)
class TreeSpec:
    """The shape of a tree. A leaf has no `type`."""

    type: Any
    context: Any
    children_specs: list["TreeSpec"]
    num_leaves: int = -1

    def __post_init__(self) -> None:
        if self.num_leaves < 0:
            self.num_leaves = sum(child.num_leaves for child in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.type is None:
            return next(leaves)
        return SUPPORTED_NODES[self.type].unflatten_fn(
            [child._build(leaves) for child in self.children_specs], self.context
        )


class LeafSpec(TreeSpec):
    """The shape of a tree that is one leaf."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, None, [], 1)


_LEAF = LeafSpec()


def _get_node_type(node: Any) -> Any:
    return _container_type(node) or type(node)


def _container_type(node: Any) -> Any:
    if type(node) in SUPPORTED_NODES:
        return type(node)
    return collections.namedtuple if isinstance(node, tuple) and hasattr(node, "_fields") else None


def _collect(node: Any, leaves: list[Any], is_leaf: _IsLeaf) -> TreeSpec:
    kind = _container_type(node)
    if kind is None or (is_leaf is not None and is_leaf(node)):
        leaves.append(node)
        return _LEAF
    before = len(leaves)
    children, context = SUPPORTED_NODES[kind].flatten_fn(node)
    specs = [_collect(child, leaves, is_leaf) for child in children]
    return TreeSpec(kind, context, specs, len(leaves) - before)


def tree_flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, is_leaf)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    leaves = list(leaves)
    if len(leaves) != treespec.num_leaves:
        raise ValueError(f"tree_unflatten: got {len(leaves)} leaves for a tree of {treespec.num_leaves}")
    return treespec._build(iter(leaves))


def tree_leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: Any, is_leaf: _IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_is_leaf(tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return _container_type(tree) is None or (is_leaf is not None and is_leaf(tree))


def is_structseq_instance(obj: object) -> bool:
    """Whether it is the named result of an op, whose class takes its items as one sequence."""
    return isinstance(obj, tuple) and type(obj).__module__ == "pullback.overrides"


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    leaves, spec = tree_flatten(tree, is_leaf)
    others = [tree_flatten(rest, is_leaf) for rest in rests]
    if any(other != spec for _, other in others):
        raise ValueError("tree_map: the trees have different structures")
    return tree_unflatten(map(func, leaves, *(other for other, _ in others)), spec)


def tree_map_only(kind: Any, func: Callable[[Any], Any], tree: Any) -> Any:
    return tree_map(lambda leaf: func(leaf) if isinstance(leaf, kind) else leaf, tree)


def _broadcast_prefix(prefix: Any, spec: TreeSpec) -> list[Any] | None:
    """One value for each leaf of `spec`, where a leaf of `prefix` covers a whole subtree. None if they do not fit."""
    kind = _container_type(prefix)
    if kind is None:
        return [prefix] * spec.num_leaves
    children, context = SUPPORTED_NODES[kind].flatten_fn(prefix)
    if isinstance(prefix, dict) and spec.type is kind and set(context) == set(spec.context):
        children, context = [prefix[key] for key in spec.context], spec.context
    children = list(children)
    if (kind, context, len(children)) != (spec.type, spec.context, len(spec.children_specs)):
        return None
    values = []
    for child, child_spec in zip(children, spec.children_specs, strict=True):
        if (part := _broadcast_prefix(child, child_spec)) is None:
            return None
        values += part
    return values
