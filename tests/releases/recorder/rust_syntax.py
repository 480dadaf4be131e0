"""Prints the types and generics of rustdoc's JSON as Rust, with the paths that a user writes."""

from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]

PRELUDE = {
    *("AsRef", "Box", "Clone", "Copy", "Default", "Eq", "FnMut", "FnOnce", "From", "Into"),
    *("IntoIterator", "Iterator", "Option", "Ord", "PartialEq", "PartialOrd", "Send", "Sized"),
    *("String", "Sync", "ToString", "Vec"),
}
# Rustdoc gives the place where an item is defined, which is often a private module. These are the
# other crates that the tests can name, with the module that exports the items in question.
FOREIGN_MODULES = {
    **{name: name for name in ("bytes", "fastrand", "itoa", "rustls", "strftime", "url")},
    "futures_core": "futures_util::future",
    "jiff": "jiff::tz",
    "serde_core": "serde",
    "serde_json": "serde_json",
}


class Unnameable(Exception):
    """A type in a public signature has no path that the tests can write."""


def tagged(value: Json | str) -> tuple[str, Any]:
    """The variant and content of a serialised Rust enum."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class Crate:
    """One file of rustdoc's JSON."""

    def __init__(self, document: Json) -> None:
        self.index: dict[str, Json] = document["index"]
        self.paths: dict[str, Json] = document["paths"]
        self.root = self.index[str(document["root"])]
        self.name: str = self.root["name"]

    def items(self, ids: list[int]) -> list[Json]:
        return [self.index[str(it)] for it in ids if str(it) in self.index]

    def definition(self, reference: Json) -> tuple[str, ...]:
        return tuple(self.paths[str(reference["id"])]["path"])


@dataclass
class Syntax:
    crate: Crate
    public_paths: dict[tuple[str, ...], str]
    own_type: str = "Self"
    elided_lifetime: str | None = None

    @staticmethod
    def lifetime_parameter(name: str) -> Json:
        parameter = {"name": name, "kind": {"lifetime": {"outlives": []}}}
        return {"params": [parameter], "where_predicates": []}

    def with_lifetime(self, name: str | None) -> "Syntax":
        """Writes `name` wherever a lifetime is elided."""
        return replace(self, elided_lifetime=name)

    def lifetime(self, name: str | None) -> str:
        return (self.elided_lifetime or name or "") if name in (None, "'_") else str(name)

    def type(self, type_: Json, unnameable: str | None = None) -> str:
        try:
            return self.nameable_type(type_)
        except Unnameable:
            if unnameable is None:
                raise
            return unnameable

    def nameable_type(self, type_: Json) -> str:
        kind, inner = tagged(type_)
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic":
                return self.own_type if inner == "Self" else str(inner)
            case "primitive":
                return "!" if inner == "never" else str(inner)
            case "tuple":
                return f"({', '.join(map(self.type, inner))}{',' * (len(inner) == 1)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "borrowed_ref":
                target = self.type(inner["type"])
                is_sum = " + " in target and target.startswith(("dyn ", "impl "))
                words = [self.lifetime(inner["lifetime"]), "mut" * inner["is_mutable"]]
                words.append(f"({target})" if is_sum else target)
                return "&" + " ".join(filter(None, words))
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                parts = [self.path(it["trait"]) for it in inner["traits"]]
                parts += [self.lifetime(inner["lifetime"])] if inner["lifetime"] else []
                return f"dyn {' + '.join(parts)}"
            case "function_pointer":
                inputs = [type_ for _, type_ in inner["sig"]["inputs"]]
                return "fn" + self.parenthesised(inputs, inner["sig"]["output"])
            case "qualified_path":
                owner, trait = self.type(inner["self_type"]), inner["trait"]
                owner = f"<{owner} as {self.path(trait)}>" if trait and trait["path"] else owner
                return f"{owner}::{inner['name']}"
        raise ValueError(f"a type of the kind {kind} cannot be recorded")

    def parenthesised(self, inputs: list[Json], output: Json | None) -> str:
        syntax = self.with_lifetime(None)
        result = f" -> {syntax.type(output)}" if output else ""
        return f"({', '.join(map(syntax.type, inputs))}){result}"

    def path(self, path: Json) -> str:
        definition = self.crate.definition(path)
        crate, name = definition[0], definition[-1]
        if crate.startswith("logchute"):
            if definition not in self.public_paths:
                raise Unnameable(definition)
            written = self.public_paths[definition]
        elif crate in ("alloc", "core", "std"):
            is_bare = name in PRELUDE or definition == ("core", "result", "Result")
            written = name if is_bare else f"std::{definition[1]}::{name}"
        elif crate in FOREIGN_MODULES:
            written = f"{FOREIGN_MODULES[crate]}::{name}"
        else:
            raise Unnameable(definition)
        return written + self.arguments(path["args"])

    def arguments(self, arguments: Json | None) -> str:
        if arguments is None:
            return ""
        kind, inner = tagged(arguments)
        if kind == "parenthesized":
            return self.parenthesised(inner["inputs"], inner["output"])
        parts = [
            self.lifetime(it["lifetime"]) if "lifetime" in it else self.type(it["type"])
            for it in inner["args"]
        ]
        for it in inner["constraints"]:
            parts.append(f"{it['name']} = {self.type(it['binding']['equality']['type'])}")
        return f"<{', '.join(parts)}>" if parts else ""

    def bounds(self, bounds: list[Json]) -> str:
        def bound(kind: str, inner: Any) -> str:
            if kind == "outlives":
                return self.lifetime(inner)
            if kind == "use":
                return f"use<{', '.join(tagged(it)[1] for it in inner)}>"
            binder, _ = self.generics([{"params": inner["generic_params"], "where_predicates": []}])
            prefix: str = (f"for{binder} " if binder else "") + "?" * (inner["modifier"] == "maybe")
            return prefix + self.path(inner["trait"])

        return " + ".join(bound(*tagged(it)) for it in bounds)

    def generics(self, lists: list[Json]) -> tuple[str, str]:
        """The parameters and the `where` clause of several lists together."""
        lifetimes, types, predicates = [], [], []
        for generics in lists:
            for parameter in generics["params"]:
                kind, inner = tagged(parameter["kind"])
                if kind == "lifetime":
                    lifetimes.append(parameter["name"])
                elif kind == "const":
                    types.append(f"const {parameter['name']}: {self.type(inner['type'])}")
                elif not inner["is_synthetic"]:
                    bounds = self.bounds(inner["bounds"])
                    types.append(parameter["name"] + (f": {bounds}" if bounds else ""))
            for predicate in generics["where_predicates"]:
                inner = predicate["bound_predicate"]
                # An auto trait's impl repeats `?Sized`, which Rust takes only once.
                kept = [it for it in inner["bounds"] if self.bounds([it]) != "?Sized"]
                if kept:
                    predicates.append(f"{self.type(inner['type'])}: {self.bounds(kept)}")
        parameters = ", ".join(lifetimes + types)
        clause = f" where {', '.join(predicates)}" if predicates else ""
        return (f"<{parameters}>" if parameters else ""), clause
