"""Nested containers as flat lists of leaves. Anything that is not a known container, None included, is a leaf."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

PyTree = Context = Any
_Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
_Unflatten = Callable[[list[Any], Any], Any]
_FlattenWithKeys = Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]]
_IsLeaf = Callable[[Any], bool] | None
KeyPath = tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """The step from a sequence to one of its items."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """The step from a mapping to one of its values."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """The step from an object to one of its attributes."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


def _list_flatten(node: Any) -> tuple[Any, None]:
    return node, None


def _list_unflatten(items: Iterable[Any], context: None) -> list[Any]:
    return list(items)


def _list_flatten_with_keys(node: Any) -> tuple[list[tuple[Any, Any]], None]:
    return [(SequenceKey(i), item) for i, item in enumerate(node)], None


def _dict_flatten_with_keys(node: Any) -> tuple[list[tuple[Any, Any]], list[Any]]:
    return [(MappingKey(key), value) for key, value in node.items()], list(node)


def _dict_flatten(node: Any) -> tuple[list[Any], list[Any]]:
    return list(node.values()), list(node)


def _dict_unflatten(items: Iterable[Any], keys: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, items, strict=True))


_BUILT_IN: dict[Any, tuple[_Flatten, _Unflatten, _FlattenWithKeys]] = {
    tuple: (_list_flatten, lambda items, _: tuple(items), _list_flatten_with_keys),
    list: (_list_flatten, _list_unflatten, _list_flatten_with_keys),
    dict: (_dict_flatten, _dict_unflatten, _dict_flatten_with_keys),
    collections.OrderedDict: (
        _dict_flatten,
        lambda items, keys: collections.OrderedDict(zip(keys, items, strict=True)),
        _dict_flatten_with_keys,
    ),
    collections.defaultdict: (
        lambda node: (node.values(), (node.default_factory, list(node))),
        lambda items, context: collections.defaultdict(context[0], zip(context[1], items, strict=True)),
        lambda node: (_dict_flatten_with_keys(node)[0], (node.default_factory, list(node))),
    ),
    collections.namedtuple: (
        lambda node: (node, type(node)),
        lambda items, kind: kind(*items),
        lambda node: (zip(map(GetAttrKey, node._fields), node, strict=True), type(node)),
    ),
}


class NodeDef(NamedTuple):
    """How one kind of container is taken apart and rebuilt."""

    type: Any
    flatten_fn: _Flatten
    unflatten_fn: _Unflatten
    flatten_with_keys_fn: _FlattenWithKeys | None


SUPPORTED_NODES = {kind: NodeDef(kind, *functions) for kind, functions in _BUILT_IN.items()}


def register_pytree_node(
    cls: type,
    flatten_fn: _Flatten,
    unflatten_fn: _Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: _FlattenWithKeys | None = None,
) -> None:
    """Makes `cls` a container. `flatten_fn` gives (children, context), from which `unflatten_fn` rebuilds it."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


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


def tree_leaves_with_path(tree: Any, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    if tree_is_leaf(tree, is_leaf):
        return [((), tree)]
    flatten = SUPPORTED_NODES[_container_type(tree)].flatten_with_keys_fn
    if flatten is None:
        raise ValueError(f"{type(tree)} has no paths: pass flatten_with_keys_fn to register_pytree_node")
    return [
        ((key, *path), leaf) for key, child in flatten(tree)[0] for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *leaves: func(next(paths), *leaves), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    return "".join(map(str, kp))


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
