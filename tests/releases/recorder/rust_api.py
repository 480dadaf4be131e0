"""Turns rustdoc's JSON into Rust that compiles only while the same public API exists.

Each function is called with arguments of its declared types, each struct and variant is built,
each enum is matched, and each trait is implemented. Rustdoc leaves out hidden items, which serve
an earlier release and are held by its recording.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rust_syntax import Crate, Json, Syntax, Unnameable, tagged

# These are unstable, cannot be a bound, or change with every private field.
UNHELD_TRAITS = {
    *("Drop", "Freeze", "RefUnwindSafe", "StructuralPartialEq", "TrivialClone"),
    *("Unpin", "UnsafeUnpin", "UnwindSafe"),
}
# A struct without fields has these, or can derive `Clone`.
EASY_SUPERTRAITS = {"Any", "Clone", "Send", "Sized", "Sync"}


def public_items(crate: Crate, module: Json, prefix: str) -> Iterator[tuple[str, Json | None]]:
    """Each path under a module, with its item unless another crate defines that."""
    for child in crate.items(module["inner"]["module"]["items"]):
        if child["visibility"] != "public":
            continue
        kind, inner = tagged(child["inner"])
        if kind == "use" and inner["is_glob"]:
            raise ValueError(f"{prefix} has a glob re-export, which cannot be recorded")
        name = inner["name"] if kind == "use" else child["name"]
        item = crate.index.get(str(inner["id"])) if kind == "use" else child
        yield f"{prefix}::{name}", item
        if item and "module" in item["inner"]:
            yield from public_items(crate, item, f"{prefix}::{name}")


def is_exhaustive(item: Json) -> bool:
    return "non_exhaustive" not in item["attrs"]


def explicit_parameters(generics: Json) -> Iterator[str]:
    """The generic parameters that a caller may spell out."""
    for parameter in generics["params"]:
        kind, inner = tagged(parameter["kind"])
        if kind != "lifetime" and not inner.get("is_synthetic"):
            yield parameter["name"]


class Checks:
    """The lines that hold one item, reached by one path."""

    def __init__(self, syntax: Syntax, path: str, item: Json) -> None:
        self.syntax, self.crate, self.path, self.item = syntax, syntax.crate, path, item
        self.kind, self.inner = tagged(item["inner"])

    def lines(self) -> Iterator[str]:
        match self.kind:
            case "function":
                yield self.call("call", self.path, self.inner, [])
            case "constant":
                yield self.constant("value", self.path, self.inner["type"], [])
            case "type_alias":
                yield f"fn same(it: {self.path}) -> {self.syntax.type(self.inner['type'])} {{ it }}"
            case "struct":
                yield from self.struct()
                yield from self.impls()
            case "enum":
                yield from self.enum()
                yield from self.impls()
            case "trait":
                yield from self.trait()
            case "module" | "macro":
                pass
            case _:
                raise ValueError(f"{self.path} is a {self.kind}, which cannot be recorded")

    @property
    def own_type(self) -> str:
        names = [parameter["name"] for parameter in self.inner["generics"]["params"]]
        return self.path + (f"<{', '.join(names)}>" if names else "")

    def function(self, name: str, inputs: str, output: str, body: str, generics: list[Json]) -> str:
        parameters, clause = self.syntax.generics(generics)
        return f"fn {name}{parameters}({inputs}) -> {output}{clause} {{ {body} }}"

    def constant(self, name: str, path: str, type_: Json, generics: list[Json]) -> str:
        try:
            rendered = self.syntax.with_lifetime("'static").type(type_)
            return self.function(name, "", rendered, path, generics)
        except Unnameable:
            return self.function(name, "", "impl Sized", path, generics)

    def call(self, name: str, path: str, function: Json, outer: list[Json]) -> str:
        inputs, output = function["sig"]["inputs"], function["sig"]["output"]
        generics = [*outer, function["generics"]]
        syntax, header = self.syntax, function["header"]
        try:
            types = [syntax.type(type_) for _, type_ in inputs]
            # A free function elides lifetimes by other rules than a method.
            if inputs and inputs[0][0] == "self" and re.match(r"&(?!')", types[0]):
                types[0] = "&'this " + types[0][1:]
                generics.insert(0, Syntax.lifetime_parameter("'this"))
                syntax = syntax.with_lifetime("'this")
            declared = ", ".join(f"a{number}: {type_}" for number, type_ in enumerate(types))
            passed = ", ".join(f"a{number}" for number in range(len(types)))
            explicit = ", ".join(explicit_parameters(function["generics"]))
            body = f"{path}{f'::<{explicit}>' if explicit else ''}({passed})"
            body += ".await" * header["is_async"]
            result = syntax.type(output, unnameable="impl Sized") if output else "()"
            qualifier: str = "const " * header["is_const"] + "async " * header["is_async"]
            return qualifier + self.function(name, declared, result, body, generics)
        except Unnameable:
            return self.function(name, "", "()", f"let _ = {path};", outer)

    def fields(self, kind: Json) -> tuple[list[Json], bool]:
        """The public fields of a struct or variant, and whether it has no others."""
        shape, inner = tagged(kind)
        if inner is None:
            return [], True
        if shape == "tuple":
            return self.crate.items([it for it in inner if it is not None]), None not in inner
        return self.crate.items(inner["fields"]), not inner["has_stripped_fields"]

    def build(self, name: str, path: str, kind: Json) -> str:
        fields, _ = self.fields(kind)
        shape, inner = tagged(kind)
        names = [f"a{number}" for number in range(len(fields))]
        try:
            types = [self.syntax.type(field["inner"]["struct_field"]) for field in fields]
            inputs = ", ".join(f"{a}: {type_}" for a, type_ in zip(names, types, strict=True))
        except Unnameable:
            names, inputs = ["todo!()"] * len(fields), ""
        if inner is None:
            body = path
        elif shape == "tuple":
            body = f"{path}({', '.join(names)})"
        else:
            pairs = [f"r#{field['name']}: {a}" for field, a in zip(fields, names, strict=True)]
            body = f"{path} {{ {', '.join(pairs)} }}"
        return self.function(name, inputs, self.own_type, body, [self.inner["generics"]])

    def struct(self) -> Iterator[str]:
        fields, is_whole = self.fields(self.inner["kind"])
        impls = [it["inner"]["impl"] for it in self.crate.items(self.inner["impls"])]
        # A struct with a `Default` may gain fields.
        has_default = any(it["trait"] and it["trait"]["path"] == "Default" for it in impls)
        if is_whole and is_exhaustive(self.item) and not has_default:
            yield self.build("build_from_fields", self.path, self.inner["kind"])
            return
        for field in fields:
            name, type_ = field["name"], field["inner"]["struct_field"]
            member = name if name.isdigit() else f"r#{name}"
            try:
                output, body = f"*const {self.syntax.type(type_)}", f"&raw const it.{member}"
            except Unnameable:
                output, body = "()", f"let _ = &it.{member};"
            inputs = f"it: &{self.own_type}"
            yield self.function(f"field_{name}", inputs, output, body, [self.inner["generics"]])

    def enum(self) -> Iterator[str]:
        variants = self.crate.items(self.inner["variants"])
        for variant in variants:
            name = variant["name"]
            yield self.build(name, f"{self.path}::{name}", variant["inner"]["variant"]["kind"])
        if is_exhaustive(self.item):
            arms = " | ".join(f"{variant['name']} {{ .. }}" for variant in variants)
            body = f"use {self.path}::*; match it {{ {arms} => () }}"
            inputs = f"it: {self.own_type}"
            yield self.function("match_all", inputs, "()", body, [self.inner["generics"]])

    def impls(self) -> Iterator[str]:
        bounds: dict[tuple[str, str, str], list[str]] = {}
        for item in self.crate.items(self.inner["impls"]):
            impl = item["inner"]["impl"]
            if impl["blanket_impl"] or impl["is_negative"]:
                continue
            try:
                own = self.syntax.own_type = self.syntax.type(impl["for"])
                if impl["trait"] is None:
                    yield from self.members(own, impl)
                elif self.crate.definition(impl["trait"])[-1] not in UNHELD_TRAITS:
                    generics = [impl["generics"]]
                    if impl["is_synthetic"]:
                        # Rustdoc leaves the type's own bounds out of an auto trait's impl.
                        generics = [self.inner["generics"], impl["generics"] | {"params": []}]
                    key = (own, *self.syntax.generics(generics))
                    bounds.setdefault(key, []).append(self.syntax.path(impl["trait"]))
            except Unnameable:
                continue
        for number, ((own, parameters, clause), traits) in enumerate(bounds.items()):
            signature = f"(it: {own}) -> impl {' + '.join(traits)}"
            yield f"fn traits_{number}{parameters}{signature}{clause} {{ it }}"

    def members(self, own: str, impl: Json) -> Iterator[str]:
        for member in self.crate.items(impl["items"]):
            if member["visibility"] != "public":
                continue
            kind, inner = tagged(member["inner"])
            name, outer = member["name"], [impl["generics"]]
            if kind == "function":
                yield self.call(name, f"<{own}>::{name}", inner, outer)
            else:
                yield self.constant(name, f"<{own}>::{name}", inner["type"], outer)

    def trait(self) -> Iterator[str]:
        """Implements it twice: with the required items alone, and with all."""
        members = self.crate.items(self.inner["items"])
        required = [member for member in members if self.is_required(member)]
        if self.inner["is_dyn_compatible"] and not any("assoc_type" in m["inner"] for m in members):
            yield f"fn as_object(_: &dyn {self.path}) {{}}"
        probes = {"Least": required} | ({"Most": members} if members != required else {})
        bounds = [it["trait_bound"]["trait"] for it in self.inner["bounds"] if "trait_bound" in it]
        supertraits = {self.crate.definition(it)[-1] for it in bounds}
        if not supertraits <= EASY_SUPERTRAITS:
            raise Unnameable(supertraits)
        self.syntax.own_type = "Self"
        for probe, chosen in probes.items():
            yield "#[derive(Clone)] " * ("Clone" in supertraits) + f"struct {probe};"
            yield f"impl {self.path} for {probe} {{"
            yield from (f"    {self.definition(member)}" for member in chosen)
            yield "}"

    @staticmethod
    def is_required(member: Json) -> bool:
        kind, inner = tagged(member["inner"])
        default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]
        return not inner[default]

    def definition(self, member: Json) -> str:
        kind, inner = tagged(member["inner"])
        name = member["name"]
        if kind == "assoc_type":
            return f"type {name} = u64;"
        if kind == "assoc_const":
            return f"const {name}: {self.syntax.type(inner['type'])} = todo!();"
        signature = inner["sig"]
        inputs = ", ".join(
            f"{'self' if parameter == 'self' else '_'}: {self.syntax.type(type_)}"
            for parameter, type_ in signature["inputs"]
        )
        output = self.syntax.type(signature["output"]) if signature["output"] else "()"
        body = "async { todo!() }" if output.startswith("impl std::future::Future") else "todo!()"
        qualifier: str = "async " * inner["header"]["is_async"]
        return qualifier + self.function(name, inputs, output, body, [inner["generics"]])


def record(documents: list[Path]) -> str:
    """The Rust for the crates that these JSON files describe."""
    crates = [Crate(json.loads(path.read_text())) for path in sorted(documents)]
    found: list[tuple[Crate, str, Any]] = [
        (crate, path, item)
        for crate in crates
        for path, item in sorted(public_items(crate, crate.root, crate.name), key=lambda it: it[0])
    ]
    public_paths: dict[tuple[str, ...], str] = {}
    for crate, path, item in found:
        if item and str(item["id"]) in crate.paths:
            public_paths.setdefault(crate.definition(item), path)
    lines = ["// @generated by tests/releases/record."]
    for crate, path, item in found:
        lines.append(f"use {path} as _;")
        try:
            checks = list(Checks(Syntax(crate, public_paths), path, item).lines()) if item else []
        except Unnameable as cause:
            print(f"Only the path of {path} is held, because of {cause}.", file=sys.stderr)
            continue
        if checks:
            lines += [f"mod {path.replace('::', '_')} {{", *(f"    {it}" for it in checks), "}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(record([Path(argument) for argument in sys.argv[1:]]))
